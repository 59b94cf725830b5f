"""Spreads cluster centres evenly over a plane, so that each lies among those that are most like it."""

import numpy as np

from stream_cluster.clustering.arrays import Floats

_STRESS_ROUNDS = 120
_SPACING_ROUNDS = 60
_SPACING = 1.25
_INERTIA = 0.5


def lay_out(gaps: Floats, start: Floats, *, was_shown: bool) -> Floats:
    """Places (k, 2) for centres that are `gaps` (k, k) apart, by stress majorisation from `start`.

    On an evenly filled plane the n-th nearest neighbour is about sqrt(n) away. Aiming for that, and not for the true
    gaps, keeps a far cluster from squeezing the others together. A `start` that `was_shown` holds the centres back,
    so that the reader finds them where they were.
    """
    ranks = gaps.argsort(axis=1, kind="stable").argsort(axis=1)
    wanted = np.maximum(ranks * ranks.T, 1) ** 0.25
    weights = wanted**-3 * (1 - np.eye(len(gaps)))
    weights /= weights.sum(axis=1, keepdims=True)
    places = first = start @ [1, 1j] + 1e-3 * np.exp(1j * np.arange(len(gaps)))  # As complex numbers, no two the same.
    for _ in range(_STRESS_ROUNDS):
        offsets = places[:, None] - places
        aims = places + offsets * wanted / np.maximum(np.abs(offsets), 1e-9)
        places = (places + (weights * aims).sum(axis=1)) / 2
        places += _INERTIA * was_shown * (first - places)
    for _ in range(_SPACING_ROUNDS):
        offsets = places[:, None] - places
        places += (offsets * np.maximum(_SPACING / np.maximum(np.abs(offsets), 1e-9) - 1, 0)).sum(axis=1) / 4
    return np.column_stack([places.real, places.imag])
