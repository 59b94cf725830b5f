"""Lloyd's algorithm: assign each point to its nearest centre, move each centre to the middle of its points, repeat."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stream_cluster.clustering.algorithms.kmeans.activity import Activity
from stream_cluster.clustering.algorithms.kmeans.medians import Medians
from stream_cluster.clustering.arrays import Floats, Integers, Metric
from stream_cluster.clustering.distances.nearest import (
    Targets,
    assign,
    squared_error,
    targets_of,
    to_distances,
    workspace,
)
from stream_cluster.clustering.distances.simd import TILE, add_difference, gap
from stream_cluster.clustering.preprocessing.scaler import normalise
from stream_cluster.kernels.jit import kernel
from stream_cluster.kernels.vectors import CHUNK
from stream_cluster.runtime.threads import in_chunks, row_work

MASS, COST = -2, -1  # The last columns of a `tally`, after each cluster's summed offsets from its centre.
_BLOCK_VALUES = 4096  # Points are added up a block at a time, while they are still in the cache.


@dataclass(slots=True)
class Refined:
    """Where Lloyd's steps ended. The rest describes the last assignment, after which the centres moved once more."""

    centres: Floats
    mass: Floats  # Each cluster's weight.
    costs: Floats  # Each cluster's weighted sum of gaps: squared distances, or Manhattan ones.
    cost: float
    index: Integers
    gaps: Floats
    iterations: int
    converged: bool


def refine(
    points: Floats,
    weights: Floats,
    centres: Floats,
    metric: Metric,
    *,
    max_iter: int,
    tol: float,
    report: Callable[[Floats, float], None] | None = None,
) -> Refined:
    """Step until the cost falls by no more than `tol` of itself. Empty clusters restart at the worst-served points."""
    centres = centres.copy()
    manhattan, unit = metric == "manhattan", metric == "cosine"
    medians = Medians(points, weights) if manhattan else None
    index, gaps = np.empty(len(points), np.int64), np.empty(len(points))
    work, activity = row_work(points.shape[1], len(centres)), Activity(points, len(centres), manhattan)

    def tally_range(start: int, stop: int) -> Floats:
        part = _blank_tally(centres)
        if targets is None:
            _add(points[start:stop], weights[start:stop], centres, index[start:], gaps[start:], part)
        else:
            _assign_and_add(points[start:stop], weights[start:stop], targets, index[start:], gaps[start:], part)
        return part

    if unit:
        _to_directions(centres, points)
    cost, iterations, converged = math.inf, 0, False
    while iterations < max_iter and not converged:
        targets = None if activity.reassign(centres, index, gaps) else targets_of(centres, manhattan)
        tally, *others = in_chunks(tally_range, len(points), work, fewest_rows=256 + 8 * len(centres))
        for other in others:
            tally += other
        if report:
            report(centres, squared_error(to_distances(gaps.copy(), metric), weights))
        activity.note(centres, index)
        before = cost
        cost, gain, has_empty = _move_to_means(centres, tally)
        if medians:
            medians.move(centres, index, tally[:, MASS].copy())
        reseeded = has_empty and _reseed(points, weights, gaps.copy(), centres, tally, manhattan)
        if reseeded:
            activity.forget()
        if unit:
            _to_directions(centres, points)
        iterations += 1
        # What a move to the means gains is known at once. If that is next to nothing, another pass is saved.
        has_stalled = metric == "euclidean" and 8 * gain <= tol * cost
        converged = not reseeded and (has_stalled or before - cost <= tol * cost)
    return Refined(centres, tally[:, MASS], tally[:, COST], cost, index, gaps, iterations, converged)


def _to_directions(centres: Floats, points: Floats) -> None:
    centres[~centres.any(axis=1)] = points[0]  # Members that cancel out leave every direction as good as another.
    normalise(centres)


def add_up(points: Floats, weights: Floats, near: Floats, index: Integers) -> tuple[Floats, Floats]:
    """The mean and the weight of each group of points. `index` gives the groups, and `near` a point close to each."""
    means, tally = near.copy(), _blank_tally(near)
    _add(points, weights, near, index, np.zeros(len(points)), tally)
    _move_to_means(means, tally)
    return means, tally[:, MASS].copy()


def _blank_tally(centres: Floats) -> Floats:
    return np.zeros((len(centres), -(-centres.shape[1] // CHUNK) * CHUNK + 2))


@kernel
def _assign_and_add(
    points: Floats, weights: Floats, targets: Targets, index: Integers, gaps: Floats, tally: Floats
) -> None:
    room = workspace(targets)
    block = TILE * max(1, _BLOCK_VALUES // (TILE * points.shape[1]))
    for first in range(0, len(points), block):
        part, owners, part_gaps = points[first : first + block], index[first:], gaps[first:]
        assign(part, targets, room, owners, part_gaps)
        _add(part, weights[first:], targets.centres, owners, part_gaps, tally)


@kernel
def _add(points: Floats, weights: Floats, centres: Floats, index: Integers, gaps: Floats, tally: Floats) -> None:
    """Add the points to their clusters' rows of `tally`, as offsets, which keep digits that plain sums would lose."""
    for point in range(len(points)):
        owner, weight = np.uint64(index[point]), weights[point]
        add_difference(tally, centres, owner, points, point, weight)
        tally[owner, MASS] += weight
        tally[owner, COST] += weight * gaps[point]


@kernel
def _move_to_means(centres: Floats, tally: Floats) -> tuple[float, float, bool]:
    """Return the cost before the move, by how much the move lowers a sum of squares, and whether a cluster is empty."""
    cost, gain, has_empty = 0.0, 0.0, False
    for centre in range(len(centres)):
        mass = tally[centre, MASS]
        cost += tally[centre, COST]
        if mass > 0:
            for feature in range(centres.shape[1]):
                step = tally[centre, feature] / mass
                centres[centre, feature] += step
                gain += mass * step * step
        else:
            has_empty = True
    return cost, gain, has_empty


@kernel
def _reseed(points: Floats, weights: Floats, gaps: Floats, centres: Floats, tally: Floats, manhattan: bool) -> bool:
    """Put each empty centre on the point that costs most, lowering `gaps` to match. Say whether any moved."""
    moved = False
    for centre in range(len(centres)):
        if tally[centre, MASS] > 0:
            continue
        worst, highest = 0, 0.0
        for point in range(len(points)):
            if weights[point] * gaps[point] > highest:
                worst, highest = point, weights[point] * gaps[point]
        if highest == 0:
            break
        moved = True
        for feature in range(points.shape[1]):
            centres[centre, feature] = points[worst, feature]
        for point in range(len(points)):
            gaps[point] = min(gaps[point], gap(points, point, centres, centre, manhattan))
    return moved
