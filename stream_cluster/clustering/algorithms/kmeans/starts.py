"""The course of a k-means fit: search a mini-batch for where the centres belong, then refine them on more rows."""

import math
from functools import partial

import numpy as np

from stream_cluster.clustering.algorithms.kmeans.coreset import mini_batch, summarise
from stream_cluster.clustering.algorithms.kmeans.lloyd import refine
from stream_cluster.clustering.algorithms.kmeans.seeds import first_centres
from stream_cluster.clustering.algorithms.kmeans.swap_search import Search
from stream_cluster.clustering.algorithms.kmeans.ward import merged
from stream_cluster.clustering.algorithms.problem import Problem, Solution
from stream_cluster.clustering.arrays import Floats, Metric
from stream_cluster.clustering.distances.nearest import nearest, squared_error
from stream_cluster.clustering.predictors.centroids import Centroids
from stream_cluster.clustering.preprocessing.scaler import on_sphere
from stream_cluster.runtime.threads import row_work

_SUMMARY_POINTS_PER_CLUSTER = 8
_FEWEST_SUMMARY_POINTS = 128
# In more dimensions than this, 8 points lose most of a cluster's shape, so the search goes on among real rows.
_SUMMARY_DIMENSIONS = 3
# A few centres offer few swaps, and in many dimensions miss a better cut. So they start this many times over k.
_FEW_CENTRES, _FEW_CENTRES_STARTS = 6, 24
_SECOND_SEARCH_BATCHES = 3
_SECOND_SEARCH_ROUNDS = 8
_SECOND_SEARCH_WORK = 2_000_000_000  # Rounds times the work of a pass.
# Of one pass over a summary. Past it, as with thousands of wide centres, a search takes hours and gains a few percent.
_MOST_SUMMARY_WORK = 10_000_000_000
# From this many features and this much work in a pass over a summary, Ward's merging is tried before any search.
_WARD_DIMENSIONS, _WARD_WORK = 64, 3_000_000
_MOST_WARD_WORK = 1_600_000_000  # The features times the square of the summary's size.
_DISTINCT = 2  # Clusters are distinct if merging a quarter of them away ends at so many times the last price paid.


def default_batch_size(k: int) -> int:
    return max(100 * k, 2048)


def best_of_starts(problem: Problem, batch_size: int, points: Floats, weights: Floats) -> Solution:
    """Fit `n_init` times on `points`, which stand for the problem's, and keep the best. The first uses its `start`."""
    options = problem.options
    starts = [problem.start] + [None] * (options.n_init - 1 if problem.search else 0)
    candidates = (_searched(problem, start, batch_size, points, weights) for start in starts)
    best = min(
        (
            refine(
                points,
                weights,
                centres,
                options.metric,
                max_iter=options.max_iter,
                tol=options.tol,
                report=problem.report,
            )
            for centres in candidates
        ),
        key=lambda refined: refined.cost,
    )
    return Solution(Centroids(best.centres, options.metric), iterations=best.iterations, converged=best.converged)


def _searched(problem: Problem, start: Floats | None, batch_size: int, points: Floats, weights: Floats) -> Floats:
    """`k` centres, near where they belong. Medians lie close enough to means for one search to serve both."""
    k, rng, dimensions = problem.k, problem.rng, points.shape[1]
    is_local = start is not None and not problem.search
    if start is not None and is_local and len(start) == k:
        return start
    metric: Metric = "cosine" if problem.options.metric == "cosine" else "euclidean"
    report = partial(_report, problem, points, weights)
    summary_size = max(_SUMMARY_POINTS_PER_CLUSTER * k, _FEWEST_SUMMARY_POINTS)
    summary_work = summary_size * row_work(dimensions, k)
    is_large = dimensions >= _WARD_DIMENSIONS and k > _FEW_CENTRES and summary_work > _WARD_WORK
    is_fresh = start is None
    if is_fresh and is_large and problem.options.init == "k-means++":
        start, are_distinct = _by_ward(*mini_batch(points, weights, batch_size, k, rng), k, rng)
        if len(start) == k and not are_distinct:
            return start
    if dimensions > _SUMMARY_DIMENSIONS:
        points, weights = mini_batch(points, weights, _SECOND_SEARCH_BATCHES * batch_size, k, rng)
    if summary_work > _MOST_SUMMARY_WORK:
        start = summarise(points, weights, k, rng)[0] if start is None else start
        return Search(points, weights, metric, rng, report).resize(start, k)
    summary = Search(
        *summarise(*mini_batch(points, weights, batch_size, k, rng), summary_size, rng), metric, rng, report
    )

    if start is None:
        start = first_centres(summary.points, summary.weights, k, problem.options.init, rng)
    centres = summary.resize(start, k)
    if is_local:
        return centres
    report(centres)
    centres = summary.improve(centres, swaps=(k + 1) // 2, patience=3, most_rounds=40)
    batch = Search(points, weights, metric, rng, report)
    if is_fresh and dimensions > _SUMMARY_DIMENSIONS and 1 < k <= _FEW_CENTRES:
        method, candidates = problem.options.init, [centres]
        for _ in range(_FEW_CENTRES_STARTS // k - 1):
            seeds = summary.resize(first_centres(summary.points, summary.weights, k, method, rng), k)
            candidates.append(summary.improve(seeds, swaps=1, patience=1, most_rounds=40))
        centres = min(map(batch.refine, candidates), key=lambda refined: refined.cost).centres
    rounds = min(_SECOND_SEARCH_ROUNDS, _SECOND_SEARCH_WORK // (len(points) * row_work(dimensions, k)))
    if dimensions > _SUMMARY_DIMENSIONS and rounds:
        centres = batch.improve(centres, swaps=max(k // 3, 1), patience=1, most_rounds=rounds)
    return centres


def _by_ward(points: Floats, weights: Floats, k: int, rng: np.random.Generator) -> tuple[Floats, bool]:
    """At most `k` centres, merged from a summary, and whether the clusters stand apart.

    If they do, a search finds any that the summary missed. If they shade into each other, as embeddings do, it would
    take many times as long to gain a few percent.
    """
    size = min(max(math.isqrt(_MOST_WARD_WORK // points.shape[1]), 2 * k), _SUMMARY_POINTS_PER_CLUSTER * k)
    centres, mass, paid = merged(*summarise(points, weights, size, rng), k)
    further = merged(centres, mass, max(3 * k // 4, 1))[2]
    return centres, bool(further.max(initial=0) > _DISTINCT * paid.max(initial=0))


def _report(problem: Problem, points: Floats, weights: Floats, centres: Floats) -> None:
    """Show a watcher a stage of the search, with an SSE that compares with those of the steps that follow."""
    if problem.report:
        centres = on_sphere(centres, problem.options.metric)
        problem.report(centres, squared_error(nearest(points, centres, problem.options.metric)[1], weights))
