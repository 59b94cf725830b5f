"""Labels by the nearest centre or prototype, in one pass over rows that are not scaled yet."""

import math
from typing import Any

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers, Metric
from stream_cluster.clustering.distances.nearest import Targets, assign, targets_of, workspace
from stream_cluster.clustering.distances.simd import TILE
from stream_cluster.clustering.predictors.predictor import NOISE, Labels, LabelWriter
from stream_cluster.clustering.preprocessing.columns import ABSURD
from stream_cluster.clustering.preprocessing.scaler import Scaler, normalise, scale_rows, with_logs
from stream_cluster.kernels.aligned import aligned_copy, aligned_empty
from stream_cluster.kernels.jit import kernel

_BLOCK_VALUES = 2048  # Rows are scaled a block at a time, so that they are still in the cache when they are assigned.


def nearest_target_writer(
    targets: Floats, metric: Metric, scaler: Scaler, ids: Integers, radii: Floats, eps: Floats
) -> LabelWriter:
    """`ids`, `radii` and `eps` have an entry for each target."""
    # Numba finds the type of a plain tuple far sooner than that of a named one.
    layout = tuple(targets_of(aligned_copy(targets), metric == "manhattan"))
    plan = (scaler.table, scaler.unit, layout, ids, radii, eps)

    def write(features: Floats, labels: Labels) -> bool:
        logged = with_logs(features, scaler.logged)
        return _label_rows(logged, *plan, labels.cluster, labels.distance, labels.outlier)

    return write


@kernel
def _label_rows(
    rows: Floats,
    scaling: Floats,
    unit: bool,
    target_fields: tuple[Any, ...],
    ids: Integers,
    radii: Floats,
    eps: Floats,
    cluster: Integers,
    distance: Floats,
    outlier: Flags,
) -> bool:
    """Overwrite the last three, and say whether every row was finite. The three before go by the targets."""
    targets = Targets(*target_fields)
    block = TILE * max(1, _BLOCK_VALUES // (TILE * rows.shape[1]))
    height = min(block, len(rows))
    scratch = aligned_empty(height * rows.shape[1], np.float64).reshape(height, rows.shape[1])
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
            index[row] = NOISE if apart > eps[target] else ids[target]
            # A sentinel gives a row a direction too, which may happen to be an ordinary one.
            is_absurd = unit and lengths[row] > ABSURD
            outlier[np.uint64(first + row)] = (apart > radii[target]) | (apart > eps[target]) | is_absurd
    return all_finite
