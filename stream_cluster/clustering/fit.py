"""From rows to a model: scale them, run the algorithm, and describe the clusters that it found."""

import time
from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import ArrayLike

from stream_cluster.clustering.algorithms import solve
from stream_cluster.clustering.algorithms.problem import Previous, Problem, Solution, Step
from stream_cluster.clustering.arrays import Floats, Integers, Metric
from stream_cluster.clustering.distances.nearest import squared_error, to_distances
from stream_cluster.clustering.distances.silhouette import silhouette
from stream_cluster.clustering.model.identity import Identity
from stream_cluster.clustering.model.labels import place
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.model.profile import EventIds, overall_moments, typical_examples
from stream_cluster.clustering.predictors.radii import nearest_first, outlier_radii
from stream_cluster.clustering.preprocessing.columns import Columns
from stream_cluster.clustering.preprocessing.scaler import Scaler, with_logs
from stream_cluster.clustering.rows import as_rows, as_weights
from stream_cluster.config import ModelConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.limits import MAX_CLUSTERS

__all__ = ["Preprocessed", "Step", "fit_model", "preprocess", "warm_up"]

_NEGLIGIBLE_WEIGHT = 1e-100
_SHORTEST_MEAN = 0.01
_BLOCK_VALUES = 1 << 18  # Points are moved or measured so many values at a time, which spares a copy of them all.


@dataclass(frozen=True, slots=True)
class Preprocessed:
    """A problem, with what ties it to the rows that it came from."""

    problem: Problem
    scaler: Scaler
    features: FeatureSpec
    kept: Integers | None  # The row number of each point; None where every row is one.
    wild_rows: int


