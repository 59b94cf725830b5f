"""A table's refit where it has groups: one job for the shared model, and one for each group whose rows changed."""

import hashlib
from dataclasses import replace

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.members import Groups
from stream_cluster.features.code_index import group_codes, split_by_group
from stream_cluster.limits import MAX_GROUPS
from stream_cluster.training.groups.batch import BatchJob, BatchOutcome, GroupJob
from stream_cluster.training.refit.jobs import Reason, RefitJob, RefitOutcome
from stream_cluster.training.window import Sample

_MOST_REFITS = 2000  # Each version costs a pass over the table, so it takes in many groups.


class GroupSplitter:
    def __init__(self) -> None:
        self.unfinished: Reason | None = None  # That of a refit which had no room for all of its groups.
        self._judged: dict[int, bytes] = {}  # A digest of the rows that each group was last refitted on.
        self._running: dict[int, bytes] = {}

    def split(self, job: RefitJob) -> BatchJob:
        """`job` is for the whole table, whose rows end in their group's code."""
        current, sample, field = job.current, job.sample, job.features.group
        assert field
        known = current.groups if current and current.groups else Groups(field, {})
        if job.reason in ("config", "request", "score") and not self.unfinished:
            self._judged = {}
        plain = replace(job, features=job.features.ungrouped)
        needed, names = job.refit.rows_needed(job.options), job.features.vocabulary.groups
        order, parts = split_by_group(group_codes(sample.rows))
        jobs: list[GroupJob] = []
        self._running, self.unfinished = {}, None
        places = MAX_GROUPS - len(known.members)
        for code, part in sorted(parts, key=lambda each: each[1].start - each[1].stop):
            member, own = known.members.get(code), _part(sample, order[part])
            if len(own) < needed or not (member or code in names) or self._judged.get(code) == _digest(own.rows):
                continue
            if not member and (job.reason == "score" or (places := places - 1) < 0):
                continue
            if len(jobs) == _MOST_REFITS:
                self.unfinished = job.reason if current else "growth"
                break
            self._running[code], parent = _digest(own.rows), current.model_of(member) if current and member else None
            its_job = replace(plain, current=parent, sample=own, reason=job.reason if parent else "first")
            jobs.append(GroupJob(code, member.value if member else names[code], job.clock.now, its_job))
        shared = current and current.shared
        return BatchJob(
            job.reason,
            shared,
            replace(plain, current=shared, sample=_part(sample, np.arange(len(sample)))),
            tuple(jobs),
            Groups(field, {}, known.is_full or places < 0, () if current else None),
            known.is_full,
            known.room,
            job.clock.now,
        )

    def finished(self, outcome: RefitOutcome) -> None:
        if isinstance(outcome, BatchOutcome):
            self._judged |= self._running
            if outcome.reason == "score" and not self.unfinished:  # It left the clusters unjudged.
                self._judged = {}
        else:  # It failed, or the model is pinned.
            self.unfinished = None


def _part(sample: Sample, chosen: Integers) -> Sample:
    return Sample(sample.rows[chosen, :-1], sample.numbers[chosen], sample.weights[chosen], sample.event_ids[chosen])


def _digest(rows: Floats) -> bytes:
    return hashlib.blake2b(rows.tobytes(), digest_size=16).digest()
