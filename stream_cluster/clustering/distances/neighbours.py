"""The few nearest centres of each point. As in `nearest`, float32 scores rule centres out and float64 decides."""

import math

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers, Singles
from stream_cluster.clustering.distances.nearest import Targets, parts_of, score_error, targets_of, workspace
from stream_cluster.clustering.distances.simd import OVERFLOW, SIZE, TILE, UNDERFLOW, fill_tile, gap, score_tile
from stream_cluster.kernels.jit import kernel
from stream_cluster.runtime.threads import in_chunks, row_work


def neighbours(points: Floats, rows: Integers, centres: Floats, count: int, *, manhattan: bool = False) -> Integers:
    """For each of `points[rows]`, its `count` nearest centres, or all if there are fewer, nearest first."""
    targets = targets_of(centres, manhattan)
    found = np.zeros((len(rows), min(count, len(centres))), np.int64)

    def find_range(start: int, stop: int) -> None:
        gaps = np.full((stop - start, found.shape[1]), np.inf)
        _find(points.take(rows[start:stop], axis=0), targets, workspace(targets), found[start:stop], gaps)

    in_chunks(find_range, len(rows), row_work(points.shape[1], len(centres)))
    return found


@kernel
def _find(points: Floats, targets: Targets, room: Singles, found: Integers, gaps: Floats) -> None:
    """Keep each row of `found` and `gaps`, which starts infinite, sorted by inserting the centres one by one."""
    centres, zoom, manhattan = targets.centres, targets.zoom, targets.manhattan
    error, last = score_error(centres.shape[1]), found.shape[1] - 1
    tile, scores, ranking, winners = parts_of(room, centres.shape[1])
    for first in range(0, len(points), TILE):
        fill_tile(tile, points, first, targets.origin, zoom)
        score_tile(tile, targets.panels, manhattan, scores, ranking, winners)
        for lane in range(min(TILE, len(points) - first)):
            row, size, limit = first + lane, ranking[SIZE, lane], math.inf
            for centre in range(len(centres)):
                if scores[centre, lane] > limit:
                    continue
                measured, place = gap(points, row, centres, centre, manhattan), last
                if measured < gaps[row, last]:
                    while place and measured < gaps[row, place - 1]:
                        found[row, place], gaps[row, place] = found[row, place - 1], gaps[row, place - 1]
                        place -= 1
                    found[row, place], gaps[row, place] = centre, measured
                    if size < OVERFLOW:
                        reach = gaps[row, last] * zoom * (1.0 if manhattan else zoom)
                        limit = reach - (0.0 if manhattan else size) + error * (8 * size + 3 * reach) + UNDERFLOW
