"""One attempt to beat the current model: fit challengers on three quarters of the rows, and judge on the rest.

Challengers use the head's scaler, so that errors compare and a far newcomer does not squash the other clusters.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats
from stream_cluster.clustering.fit import fit_model
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.ids.overlap import Overlap
from stream_cluster.training.refit.dormancy import only, with_resting
from stream_cluster.training.refit.holdout import HeldOut
from stream_cluster.training.refit.jobs import RefitJob
from stream_cluster.training.refit.novel_points import CROWD, intruders, strangers, without
from stream_cluster.training.refit.structure import SMALLEST_CLUSTER, Structure

LEAST_GAIN = 0.01
RESTRUCTURE_GAIN = 0.2  # What it takes to give up ids for clusters that are no more real, only tighter ...
SETTLING_GAIN = 0.03  # ... and while the first model is still being made good.
LIKELY, SURE, CERTAIN = 1.0, 2.0, 3.0  # Standard errors.
RESHAPED_SHARE = 0.02
CHANCE_MOVE = 3.0  # Times the variance of a mean.
ROWS_TO_CHOOSE_K = 50  # For each cluster.


@dataclass(frozen=True, slots=True)
class Challenger:
    """A fit, and why it should be published; None if it should not."""

    model: Model
    merit: str | None
    is_hunch: bool = False  # No error measure speaks for it: a fit of all the rows has to agree.


class Challenge:
    """`before` is where the head puts `rows`. They hold no members of its clusters but those that are `active`."""

    def __init__(self, job: RefitJob, rows: Floats, weights: Floats, before: Assignment, active: Sequence[int]) -> None:
        self._job, self._rows, self._before, self._current = job, rows, before, before.model
        self._active, self._is_stranger = len(active), strangers(before, rows)
        # With a fixed k, only the places of resting clusters may stay unused.
        resting = len(self._current.ids) - len(active)
        self._fewest = max(job.options.k - resting if isinstance(job.options.k, int) else len(active), 1)
        self._start = only(self._current, active) if 0 < len(active) < len(self._current.ids) else self._current
        points = self._current.preprocessor.transform(rows)
        self._structure = Structure(points, weights)
        # The alarm has already shown that the stream changed, and there are too few rows to show it again.
        self._is_drift = job.reason == "drift"
        self._held_out = HeldOut.of(points, weights, before, stratified=self._is_drift)
        self._fitted_rows, self._fitted_weights = rows[~self._held_out.chosen], weights[~self._held_out.chosen]

    def best(self) -> Challenger:
        if self._job.options.algorithm in ("dbscan", "hierarchical"):
            return self._reshaped()
        if not self._active:
            return Challenger(self._searched().model, "none of the clusters has events any more")
        moved = self._fit(self._fewest, self._start, search=False)
        merit = self._merit(moved, LEAST_GAIN, 0 if self._job.is_moving else LIKELY)
        if self._job.search or np.count_nonzero(self._is_stranger) >= CROWD:
            rival = self._searched()
            if reason := self._restructure_merit(moved, rival):
                return Challenger(rival.model, reason)
            if self._job.options.k == "auto" and (chosen := self._with_k_chosen_again(moved)):
                return chosen
        return Challenger(moved.model, merit)

    def _fit(self, k: int | None, start: Model, *, search: bool, has_room: bool = False) -> Assignment:
        """Strangers count only where they can get a cluster of their own, by a search or as `start` has room."""
        is_stranger, has_room = self._is_stranger[~self._held_out.chosen], has_room or search
        model = self._fit_without(np.zeros_like(is_stranger) if has_room else is_stranger, k, start, search=search)
        if has_room and is_stranger.any():
            before, after = self._before.at(~self._held_out.chosen), Assignment.of(model, self._fitted_rows)
            is_intruder = intruders(before, after, is_stranger, self._fitted_weights)
            if (is_intruder & ~after.outlier).any():
                model = self._fit_without(is_intruder, k, start, search=search)
        if self._is_drift:
            model = steadied(model, self._current, self._fitted_rows, self._fitted_weights)
        return Assignment.of(replace(model, options=self._job.options), self._rows)

    def _fit_without(self, is_left_out: Flags, k: int | None, start: Model | None, *, search: bool) -> Model:
        job = self._job
        return fit_model(
            self._fitted_rows,
            job.options if k is None else job.options.model_copy(update={"k": k}),
            seed=job.seed,
            features=job.features,
            weights=without(self._fitted_weights, is_left_out),
            start=start,
            search=search,
            preprocessor=self._current.preprocessor,
        )

    def _searched(self) -> Assignment:
        """The best structure that takes up no spare place but for a real cluster."""
        options = self._job.options
        if options.k is None:
            return self._fit(None, self._start, search=True)
        most = max(options.k_max, self._fewest) if options.k == "auto" else options.k
        k, start = self._fewest if options.k == "auto" else most, self._start
        while True:
            k = min(most, k + max(2, k // 2))
            rival = self._fit(k, start, search=True)
            if k == most or self._needless(rival) or len(rival.model.ids) < k:
                break
            start = rival.model
        while k > self._fewest and (needless := self._needless(rival)):
            k = max(self._fewest, k - needless)
            rival = self._fit(k, rival.model, search=True)
        # A search may merge rare clusters to pay for newcomers, or pass them over, though there is room for all.
        needed = self._active + max(self._structure.newcomers(self._before, rival)[0], 1)
        seeded = self._seeded(needed) if len(rival.model.ids) < needed <= most else None
        return seeded or rival

    def _seeded(self, k: int) -> Assignment | None:
        """The head's clusters and, to make up `k`, the strangers' own; None unless those are all real."""
        is_stranger = self._is_stranger[~self._held_out.chosen]
        if (
            not self._active
            or not self._current.options.traits.warm_starts
            or np.count_nonzero(is_stranger) < SMALLEST_CLUSTER
        ):
            return None
        seeds = self._fit_without(~is_stranger, k - self._active, None, search=True)
        fit = self._fit(k, with_resting(seeds, self._start, range(self._active)), search=False, has_room=True)
        return fit if self._structure.newcomers(self._before, fit) == (k - self._active, 0) else None

    def _needless(self, fit: Assignment) -> int:
        return self._structure.newcomers(self._before, fit)[1]

    def _merit(self, fit: Assignment, least_gain: float, confidence: float) -> str | None:
        """What speaks for a fit that has the head's clusters."""
        gain = self._held_out.gain(self._before, fit)
        if gain.reaches(least_gain, 0 if self._is_drift else confidence):
            return f"its error on held-out rows is {min(gain.share, 1):.1%} lower"
        if gain.is_local:
            return "one cluster has a far lower error on held-out rows"
        if gain.share < -LEAST_GAIN and gain.confidence < -SURE:
            return None
        has_outgrown = self._is_drift or len(self._rows) >= 2 * self._current.rows
        if self._held_out.has_fewer_outliers(self._before, fit, LIKELY if has_outgrown else CERTAIN):
            return "it takes fewer held-out rows for outliers"
        if self._held_out.has_tighter_radii(self._before, fit):
            return "a cluster has shrunk well within its outlier radius"
        return None

    def _restructure_merit(self, moved: Assignment, rival: Assignment) -> str | None:
        """What speaks for other clusters, against the head's own after local steps."""
        gain = self._held_out.gain(moved, rival)
        if not (gain.reaches(0, 0 if self._is_drift else SURE) or gain.is_local) or gain.share <= 0:
            return None
        over_head = self._held_out.gain(self._before, rival)
        # A newcomer that displaces a cluster has to save half the error of an average one.
        price = 0 if len(rival.model.ids) > self._active else min(RESTRUCTURE_GAIN, 0.5 / self._active)
        if min(gain.share, over_head.share) > price and self._structure.newcomers(self._before, rival)[0]:
            return "it has found a new cluster"
        least = SETTLING_GAIN if self._job.is_settling else RESTRUCTURE_GAIN
        is_clear = gain.reaches(least, SURE) and over_head.reaches(least, SURE)
        if is_clear and (self._job.is_settling or not self._structure.blurs(self._before, rival)):
            return f"other clusters have a {min(gain.share, 1):.1%} lower error on held-out rows"
        return None

    def _with_k_chosen_again(self, moved: Assignment) -> Challenger | None:
        """Another k, where it rests on more rows than the head's did, or joins clusters that have run together."""
        has_rows = len(self._rows) >= ROWS_TO_CHOOSE_K * self._active
        if not (has_rows or self._job.is_settling) or self._is_drift:
            return None
        chosen = self._fit(None, self._start, search=True)
        k, knows_more = len(chosen.model.ids), self._job.reason == "growth" and len(self._rows) > self._current.rows
        if k == self._active or self._structure.blurs(moved, chosen):
            return None
        # After a change there may be one lone cluster, and no k suits that: any cut would do.
        if k > self._active and not self._job.is_settling and self._needless(chosen):
            return None
        if knows_more or (k < self._active and self._has_run_together(chosen)):
            return Challenger(chosen.model, f"k = {k} suits the rows better than {self._active}")
        return None

    def _has_run_together(self, fewer: Assignment) -> bool:
        """Whether the head, with all its clusters, is no tighter than this fit that has fewer."""
        return self._held_out.gain(self._before, fewer).share > -RESTRUCTURE_GAIN

    def _reshaped(self) -> Challenger:
        """For methods that take no local steps and lower no error, and so are fitted afresh."""
        fit = self._searched()
        if self._job.options.k == "auto" and (chosen := self._with_k_chosen_again(self._before)):
            return chosen
        merit = self._merit(fit, RESTRUCTURE_GAIN, SURE)
        is_different = disagreement(self._before, fit, self._structure.weights) >= RESHAPED_SHARE
        if merit is None and (is_different or self._structure.newcomers(self._before, fit)[0]):
            return Challenger(fit.model, "two fits agree on other clusters", is_hunch=True)
        return Challenger(fit.model, merit)


def steadied(model: Model, current: Model, rows: Floats, weights: Floats) -> Model:
    """`model`, fitted to few rows, with the head's better-known centres wherever its own differ only by chance."""
    if not model.options.traits.warm_starts or model.options.traits.has_probability:
        return model
    placed, nearest = Assignment.of(model, rows), Assignment.of(current, model.centroids)
    spread = placed.member_weights(weights * weights * placed.squared(placed.distance))
    mass = placed.member_weights(weights)
    is_unmoved = nearest.squared(nearest.distance) * mass * mass <= CHANCE_MOVE * spread
    is_unmoved &= np.bincount(nearest.cluster)[nearest.cluster] == 1
    return replace(
        model,
        predictor=model.predictor.moved(np.where(is_unmoved[:, None], current.centres[nearest.cluster], model.centres)),
    )


def disagreement(one: Assignment, other: Assignment, weights: Floats) -> float:
    """Of the rows that both give a cluster, the share that no matching of their ids would label alike."""
    overlap = Overlap.of(one, other, weights)
    alike = sum(overlap.shared[old, new] for new, old in overlap.ancestors(one.model.identity.ids).items())
    return 1 - alike / max(sum(overlap.shared.values()), np.finfo(float).tiny)
