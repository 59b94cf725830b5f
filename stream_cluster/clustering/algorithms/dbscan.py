"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996): clusters are connected dense regions, and the rest is noise.

    model = fit(rows, algorithm="dbscan")  # Or with eps=0.3, min_samples=10.

Listing every point's neighbours can take gigabytes. Here a point's core distance (the smallest `eps` that makes it a
core point) comes from its nearest neighbours alone, and one spanning tree over those distances, as in HDBSCAN, holds
the exact clusters for every `eps` at once. With no `eps` given, each cluster gets the one that suits it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from sklearn.neighbors import NearestNeighbors

from stream_cluster.clustering.algorithms.density_tree import lasting_runs
from stream_cluster.clustering.algorithms.problem import Problem, Solution
from stream_cluster.clustering.algorithms.prototypes import (
    choose_prototypes,
    cluster_means,
    gaps_to_others,
    most_prototypes,
)
from stream_cluster.clustering.arrays import Floats, Integers, Metric
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.clustering.distances.sweeps import from_chord, to_chord, walk_spanning_tree
from stream_cluster.clustering.predictors.prototypes import Prototypes
from stream_cluster.clustering.samples import draw
from stream_cluster.errors import UsageError
from stream_cluster.limits import MAX_CLUSTERS

MOST_WORK = 1e10  # Rows squared times (features + 2): 50,000 rows of 2 features, or 5,000 of 384.
MOST_NEIGHBOURS = 5e6  # Rows times min_samples.
MOST_TREE_FEATURES = 8  # Past this, a k-d tree is slower than comparing every pair.
LEAST_PROTOTYPES = 512
COVER = 0.75  # A core point this share of eps from a prototype is not kept itself, which speeds up labelling.

SMALLEST_EPS = 1e-12
FRINGE = 2.0  # A cluster's eps is at most so many times the one that makes nine in ten of its points core points.
SHORT_OF_PARTING = 0.9  # Of the eps at which it would join another, where its border would take in their noise.

NO_GAPS = "DBSCAN found no clear gap in the rows, so they are one cluster: set a small model.eps to part them"
ONLY_NOISE = "DBSCAN found only noise: raise model.eps, lower model.min_samples, or leave both to be estimated"


