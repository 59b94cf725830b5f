"""The course of a k-means fit: search a mini-batch for where the centres belong, then settle them on more rows."""

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.lloyd import Settled, settle
from stream_cluster.clustering.problem import Problem, Solution
from stream_cluster.clustering.seeding import first_centres
from stream_cluster.clustering.summarising import mini_batch, summarise
from stream_cluster.clustering.swapping import Search

_SUMMARY_POINTS_PER_CLUSTER = 8
_FEWEST_SUMMARY_POINTS = 128


def default_batch_size(k: int) -> int:
    return max(100 * k, 2048)


def best_of_starts(problem: Problem, batch_size: int, points: Floats, weights: Floats) -> Solution:
    """Fit `n_init` times on `points`, which stand for the problem's, and keep the best. The first uses its `start`."""
    options = problem.options
    best: Settled | None = None
    for attempt in range(options.n_init if problem.search or problem.start is None else 1):
        centres = None if attempt else problem.start
        if centres is None or problem.search or len(centres) != problem.k:
            centres = _placed(problem, centres, *mini_batch(points, weights, batch_size, problem.k, problem.rng))
        settled = settle(
            points, weights, centres, options.metric, max_iter=options.max_iter, tol=options.tol, report=problem.report
        )
        if best is None or settled.cost < best.cost:
            best = settled
    assert best is not None
    return Solution(best.centres, iterations=best.iterations, converged=best.converged)


def _placed(problem: Problem, centres: Floats | None, batch: Floats, batch_weights: Floats) -> Floats:
    """`k` centres, near where they belong. Medians lie close enough to means for one search to serve both."""
    k, rng, unit = problem.k, problem.rng, problem.options.metric == "cosine"
    size = max(_SUMMARY_POINTS_PER_CLUSTER * k, _FEWEST_SUMMARY_POINTS)
    rough = Search(*summarise(batch, batch_weights, size, rng), "cosine" if unit else "euclidean", rng)
    if centres is None:
        centres = first_centres(rough.points, rough.weights, k, problem.options.init, rng)
    centres = rough.resize(centres, k)
    if not problem.search:
        return centres
    centres = rough.improve(centres, swaps=(k + 1) // 2, patience=3, most_rounds=40)
    return centres
