"""The first centres of a k-means fit."""

import math

import numpy as np

from stream_cluster.clustering.algorithms.kmeans.initialisers import pick_centres
from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.simd import squared_gap
from stream_cluster.kernels.jit import kernel


def first_centres(points: Floats, weights: Floats, k: int, method: str, rng: np.random.Generator) -> Floats:
    """At most `k` centres, by the method that `model.init` names."""
    if method != "k-means++":
        return np.ascontiguousarray(pick_centres(points, weights, k, method, rng))
    chosen = np.empty(min(k, len(points)), np.int64)
    _plus_plus(points, weights, rng.random(len(chosen)), chosen)
    return points[chosen]


@kernel
def _plus_plus(points: Floats, weights: Floats, luck: Floats, chosen: Integers) -> None:
    """k-means++ (Arthur and Vassilvitskii, 2007): draw each centre by its squared distance from the earlier ones.

    Fills `chosen` with point numbers, using a uniform number from `luck` for each.
    """
    odds = np.empty(len(points))
    total = 0.0
    for point in range(len(points)):
        odds[point] = weights[point]
        total += weights[point]
    for turn in range(len(chosen)):
        drawn, mark = 0, luck[turn] * total - odds[0]
        while mark >= 0 and drawn < len(points) - 1:
            drawn += 1
            mark -= odds[drawn]
        chosen[turn] = drawn
        total = 0.0
        for point in range(len(points)):
            cost = weights[point] * squared_gap(points, point, points, drawn)
            odds[point] = min(cost, odds[point] if turn else math.inf)
            total += odds[point]
