"""Gaussian mixtures, by expectation-maximisation (Dempster, Laird and Rubin, 1977).

    model = fit(rows, algorithm="gmm", covariance="diag", k=8)
    model.predict(rows).probability

scikit-learn's mixture takes no row weights, which refits need. The E step is the kernel that also labels events.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stream_cluster.clustering.algorithms.kmeans import minibatch
from stream_cluster.clustering.algorithms.kmeans.initialisers import pick_centres
from stream_cluster.clustering.algorithms.problem import Problem, Solution
from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.gaussians import Gaussians, triangle_size
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.clustering.predictors.mixture import Mixture
from stream_cluster.clustering.samples import draw

MOST_ROWS = 100_000
MOST_FLOATS = 4_000_000  # In the rows that EM works on.
DENSITIES_AT_ONCE = 1 << 18
LEAST_LOG_ODDS = -12.0  # A component this much less likely than a row's best takes no part of the row.
TOL_IN_NATS = 10  # So that the default stops where scikit-learn's does, at a gain of 1e-3 in mean log-likelihood.
RIDGE = 1e-6  # Of a feature's variance within clusters: keeps collinear and constant features invertible.
ROWS_FOR_A_FEATURE = 4  # With fewer, a component's correlations are mostly chance, and are shrunk.

CHOOSING_ROWS = 10_000
CHOOSING_RANGE = 4  # The ks that are tried: this far from the suggestion, and twice as many from 1.
HYSTERESIS = 0.05  # In log-likelihood for each row: what another k must gain to displace that of the current model.

Members = list[tuple[Integers, Floats]]  # For each component: rows, and the weight of each that it takes.


@dataclass(frozen=True, slots=True)
class _Run:
    """Where EM ended. The last two are means over the rows."""

    solution: Solution
    log_likelihood: float
    entropy: float


def fit(problem: Problem) -> Solution:
    return _best_run(problem).solution


def choose_k(problem: Problem, suggestion: int) -> int:
    """Correct k-means' suggestion, which misjudges stretched clusters, by the integrated completed likelihood.

    That criterion (Biernacki, Celeux and Govaert, 2000) is BIC with a charge for components that overlap.
    """
    options, rows = problem.options, draw(problem.weights, CHOOSING_ROWS, problem.rng)
    parameters = _parameters(problem, problem.points.shape[1])
    current_k = problem.current_k
    most = min(options.k_max, suggestion + CHOOSING_RANGE)
    if len(rows) < most * parameters:  # The charge for parameters would outweigh any evidence.
        return suggestion
    sample = Problem(
        problem.points[rows],
        problem.weights if len(rows) == len(problem.points) else np.ones(len(rows)),
        0,
        options.model_copy(update={"max_iter": min(options.max_iter, 30)}),
        problem.rng,
    )

    def rating(k: int) -> float:
        run = _best_run(replace(sample, k=k))
        charge = run.entropy + k * parameters * math.log(len(rows)) / (2 * len(rows))
        return run.log_likelihood - charge + HYSTERESIS * (k == current_k) + HYSTERESIS / 2 * (k == suggestion)

    near = {*range(1, 1 + 2 * CHOOSING_RANGE), *range(suggestion - CHOOSING_RANGE, most + 1), current_k}
    return max(sorted(k for k in near if options.k_min <= k <= options.k_max), key=rating)


def require_room(problem: Problem) -> None:
    dimensions = problem.points.shape[1]
    advice = 'lower model.k, or set model.covariance = "diag"' if _is_full(problem) else "lower model.k"
    problem.require_room(min(problem.k, len(problem.points)) * _parameters(problem, dimensions), advice)


def _best_run(problem: Problem) -> _Run:
    require_room(problem)
    sample = None
    runs: list[_Run] = []
    for centres, cluster in _starts(problem):
        sample = sample or _sample(problem, cluster)
        rows, weights = sample
        part = replace(problem, points=problem.points[rows], weights=weights, report=None if runs else problem.report)
        runs.append(_run(part, centres, cluster[rows]))
    return max(runs, key=lambda run: run.log_likelihood)


def _is_full(problem: Problem) -> bool:
    return problem.options.covariance == "full"


def _parameters(problem: Problem, dimensions: int) -> int:
    """How many numbers describe one component."""
    shape = {"full": triangle_size(dimensions), "diag": dimensions, "spherical": 1}[problem.options.covariance]
    return 1 + dimensions + shape


def _starts(problem: Problem) -> Iterator[tuple[Floats, Integers]]:
    """Centres and each point's cluster: from the current model, from k-means, then at random for `n_init`."""
    if problem.start is not None and problem.current is not None and len(problem.start) == problem.k:
        cluster = problem.current()
        if np.array_equal(np.unique(cluster), np.arange(problem.k)):  # Else k-means finds the empty ones a new place.
            yield problem.start, cluster
            if not problem.search:
                return
    centres = minibatch.fit(replace(problem, report=None)).predictor.centres
    yield _occupied(problem.points, centres)
    for _ in range(problem.options.n_init - 1 if problem.search else 0):
        centres = pick_centres(problem.points, problem.weights, len(centres), "random", problem.rng)
        yield _occupied(problem.points, centres)


