"""k-means at many values of k, and the evidence that each gives for being the right one.

Only the highest k starts from nothing. Each other merges the cheapest pairs of a higher one and takes a few of Lloyd's
steps, which costs a small part of a fit and seldom ends in a poor optimum.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_cluster.clustering.algorithms.kmeans.coreset import summarise
from stream_cluster.clustering.algorithms.kmeans.lloyd import Refined, refine
from stream_cluster.clustering.algorithms.kmeans.ward import merged
from stream_cluster.clustering.algorithms.problem import Problem
from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.nearest import squared_error, to_distances
from stream_cluster.clustering.distances.silhouette import silhouette
from stream_cluster.clustering.predictors.predictor import NOISE
from stream_cluster.clustering.selection.copies import Copies

LOOK_AHEAD = 3  # An elbow is judged against this many of the following trials.
SLIGHT_FALL = 0.01  # A fall in log SSE that chance could give.
SLIGHT_SHARE = 0.2  # Or, where that is less, this much of one cluster's part in the SSE.
LEAST_ROWS = 5  # Fewer are strays, not a cluster.
LEAST_SHARE = 0.001
LOPSIDED = 0.95  # The share of the largest cluster.
STEP_WORK = 200  # A trial takes about so many steps over k, between the next two.
FEWEST_STEPS, MOST_STEPS = 2, 12


@dataclass(frozen=True)
class Trial:
    problem: Problem
    copies: Copies
    refined: Refined

    @property
    def k(self) -> int:
        return len(self.refined.centres)

    @cached_property
    def sse(self) -> float:
        return squared_error(to_distances(self.refined.gaps.copy(), self.problem.options.metric), self.problem.weights)

    @cached_property
    def silhouette(self) -> float:
        problem, refined = self.problem, self.refined
        cluster = np.where(self.copies.is_first, refined.index, NOISE)
        return silhouette(problem.points, self.copies.weights, cluster, refined.centres, problem.options.metric)

    @cached_property
    def separation(self) -> float:
        problem, refined = self.problem, self.refined
        return _separation(problem.points, problem.weights, refined.index, refined.centres, self.copies.rounding)

    @property
    def is_lopsided(self) -> bool:
        return bool(self.refined.mass.max() >= LOPSIDED * self.refined.mass.sum())

    def lowered(self, k: int) -> "Trial":
        return _refined(self.problem, self.copies, merged(self.refined.centres, self.refined.mass, k)[0])

    def jumps(self) -> Floats:
        """For each k from 0 to this one: by what factor the merge below it costs more than the merge above it."""
        prices = merged(self.refined.centres, self.refined.mass, 1)[2][::-1]
        prices = prices + max(1e-12 * prices.sum(), 1e-300)
        return np.concatenate([[0, 0], prices[:-1] / prices[1:], [0]])[: self.k + 1]


def highest_trial(problem: Problem, copies: Copies, k: int) -> Trial:
    """With `k` clusters or somewhat more, or with one for each distinct point."""
    centres = summarise(problem.points, problem.weights, round(k / 0.9) + 1, problem.rng)[0]
    return _refined(problem, copies, np.unique(centres, axis=0))


def _refined(problem: Problem, copies: Copies, centres: Floats) -> Trial:
    steps = min(max(STEP_WORK // len(centres), FEWEST_STEPS), MOST_STEPS)
    refined = refine(problem.points, problem.weights, centres, problem.options.metric, max_iter=steps, tol=2e-3)
    return Trial(problem, copies, refined)


def sharpness(trials: list[Trial]) -> Floats:
    """For each trial, by ascending k: the log of how much more the last cluster lowered the SSE than the next ones do.

    It is 0 for the first, which has nothing to be compared with.
    """
    sse = np.minimum.accumulate([trial.sse for trial in trials])
    log_sse = np.log(sse / (sse[0] or 1.0) + 1e-12)
    ks = np.array([trial.k for trial in trials])
    falls = -np.diff(log_sse) / np.diff(ks) + np.minimum(SLIGHT_FALL, SLIGHT_SHARE / ks[1:])
    # Past the last trial, the SSE goes on falling as it did, unless it has nowhere left to fall.
    after = np.append(falls[1:], SLIGHT_FALL if sse[-1] == 0 else falls[-1:])
    following = [after[index : index + LOOK_AHEAD].max() for index in range(len(falls))]
    return np.append(0.0, np.log(falls / following))


@np.errstate(divide="ignore", invalid="ignore")
def _separation(points: Floats, weights: Floats, cluster: Integers, centres: Floats, rounding: Floats) -> float:
    """For the worst pair of neighbouring clusters: their distance, over the sum of their deviations along that line.

    The two halves of one bell-shaped cluster score 1.3 and those of a flat one 1.7, whatever its size or shape. So do
    two neighbouring steps of a flag or a count.
    """
    k = len(centres)
    sizes, mass = np.bincount(cluster, minlength=k), np.bincount(cluster, weights, k)
    if k < 2 or sizes.min() < LEAST_ROWS or mass.min() < LEAST_SHARE * mass.sum():
        return 0.0
    groups = np.split(np.argsort(cluster, kind="stable"), np.cumsum(sizes)[:-1])
    (gaps, deviations, rounded), variances = np.empty((3, k, k)), np.empty(k)
    for own, rows in enumerate(groups):
        offsets = points[rows]  # It may be most of the points, so it is copied only once.
        offsets -= centres[own]
        offsets *= np.sqrt(weights[rows] / mass[own])[:, None]
        lines = centres - centres[own]
        gaps[own] = np.einsum("ij,ij->i", lines, lines)
        gaps[own, own] = np.inf
        variances[own] = np.einsum("ij,ij->", offsets, offsets)
        directions = lines.T / np.sqrt(gaps[own])
        deviations[own] = np.linalg.norm(offsets @ directions, axis=0)
        rounded[own] = np.sqrt(rounding @ np.square(directions))
    # With few rows in many features, k-means finds a gap in pure noise. Take off what chance would give.
    chance = 2 * variances / (sizes - 1)
    real_gaps = np.sqrt(np.maximum(gaps - chance[:, None] - chance, 0))
    deviations /= 1 - 1 / np.sqrt(sizes[:, None] + sizes)  # About one standard error more.
    deviations = np.hypot(deviations, rounded)
    return float(np.nan_to_num(real_gaps / (deviations + deviations.T), posinf=np.inf).min())
