"""From the clusters that an algorithm found to a model: their radii, shares and profiles."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from stream_cluster.clustering.algorithms.problem import Problem, Solution
from stream_cluster.clustering.arrays import Floats, Integers, Metric
from stream_cluster.clustering.distances.nearest import squared_error, to_distances
from stream_cluster.clustering.distances.silhouette import silhouette
from stream_cluster.clustering.model.identity import Identity
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.model.profile import EventIds, Profile, overall_moments, typical_examples
from stream_cluster.clustering.model.text_profile import TextProfile, text_profiles
from stream_cluster.clustering.predictors.centroids import Centroids
from stream_cluster.clustering.predictors.prototypes import Prototypes
from stream_cluster.clustering.predictors.radii import nearest_first, outlier_radii
from stream_cluster.clustering.preparation import Preprocessed
from stream_cluster.clustering.rows import as_rows, blocks_of
from stream_cluster.errors import UsageError
from stream_cluster.limits import MAX_CLUSTERS

_SHORTEST_MEAN = 0.01


def describe(solution: Solution, preprocessed: Preprocessed, seed: int, event_ids: EventIds | None) -> Model:
    points, weights, options = preprocessed.problem.points, preprocessed.problem.weights, preprocessed.problem.options
    predictor = solution.predictor
    if len(predictor.centres) > MAX_CLUSTERS:
        raise UsageError(f"the fit found {len(predictor.centres):,} clusters, past the limit of {MAX_CLUSTERS:,}")
    cluster, distance = predictor.assign(points)
    mass = np.bincount(cluster + 1, weights, len(predictor.centres) + 1)[1:]
    if isinstance(predictor, Centroids) and not mass.all():
        cluster = (np.cumsum(mass > 0) - 1)[cluster]
        predictor, mass = predictor.subset(np.flatnonzero(mass)), mass[mass > 0]
        solution = replace(solution, predictor=predictor)
    k = len(predictor.centres)
    order = nearest_first(distance)
    radii = _radii(solution, preprocessed.problem, cluster, distance, order)
    if isinstance(predictor, Prototypes):
        # Many rows are prototypes themselves, so typical rows and the SSE go by the distance to the centre.
        distance = _to_own_centres(points, predictor.centres, cluster, options.metric)
        order = nearest_first(distance)
    member_weights = weights * (cluster >= 0) if options.traits.has_noise else weights
    mean, deviation = overall_moments(points, weights, preprocessed.problem.rng)
    if options.metric == "cosine" and member_weights.any():
        # A centre is its members' mean stretched to length 1. What it is compared with must be stretched as much.
        length = max(1 - np.average(distance, weights=member_weights), _SHORTEST_MEAN)
        mean, deviation = mean / length, deviation / length
    scored_rows = 1000 if preprocessed.problem.search else 150  # Local steps are taken often, and must stay cheap.
    model = Model(
        predictor=predictor,
        dendrogram=solution.dendrogram,
        radii=radii,
        iterations=solution.iterations,
        converged=solution.converged,
        warnings=(*solution.warnings, *_warnings(solution, preprocessed)),
        estimated={name: float(value) for name, value in solution.estimated.items()},
        identity=Identity.fresh(k),
        options=options,
        seed=seed,
        preprocessor=preprocessed.preprocessor,
        shares=mass / weights.sum(),
        examples=typical_examples(cluster, order, k, options.examples, preprocessed.kept, event_ids),
        texts=text_profiles(cluster, order, k, options.examples, preprocessed.kept, event_ids),
        overall_mean=mean,
        overall_deviation=deviation,
        rows=len(preprocessed.rows),
        sse=squared_error(distance, member_weights),
        silhouette=silhouette(points, weights, cluster, predictor.centres, options.metric, scored_rows),
    )
    if (share := model.dominant_share) and k > 1:
        advice = "check the features and model.scale, unless the others are the rare events that you look for"
        model = replace(model, warnings=(*model.warnings, f"one cluster holds {share:.1%} of the rows: {advice}"))
    rows, kept, featurizer = preprocessed.rows, preprocessed.kept, preprocessed.preprocessor.featurizer
    blocks = (featurizer.transform(rows[block if kept is None else kept[block]]) for block in blocks_of(points))
    return replace(model, profile=Profile.of(map(as_rows, blocks), cluster, weights, model.deviations))


def with_examples(model: Model, count: int, rows: Floats, event_ids: EventIds) -> Model:
    """The same clusters with `count` typical events each. One that has none of the rows keeps what it had."""
    cluster, points = model.locate(rows).cluster, model.preprocessor.transform(rows)
    order = nearest_first(_to_own_centres(points, model.centres, cluster, model.options.metric))
    found = typical_examples(cluster, order, len(model.ids), count, None, event_ids)
    examples = tuple(new or old[:count] for new, old in zip(found, model.examples, strict=True))
    texts = tuple(
        new if new.terms or new.examples else TextProfile(old.terms, old.examples[:count])
        for new, old in zip_longest(
            text_profiles(cluster, order, len(model.ids), count, None, event_ids), model.texts, fillvalue=TextProfile()
        )
    )
    return replace(model, examples=examples, texts=texts, options=model.options.model_copy(update={"examples": count}))


def _to_own_centres(points: Floats, centres: Floats, cluster: Integers, metric: Metric) -> Floats:
    """Each point's distance to its cluster's centre. That of noise is meaningless."""
    gaps = np.empty(len(points))
    for block in blocks_of(points):
        offsets = points[block] - centres[cluster[block]]
        gaps[block] = (np.abs(offsets) if metric == "manhattan" else np.square(offsets)).sum(axis=1)
    return to_distances(gaps, metric)


def _radii(solution: Solution, problem: Problem, cluster: Integers, distance: Floats, order: Integers) -> Floats:
    k, quantile = len(solution.predictor.centres), problem.options.outlier_quantile
    if solution.radii is not None:
        return solution.radii
    return outlier_radii(cluster, distance, problem.weights, k, quantile, problem.options.metric, order)


def _warnings(solution: Solution, preprocessed: Preprocessed) -> list[str]:
    warnings = []
    options, found = preprocessed.problem.options, len(solution.predictor.centres)
    wanted = preprocessed.problem.k or (options.k_min if options.k == "auto" else 0)
    if found < wanted and not solution.warnings:
        warnings.append(f"found {found:,} cluster{'s' * (found > 1)}, not {wanted:,}: there are too few distinct rows")
    if preprocessed.wild_rows:
        rows = "1 row" if preprocessed.wild_rows == 1 else f"{preprocessed.wild_rows:,} rows"
        warnings.append(f"left {rows} out of the fit, for values far beyond all the others")
    return warnings
