"""A search that takes k-means out of its local optima: add centres where the error is, then merge the cheapest pairs.

The prior art is Fritzke's breathing k-means and Fränti's random swap. Merging by Ward's criterion, where those delete
a centre, leaves the survivor in the right place at once.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stream_cluster.clustering.algorithms.kmeans.lloyd import Refined, refine
from stream_cluster.clustering.algorithms.kmeans.ward import merged
from stream_cluster.clustering.arrays import Floats, Integers, Metric
from stream_cluster.kernels.jit import kernel

_WORTHWHILE = 2e-4  # A swap that lowers the cost by a smaller share counts as a failure.
_STEPS_AFTER_SPLIT = 3
# In many dimensions, a centre that is put on a member attracts no other. One that is put just beside the old centre
# takes half of its cluster.
_SPLIT_STEP = 0.1
_OUTLYING = 4  # A member with so many times its cluster's mean gap may be of a small group, and gets the centre itself.


@dataclass(frozen=True, slots=True)
class Search:
    points: Floats
    weights: Floats
    metric: Metric  # Euclidean or cosine.
    rng: np.random.Generator
    on_progress: Callable[[Floats], None]  # Takes the centres after each swap that was worthwhile.

    def refine(self, centres: Floats, max_iter: int = 12) -> Refined:
        return refine(self.points, self.weights, centres, self.metric, max_iter=max_iter, tol=2e-3)

    def resize(self, centres: Floats, k: int) -> Floats:
        """Split or merge clusters until there are `k`."""
        while len(centres) < k:
            centres = self._split(self.refine(centres, _STEPS_AFTER_SPLIT), min(len(centres), k - len(centres)))
        return self._merged(centres, k) if len(centres) > k else centres

    def improve(self, centres: Floats, *, swaps: int, patience: int, most_rounds: int) -> Floats:
        """Swap that many centres at a time, halving at each failure, until `patience` single swaps have failed."""
        best = self.refine(centres)
        for _ in range(most_rounds):
            if patience == 0 or best.cost == 0 or len(centres) == 1:
                break
            # A small, distant group may cost too little to be drawn, so the farthest point is always tried too.
            grown = np.concatenate([self._split(best, swaps), self.points[None, best.gaps.argmax()]])
            trial = self.refine(self._merged(grown, len(centres)))
            if trial.cost < best.cost * (1 - _WORTHWHILE):
                self.on_progress(trial.centres)
            else:
                patience -= swaps == 1
                swaps = max(1, swaps // 2)
            if trial.cost < best.cost:
                best = trial
        return best.centres

    def _split(self, refined: Refined, count: int) -> Floats:
        """Add a centre to each of `count` costly clusters, toward a member that is drawn by its cost."""
        luck = self.rng.random(len(refined.centres) + len(self.points))
        members = np.zeros(len(refined.centres), np.int64)
        _draw_members(refined.index, self.weights * refined.gaps, luck[len(members) :], members)
        costliest = np.argsort(-refined.costs * (1 + luck[: len(members)]), kind="stable")[:count]
        old, toward = refined.centres[costliest], members[costliest]
        is_outlying = refined.gaps[toward] * refined.mass[costliest] > _OUTLYING * refined.costs[costliest]
        step = np.where(is_outlying, 1.0, _SPLIT_STEP)[:, None]
        return np.concatenate([refined.centres, old + step * (self.points[toward] - old)])

    def _merged(self, centres: Floats, k: int) -> Floats:
        refined = self.refine(centres, _STEPS_AFTER_SPLIT)
        return merged(refined.centres, refined.mass, k)[0]


@kernel
def _draw_members(index: Integers, odds: Floats, luck: Floats, members: Integers) -> None:
    """Draw one point for each cluster, by reservoir sampling with a uniform number from `luck` for each point."""
    passed = np.empty(len(members))
    for cluster in range(len(members)):
        passed[cluster] = 0.0
    for point in range(len(index)):
        cluster = index[point]
        passed[cluster] += odds[point]
        if luck[point] * passed[cluster] < odds[point]:
            members[cluster] = point
