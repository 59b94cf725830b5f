"""Which cluster each row falls in, for every kind of model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_cluster.clustering.algorithms.problem import Solution
from stream_cluster.clustering.arrays import Flags, Floats, Integers, Metric
from stream_cluster.clustering.distances.nearest import Targets, assign, nearest, targets_of, workspace
from stream_cluster.clustering.distances.simd import TILE
from stream_cluster.clustering.model.identity import NOISE
from stream_cluster.clustering.preprocessing.columns import ABSURD
from stream_cluster.clustering.preprocessing.scaler import Scaler, normalise, scale_rows, with_logs
from stream_cluster.clustering.rows import as_rows, refuse_non_finite
from stream_cluster.kernels.jit import kernel
from stream_cluster.runtime.threads import in_chunks, is_small, row_work

_BLOCK_VALUES = 2048  # Rows are scaled a block at a time, so that they are still in the cache when they are assigned.


@dataclass(slots=True)
class Labels:
    """An entry for each row. `distance` is in the model's metric, after scaling. Noise is cluster -1."""

    cluster: Integers
    distance: Floats
    outlier: Flags
    probability: Floats | None = None


def place(points: Floats, solution: Solution, metric: Metric) -> tuple[Integers, Floats, Floats | None]:
    """Each scaled point's cluster by position, its distance and, in a mixture, its probability."""
    if solution.gaussians is not None:
        return solution.gaussians.assign(points, solution.centres)
    cluster, distance = nearest(points, solution.anchors, metric)
    if solution.owners is not None:
        cluster = solution.owners[cluster]
    if solution.reach is not None:
        cluster[distance > solution.reach] = NOISE
    return cluster, distance, None


class Labeller:
    """Labels rows in the input's units, with everything laid out beforehand. Safe to share between threads."""

    def __init__(self, solution: Solution, scaler: Scaler, metric: Metric, ids: Integers, radii: Floats) -> None:
        self._scaler = scaler
        self._gaussians, self._centres = solution.gaussians, solution.centres
        self._ids = ids if solution.owners is None else ids[solution.owners]
        self._radii = radii if solution.owners is None else radii[solution.owners]
        reach = math.inf if solution.reach is None else float(solution.reach)
        # Numba finds the type of a plain tuple far sooner than that of a named one.
        targets = tuple(targets_of(as_rows(solution.anchors), metric == "manhattan"))
        self._layout = (scaler.table, scaler.unit, targets, self._ids, self._radii, reach)
        self._dimensions = solution.centres.shape[1]
        self._row_work = row_work(self._dimensions, len(self._ids))

    def label(self, rows: ArrayLike) -> Labels:
        # An array of another type is converted a chunk at a time, which keeps it in the cache.
        is_table = type(rows) is np.ndarray and rows.shape[1:] == (self._dimensions,)
        table = np.asarray(rows) if is_table else as_rows(rows, self._dimensions)
        count = len(table)
        probability = None if self._gaussians is None else np.empty(count)
        labels = Labels(np.empty(count, np.int64), np.empty(count), np.empty(count, np.bool_), probability)
        if is_small(count, self._row_work):
            all_finite = self._fill(as_rows(table), labels)
        else:

            def fill_range(start: int, stop: int) -> bool:
                return self._fill(as_rows(table[start:stop]), _view(labels, slice(start, stop)))

            all_finite = all(in_chunks(fill_range, count, self._row_work))
        if not all_finite:
            refuse_non_finite(as_rows(table), nan_is_filled=self._scaler.fill is not None)
        return labels

    def _fill(self, rows: Floats, labels: Labels) -> bool:
        """Write the rows' labels, and say whether every row was finite."""
        if self._gaussians is None or labels.probability is None:
            logged = with_logs(rows, self._scaler.logged)
            return _label_rows(logged, *self._layout, labels.cluster, labels.distance, labels.outlier)
        component, distance, probability = self._gaussians.assign(self._scaler.transform(rows), self._centres)
        labels.cluster[:] = self._ids[component]
        labels.distance[:] = distance
        labels.outlier[:] = distance > self._radii[component]
        labels.probability[:] = probability
        return not np.isnan(distance).any()


def _view(labels: Labels, part: slice) -> Labels:
    probability = None if labels.probability is None else labels.probability[part]
    return Labels(labels.cluster[part], labels.distance[part], labels.outlier[part], probability)


@kernel
def _label_rows(
    rows: Floats,
    scaling: Floats,
    unit: bool,
    target_fields: tuple[Any, ...],
    ids: Integers,
    radii: Floats,
    reach: float,
    cluster: Integers,
    distance: Floats,
    outlier: Flags,
) -> bool:
    """Overwrite the last three, and say whether every row was finite. `ids` and `radii` go by the targets."""
    targets = Targets(*target_fields)
    block = TILE * max(1, _BLOCK_VALUES // (TILE * rows.shape[1]))
    scratch = np.empty((min(block, len(rows)), rows.shape[1]))
    room = workspace(targets)
    all_finite = True
    for first in range(0, len(rows), block):
        count = min(block, len(rows) - first)
        points, index, gaps = scratch[:count], cluster[first:], distance[first:]
        scale_rows(rows[first : first + count], scaling, points)
        lengths = normalise(points) if unit else gaps
        assign(points, targets, room, index, gaps)
        if unit:
            for row in range(count):
                # A row of zeros has no direction: it is at right angles to everything.
                gaps[row] = 1.0 if lengths[row] == 0 else 0.5 * gaps[row]
        elif not targets.manhattan:
            for row in range(count):
                gaps[row] = math.sqrt(gaps[row])
        for row in range(count):
            target, apart = np.uint64(index[row]), gaps[row]
            all_finite &= apart == apart
            index[row] = NOISE if apart > reach else ids[target]
            # A sentinel gives a row a direction too, which may happen to be an ordinary one.
            is_absurd = unit and lengths[row] > ABSURD
            outlier[np.uint64(first + row)] = (apart > radii[target]) | (apart > reach) | is_absurd
    return all_finite
