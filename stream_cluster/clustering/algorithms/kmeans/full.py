"""k-means on every row; under cosine, spherical k-means, and under Manhattan, k-medians.

A swap search on a summary finds where the centres belong, and Lloyd's steps on all the rows then refine them.

>>> from stream_cluster import fit
>>> sorted(fit([[0], [2], [10], [12]], k=2, algorithm="kmeans", scale="none").centroids.tolist())
[[1.0], [11.0]]
"""

from stream_cluster.clustering.algorithms.kmeans.starts import best_of_starts, default_batch_size
from stream_cluster.clustering.algorithms.problem import Problem, Solution

_BATCH_GROWTH = 2


def fit(problem: Problem) -> Solution:
    return best_of_starts(problem, _BATCH_GROWTH * default_batch_size(problem.k), problem.points, problem.weights)
