"""Rows that repeat, or whose values come in steps. Copies lie at no distance, which is no sign of a cluster."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats

_STEP_ROWS = 500  # Enough to meet two neighbouring values of a feature that has steps.


@dataclass(frozen=True, slots=True)
class Copies:
    is_first: Flags  # For each point: whether no earlier one is equal to it ...
    weights: Floats  # ... and the weight of all that are equal to it.
    rounding: Floats  # For each feature: the variance of the values that round to one step (Sheppard, 1898).

    @classmethod
    def among(cls, points: Floats, weights: Floats) -> Self:
        keys = np.fromiter((hash(point.tobytes()) for point in points), np.int64, len(points))
        _, firsts, same = np.unique(keys, return_index=True, return_inverse=True)
        gaps = np.diff(np.sort(points[:: len(points) // _STEP_ROWS + 1], axis=0), axis=0)
        steps = gaps.min(axis=0, where=gaps > 0, initial=np.inf)
        rounding = np.where(steps < np.inf, steps, 0) ** 2 / 12
        return cls(firsts[same] == np.arange(len(points)), np.bincount(same, weights).astype(float)[same], rounding)

    @property
    def distinct_rows(self) -> int:
        return int(np.count_nonzero(self.is_first))
