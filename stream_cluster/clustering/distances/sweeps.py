"""Passes that measure from one point to all the others, in memory that grows only with the number of points.

Under cosine they measure chords: the Euclidean distances between unit vectors.
"""

import math

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers, Metric
from stream_cluster.kernels.jit import kernel


def to_chord(distance: float, metric: Metric) -> float:
    """Between unit vectors, a cosine distance is half the square of the Euclidean one."""
    return math.sqrt(2 * distance) if metric == "cosine" else distance


def from_chord(chord: float, metric: Metric) -> float:
    return chord * chord / 2 if metric == "cosine" else chord


@kernel
def measure_from(point: Floats, columns: Floats, count: int, manhattan: bool, distances: Floats) -> None:
    """Overwrite `distances[:count]` with those from `point` (d,) to the first `count` of `columns` (d, n)."""
    for other in range(count):
        distances[other] = 0.0
    for feature in range(len(point)):
        value, line = point[feature], columns[feature]
        if manhattan:
            for other in range(count):
                distances[other] += abs(line[other] - value)
        else:
            for other in range(count):
                distances[other] += (line[other] - value) * (line[other] - value)
    if not manhattan:
        for other in range(count):
            distances[other] = np.sqrt(distances[other])


def walk_spanning_tree(points: Floats, floors: Floats, manhattan: bool) -> tuple[Integers, Floats]:
    """Prim's walk over the points, where no step to or from a point is shorter than its floor.

    Returns the points in the order visited, and the step that reached each (infinite for the first). The walk leaves a
    group only when it has no shorter step, so for any length, the points that steps of that length connect form a run.
    """
    order, steps = np.arange(len(points)), np.full(len(points), np.inf)
    _walk(points, points.T.copy(), floors.copy(), manhattan, order, steps, np.empty(len(points)))
    return order[::-1], steps[::-1]


@kernel
def _walk(
    points: Floats, columns: Floats, floors: Floats, manhattan: bool, order: Integers, steps: Floats, distances: Floats
) -> None:
    """`columns` (d, n), `floors`, `order` and `steps` (n,) hold the unvisited points first. A visit swaps one out."""
    nearest = 0
    for last in range(len(order) - 1, 0, -1):
        order[nearest], order[last] = order[last], order[nearest]
        steps[nearest], steps[last] = steps[last], steps[nearest]
        floor, floors[nearest] = floors[nearest], floors[last]
        for feature in range(len(columns)):
            columns[feature, nearest] = columns[feature, last]
        measure_from(points[order[last]], columns, last, manhattan, distances)
        for other in range(last):
            steps[other] = min(steps[other], max(distances[other], max(floors[other], floor)))
        nearest, shortest = 0, steps[0]
        for other in range(last):
            if steps[other] < shortest:
                nearest, shortest = other, steps[other]
