"""The centroids and scalers of many models in a few arrays, so that one kernel labels rows of any mix of them."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers, Metric
from stream_cluster.clustering.distances.simd import FILL, gap, scale_row, squared_length
from stream_cluster.clustering.predictors.predictor import Labels
from stream_cluster.clustering.preprocessing.columns import ABSURD
from stream_cluster.clustering.preprocessing.scaler import Scaler
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import prefetch

MOST_NUMBERS = 4096  # In one model's centres. For more, its own float32 kernel is worth a call from Python.
_ID, _RADIUS = range(2)
_LINE = 64  # Bytes of a cache line.
_AHEAD = 4  # Rows.


def laid_out(layers: Sequence[bytes]) -> tuple[Floats, Integers]:
    """The layers' numbers end to end, from the start of a cache line, and where each begins and the last ends."""
    ends = [0, *accumulate(map(len, layers))]
    room = np.empty(ends[-1] + _LINE, np.uint8)
    room = room[-room.ctypes.data % _LINE :][: ends[-1]]
    # NumPy would give up the GIL for each layer, and wait for a busy worker to hand it back.
    target = room.data
    for start, end, layer in zip(ends, ends[1:], layers, strict=False):
        target[start:end] = layer
    return room.view(np.float64), np.array(ends) // 8


class Layer(NamedTuple):
    """One model's part of a stack."""

    numbers: bytes  # The scaler's table, and then the centres.
    clusters: bytes  # Each one's id, an integer, and radius.

    @classmethod
    def of(cls, scaler: Scaler, centres: Floats, ids: Integers, radii: Floats) -> Self:
        clusters = np.column_stack([ids, radii.view(np.int64)])
        return cls(np.concatenate([scaler.table, centres]).tobytes(), clusters.tobytes())


class Stack:
    """The layers have one width and metric."""

    def __init__(self, layers: Sequence[Layer], width: int, metric: Metric, *, fills_nan: bool) -> None:
        numbers, starts = laid_out([layer.numbers for layer in layers])
        clusters, firsts = laid_out([layer.clusters for layer in layers])
        self._numbers, self._starts = numbers.reshape(-1, width), starts // width
        self._clusters, self._firsts = clusters.reshape(-1, 2), firsts // 2
        if not fills_nan:
            self._numbers[self._starts[:-1] + FILL] = np.nan
        self._metric = metric

    def write(self, rows: Floats, layers: Integers, labels: Labels) -> bool:
        """Label each row by its layer, unless that is negative, and say whether those rows were finite."""
        arrays = self._numbers, self._starts, self._firsts, self._clusters.view(np.int64), self._clusters
        metric, point = (self._metric == "manhattan", self._metric == "cosine"), np.empty((1, self._numbers.shape[1]))
        return _label(rows, layers, *arrays, *metric, point, labels.cluster, labels.distance, labels.outlier)


@inlined
def prefetch_layer(numbers: Floats, starts: Integers, width: int, layers: Integers, row: int) -> int:
    """Ask for the layer of a later row, and return it. Thousands don't fit the cache, and waiting outlasts using one.

    `starts` count in steps of `width` numbers.
    """
    coming: int = max(layers[min(row + _AHEAD, len(layers) - 1)], 0)
    for at in range(starts[coming] * width, starts[min(coming + 1, len(starts) - 1)] * width, _LINE // 8):
        prefetch(numbers, at)
    return coming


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
        coming = prefetch_layer(numbers, starts, width, layers, row)
        prefetch(ids, 2 * firsts[coming])
        prefetch(ids, 2 * firsts[coming + 1] - 1)
        layer = layers[row]
        if layer < 0:
            continue
        count = firsts[layer + 1] - firsts[layer]
        centres = starts[layer + 1] - count
        scale_row(rows, row, numbers[starts[layer] : centres], point, 0)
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
        cluster[row], distance[row] = ids[firsts[layer] + winner, _ID], least
        outlier[row] = (least > radii[firsts[layer] + winner, _RADIUS]) | (length > ABSURD)
    return all_finite
