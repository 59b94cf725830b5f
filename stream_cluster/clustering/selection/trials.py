"""k-means at one k after another, and the evidence that each gives for being the right one."""

from dataclasses import dataclass, replace

import numpy as np

from stream_cluster.clustering.algorithms.kmeans import minibatch
from stream_cluster.clustering.algorithms.problem import Problem
from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.nearest import nearest, squared_error
from stream_cluster.clustering.distances.silhouette import silhouette

LOOK_AHEAD = 3  # An elbow is judged against this many of the following trials.
SLIGHT_FALL = 0.01  # A fall in log SSE that chance could give.
SLIGHT_SHARE = 0.2  # Or, where that is less, this much of one cluster's part in the SSE.
LEAST_ROWS = 5  # Fewer are strays, not a cluster.
LEAST_SHARE = 0.001


@dataclass(frozen=True, slots=True)
class Trial:
    k: int  # May be less than was asked for, where there are too few distinct rows.
    sse: float
    silhouette: float
    separation: float


def try_k(problem: Problem, k: int) -> Trial:
    points, weights, metric = problem.points, problem.weights, problem.options.metric
    centres = minibatch.fit(replace(problem, k=k)).predictor.centres
    cluster, distance = nearest(points, centres, metric)
    return Trial(
        int(np.count_nonzero(np.bincount(cluster))),
        squared_error(distance, weights),
        silhouette(points, weights, cluster, centres, metric),
        _separation(points, weights, cluster, centres),
    )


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
def _separation(points: Floats, weights: Floats, cluster: Integers, centres: Floats) -> float:
    """For the worst pair of neighbouring clusters: their distance, over the sum of their deviations along that line.

    The two halves of one bell-shaped cluster score 1.3 and those of a flat one 1.7, whatever its size or shape.
    """
    k = len(centres)
    sizes, mass = np.bincount(cluster, minlength=k), np.bincount(cluster, weights, k)
    if k < 2 or sizes.min() < LEAST_ROWS or mass.min() < LEAST_SHARE * mass.sum():
        return 0.0
    groups = np.split(np.argsort(cluster, kind="stable"), np.cumsum(sizes)[:-1])
    gaps, deviations, variances = np.empty((k, k)), np.empty((k, k)), np.empty(k)
    for own, rows in enumerate(groups):
        offsets = (points[rows] - centres[own]) * np.sqrt(weights[rows] / mass[own])[:, None]
        lines = centres - centres[own]
        gaps[own] = np.einsum("ij,ij->i", lines, lines)
        gaps[own, own] = np.inf
        variances[own] = np.einsum("ij,ij->", offsets, offsets)
        deviations[own] = np.linalg.norm(offsets @ (lines.T / np.sqrt(gaps[own])), axis=0)
    # With few rows in many features, k-means finds a gap in pure noise. Take off what chance would give.
    chance = 2 * variances / (sizes - 1)
    real_gaps = np.sqrt(np.maximum(gaps - chance[:, None] - chance, 0))
    real_gaps *= 1 - 1 / np.sqrt(sizes[:, None] + sizes)  # About one standard error of the deviations.
    return float(np.nan_to_num(real_gaps / (deviations + deviations.T), posinf=np.inf).min())
