"""How many clusters there are: `k = "auto"`, and the curves that `choose-k` shows.

Each k is rated by its silhouette and by how sharply the SSE bends there. Both favour coarse groups of clusters, so a
higher k wins if every one of its clusters is clearly apart from every other. An algorithm that can judge better has a
`choose_k(problem, suggestion)` in its file, and the last word.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from stream_cluster.clustering.algorithms import module_of, solve
from stream_cluster.clustering.algorithms.kmeans.coreset import mini_batch
from stream_cluster.clustering.algorithms.problem import Problem, Solution
from stream_cluster.clustering.selection.copies import Copies
from stream_cluster.clustering.selection.trials import LOOK_AHEAD, Trial, highest_trial, sharpness
from stream_cluster.config import ModelConfig

TRIAL_ROWS = 6000
TRIAL_ROWS_FOR_A_CLUSTER = 25
FEWEST_ROWS_FOR_A_CLUSTER = 3
FEW_CLUSTERS = 32  # The curves show each k up to this. For more, chance is too likely with under ten rows in each.
STRIDE = 1.4  # From one k that is tried to the next, before the gaps beside the promising ones are filled in.
JUMPS = 3  # So many of the ks at which merging gets suddenly dearer are tried too.

ELBOW_WEIGHT = 0.05  # In units of silhouette, as are the next three.
THRIFT = 0.004  # The charge for doubling k, which decides where the rows have no clusters.
OPTIMISM = 1.0  # Times k over the distinct rows: what clusters of few rows gain by chance.
HYSTERESIS = 0.05  # By how much another k must be better to displace that of the current model.
CLEARLY_APART = 2.2  # Of `Trial.separation`; above what chance gives to a single cluster of any shape.
STILL_APART = 1.85  # The bar for the current model, and for there being any clusters at all.

SHARP_BEND = math.log(2)
NO_STRUCTURE = 0.25  # Kaufman and Rousseeuw's bar for a silhouette.
CLOSE = 0.02  # Ratings that differ by less could change places in another sample.
AS_GOOD = 1.1  # Where the clusters have little shape, a k that is within a tenth is as good as any.

Firmness = Literal["clear", "fair", "weak"]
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
    reason: str = ""  # Why that k, as a sentence for people.
    firmness: Firmness = "weak"


@dataclass(frozen=True, slots=True)
class _Choice:
    k: int
    firmness: Firmness
    reason: str


def solve_auto(problem: Problem) -> Solution:
    k = _choose(problem, _Trials(problem, None)).k
    solution = solve(replace(problem, k=k))
    estimated = {**solution.estimated, "k": len(solution.predictor.centres)}
    return replace(solution, warnings=(*solution.warnings, *limit_warnings(k, problem.options)), estimated=estimated)


def survey_problem(problem: Problem, on_progress: Progress | None, marked: int = 0) -> KSurvey:
    """The curves also go through the `marked` k, if that is in range."""
    options, trials = problem.options, _Trials(problem, on_progress)
    choice = _choose(problem, trials)
    # The default range is wide, so that it decides nothing. Drawn whole, it would hide the bend.
    is_wide = options.k_max == ModelConfig.model_fields["k_max"].default
    last = min(options.k_max, max(FEW_CLUSTERS, 2 * choice.k, 2 * marked)) if is_wide else options.k_max
    trials.add({*range(options.k_min, min(last, options.k_min + FEW_CLUSTERS) + 1), last, choice.k, marked})
    tried = trials.ascending()
    shown = [index for index in _allowed(tried, options) if tried[index].k <= last]
    ks, sse = np.array([tried[index].k for index in shown]), np.array([tried[index].sse for index in shown])
    if choice.k in ks[sharpness(tried)[shown] >= SHARP_BEND]:
        elbow = choice.k
    else:  # Where the curve lies farthest below its chord. A long flat tail would draw that point out onto itself.
        ends = [0, int(np.flatnonzero(ks <= max(ks[0] + FEW_CLUSTERS // 3, 2 * choice.k))[-1])]
        elbow = int(ks[(np.interp(ks, ks[ends], sse[ends]) - sse)[: ends[1] + 1].argmax()])
    return KSurvey(
        ks=tuple(ks.tolist()),
        sse=tuple(sse.tolist()),
        silhouette=tuple(tried[index].silhouette for index in shown),
        elbow=elbow,
        recommended=choice.k,
        warnings=limit_warnings(choice.k, options),
        reason=choice.reason,
        firmness=choice.firmness,
    )


def limit_warnings(k: int, options: ModelConfig) -> tuple[str, ...]:
    at_limit = options.k == "auto" and k >= options.k_max > options.k_min
    return (f"k has reached model.k_max ({k}): there may be more clusters",) if at_limit else ()


class _Trials:
    """The trials on one sample. Some lie outside the range, to judge its ends and to see if it is too low."""

    def __init__(self, problem: Problem, on_progress: Progress | None) -> None:
        options, rows = problem.options, len(problem.points)
        few = max(min(rows // FEWEST_ROWS_FOR_A_CLUSTER, FEW_CLUSTERS), options.k_min) + 1
        most = options.k_max + min(options.k_max, FEW_CLUSTERS) + LOOK_AHEAD
        size = max(TRIAL_ROWS, TRIAL_ROWS_FOR_A_CLUSTER * options.k_max)
        points, weights = mini_batch(problem.points, problem.weights, size, min(most, few, FEW_CLUSTERS), problem.rng)
        copies = Copies.among(points, weights)
        # A few dozen rows that come again and again are each a cluster. More are a table, whose clusters have several.
        many = min(rows // 10, max(copies.distinct_rows // FEWEST_ROWS_FOR_A_CLUSTER, 2 * FEW_CLUSTERS))
        most = min(most, max(few, many + 1))
        self._highest = highest_trial(
            replace(problem, points=points, weights=weights), copies, 2 * most if most < 100 else most
        )
        self._on_progress = on_progress
        self._by_k: dict[int, Trial] = {}
        self._range = range(min(max(1, options.k_min - 1), self._highest.k), min(most, self._highest.k) + 1)

        ladder = np.geomspace(self._range[0], self._range[-1], 2 + int(math.log(len(self._range), STRIDE)))
        self.add({*ladder.round().astype(int).tolist(), options.k_min, options.k_max})
        jumps = self._highest.jumps()[: self._range.stop]
        jumps[: self._range.start] = 0
        self.jumps = {int(k) for k in np.argsort(-jumps, kind="stable")[:JUMPS] if jumps[k] > 1}
        self.add({k + step for k in self.jumps for step in (-1, 0, 1)})

    def add(self, ks: set[int]) -> bool:
        """Try those that are new and in reach, and say whether any was."""
        wanted = sorted((k for k in ks if k in self._range and k not in self._by_k), reverse=True)
        for done, k in enumerate(wanted, 1):
            # With room to spare above it, a trial does not inherit its parent's mistakes.
            parents = [higher for higher in self._by_k if higher > 1.2 * k + 1]
            self._by_k[k] = (self._by_k[min(parents)] if parents else self._highest).lowered(k)
            if self._on_progress:
                self._on_progress(len(self._by_k), len(self._by_k) + len(wanted) - done)
        return bool(wanted)

    def ascending(self) -> list[Trial]:
        return [self._by_k[k] for k in sorted(self._by_k)]


def _choose(problem: Problem, trials: _Trials) -> _Choice:
    options, current_k = problem.options, problem.current_k
    trials.add({current_k})
    while True:
        tried = trials.ascending()
        choice = _best(tried, trials.jumps, options, current_k)
        # A peak among many clusters is narrow, and may lie beside the best of those that were tried.
        many = [trial for trial in tried if trial.k > FEW_CLUSTERS and trial.silhouette > NO_STRUCTURE]
        promising = {choice.k, max(many, key=lambda trial: trial.silhouette).k if many else 0}
        slack = AS_GOOD if max(trial.silhouette for trial in tried) < NO_STRUCTURE else 1
        pairs = pairwise(trial.k for trial in tried)
        gaps = [(low, high) for low, high in pairs if promising & {low, high} and high > slack * low]
        if not trials.add({sum(pair) // 2 for pair in gaps}):
            break
    choose_k = getattr(module_of(options), "choose_k", None)
    if choose_k and (k := choose_k(problem, choice.k)) != choice.k:
        return _Choice(k, "fair", f"{options.algorithm} fits {k} clusters best; k-means' curves suggest {choice.k}.")
    return choice


def _allowed(trials: list[Trial], options: ModelConfig) -> list[int]:
    """The positions of the trials in range; of the last one, if there are too few distinct rows for any."""
    in_range = [index for index, trial in enumerate(trials) if options.k_min <= trial.k <= options.k_max]
    return in_range or [len(trials) - 1]


def _best(trials: list[Trial], jumps: set[int], options: ModelConfig, current_k: int) -> _Choice:
    ks = np.array([trial.k for trial in trials])
    silhouettes, bends = np.array([trial.silhouette for trial in trials]), sharpness(trials)
    allowed = _allowed(trials, options)
    # To part a few far rows from all the rest gives a high silhouette, and tells nothing.
    quality = np.where([trial.is_lopsided and trial.separation < CLEARLY_APART for trial in trials], 0, silhouettes)
    quality -= THRIFT * np.log2(ks) + OPTIMISM * ks / trials[0].copies.distinct_rows
    rating = quality + ELBOW_WEIGHT * np.maximum(bends, 0)
    # Many clusters that touch, such as topics, have slight bends at their coarse groups, and more rows reveal more of
    # them. There the silhouette alone decides, and the current k stays only if it is not too low.
    peak, bent = (allowed[values[allowed].argmax()] for values in (quality, rating))
    is_firm = bends[bent] >= SHARP_BEND and (ks[bent] > FEW_CLUSTERS or silhouettes[bent] >= NO_STRUCTURE)
    are_many = ks[peak] > FEW_CLUSTERS and not is_firm
    rating = np.where(ks > FEW_CLUSTERS, quality, -1) if are_many else rating + HYSTERESIS * (ks == current_k)
    best = allowed[rating[allowed].argmax()]
    k = int(ks[best])  # Below k_min only where there are too few distinct rows.
    capped = _Choice(options.k_max, "weak", "More clusters than model.k_max allows would fit better.")

    for trial in reversed(trials[best:]):
        bar = STILL_APART if trial.k == current_k and not are_many else CLEARLY_APART
        if (trial.k in {*jumps, k, current_k} or trial.sse == 0) and trial.separation >= bar:
            apart = _Choice(trial.k, "clear", f"Each of {trial.k} clusters is clearly apart from every other.")
            return apart if trial.k <= options.k_max else capped
    if options.k_min == 1 and trials[best].separation < STILL_APART and bends[best] < SHARP_BEND:
        return _Choice(1, "fair", "No k gives clusters that are apart, or a bend in the SSE.")
    if quality[ks > options.k_max].max(initial=-1) > quality[best] + HYSTERESIS * (1 + (k == current_k)):
        return capped
    if bends[best] >= SHARP_BEND:
        return _Choice(k, "fair", f"The SSE bends sharply at {k}, with a silhouette of {silhouettes[best]:.2f}.")
    is_close = np.isin(ks, ks[allowed]) & (rating >= rating[best] - CLOSE)
    # On a plateau chance decides the peak, and the middle is steadier.
    run = np.cumsum(~is_close)
    plateau = ks[is_close & (run == run[best])]
    k = int(plateau[np.abs(np.log(plateau) - np.log(plateau[[0, -1]]).mean()).argmin()]) if len(plateau) > 2 else k
    close = ks[is_close]
    if are_many and current_k in close and k <= current_k * AS_GOOD:
        k = current_k
    others = f"any k from {close[0]} to {close[-1]} may do as well" if len(close) > 1 else "no other k comes close"
    reason = f"The clusters touch: the silhouette is {silhouettes[ks == k][0]:.2f} at {k}, and {others}."
    return _Choice(k, "weak" if len(close) > 1 or silhouettes[best] < NO_STRUCTURE else "fair", reason)