def fit_model(
    rows: ArrayLike,
    options: ModelConfig,
    *,
    seed: int,
    features: FeatureSpec | None = None,
    weights: ArrayLike | None = None,
    start: Model | None = None,
    search: bool = True,
    scaler: Scaler | None = None,
    event_ids: EventIds | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> Model:
    """Fit a model, with ids from 0. Equal arguments give equal bytes, on any number of cores.

    `start` gives the centres to begin from, and with `search=False` only local steps are taken from them. `scaler` is
    used in place of one fitted to the rows.
    """
    options.require_k()
    rows = as_rows(rows)
    if event_ids is not None and len(event_ids) != len(rows):
        raise UsageError(f"there are {len(event_ids):,} event ids for {len(rows):,} rows")
    preprocessed = preprocess(
        rows, options, seed=seed, features=features, weights=weights, start=start, search=search, scaler=scaler
    )
    problem = (
        replace(preprocessed.problem, report=_reporter(on_step, preprocessed.scaler))
        if on_step
        else preprocessed.problem
    )
    if options.k == "auto" and not problem.k:
        from stream_cluster.clustering.selection.survey import solve_auto

        solution = solve_auto(problem)
    else:
        solution = solve(problem)
    return _described(solution, preprocessed, int(seed), len(rows), event_ids)


def preprocess(
    rows: ArrayLike,
    options: ModelConfig,
    *,
    seed: int,
    features: FeatureSpec | None = None,
    weights: ArrayLike | None = None,
    start: Model | None = None,
    search: bool = True,
    scaler: Scaler | None = None,
) -> Preprocessed:
    """Check the rows, set the wild ones aside and scale the rest."""
    rows = as_rows(rows, features.dimensions if features else None)
    features = features or FeatureSpec(rows.shape[1])
    if not len(rows):
        raise UsageError("there are no rows to fit")
    weights = as_weights(weights, len(rows))
    rng = np.random.default_rng(int(seed) % 2**64)
    columns = Columns.of(
        with_logs(rows, features.numeric * (options.scale == "log")),
        weights,
        rng,
        scaled=options.scale != "none",
        fills_nan=features.missing == "mean",
    )
    scaler = scaler or Scaler.of(columns, options, features)
    points = scaler.transform(rows)

    is_kept = weights > _NEGLIGIBLE_WEIGHT
    if scaler.unit:
        is_kept &= points.any(axis=1)
        if not is_kept.any():
            raise UsageError("under the cosine metric a row needs a direction, but every row is zero after scaling")
    # Under cosine a row's length does no harm, unless it goes into a z-score.
    wild = columns.wild[:0] if scaler.unit and options.scale == "none" else columns.wild
    if np.count_nonzero(is_kept[wild]) * 2 > np.count_nonzero(is_kept):
        wild = wild[:0]
    is_kept[wild] = False
    kept = None if is_kept.all() else is_kept.nonzero()[0]
    if kept is not None:
        points, weights = _closed_up(points, kept), weights[kept]

    problem = Problem(points, weights, options.k if isinstance(options.k, int) else 0, options, rng, search=search)
    if start is not None:
        problem = _started(problem, start, scaler, rows, kept)
    # Beside its centre, a cluster takes the room of about 8 numbers, and so does a feature.
    problem.require_room((problem.k + 8) * (features.dimensions + 8), "use fewer clusters or features")
    return Preprocessed(problem, scaler, features, kept, len(wild))


def _blocks(points: Floats) -> list[slice]:
    step = _BLOCK_VALUES // points.shape[1]
    return [slice(first, first + step) for first in range(0, len(points), step)]


def _closed_up(points: Floats, kept: Integers) -> Floats:
    """The `kept` points, which are in ascending order, moved to the front in place."""
    front = points[: len(kept)]
    for block in _blocks(front):
        front[block] = points.take(kept[block], axis=0)
    return front


def _started(problem: Problem, start: Model, scaler: Scaler, rows: Floats, kept: Integers | None) -> Problem:
    as_rows(rows, start.features.dimensions)

    def carry(points: Floats) -> Floats:
        return points if scaler is start.scaler else scaler.transform(start.scaler.inverse(points))

    def clusters() -> Integers:
        return start.locate(rows).cluster[slice(None) if kept is None else kept]

    k = len(start.centres) if problem.options.k == "auto" and not problem.search else problem.k
    return replace(problem, k=k, start=carry(start.centres), previous=Previous(start, start.shares, carry, clusters))


def _reporter(on_step: Callable[[Step], None], scaler: Scaler) -> Callable[[Floats, float], None]:
    before, since = np.empty(0), time.perf_counter()

    def report(centres: Floats, sse: float) -> None:
        nonlocal before, since
        seconds = time.perf_counter() - since
        movement = np.linalg.norm(centres - before, axis=1).max() if centres.shape == before.shape else 0
        on_step(Step(scaler.inverse(centres), sse, float(movement), seconds))
        before, since = centres.copy(), time.perf_counter()

    return report


def _described(
    solution: Solution, preprocessed: Preprocessed, seed: int, rows: int, event_ids: EventIds | None
) -> Model:
    points, weights, options = preprocessed.problem.points, preprocessed.problem.weights, preprocessed.problem.options
    if len(solution.centres) > MAX_CLUSTERS:
        raise UsageError(f"the fit found {len(solution.centres):,} clusters, past the limit of {MAX_CLUSTERS:,}")
    cluster, distance, _ = place(points, solution, options.metric)
    mass = np.bincount(cluster + 1, weights, len(solution.centres) + 1)[1:]
    if solution.prototypes is None and solution.gaussians is None and solution.reach is None and not mass.all():
        cluster = (np.cumsum(mass > 0) - 1)[cluster]
        solution, mass = replace(solution, centres=solution.centres[mass > 0]), mass[mass > 0]
    k = len(solution.centres)

    order = nearest_first(distance)
    radii = _radii(solution, preprocessed.problem, cluster, distance, order)
    if solution.prototypes is not None:
        # Many rows are prototypes themselves, so typical rows and the SSE go by the distance to the centre.
        distance = _to_own_centres(points, solution.centres, cluster, options.metric)
        order = nearest_first(distance)
    member_weights = weights if solution.reach is None else weights * (cluster >= 0)
    mean, deviation = overall_moments(points, weights, preprocessed.problem.rng)
    if options.metric == "cosine" and member_weights.any():
        # A centre is its members' mean stretched to length 1. What it is compared with must be stretched as much.
        length = max(1 - np.average(distance, weights=member_weights), _SHORTEST_MEAN)
        mean, deviation = mean / length, deviation / length
    scored_rows = 1000 if preprocessed.problem.search else 150  # Local steps are taken often, and must stay cheap.
    found = {field.name: getattr(solution, field.name) for field in fields(Solution)}
    found.update(radii=radii, warnings=(*solution.warnings, *_warnings(solution, preprocessed)))
    found["estimated"] = {name: float(value) for name, value in solution.estimated.items()}
    return Model(
        **found,
        identity=Identity.fresh(k),
        features=preprocessed.features,
        options=options,
        seed=seed,
        scaler=preprocessed.scaler,
        shares=mass / weights.sum(),
        examples=typical_examples(cluster, order, k, preprocessed.kept, event_ids),
        overall_mean=mean,
        overall_deviation=deviation,
        rows=rows,
        sse=squared_error(distance, member_weights),
        silhouette=silhouette(points, weights, cluster, solution.centres, options.metric, scored_rows),
    )


def _to_own_centres(points: Floats, centres: Floats, cluster: Integers, metric: Metric) -> Floats:
    """Each point's distance to its cluster's centre. That of noise is meaningless."""
    gaps = np.empty(len(points))
    for block in _blocks(points):
        offsets = points[block] - centres[cluster[block]]
        gaps[block] = (np.abs(offsets) if metric == "manhattan" else np.square(offsets)).sum(axis=1)
    return to_distances(gaps, metric)


def _radii(solution: Solution, problem: Problem, cluster: Integers, distance: Floats, order: Integers) -> Floats:
    k, quantile = len(solution.centres), problem.options.outlier_quantile
    if solution.radii is not None:
        return solution.radii
    if solution.reach is not None:
        return np.full(k, solution.reach, np.float64)
    if problem.options.metric != "cosine":
        return outlier_radii(cluster, distance, problem.weights, k, quantile, order)
    # 1 - cos grows as the square of the angle. Rounding must not leave out the member that gave the radius.
    return outlier_radii(cluster, np.sqrt(distance), problem.weights, k, quantile, order) ** 2 * (1 + 1e-15)


def _warnings(solution: Solution, preprocessed: Preprocessed) -> list[str]:
    warnings = []
    options, found = preprocessed.problem.options, len(solution.centres)
    wanted = preprocessed.problem.k or (options.k_min if options.k == "auto" else 0)
    if found < wanted and not solution.warnings:
        warnings.append(f"found {found:,} cluster{'s' * (found > 1)}, not {wanted:,}: there are too few distinct rows")
    if preprocessed.wild_rows:
        rows = "1 row" if preprocessed.wild_rows == 1 else f"{preprocessed.wild_rows:,} rows"
        warnings.append(f"left {rows} out of the fit, for values far beyond all the others")
    return warnings


def warm_up(options: ModelConfig) -> None:
    """Compile what a fit with these options needs, or load it from the cache."""
    small: dict[str, object] = {
        "k": "auto" if options.k == "auto" else 2,
        "k_min": 2,
        "k_max": 3,
        "n_init": 1,
        "batch_size": 150,
    }
    small |= {"eps": None, "min_samples": None}
    rows = np.random.default_rng(0).normal(size=(200, 2)) + np.tile([[10, 0], [0, 10]], (100, 1))
    model = fit_model(rows, options.model_copy(update=small), seed=0)
    model.predict(rows)
