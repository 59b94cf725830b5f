"""How many clusters there are: `k = "auto"`, and the curves that `choose-k` shows.

Each k is rated by its silhouette and by how sharply the SSE bends there. Both favour coarse groups of clusters, so a
higher k wins if every one of its clusters is clearly apart from every other. An algorithm that can judge better has a
`choose_k(problem, suggestion)` in its file, and the last word.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from stream_cluster.clustering.algorithms import module_of, solve
from stream_cluster.clustering.algorithms.kmeans.coreset import mini_batch
from stream_cluster.clustering.algorithms.problem import Problem, Solution
from stream_cluster.clustering.selection.trials import LOOK_AHEAD, Trial, sharpness, try_k
from stream_cluster.config import ModelConfig

TRIAL_ROWS = 10_000
TRIAL_ROWS_FOR_A_CLUSTER = 50
FEWEST_ROWS_FOR_A_CLUSTER = 3
EVERY_K_UP_TO = 72  # Past this, k rises by STRIDE, and only the gaps beside the best are filled in.
STRIDE = 1.1

ELBOW_WEIGHT = 0.05  # In units of silhouette, as are the next two.
THRIFT = 0.008  # The charge for doubling k, which settles it where the rows have no clusters.
HYSTERESIS = 0.05  # By how much another k must be better to displace that of the current model.
CLEARLY_APART = 2.2  # Of `Trial.separation`; above what chance gives to a single cluster of any shape.
STILL_APART = 1.85  # The bar for the current model, and for there being any clusters at all.

Progress = Callable[[int, int], None]


@dataclass(frozen=True, slots=True)
class KSurvey:
    """The SSE and silhouette of k-means at each of `ks`. `recommended` is what `k = "auto"` would choose."""

    ks: tuple[int, ...]
    sse: tuple[float, ...]
    silhouette: tuple[float, ...]
    elbow: int
    recommended: int
    warnings: tuple[str, ...] = ()


def solve_auto(problem: Problem) -> Solution:
    survey = survey_problem(problem, None)
    solution = solve(replace(problem, k=survey.recommended))
    estimated = {**solution.estimated, "k": len(solution.predictor.centres)}
    return replace(solution, warnings=(*solution.warnings, *survey.warnings), estimated=estimated)


def survey_problem(problem: Problem, on_progress: Progress | None) -> KSurvey:
    options = problem.options
    size = max(TRIAL_ROWS, TRIAL_ROWS_FOR_A_CLUSTER * options.k_max)
    points, weights = mini_batch(problem.points, problem.weights, size, options.k_max, problem.rng)
    sample = replace(problem, points=points, weights=weights, start=None, previous=None, search=True, report=None)
    current_k = None if problem.start is None else len(problem.start)

    trials: list[Trial] = []
    planned = _plan(options, len(points), current_k)
    for done, k in enumerate(planned, 1):
        trial = try_k(sample, k)
        if not trials or trial.k > trials[-1].k:
            trials.append(trial)
        if trial.k < k:
            break
        if on_progress:
            on_progress(done, len(planned))
    tried = set(planned)
    while gaps := _gaps_beside(trials, _promising(trials, options, current_k)) - tried:
        tried |= gaps
        by_k = {trial.k: trial for trial in [*(try_k(sample, k) for k in sorted(gaps)), *trials]}
        trials = [by_k[k] for k in sorted(by_k)]

    k = _best(trials, options, current_k)
    if choose_k := getattr(module_of(options), "choose_k", None):
        k = choose_k(problem, k)
    shown = _allowed(trials, options)
    at_limit = k == options.k_max > options.k_min
    return KSurvey(
        ks=tuple(trials[index].k for index in shown),
        sse=tuple(trials[index].sse for index in shown),
        silhouette=tuple(trials[index].silhouette for index in shown),
        elbow=trials[shown[sharpness(trials)[shown].argmax()]].k,
        recommended=k,
        warnings=(f"k has reached model.k_max ({k}): there may be more clusters",) if at_limit else (),
    )


def _plan(options: ModelConfig, rows: int, current_k: int | None) -> list[int]:
    """The ks to try. Some lie outside the range: to judge an elbow at its ends, and to see whether it is too low."""
    ks = [max(1, options.k_min - 1)]
    while ks[-1] < options.k_max:
        ks.append(min(options.k_max, ks[-1] + 1 if ks[-1] < EVERY_K_UP_TO else math.ceil(ks[-1] * STRIDE)))
    ks += [options.k_min, *range(options.k_max, options.k_max + LOOK_AHEAD + 1)]
    ks += [options.k_max * 3 // 2, options.k_max * 2, min(current_k or ks[0], options.k_max)]
    most = max(options.k_min, rows // FEWEST_ROWS_FOR_A_CLUSTER) + 1
    return sorted({k for k in ks if k <= most})


def _promising(trials: list[Trial], options: ModelConfig, current_k: int | None) -> set[int]:
    """The best k so far, and the best of those that were tried in strides, which may lie beside a better one."""
    strided = [trial for trial in trials if EVERY_K_UP_TO <= trial.k <= options.k_max]
    return {_best(trials, options, current_k), max(strided or trials[:1], key=lambda trial: trial.silhouette).k}


def _gaps_beside(trials: list[Trial], promising: set[int]) -> set[int]:
    """The ks halfway from each promising one to the trials on either side of it."""
    pairs = pairwise(trial.k for trial in trials)
    return {(low + high) // 2 for low, high in pairs if high - low > 1 and promising & {low, high}}


def _allowed(trials: list[Trial], options: ModelConfig) -> list[int]:
    """The positions of the trials in range; of the last one, if there are too few distinct rows for any."""
    in_range = [index for index, trial in enumerate(trials) if options.k_min <= trial.k <= options.k_max]
    return in_range or [len(trials) - 1]


def _best(trials: list[Trial], options: ModelConfig, current_k: int | None) -> int:
    ks = np.array([trial.k for trial in trials])
    silhouettes, elbows = np.array([trial.silhouette for trial in trials]), sharpness(trials)
    separations = np.array([trial.separation for trial in trials])
    allowed = _allowed(trials, options)

    rating = silhouettes + ELBOW_WEIGHT * elbows - THRIFT * np.log2(ks) + HYSTERESIS * (ks == current_k)
    best = allowed[rating[allowed].argmax()]
    is_clear = separations >= np.where(ks == current_k, STILL_APART, CLEARLY_APART)
    if is_clear[best:].any():
        best = np.flatnonzero(is_clear)[-1]
    elif options.k_min == 1 and separations[best] < STILL_APART and elbows[best] < math.log(2):
        return 1
    elif silhouettes[ks > options.k_max].max(initial=-1) > silhouettes[best] + HYSTERESIS * (
        1 + (ks[best] == current_k)
    ):
        return options.k_max
    return min(int(ks[best]), options.k_max)  # Below k_min only where there are too few distinct rows.
