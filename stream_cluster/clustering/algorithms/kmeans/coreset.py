"""Small weighted stand-ins for many points, in which a rare, distant group is not lost."""

import numpy as np

from stream_cluster.clustering.algorithms.kmeans.lloyd import add_up
from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.nearest import nearest_gaps
from stream_cluster.kernels.jit import kernel

_ROUND_SHARES = (0.1, 0.2, 0.3, 0.4)  # Of the seeds, drawn in each round.
_MOST_ROUNDS = 12
# A sample is a copy. One of more numbers than this is taken only if it is less than a third of the points.
_CHEAP_COPY, _LEAST_REDUCTION = 4_000_000, 3


def summarise(points: Floats, weights: Floats, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """At most `size` means of neighbouring points, and the weight that each stands for.

    Seeds are drawn in a few rounds, each favouring the points that the earlier ones left far away, as in k-means||
    (Bahmani and others, 2012).
    """
    if len(points) <= size:
        return points, weights
    seeds = points[:0]
    index, gaps = np.zeros(len(points), np.int64), np.full(len(points), np.inf)
    odds = weights
    for round_number in range(_MOST_ROUNDS):
        share = _ROUND_SHARES[min(round_number, len(_ROUND_SHARES) - 1)]
        fresh = points[_draw(odds, min(int(share * size) + 1, size - len(seeds)), rng)[0]]
        fresh_index, fresh_gaps = nearest_gaps(points, fresh)
        index = np.where(fresh_gaps < gaps, fresh_index + len(seeds), index)
        np.minimum(gaps, fresh_gaps, out=gaps)
        seeds = np.concatenate([seeds, fresh])
        odds = weights * gaps
        if len(seeds) >= 0.9 * size or not odds.any():
            break
    means, mass = add_up(points, weights, seeds, index)
    return means[mass > 0], mass[mass > 0]


def mini_batch(points: Floats, weights: Floats, size: int, k: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """About `size` of the points, weighted so that any centres cost about as much on them as on all.

    Half of the chance of being drawn goes by the cost under some rough centres, so an outlying group that is too small
    to be hit by luck is still seen.
    """
    if len(points) <= size * (1 if size * points.shape[1] <= _CHEAP_COPY else _LEAST_REDUCTION):
        return points, weights
    rough = summarise(*_sample(points, weights, weights, 16 * k, rng), 2 * k, rng)[0]
    odds = nearest_gaps(points, rough)[1]
    odds += odds.mean() or 1.0
    odds *= weights
    return _sample(points, weights, odds, size, rng)


def _sample(
    points: Floats, weights: Floats, odds: Floats, size: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    drawn, times = _draw(odds, size, rng)
    return points.take(drawn, axis=0), weights[drawn] * times * (odds.sum() / size / odds[drawn])


def _draw(odds: Floats, count: int, rng: np.random.Generator) -> tuple[Integers, Integers]:
    """Draw one from each of `count` equal slices of the odds. Return who was drawn, and how many times."""
    drawn, times = np.empty(count, np.int64), np.empty(count, np.int64)
    found = _walk(odds, (np.arange(count) + rng.random(count)) * (odds.sum() / count), drawn, times)
    return drawn[:found], times[:found]


@kernel
def _walk(odds: Floats, marks: Floats, drawn: Integers, times: Integers) -> int:
    """Find the entries in whose stretch of the running total the ascending `marks` fall. At least one is found."""
    entry, passed, found = 0, odds[0], 0
    for mark in marks:
        while passed <= mark and entry < len(odds) - 1:
            entry += 1
            passed += odds[entry]
        if found == 0 or drawn[found - 1] != entry:
            drawn[found], times[found] = entry, 0
            found += 1
        times[found - 1] += 1
    return found
