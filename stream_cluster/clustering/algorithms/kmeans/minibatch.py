"""Mini-batch k-means, whose work is bounded by the batch size however many rows there are.

Sculley's method (2010) nudges the centres with one small batch after another, and so stays in the local optimum that it
starts near. Here one batch is searched for the best centres, and Lloyd's steps on a larger one refine them.

>>> from stream_cluster import fit
>>> sorted(fit([[0], [2], [10], [12]], k=2, scale="none").centroids.tolist())
[[1.0], [11.0]]
"""

from stream_cluster.clustering.algorithms.kmeans.coreset import mini_batch
from stream_cluster.clustering.algorithms.kmeans.starts import best_of_starts, default_batch_size
from stream_cluster.clustering.algorithms.problem import Problem, Solution

_BATCHES_TO_REFINE_ON = 50


def fit(problem: Problem) -> Solution:
    size = problem.options.batch_size or default_batch_size(problem.k)
    refining_rows = max(_BATCHES_TO_REFINE_ON * size, default_batch_size(problem.k))
    points, weights = mini_batch(problem.points, problem.weights, refining_rows, problem.k, problem.rng)
    return best_of_starts(problem, size, points, weights)