def _occupied(points: Floats, centres: Floats) -> tuple[Floats, Integers]:
    """The centres that are nearest to some point, and each point's."""
    used, cluster = np.unique(nearest(points, centres)[0], return_inverse=True)
    return centres[used], cluster


def _sample(problem: Problem, cluster: Integers) -> tuple[Integers, Floats]:
    """Rows and their weights. Small clusters get more than their share of the rows, and lighter ones to make up."""
    count, dimensions = problem.points.shape
    size = min(MOST_ROWS, MOST_FLOATS // dimensions)
    if count <= size:
        return np.arange(count), problem.weights
    claim = problem.weights / np.sqrt(np.bincount(cluster, problem.weights))[cluster]
    chance = np.minimum(1, claim * (size / claim.sum()))
    rows = np.flatnonzero(problem.rng.random(count) < chance)
    return rows, problem.weights[rows] / chance[rows]


def _run(problem: Problem, centres: Floats, cluster: Integers) -> _Run:
    # Measured from one of its own values, a constant feature is exactly zero, and so has no variance by rounding.
    origin = problem.points[0]
    points, centres, weights = problem.points - origin, centres - origin, problem.weights
    members = _group(cluster, np.arange(len(points)), weights, len(centres))
    within = _variance_within(points, weights, members)
    previous, iterations, converged = -np.inf, 0, False
    while not converged and iterations < problem.options.max_iter:
        centres, gaussians, sse = _maximise(points, members, centres, within, problem.options.covariance)
        members, log_likelihood, entropy = _expect(points, weights, centres, gaussians)
        converged = bool(abs(log_likelihood - previous) <= TOL_IN_NATS * problem.options.tol)
        previous, iterations = log_likelihood, iterations + 1
        if problem.report:
            problem.report(centres + origin, float(sse))
    solution = Solution(Mixture(centres + origin, gaussians), iterations=iterations, converged=converged)
    return _Run(solution, log_likelihood, entropy)


def _group(component: Integers, rows: Integers, weights: Floats, k: int) -> Members:
    order = np.argsort(component, kind="stable")
    return [(rows[part], weights[part]) for part in np.split(order, np.searchsorted(component[order], range(1, k)))]


def _variance_within(points: Floats, weights: Floats, members: Members) -> Floats:
    """Each feature's variance around the clusters' means; never zero, and in the feature's own units if it varies."""
    within = np.zeros(points.shape[1])
    for rows, share in members:
        if len(rows):
            within += share @ np.square(points[rows] - np.average(points[rows], axis=0, weights=share))
    variance = np.maximum(within / weights.sum(), RIDGE * RIDGE * points.var(axis=0))
    is_usable = variance > np.finfo(float).tiny / RIDGE
    return np.where(is_usable, variance, variance[is_usable].min() if is_usable.any() else 1.0)


def _maximise(
    points: Floats, members: Members, centres: Floats, within: Floats, covariance: str
) -> tuple[Floats, Gaussians, float]:
    """The centres and Gaussians that fit the members best, and their SSE. One with no members stays, weightless."""
    dimensions = points.shape[1]
    centres, masses, covariances, sse = centres.copy(), np.full(len(centres), 1e-12), [], 0.0
    for component, (rows, weights) in enumerate(members):
        offsets = points[rows]
        if len(rows):
            masses[component] = weights.sum()
            centres[component] = weights @ offsets / masses[component]
        offsets -= centres[component]
        offsets *= np.sqrt(weights / masses[component])[:, None]
        variance = np.einsum("ij,ij->j", offsets, offsets)
        sse += masses[component] * variance.sum()
        variance = variance + RIDGE * np.maximum(within, RIDGE * variance) if len(rows) > 1 else within
        if covariance == "full":
            effective_rows = masses[component] ** 2 / (weights @ weights) if len(rows) else 0
            matrix = offsets.T @ offsets * min(1, effective_rows / (ROWS_FOR_A_FEATURE * dimensions))
            np.fill_diagonal(matrix, variance)
            covariances.append(matrix)
        else:
            covariances.append(variance if covariance == "diag" else variance.mean(keepdims=True))
    return centres, Gaussians.of(dimensions, masses / masses.sum(), np.array(covariances)), sse


def _expect(points: Floats, weights: Floats, centres: Floats, gaussians: Gaussians) -> tuple[Members, float, float]:
    """Share each row among its likely components. Also the mean log-likelihood, and the mean entropy of the sharing."""
    step = max(1, DENSITIES_AT_ONCE // len(centres))
    parts, log_likelihood, entropy = [], 0.0, 0.0
    for first in range(0, len(points), step):
        log_odds = gaussians.log_densities(points[first : first + step], centres)
        highest = log_odds.max(axis=0)
        log_odds -= highest
        likely = np.flatnonzero(log_odds > LEAST_LOG_ODDS)
        component, row = np.divmod(likely, len(highest))
        odds = np.exp(log_odds.take(likely))
        total = np.bincount(row, odds)
        probability = odds / total[row]
        taken = probability * weights[first + row]
        parts.append((component, first + row, taken))
        log_likelihood += weights[first : first + step] @ (highest + np.log(total))
        entropy -= taken @ np.log(probability)
    components, rows, shares = (np.concatenate(column) for column in zip(*parts, strict=True))
    return _group(components, rows, shares, len(centres)), log_likelihood / weights.sum(), entropy / weights.sum()
