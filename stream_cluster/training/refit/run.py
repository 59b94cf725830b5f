"""One refit, from a job to a model that is ready to publish, or to the reason why there is none."""

import time
from dataclasses import replace

import numpy as np

from stream_cluster.clustering.arrays import Flags
from stream_cluster.clustering.description import with_examples
from stream_cluster.clustering.fit import fit_model
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.preprocessing.preprocessor import Preprocessor
from stream_cluster.errors import UsageError
from stream_cluster.features.featurizer import Featurizer
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.ids.lineage import inherit
from stream_cluster.training.ids.overlap import Overlap
from stream_cluster.training.refit.candidates import RESHAPED_SHARE, Challenge, Challenger, disagreement, steadied
from stream_cluster.training.refit.dormancy import TELLING_ROWS, Attendance, rows_outside, with_resting
from stream_cluster.training.refit.jobs import RefitJob, RefitOutcome
from stream_cluster.training.refit.novel_points import bygones, intruders, strangers, without
from stream_cluster.training.refit.structure import Structure

__all__ = ["RefitJob", "RefitOutcome", "run_refit"]

FEWEST_TO_JUDGE = 4
STALE_SCALE = 1.5  # The factor by which the features' deviations may be off, as a root mean square of its logarithm.


def run_refit(job: RefitJob) -> RefitOutcome:
    started = time.perf_counter()
    current = job.current
    if current is not None and current.pinned:
        return RefitOutcome(
            job.reason, None, f"model {current.version} is pinned; `models unpin` lets refits replace it"
        )
    if len(job.sample) < job.rows_needed:
        return RefitOutcome(job.reason, None, f"there are {len(job.sample):,} of the {job.rows_needed:,} events needed")
    try:
        if current is None or current.seed != job.seed or not current.options.clusters_like(job.options):
            outcome = _fit_as_configured(job)
        elif _has_new_categories(job, current):
            outcome = replace(_fit_as_configured(job), verdict="the common categories have changed")
        elif current.options != job.options:
            same = with_examples(current, job.options.examples, job.sample.rows(), job.sample.event_ids)
            same = replace(same, identity=replace(same.identity, changes=()))
            outcome = _outcome(job, same, "model.examples has changed", publish=True)
        else:
            outcome = _Refit(job, current).run()
        seconds = time.perf_counter() - started
        if outcome.model is None:
            return replace(outcome, seconds=seconds)
        version = current.version + 1 if current else 1
        model = replace(outcome.model, version=version, reason=job.reason, created=job.clock.now, seconds=seconds)
        model.to_bytes()  # Refuses a model that is too large to publish.
    except UsageError as error:
        return RefitOutcome.failed(job.reason, str(error))
    return replace(outcome, model=model, seconds=seconds)


def _outcome(job: RefitJob, fit: Model, verdict: str, *, publish: bool) -> RefitOutcome:
    return RefitOutcome(
        job.reason,
        fit if publish else None,
        verdict,
        iterations=fit.iterations,
        converged=fit.converged,
        sse=fit.sse if publish else fit.sse * len(job.sample) / fit.rows,  # A challenger saw only a part of the rows.
        silhouette=fit.silhouette,
        rows=len(job.sample),
    )


def _has_new_categories(job: RefitJob, current: Model) -> bool:
    if job.is_trial or not job.features.categorical:
        return False
    fresh = Featurizer.fit(job.features, job.sample.rows(), job.sample.weights)
    return current.preprocessor.featurizer.lacks_features_of(fresh)


def _fit_as_configured(job: RefitJob) -> RefitOutcome:
    """The first model, or the first with other options: published whatever its score."""
    rows, weights, current = job.sample.rows(), job.sample.weights, job.current
    model = fit_model(
        rows,
        job.options,
        seed=job.seed,
        features=job.features,
        weights=weights,
        start=current,
        event_ids=job.sample.event_ids,
    )
    if current is None:
        return _outcome(job, model, "the first model", publish=True)
    overlap = Overlap.of(Assignment.of(current, rows), Assignment.of(model, rows), weights)
    return _outcome(job, inherit(current, model, overlap, job.clock), "the options have changed", publish=True)


