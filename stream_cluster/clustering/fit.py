"""From rows to a model: scale them, run the algorithm, and describe the clusters that it found."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from stream_cluster.clustering.algorithms import solve
from stream_cluster.clustering.algorithms.problem import Step
from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.description import describe
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.model.profile import EventIds
from stream_cluster.clustering.preparation import preprocess
from stream_cluster.clustering.preprocessing.preprocessor import Preprocessor
from stream_cluster.clustering.preprocessing.scaler import Scaler
from stream_cluster.clustering.rows import as_table
from stream_cluster.clustering.selection.survey import KSurvey, Progress, solve_auto, survey_problem
from stream_cluster.config import ModelConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec

__all__ = ["Step", "fit_model", "survey_k", "warm_up"]


def fit_model(
    rows: ArrayLike,
    options: ModelConfig,
    *,
    seed: int,
    features: FeatureSpec | None = None,
    weights: ArrayLike | None = None,
    start: Model | None = None,
    search: bool = True,
    preprocessor: Preprocessor | None = None,
    event_ids: EventIds | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> Model:
    """Fit a model, with ids from 0. Equal arguments give equal bytes, on any number of cores.

    `start` gives the centres to begin from, and with `search=False` only local steps are taken from them.
    `preprocessor` is used in place of one fitted to the rows.
    """
    options.require_k()
    rows = as_table(rows)
    if event_ids is not None and len(event_ids) != len(rows):
        raise UsageError(f"there are {len(event_ids):,} event ids for {len(rows):,} rows")
    preprocessed = preprocess(rows, options, seed, features, weights, preprocessor).starting_from(start, search)
    problem = preprocessed.problem
    if on_step:
        problem = replace(problem, report=_reporter(on_step, preprocessed.preprocessor.scaler))
    solution = solve_auto(problem) if options.k == "auto" and not problem.k else solve(problem)
    return describe(solution, preprocessed, int(seed), event_ids)


def _reporter(on_step: Callable[[Step], None], scaler: Scaler) -> Callable[[Floats, float], None]:
    since = time.perf_counter()

    def report(centres: Floats, sse: float) -> None:
        nonlocal since
        seconds = time.perf_counter() - since
        on_step(Step(scaler.inverse(centres), sse, seconds))
        since = time.perf_counter()

    return report


def survey_k(
    rows: ArrayLike,
    options: ModelConfig,
    *,
    seed: int,
    features: FeatureSpec | None = None,
    on_progress: Progress | None = None,
) -> KSurvey:
    """Try values of k from `k_min` to `k_max`. `on_progress` gets the number of trials done, and of those planned."""
    if not options.traits.needs_k:
        raise UsageError(f"{options.algorithm} finds the number of clusters itself: there is no k to choose")
    marked = options.k if isinstance(options.k, int) else 0
    options = options.model_copy(update={"k": "auto"})
    return survey_problem(preprocess(rows, options, seed, features).problem, on_progress, marked)


def warm_up(options: ModelConfig) -> None:
    """Compile what a fit with these options needs, or load it from the cache."""
    k = "auto" if options.k == "auto" else 2
    small = {"k": k, "k_min": 2, "k_max": 3, "n_init": 1, "batch_size": 150, "eps": None, "min_samples": None}
    rows = np.random.default_rng(0).normal(size=(200, 2)) + np.tile([[10, 0], [0, 10]], (100, 1))
    model = fit_model(rows, options.model_copy(update=small), seed=0)
    model.predict(rows)
