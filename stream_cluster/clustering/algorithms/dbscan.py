"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996): clusters are connected dense regions, and the rest is noise.

    model = fit(rows, algorithm="dbscan")  # Or with eps=0.3, min_samples=10.

Listing every point's neighbours can take gigabytes. Here a point's core distance (the smallest `eps` that makes it a
core point) comes from its nearest neighbours alone, and one spanning tree over those distances, as in HDBSCAN, holds
the exact clusters for every `eps` at once. That is also what lets `eps` be chosen by looking at the clusters it gives.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from sklearn.neighbors import NearestNeighbors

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
LEAST_TELLING_SHARE = 0.005  # Smaller clusters are kept, but have no say in the estimate of eps.
LEVELS = 96  # The values of eps that an estimate tries.
CLEAR_CONTRAST = 1.5  # Clusters count if they last while the density that makes a core point falls by this factor.
HYSTERESIS = 3.0  # How much longer another number of clusters must last to displace that of the current model.

NO_GAPS = "DBSCAN found no clear gap in the rows, so they are one cluster: lower model.eps to part them"
ONLY_NOISE = "DBSCAN found only noise: raise model.eps, lower model.min_samples, or leave both to be estimated"


@dataclass(frozen=True, slots=True)
class _Density:
    """Distinct points, in the order of a walk along their spanning tree. Under cosine, distances are chords."""

    points: Floats
    counts: Integers  # How many rows are at each point.
    min_samples: int
    core_distances: Floats
    steps: Floats
    spacings: Floats  # The core distances that the points would have if none were repeated.
    dimension: float  # The number of rows within a radius grows as this power of it.

    def clusters_at(self, eps: float, smallest: int = 1) -> Integers:
        """Each core point's cluster. It is -1 for other points, and in clusters of under `smallest` core rows."""
        run = np.cumsum(self.steps > eps) - 1
        is_kept = np.bincount(run, self.counts * (self.core_distances <= eps)) >= smallest
        return np.where(is_kept[run], (np.cumsum(is_kept) - 1)[run], -1)


def fit(problem: Problem) -> Solution:
    options, metric = problem.options, problem.options.metric
    rows, min_samples = _sample(problem)
    density = _measure_density(rows, min_samples, metric)
    if options.eps is None:
        current_eps = problem.previous.estimated.get("eps", 0.0) if problem.previous else 0.0
        eps = _estimate_eps(
            density, None if problem.start is None else len(problem.start), to_chord(current_eps, metric)
        )
        cluster = density.clusters_at(eps, _smallest_cluster(density))
    else:
        eps = to_chord(options.eps, metric)
        cluster = density.clusters_at(eps)

    estimated = {"eps": from_chord(eps, metric)} if options.eps is None else {}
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


def _sample(problem: Problem) -> tuple[Floats, int]:
    """The rows to cluster, and the `min_samples` that asks the same density of them as the option does of all rows."""
    count, dimensions = problem.points.shape
    given = problem.options.min_samples
    size = min(count, int(math.sqrt(MOST_WORK / (dimensions + 2))))
    if given is not None:
        size = min(size, int(math.sqrt(MOST_NEIGHBOURS * count / min(given, count))))
    rows = problem.points[draw(problem.weights, size, problem.rng)]
    if given is None:
        return rows, min(size, max(3, round(math.log(size)) - 1))
    return rows, 1 + math.ceil((given - 1) * size / count)


def _measure_density(rows: Floats, min_samples: int, metric: Metric) -> _Density:
    points, counts = np.unique(rows, axis=0, return_counts=True)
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
        points[order], counts[order], min_samples, core_distances[order], steps, distances[order, -1],
        _intrinsic_dimension(distances, points.shape[1]),
    )  # fmt: skip


