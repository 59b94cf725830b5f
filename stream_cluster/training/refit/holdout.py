"""The test that a fitted candidate must pass: a gain on rows that it was not fitted to."""

import math

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.constants import ENOUGH_MEMBERS, FACTOR, SIGNIFICANCE


def held_out(rows: int, autocorrelation: float) -> Flags:
    """A quarter of the rows. They are taken in blocks, as neighbours in a stream often give each other away."""
    length = max(1, min(int(FACTOR * (autocorrelation - 1)), rows // ENOUGH_MEMBERS))
    return np.asarray(np.arange(rows) // length % 4 == 1)


def is_significant(gains: Floats, autocorrelation: float) -> bool:
    """A refit is one look and not one a second, so half of the sequential tests' margin will do."""
    return bool(gains.sum() > SIGNIFICANCE / 2 * math.sqrt(gains @ gains * autocorrelation))


def has_stale_radii(current: Assignment, fitted: Assignment, autocorrelation: float) -> bool:
    """Whether `current` flags several times the rows that it is meant to, or a cluster has shrunk to a fraction."""
    flagged, recovered = current.outlier.sum(), current.outlier.astype(float) - fitted.outlier
    meant = (1 - current.model.options.outlier_quantile) * len(current)
    if (
        flagged > FACTOR * meant
        and 2 * recovered.sum() >= flagged
        and is_significant(recovered, FACTOR * autocorrelation)
    ):
        return True
    both = ~current.outlier & ~fitted.outlier
    radii = (each.squared(each.model.radii[each.cluster[both]]) for each in (current, fitted))
    has_shrunk = next(radii) > FACTOR**2 * next(radii)
    members = np.bincount(fitted.cluster[both])
    is_telling = members >= ENOUGH_MEMBERS / 2 * autocorrelation
    return bool((is_telling & (2 * np.bincount(fitted.cluster[both], has_shrunk) > members)).any())
