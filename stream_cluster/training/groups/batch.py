"""The refits of several groups as one job, which gives one version."""

import time
from dataclasses import dataclass, field, replace

from stream_cluster.clustering.model.members import FULL, Groups, Member
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.groups.ids import numbered_from, with_next_id
from stream_cluster.training.refit.jobs import Reason, RefitJob, RefitOutcome
from stream_cluster.training.refit.run import run_refit


@dataclass(frozen=True, slots=True)
class GroupJob:
    code: int
    value: str
    seen: float
    job: RefitJob


@dataclass(frozen=True, slots=True)
class BatchJob:
    reason: Reason
    current: Model | None  # Without its groups, which would take long to send.
    shared: RefitJob | None
    groups: tuple[GroupJob, ...]
    changes: Groups  # What is to change without a refit.
    was_full: bool
    room: int  # The bytes by which the groups' models may grow.
    now: float


@dataclass(frozen=True, slots=True)
class BatchOutcome(RefitOutcome):
    """Its model has only the groups that changed. A group's own outcome has none: that is among the model's members."""

    shared: RefitOutcome | None = None
    groups: dict[int, RefitOutcome] = field(default_factory=dict)


Job = RefitJob | BatchJob


def run_job(job: Job) -> RefitOutcome:
    return run_refit(job) if isinstance(job, RefitJob) else _run_batch(job)


def _run_batch(batch: BatchJob) -> RefitOutcome:
    started, current = time.perf_counter(), batch.current
    shared = run_refit(_from_id(batch.shared, current.identity.next_id if current else 0)) if batch.shared else None
    if shared and not shared.model and (current is None or current.pinned):
        return shared
    top = (shared and shared.model) or current
    assert top
    next_id, room, is_full = top.identity.next_id, batch.room, batch.changes.is_full
    members: list[Member] = []
    outcomes: dict[int, RefitOutcome] = {}
    for group in batch.groups:
        outcome = run_refit(_from_id(group.job, next_id))
        if outcome.model:
            model = outcome.model if group.job.current else numbered_from(outcome.model, next_id)
            member = model.as_member(group.code, group.value, group.seen)
            if group.job.current or len(member.data) <= room:
                room -= 0 if group.job.current else len(member.data)
                next_id = model.identity.next_id
                members.append(member)
            else:
                outcome, is_full = RefitOutcome.failed(outcome.reason, FULL), True
        outcomes[group.code] = replace(outcome, model=None)

    changes = replace(batch.changes.having(members), is_full=is_full)
    seconds, rows = time.perf_counter() - started, sum(each.rows for each in outcomes.values())
    verdict = _verdict(batch, shared, outcomes, len(members))
    if not (changes.members or changes.dropped or top is not current or is_full != batch.was_full):
        has_failed = bool(shared and shared.has_failed)
        return BatchOutcome(
            batch.reason, None, verdict, seconds, rows=rows, has_failed=has_failed, shared=shared, groups=outcomes
        )
    if top is current:
        top = replace(top, identity=replace(top.identity, changes=()), warnings=(), reason=batch.reason)
    model = replace(
        with_next_id(top, next_id),
        groups=changes,
        version=current.version + 1 if current else 1,
        created=batch.now,
        warnings=(*top.warnings, *[FULL] * (is_full and not batch.was_full)),
    )
    rows += shared.rows if shared else 0
    return BatchOutcome(batch.reason, model, verdict, seconds, rows=rows, shared=shared, groups=outcomes)


def _from_id(job: RefitJob, next_id: int) -> RefitJob:
    """All groups draw their new ids from one sequence."""
    return replace(job, current=job.current and with_next_id(job.current, next_id))


def _verdict(batch: BatchJob, shared: RefitOutcome | None, outcomes: dict[int, RefitOutcome], changed: int) -> str:
    parts = [f"{changed:,} of {len(outcomes):,} refitted groups have a new model"] if outcomes else []
    if failed := [group for group in batch.groups if outcomes[group.code].has_failed]:
        parts.append(f"{len(failed):,} failed, such as {failed[0].value!r}: {outcomes[failed[0].code].verdict}")
    if batch.changes.dropped:
        parts.append(f"idle groups forgotten: {len(batch.changes.dropped):,}")
    if shared:
        parts.append(f"the shared model: {shared.verdict if shared.model or shared.has_failed else 'it stays'}")
    return "; ".join(parts) or "the record of the groups is brought up to date"