class _Refit:
    def __init__(self, job: RefitJob, current: Model) -> None:
        self._job, self._current = job, current
        sample = job.sample
        self._rows, self._weights, self._event_ids = sample.rows(), sample.weights, sample.event_ids
        self._before = Assignment.of(current, self._rows)
        since = slice(sample.filler, None)
        is_stranger = strangers(self._before, self._rows)
        self._attendance = Attendance.of(self._before.at(since), self._weights[since], is_stranger[since])
        if isinstance(job.options.k, int):
            self._rests = self._attendance.rests(current, job.clock)
            self._left_out = list(self._rests)
        else:
            self._rests = {}
            self._left_out = np.flatnonzero(self._attendance.gone & self._attendance.certain).tolist()
        latest = sample.filler + self._attendance.latest
        keep = rows_outside(self._before, self._left_out, latest, is_stranger)
        if job.reason in ("schedule", "request"):
            # Rows of clusters that came and went would claim a place, or stretch a newcomer over them.
            has_newcomers = np.count_nonzero(is_stranger[latest:]) >= TELLING_ROWS
            keep[:latest] &= ~(is_stranger if has_newcomers else bygones(self._before, self._rows))[:latest]
        self._keep_rows(keep)

    def _keep_rows(self, keep: Flags) -> None:
        if not keep.all():
            self._rows, self._weights, self._event_ids = self._rows[keep], self._weights[keep], self._event_ids[keep]
            self._before = self._before.at(keep)

    def run(self) -> RefitOutcome:
        job, current = self._job, self._current
        kept = f"model {current.version} stays: no fit was better on held-out rows"
        if len(self._rows) < FEWEST_TO_JUDGE:
            return RefitOutcome(
                job.reason, None, f"model {current.version} stays: there are too few rows to judge a fit"
            )
        active = [position for position in range(len(current.ids)) if position not in self._left_out]
        challenger = Challenge(job, self._rows, self._weights, self._before, active).best()
        if challenger.merit is None or challenger.is_hunch:
            if news := self._news_of_attendance():
                challenger = Challenger(challenger.model, news)
            elif challenger.merit is None and (rescaled := self._rescaled(challenger.model)):
                challenger = Challenger(rescaled, "the features' scales have changed")
        if challenger.merit is None:
            return _outcome(job, challenger.model, kept, publish=False)
        if job.is_trial:
            verdict = f"a trial on {len(job.sample):,} rows calls for a refit on all: {challenger.merit}"
            return replace(_outcome(job, challenger.model, verdict, publish=False), is_promising=True)
        model = self._completed(challenger.model)
        after = Assignment.of(model, self._rows)
        if challenger.is_hunch and not self._confirms(after, challenger.model):
            return _outcome(job, model, kept, publish=False)
        rests = [self._rests[position] for position in self._still_resting(challenger.model)]
        model = inherit(current, model, Overlap.of(self._before, after, self._weights), job.clock, rests)
        return _outcome(job, replace(model, rows=len(job.sample)), challenger.merit, publish=True)

    def _news_of_attendance(self) -> str | None:
        """A cluster's coming or going, which is worth a version by itself."""
        ids = self._current.identity.ids
        were_resting = {rest.id for rest in self._current.identity.dormant}
        for position in self._left_out:
            if self._attendance.certain[position] and ids[position] not in were_resting:
                return f"cluster {ids[position]} gets no more events"
        for cluster in sorted(were_resting - {rest.id for rest in self._rests.values()}):
            if self._attendance.absent[ids.index(cluster)]:
                return f"cluster {cluster} has had no events for longer than refit.remember"
            return f"cluster {cluster} has events again"
        return None

    def _fit(self, start: Model, scaler: Preprocessor | None, *, search: bool = False) -> Model:
        """Fit all rows, with as many clusters as `start` has."""
        job = self._job
        options = job.options if job.options.k is None else job.options.model_copy(update={"k": len(start.ids)})
        is_left_out = strangers(self._before, self._rows)
        if is_left_out.any():
            # Those that `start` has a new cluster for are left out only if they are far from that, too.
            placed = Assignment.of(start, self._rows)
            is_left_out &= intruders(self._before, placed, is_left_out, self._weights) | strangers(placed, self._rows)
        model = fit_model(
            self._rows,
            options,
            seed=job.seed,
            features=job.features,
            weights=without(self._weights, is_left_out),
            start=start,
            search=search,
            preprocessor=scaler,
            event_ids=self._event_ids,
        )
        return replace(model, options=job.options, warnings=(*model.warnings, *self._warnings(model)))

    def _warnings(self, model: Model) -> list[str]:
        options, k = self._job.options, len(model.ids)
        if options.k == "auto" and k >= options.k_max > options.k_min:
            return [f'k = "auto" has reached model.k_max ({options.k_max}): there may be more clusters']
        if isinstance(options.k, int) and k + len(self._rests) < options.k and not model.warnings:
            return [f"found {k:,} clusters, not {options.k:,}: there are too few distinct rows"]
        return []

    def _rescaled(self, fit: Model) -> Model | None:
        """`fit` under a fresh scaler, if the head's is stale and the fresh one runs no distinct clusters together."""
        job = self._job
        if job.options.scale == "none" or not job.search or not self._is_scaler_stale(fit):
            return None
        rescaled = self._fit(fit, None, search=True)
        change = np.log(rescaled.scaler.spread) - np.log(fit.scaler.spread)
        if np.sqrt(np.mean(change * change)) < np.log(STALE_SCALE):
            return None
        if job.is_settling:
            return rescaled
        structure = Structure(fit.preprocessor.transform(self._rows), self._weights)
        if structure.blurs(Assignment.of(fit, self._rows), Assignment.of(rescaled, self._rows)):
            return None
        return self._fit(fit, rescaled.preprocessor)

    def _is_scaler_stale(self, fit: Model) -> bool:
        if self._rests or self._job.reason == "drift":
            return False
        if fit.scaler.unit:
            return True  # Lengths were lost, so only a fresh scaler can tell.
        deviation = fit.overall_deviation[: self._job.features.numeric]
        change = np.log(np.where(deviation > 0, deviation, 1))
        return bool(np.sqrt(change @ change / len(fit.overall_deviation)) >= np.log(STALE_SCALE))

    def _completed(self, challenger: Model) -> Model:
        """The challenger after local steps on all the rows, with the clusters that go on resting."""
        if challenger.scaler is not self._current.scaler:
            return challenger
        if self._job.is_settling and not self._rests:
            return self._rescaled(challenger) or self._fit(challenger, None)
        model = self._fit(challenger, self._current.preprocessor)
        if self._job.reason == "drift":
            model = steadied(model, self._current, self._rows, self._weights)
        return self._rescaled(model) or with_resting(model, self._current, self._still_resting(challenger))

    def _still_resting(self, challenger: Model) -> list[int]:
        k = self._job.options.k
        return list(self._rests)[: max(k - len(challenger.ids), 0)] if isinstance(k, int) else []

    def _confirms(self, after: Assignment, hunch: Model) -> bool:
        """Whether the fit of all rows sides with the fit of three quarters of them, against the head."""
        with_hunch = disagreement(Assignment.of(hunch, self._rows), after, self._weights)
        with_head = disagreement(self._before, after, self._weights)
        has_more = len(after.model.ids) == len(hunch.ids) > len(self._current.ids)
        return with_hunch < RESHAPED_SHARE / 2 and (with_head >= RESHAPED_SHARE or has_more)
