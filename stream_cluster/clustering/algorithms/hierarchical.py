"""Agglomerative clustering: join the two closest clusters until k are left. SciPy builds the tree (Müllner, 2011).

model = fit(rows, algorithm="hierarchical", linkage="single", k=2)
"""

import math

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from stream_cluster.clustering.algorithms.problem import Problem, Solution
from stream_cluster.clustering.algorithms.prototypes import choose_prototypes, cluster_means, gaps_to_others
from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.clustering.predictors.dendrogram import Dendrogram
from stream_cluster.clustering.predictors.prototypes import Prototypes
from stream_cluster.clustering.predictors.radii import outlier_radii
from stream_cluster.clustering.samples import draw

MOST_ROWS = 6000  # SciPy holds two copies of the distances between all pairs: 288 MB.
MOST_WORK = 5e9  # Rows squared times features: 3,600 rows of 384.
LEAST_PROTOTYPES = 256
LEAST_LEAVES = 64
STRAY_ROWS = 4
LEAST_JUMP = 1.5  # With no higher ratio between one merge and the next, the rows are one cluster.
HYSTERESIS = 2.0  # How much larger another jump must be to displace the k of the current model.
HEIGHT, SIZE = 2, 3  # Columns of a linkage matrix, after the two children.


def require_room(problem: Problem) -> None:
    problem.require_room(2 * min(problem.k, len(problem.points)) * problem.points.shape[1], "lower model.k")


def fit(problem: Problem) -> Solution:
    metric = problem.options.metric
    require_room(problem)
    points, weights = _sample(problem, problem.k)
    tree = _grow(points, problem)
    splits = _splits(tree, _smallest_branch(problem, len(points)))
    if len(splits) < problem.k - 1:
        splits = _splits(tree, 1)
    cluster = _branches(tree, splits[: problem.k - 1])
    strays = cluster < 0
    cluster[strays] = cluster[~strays][nearest(points[strays], points[~strays], metric)[0]]

    centres = cluster_means(points, weights, cluster, metric)
    picks = choose_prototypes(points, cluster, metric, least=min(LEAST_PROTOTYPES, len(points) // 4))
    gaps = gaps_to_others(points, picks, metric)
    return Solution(
        Prototypes(centres, metric, points[picks], cluster[picks]),
        dendrogram=_top_of(tree, cluster, weights, max(LEAST_LEAVES, 2 * len(centres))),
        radii=outlier_radii(cluster, gaps, weights, len(centres), problem.options.outlier_quantile, metric),
    )


def choose_k(problem: Problem, suggestion: int) -> int:
    """Single linkage finds shapes that k-means can't, so it is cut where the heights of its merges jump the most."""
    options = problem.options
    if options.linkage != "single":
        return suggestion
    points, _ = _sample(problem, options.k_max)
    tree = _grow(points, problem)
    heights = tree[_splits(tree, _smallest_branch(problem, len(points))), HEIGHT]
    if len(heights) < options.k_min:
        return suggestion
    jumps = np.append(math.log(LEAST_JUMP), -np.diff(np.log(heights)))
    ks = np.arange(1, len(jumps) + 1)
    jumps *= np.where(ks == problem.current_k, HYSTERESIS, 1)
    # The lowest merges jump about by chance, so only the upper half may say that there are more than k_max clusters.
    last = max(options.k_min, len(jumps) // 2, min(options.k_max, len(jumps)))
    return min(options.k_max, options.k_min + int(jumps[options.k_min - 1 : last].argmax()))


def _sample(problem: Problem, k: int) -> tuple[Floats, Floats]:
    """All rows and their weights if they are few, else a sample that was drawn by weight."""
    size = max(k, min(MOST_ROWS, int(math.sqrt(MOST_WORK / problem.points.shape[1]))))
    if len(problem.points) <= size:
        return problem.points, problem.weights
    return problem.points[draw(problem.weights, size, problem.rng)], np.ones(size)


def _grow(points: Floats, problem: Problem) -> Floats:
    if len(points) == 1:
        return np.empty((0, 4))
    metric = problem.options.metric
    # SciPy's own cosine would lose the digits of small angles.
    distances = pdist(points, {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "sqeuclidean"}[metric])
    if metric == "cosine":
        distances /= 2
    tree: Floats = linkage(distances, problem.options.linkage)
    return tree


def _smallest_branch(problem: Problem, rows: int) -> int:
    """The fewest rows that may be a cluster.

    Under single linkage one stray row takes a cluster for itself, and two real ones are joined to pay for it. A first
    fit of all rows stays true to that; a refit must not lose its ids to it, nor a sample depend on such luck.
    """
    is_textbook = problem.start is None and problem.options.k != "auto" and rows == len(problem.points)
    if is_textbook or problem.options.linkage != "single":
        return 1
    return 1 + min(STRAY_ROWS, rows // (10 * max(problem.k, 2)))


def _splits(tree: Floats, smallest: int) -> Integers:
    """The merges that part two different branches of `smallest` rows or more, highest first."""
    sizes = np.concatenate([np.ones(len(tree) + 1), tree[:, SIZE]])
    smaller_side = sizes[tree[:, :2].astype(np.int64)].min(axis=1)
    return np.flatnonzero((smaller_side >= smallest) & (tree[:, HEIGHT] > 0))[::-1]


def _branches(tree: Floats, splits: Integers) -> Integers:
    """Each row's branch once `splits` are undone; -1 for a row that joins the tree only above a split."""
    rows = len(tree) + 1
    if len(splits) == 0:
        return np.zeros(rows, np.int64)
    children = tree[:, :2].astype(np.int64)
    is_parted = np.zeros(2 * rows - 1, bool)
    is_parted[rows + splits] = True
    for merge in range(splits.min(), len(tree)):
        is_parted[rows + merge] |= is_parted[children[merge]].any()
    tops = children[splits].ravel()
    tops = np.sort(tops[~is_parted[tops]])
    branch = np.full(2 * rows - 1, -1)
    branch[tops] = np.arange(len(tops))
    for merge in np.flatnonzero(~is_parted[rows:])[::-1]:
        branch[children[merge]] = branch[rows + merge]
    return branch[:rows]


def _top_of(tree: Floats, cluster: Integers, weights: Floats, most_leaves: int) -> Dendrogram:
    rows = len(cluster)
    leaves = min(rows, most_leaves)
    top = np.arange(rows - leaves, rows - 1)
    leaf = _branches(tree, top)
    merges = tree[top]
    # Renumbering in order keeps the leaves, which were formed earlier, ahead of the merges.
    children = np.unique(merges[:, :2], return_inverse=True)[1].reshape(-1, 2)
    below = np.ones(2 * leaves - 1)
    for merge, pair in enumerate(children):
        below[leaves + merge] = below[pair].sum()
    return Dendrogram(
        np.column_stack([children, merges[:, HEIGHT], below[leaves:]]),
        np.bincount(leaf, weights) / weights.sum(),
        np.array([np.bincount(cluster[leaf == index]).argmax() for index in range(leaves)], np.int64),
    )