@dataclass(frozen=True, slots=True)
class _Density:
    """Distinct points, in the order of a walk along their spanning tree. Under cosine, distances are chords."""

    points: Floats
    sources: Integers  # One of the rows at each point.
    counts: Integers  # How many rows are at each point.
    min_samples: int
    core_distances: Floats
    steps: Floats
    spacings: Floats  # From each point to the nearest other.
    dimension: float  # The number of rows within a radius grows as this power of it.

    def clusters_at(self, eps: float) -> tuple[Integers, Floats]:
        """Each core point's cluster, or -1 for other points, and each cluster's eps."""
        run = np.cumsum(self.steps > eps) - 1
        is_kept = np.bincount(run, self.core_distances <= eps) > 0
        return np.where(is_kept[run], (np.cumsum(is_kept) - 1)[run], -1), np.full(is_kept.sum(), eps)

    def lasting_clusters(self, current: Integers | None) -> tuple[Integers, Floats]:
        """The same, where each cluster has the eps that suits it."""
        if len(self.points) == 1 or not np.isfinite(self.core_distances).any():
            return self.clusters_at(SMALLEST_EPS)
        least = max(SMALLEST_EPS * float(self.steps[1:].max()), 1e-150)
        if np.median(self.counts) >= max(len(self.points), self.min_samples):
            # A few values, often repeated: a cluster for each.
            return self.clusters_at(max(least, float(self.steps.min() / 2)))
        # Fewer rows than this are a chance clump: they would come and go at each refit.
        fewest = max(2, min(2 * self.min_samples, int(self.counts.sum()) // 8))
        floors = np.maximum(np.maximum(self.core_distances, self.spacings), least)
        runs = lasting_runs(np.maximum(self.steps, least), self.counts, floors, fewest, self.dimension, current)
        cluster, eps = np.full(len(floors), -1), np.empty(len(runs))
        for number, (start, stop, parting) in enumerate(runs):
            eps[number] = min(SHORT_OF_PARTING * parting, FRINGE * np.quantile(floors[start:stop], 0.9))
            cluster[start:stop] = np.where(self.core_distances[start:stop] <= eps[number], number, -1)
        found = np.unique(cluster[cluster >= 0])
        return np.where(cluster >= 0, np.searchsorted(found, cluster), -1), eps[found]


def fit(problem: Problem) -> Solution:
    options, metric = problem.options, problem.options.metric
    drawn, min_samples = _sample(problem)
    rows = problem.points[drawn]
    density = _measure_density(rows, min_samples, metric)
    estimated = {}
    if options.eps is None:
        cluster, eps = density.lasting_clusters(problem.current()[drawn[density.sources]] if problem.current else None)
        estimated["eps"] = from_chord(float(eps.max() if len(eps) else SMALLEST_EPS), metric)
    else:
        cluster, eps = density.clusters_at(to_chord(options.eps, metric))

    if options.min_samples is None:
        estimated["min_samples"] = 1 + round((min_samples - 1) * len(problem.points) / len(rows))
    if cluster.max() < 0:
        return replace(_all_noise(problem), estimated=estimated, warnings=(ONLY_NOISE,))
    if cluster.max() >= MAX_CLUSTERS:
        raise UsageError(
            f"DBSCAN found {cluster.max() + 1:,} clusters, past the limit of {MAX_CLUSTERS:,}: "
            "raise model.eps or model.min_samples"
        )
    problem.require_room(2 * (cluster.max() + 1) * rows.shape[1], "raise model.eps or model.min_samples")
    warnings = (NO_GAPS,) if cluster.max() == 0 and options.eps is None and len(density.points) > 1 else ()
    return replace(_describe(density, cluster, eps, metric), estimated=estimated, warnings=warnings)


def _sample(problem: Problem) -> tuple[Integers, int]:
    """The rows to cluster, and the `min_samples` that asks the same density of them as the option does of all rows."""
    count, dimensions = problem.points.shape
    given = problem.options.min_samples
    size = min(count, int(math.sqrt(MOST_WORK / (dimensions + 2))))
    if given is not None:
        size = min(size, int(math.sqrt(MOST_NEIGHBOURS * count / min(given, count))))
    rows = draw(problem.weights, size, problem.rng)
    if given is None:
        return rows, min(size, max(3, round(math.log(size)) - 1))
    return rows, 1 + math.ceil((given - 1) * size / count)


def _measure_density(rows: Floats, min_samples: int, metric: Metric) -> _Density:
    points, sources, counts = np.unique(rows, axis=0, return_index=True, return_counts=True)
    # scikit-learn expands squared distances into dot products, which cancel far from the origin.
    centred = points - np.median(points, axis=0)
    search = NearestNeighbors(
        n_neighbors=min(max(min_samples, 3), len(points)),
        algorithm="kd_tree" if points.shape[1] <= MOST_TREE_FEATURES else "brute",
        metric="manhattan" if metric == "manhattan" else "euclidean",
    )
    distances, neighbours = search.fit(centred).kneighbors(centred)
    distances[:, 0] = 0
    is_enough = np.cumsum(counts[neighbours], axis=1) >= min_samples
    core_distances = np.min(distances, axis=1, where=is_enough, initial=np.inf)
    order, steps = walk_spanning_tree(points, core_distances, metric == "manhattan")
    return _Density(
        points[order], sources[order], counts[order], min_samples, core_distances[order], steps,
        distances[order, min(1, len(points) - 1)], _intrinsic_dimension(distances, points.shape[1]),
    )  # fmt: skip


def _intrinsic_dimension(distances: Floats, features: int) -> float:
    """Levina and Bickel's estimate, from each point's distances to itself and its nearest neighbours."""
    apart = distances[distances[:, min(1, distances.shape[1] - 1)] > 0]
    if apart[:, 1:-1].size == 0:
        return 1.0
    inverse = np.log(apart[:, -1:] / apart[:, 1:-1]).mean()
    return float(1 / np.clip(inverse, 1 / features, 1))


def _describe(density: _Density, cluster: Integers, eps: Floats, metric: Metric) -> Solution:
    """Hand each border point to its nearest core point, and keep enough core points to label them all."""
    points, radii = density.points, np.array([from_chord(each, metric) for each in eps])
    cores, others = np.flatnonzero(cluster >= 0), np.flatnonzero(cluster < 0)
    closest, distance = nearest(points[others], points[cores], metric)
    is_border = distance <= radii[cluster[cores][closest]]
    members = np.concatenate([cores, others[is_border]])
    anchors = np.concatenate([np.arange(len(cores)), closest[is_border]])
    owners = cluster[cores][anchors]

    picks = choose_prototypes(
        points[members], owners, metric, least=LEAST_PROTOTYPES, anchors=anchors, reach=COVER * eps[owners]
    )
    prototypes = points[members[picks]]
    if len(picks) >= most_prototypes(points.shape[1]):
        # Too little room for the core points: widen eps until it leaves the same share of noise.
        gaps = gaps_to_others(points, members[picks], metric)
        own = owners[picks][nearest(points, prototypes, metric)[0]]
        radii *= max(1.0, float(np.quantile(gaps / radii[own], (len(members) - 1) / len(points))))
    centres = cluster_means(points[members], density.counts[members].astype(np.float64), owners, metric)
    return Solution(Prototypes(centres, metric, prototypes, owners[picks], radii), radii=radii)


def _all_noise(problem: Problem) -> Solution:
    """A model needs a cluster, so this has one that nothing reaches."""
    centre = problem.points.mean(axis=0, keepdims=True)
    return Solution(
        Prototypes(centre, problem.options.metric, centre, np.zeros(1, np.int64), np.zeros(1)), radii=np.zeros(1)
    )
