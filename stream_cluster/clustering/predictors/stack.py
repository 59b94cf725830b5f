"""The centroids and scalers of many models in a few arrays, so that one kernel labels rows of any mix of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers, Metric
from stream_cluster.clustering.distances.simd import FILL, gap, scale_row, squared_length
from stream_cluster.clustering.predictors.predictor import Labels
from stream_cluster.clustering.preprocessing.columns import ABSURD
from stream_cluster.clustering.preprocessing.scaler import Scaler
from stream_cluster.kernels.decorators import entry

MOST_NUMBERS = 4096  # In one model's centres. For more, its own float32 kernel is worth a call from Python.


class Layer(NamedTuple):
    """One model's part of a stack."""

    numbers: Floats  # The scaler's table, and then the centres.
    ids: Integers
    radii: Floats

    @classmethod
    def of(cls, scaler: Scaler, centres: Floats, ids: Integers, radii: Floats) -> Self:
        return cls(np.concatenate([scaler.table, centres]), ids, radii)


class Stack:
    """The layers are equally wide, and have one metric."""

    def __init__(self, layers: Sequence[Layer], metric: Metric, *, fills_nan: bool) -> None:
        numbers, ids, radii = zip(*layers, strict=True)
        self._starts, self._firsts = (np.cumsum([0, *map(len, parts)]) for parts in (numbers, ids))
        self._numbers, self._ids, self._radii = np.concatenate(numbers), np.concatenate(ids), np.concatenate(radii)
        if not fills_nan:
            self._numbers[self._starts[:-1] + FILL] = np.nan
        self._metric = metric

    def write(self, rows: Floats, layers: Integers, labels: Labels) -> bool:
        """Label each row by its layer, unless that is negative, and say whether those rows were finite."""
        arrays = self._numbers, self._starts, self._firsts, self._ids, self._radii
        metric, point = (self._metric == "manhattan", self._metric == "cosine"), np.empty((1, self._numbers.shape[1]))
        return _label(rows, layers, *arrays, *metric, point, labels.cluster, labels.distance, labels.outlier)


@entry
def _label(
    rows: Floats,
    layers: Integers,
    numbers: Floats,
    starts: Integers,
    firsts: Integers,
    ids: Integers,
    radii: Floats,
    manhattan: bool,
    unit: bool,
    point: Floats,
    cluster: Integers,
    distance: Floats,
    outlier: Flags,
) -> bool:
    """Write the last three exactly as `nearest_target` would. `rows` may have more columns than `point`, (1, d)."""
    all_finite, width = True, point.shape[1]
    for row in range(len(rows)):
        layer = layers[row]
        if layer < 0:
            continue
        count = firsts[layer + 1] - firsts[layer]
        centres = starts[layer + 1] - count
        for feature in range(width):
            point[0, feature] = rows[row, feature]
        scale_row(point, 0, numbers[starts[layer] : centres], point, 0)
        length = 1.0
        if unit:
            if squared_length(point, 0) < 1e-200:
                for feature in range(width):
                    point[0, feature] *= 1e200
            length = math.sqrt(squared_length(point, 0))
            for feature in range(width):
                point[0, feature] *= 1 / max(length, 1e-150)
        winner, least = 0, gap(point, 0, numbers, centres, manhattan)
        for centre in range(1, count):
            measured = gap(point, 0, numbers, centres + centre, manhattan)
            winner = centre if measured < least else winner
            least = min(least, measured)
        if unit:
            least = 1.0 if length == 0 else 0.5 * least
        elif not manhattan:
            least = math.sqrt(least)
        all_finite &= least == least
        cluster[row], distance[row] = ids[firsts[layer] + winner], least
        outlier[row] = (least > radii[firsts[layer] + winner]) | (length > ABSURD)
    return all_finite