def _intrinsic_dimension(distances: Floats, features: int) -> float:
    """Levina and Bickel's estimate, from each point's distances to itself and its nearest neighbours."""
    apart = distances[distances[:, min(1, distances.shape[1] - 1)] > 0]
    if apart[:, 1:-1].size == 0:
        return 1.0
    inverse = np.log(apart[:, -1:] / apart[:, 1:-1]).mean()
    return float(1 / np.clip(inverse, 1 / features, 1))


def _smallest_cluster(density: _Density) -> int:
    """Under an estimated eps, fewer core rows than this are a chance clump: they would come and go at each refit."""
    rows = int(density.counts.sum())
    return max(1, min(2 * density.min_samples, rows // 8))


def _estimate_eps(density: _Density, current_k: int | None, current_eps: float) -> float:
    """An eps well inside the widest range over which the number of clusters stays the same.

    The search runs from where half of the points are core points to past where nearly all are.
    """
    spacings = density.spacings[density.spacings > 0]
    if len(spacings) == 0:
        return SMALLEST_EPS
    if np.median(density.counts) >= max(len(density.points), density.min_samples):
        # A few values, often repeated: a cluster for each.
        return max(SMALLEST_EPS, float(density.steps.min() / 2))
    typical, sparse = np.quantile(spacings, [0.5, 0.98])
    levels = np.geomspace(typical, sparse * max(1.25, 4 ** (1 / density.dimension)), LEVELS)
    smallest = max(_smallest_cluster(density), int(density.counts.sum() * LEAST_TELLING_SHARE))
    counts, coverage = np.empty(LEVELS, np.int64), np.empty(LEVELS)
    for level, eps in enumerate(levels):
        cluster = density.clusters_at(eps, smallest)
        counts[level], coverage[level] = cluster.max() + 1, np.average(cluster >= 0, weights=density.counts)

    log_contrast = density.dimension * math.log(levels[1] / levels[0])
    runs = np.split(np.arange(LEVELS), np.flatnonzero(np.diff(counts)) + 1)
    lasting = coverage * log_contrast * np.where(counts == current_k, HYSTERESIS, 1) * (counts > 1)
    best = max(runs, key=lambda run: lasting[run].sum())
    if lasting[best].sum() < math.log(CLEAR_CONTRAST):
        best = runs[-1]
    low, chosen, high = np.quantile(levels[best], [0.5, 0.75, 0.9])
    return current_eps if low <= current_eps <= high else float(chosen)


def _describe(density: _Density, cluster: Integers, eps: float, metric: Metric) -> Solution:
    """Hand each border point to its nearest core point, and keep enough core points to label them all."""
    points, reach = density.points, from_chord(eps, metric)
    cores, others = np.flatnonzero(cluster >= 0), np.flatnonzero(cluster < 0)
    closest, distance = nearest(points[others], points[cores], metric)
    is_border = distance <= reach
    members = np.concatenate([cores, others[is_border]])
    anchors = np.concatenate([np.arange(len(cores)), closest[is_border]])
    owners = cluster[cores][anchors]

    picks = choose_prototypes(
        points[members], owners, metric, least=LEAST_PROTOTYPES, anchors=anchors, reach=COVER * eps
    )
    prototypes = points[members[picks]]
    if len(picks) >= most_prototypes(points.shape[1]):
        # Too little room for the core points: widen the reach until it leaves the same share of noise.
        gaps = gaps_to_others(points, members[picks], metric)
        reach = max(reach, float(np.quantile(gaps, (len(members) - 1) / len(points))))
    centres = cluster_means(points[members], density.counts[members].astype(np.float64), owners, metric)
    return Solution(Prototypes(centres, metric, prototypes, owners[picks], reach), radii=np.full(len(centres), reach))


def _all_noise(problem: Problem) -> Solution:
    """A model needs a cluster, so this has one that nothing reaches."""
    centre = problem.points.mean(axis=0, keepdims=True)
    return Solution(Prototypes(centre, problem.options.metric, centre, np.zeros(1, np.int64), 0.0), radii=np.zeros(1))
