"""One refit, from a job to a model that is ready to publish, or to the reason why there is none."""

import time
from dataclasses import replace

from stream_cluster.clustering.description import with_examples
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.renewal import renew
from stream_cluster.clustering.selection.survey import limit_warnings
from stream_cluster.errors import UsageError
from stream_cluster.features.featurizer import Featurizer
from stream_cluster.text.documents import Document
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.constants import ENOUGH_MEMBERS, FACTOR
from stream_cluster.training.ids.anchors import anchored, movers
from stream_cluster.training.ids.lineage import with_ids
from stream_cluster.training.ids.operator_actions import restored
from stream_cluster.training.monitor import Challenger
from stream_cluster.training.refit.candidates import Candidates
from stream_cluster.training.refit.changes import answer_changes, answer_newcomers
from stream_cluster.training.refit.evidence import Evidence, Proposal
from stream_cluster.training.refit.jobs import RefitJob, RefitOutcome, is_young
from stream_cluster.training.refit.scratch import from_scratch, with_more_rows
from stream_cluster.training.refit.tables import refit_table


def run_refit(job: RefitJob) -> RefitOutcome:
    started, current = time.perf_counter(), job.current
    if current is not None and current.pinned:
        verdict = f"model {current.version} is pinned; `models unpin` lets refits replace it"
        return RefitOutcome(job.reason, None, verdict)
    if len(job.sample) < job.rows_needed:
        return RefitOutcome(job.reason, None, f"there are {len(job.sample):,} of the {job.rows_needed:,} events needed")
    try:
        proposal, fit = _propose(job)
        proposal = _with_baseline(job, proposal)
        rows, seconds = len(job.sample) - job.first, time.perf_counter() - started
        facts = (seconds, fit.iterations, fit.converged, fit.sse * rows / max(fit.rows, 1), fit.silhouette, rows)
        if proposal is None:
            assert current
            return RefitOutcome(job.reason, None, f"model {current.version} stays: no candidate was better", *facts)
        # Whatever set off the refit, a model that answers a change in the stream says so.
        reason = "drift" if proposal.since is not None and job.on_drift else job.reason
        version, model = current.version + 1 if current else 1, proposal.model
        warnings = tuple(dict.fromkeys([*model.warnings, *limit_warnings(len(model.ids), job.options)]))
        model = replace(model, version=version, reason=reason, created=job.clock.now, seconds=seconds)
        model = replace(model, warnings=warnings)
        if job.challenger is None:
            model.to_bytes()  # Refuses a model that is too large to publish.
    except UsageError as error:
        return RefitOutcome.failed(job.reason, str(error))
    changed_at = None if proposal.since is None else int(job.sample.numbers[proposal.since])
    return RefitOutcome(job.reason, model, proposal.verdict, *facts, changed_at=changed_at)


def _propose(job: RefitJob) -> tuple[Proposal | None, Model]:
    """The model to publish, if any, and the last fit, for its statistics."""
    current = job.current
    if current is None or current.seed != job.seed or not current.options.clusters_like(job.options):
        proposal = from_scratch(job, "the options have changed" if current else "the first model", start=current)
    elif current.options != job.options or (not current.texts and type(job.sample.event_ids[-1]) is Document):
        same = with_examples(current, job.options.examples, job.sample.rows, job.sample.event_ids)
        proposal = Proposal(same.with_identity(changes=()), "model.examples or input.text has changed")
    elif job.reason == "score":
        return None, current
    elif job.is_table:
        return refit_table(job, current)
    elif job.challenger is not None:
        proposal = _challenger(job, current, job.challenger)
    else:
        evidence = Evidence(job, current)
        return _refit(evidence), evidence.last_fit
    return proposal, proposal.model


def _with_baseline(job: RefitJob, proposal: Proposal | None) -> Proposal | None:
    """Whatever becomes of the clusters, what is ordinary is carried on from the current model."""
    current, sample, clock = job.current, job.sample, job.clock
    if proposal is None and not job.is_scored and job.reason != "score":
        return None
    model = proposal.model if proposal else current and current.with_identity(changes=())
    assert model
    baseline = current.baseline if current else None
    part = slice(0 if baseline and not baseline.is_credible else job.first, None)
    baseline, news = renew(baseline, model, sample.rows[part], sample.weights[part], clock.now, clock.events, job.refit)
    proposal = proposal or (Proposal(model, news) if news else None)
    return proposal and replace(proposal, model=replace(model, ordinary=baseline))


def _refit(evidence: Evidence) -> Proposal | None:
    job, current = evidence.job, evidence.current
    if evidence.assigned.is_far[job.first :].mean() > 1 - 1 / FACTOR**2 and evidence.assigned.outlier[-1]:
        # A fit from scratch would cut remembered clusters to make up k, and so not know them again.
        back = answer_newcomers(evidence)
        if back and all(change.kind != "born" for change in back.model.identity.changes):
            return back
        return replace(from_scratch(job, "none of the clusters has events any more", start=None), since=job.first)
    rows = job.sample.rows[job.first :]
    if current.preprocessor.featurizer.lacks_features_of(
        Featurizer.fit(job.features, rows, job.sample.weights[job.first :])
    ):
        return _with_new_categories(evidence)
    change = answer_changes(evidence)
    # A young model is not edited for what was always there, if a fit of all its rows is due.
    if change and (change.since is not None or change.model.identity.dormant or not is_young(current)):
        return change
    return with_more_rows(job, current) or change or Candidates(evidence).best()


def _with_new_categories(evidence: Evidence) -> Proposal:
    change = answer_newcomers(evidence)  # A new value may bring a cluster of its own.
    model = from_scratch(evidence.job, "", start=change.model if change else evidence.current, search=False).model
    # An anchor has the new values among the rare ones, where none of their events lies any more.
    model = model.with_identity(anchors=())
    return Proposal(model, "the common categories have changed", change.since if change else None)


def _challenger(job: RefitJob, current: Model, challenger: Challenger) -> Proposal:
    if challenger.kind == "standby":
        since = job.sample.index_of(challenger.since, fewest=1)
        verdict = f"model {challenger.model.version} fits again"
        return Proposal(restored(current, challenger.model, job.clock), verdict, since)
    dormant = job.clock.aged(current.identity.dormant)
    model = with_ids(current, challenger.model, current.identity.ids, [], job.clock, dormant)
    model = anchored(Assignment.of_rows(model, job.sample.rows[-ENOUGH_MEMBERS * len(model.ids) // 2 :]))
    # Before an id first leaves its anchor: did its events move, or did they stop while others came nearby?
    if movers(model) - movers(current) and (change := answer_newcomers(Evidence(replace(job, first=0), current))):
        return change
    return Proposal(model, "the centres have moved")
