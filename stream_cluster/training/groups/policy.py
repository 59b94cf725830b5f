"""The refit policy of a stream with groups: a `RefitPolicy` for each, and one for the model that they share."""

import heapq
import math
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.members import Groups, Member
from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Config
from stream_cluster.features.code_index import UNKNOWN, group_codes, split_by_group
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.constants import FACTOR, FEWEST_MEMBERS, JUDGED_ROWS, RECENT_ROWS
from stream_cluster.training.groups.batch import BatchJob, BatchOutcome, GroupJob
from stream_cluster.training.groups.roster import Group, Roster
from stream_cluster.training.policy import RefitPolicy
from stream_cluster.training.refit.jobs import Reason, RefitOutcome

_MOST_REFITS = 256  # In one version, which then takes a second or two.
_MOST_WATCHED = 2000  # Groups that keep their tracker between two looks.
_GROUPS_PER_S = 2000  # Rows are dealt out in rounds, which are the rarer the more groups there are.
_EVENTS_PER_GROUP = 1000  # In a backlog, so many pay for a round even if few of them were sampled.
_LOOK_ROWS_PER_GROUP = 0.1  # Times the number of groups: the new rows that earn a group a look.
_TURNS_PER_S = 4  # How many groups to which little has happened are looked at in a second.


class GroupPolicy:
    """It is driven as a `RefitPolicy` is. Rows end in their group's code."""

    def __init__(self, config: Config, features: FeatureSpec) -> None:
        assert features.group
        self.drifted = 0.0  # The share of the groups that the last job found to have changed.
        self._config, self._features, self._field = config, features, features.group
        self._shared, self._roster = RefitPolicy(config, features.ungrouped), Roster(config, features)
        self._rng = np.random.default_rng(config.seed)
        self._current: Model | None = None
        self._predictor: Model | None = None  # The same, for rows as they are read here.
        self._shared_version = 0  # The shared policy counts only the versions in which its model changed.
        self._own: BatchOutcome | None = None  # What was last published from here.
        self._undealt: list[tuple[Floats, Floats, Floats, NDArray[Any]]] = []
        self._undealt_rows, self._is_history, self._dealt_at = 0, False, -math.inf
        self._undealt_events, self._was_backlog = 0.0, False
        self._turns_at = math.inf  # Up to when the quiet groups have had their turns.
        self._queue: dict[Group, None] = {}  # To be asked, in this order.
        self._watched: OrderedDict[Group, None] = OrderedDict()
        self._due: dict[Group, Reason] = {}
        self._requested: set[Group] = set()
        self._disturbed: list[int] = []
        self._shared_due: Reason | None = None
        self._dropped: list[int] = []
        self._noted: list[Member] = []

    @property
    def rows(self) -> int:
        return self._shared.rows

    @property
    def rows_needed(self) -> int:
        return self._shared.rows_needed

    @property
    def step(self) -> int:
        """Each step may bring a version, which must not cost more than its rows took to arrive."""
        return max(min(self._round_rows, JUDGED_ROWS), self.rows_needed, RECENT_ROWS)

    @property
    def events_until_schedule(self) -> float:
        return self._shared.events_until_schedule

    @property
    def _round_rows(self) -> int:
        return FEWEST_MEMBERS * len(self._roster.groups)

    def observe(
        self, rows: Floats, times: Floats, weights: Floats, event_ids: NDArray[Any], *, history: bool = False
    ) -> None:
        # The shared model has no use for the extra rows of quiet groups.
        even = np.full(len(rows), weights.max())
        at = self._rng.random(len(rows)) * even < weights
        self._shared.observe(rows[at, :-1], times[at], even[at], event_ids[at], history=history)
        # While history is read, or under a pin, nobody asks what is due.
        if self._undealt and (history != self._is_history or self._undealt_rows > 2 * self._round_rows):
            for _ in self._deal(times.item(0)):
                pass
        self._undealt.append((rows.copy(), times, weights, event_ids))
        self._undealt_rows, self._is_history = self._undealt_rows + len(rows), history
        self._undealt_events += float(weights.sum())

    def adopt(self, model: Model, now: float) -> None:
        steps = model.version - (self._current.version if self._current else 0)
        own, self._own, self._current = self._own, None, model
        self._predictor = model.reading(self._features)
        self._roster.adopt(model)
        if own and own.model and own.model.version == model.version and not (own.shared and own.shared.model):
            return
        self._shared_version += steps
        self._shared.adopt(replace(model.shared, version=self._shared_version), now)

    def reconfigure(self, config: Config) -> None:
        self._config = config
        self._shared.reconfigure(config)
        self._roster.reconfigure(config)
        self._queue |= dict.fromkeys(self._roster.groups.values())

    def work(self, now: float, *, is_backlog: bool = False) -> Iterator[None]:
        """Do most of what `due` does, a group at a time, so that the caller can do other things in between."""
        groups = len(self._roster.groups)
        is_time = now - self._dealt_at > groups / _GROUPS_PER_S or self._was_backlog
        is_paid = self._undealt_events > _EVENTS_PER_GROUP * groups if is_backlog else is_time
        if self._undealt_rows >= max(self._round_rows, 1) or is_paid:
            self._disturbed = []
            yield from self._deal(now)
            waiting = [*self._queue, *self._worth_asking(now, is_backlog), *self._in_turn(now, is_backlog)]
            self._queue = dict.fromkeys(sorted(waiting, key=lambda group: -group.news))
        self._was_backlog = is_backlog
        while self._queue and len(self._due) < _MOST_REFITS and not (self._current and self._current.pinned):
            del self._queue[group := next(iter(self._queue))]
            if self._roster.groups.get(group.code) is group:
                group.news, group.outliers, group.asked_at = 0, 0, now
                reason = self._roster.policy_of(group, now).due(now)
                self._keep_watching(group)
                if group.policy.is_disturbed:
                    self._disturbed.append(group.code)
                if group in self._requested and group.adopted:
                    reason = "request"
                if reason:
                    self._due[group] = reason
            self._requested.discard(group)
            yield

    def take_disturbed(self) -> Integers:
        """The codes of the groups that were found disturbed in the last round, whose refits need more rows."""
        codes, self._disturbed = self._disturbed, []
        return np.array(codes, np.int64)

    def due(self, now: float, *, is_backlog: bool = False) -> Reason | None:
        for _ in self.work(now, is_backlog=is_backlog):
            pass
        self._shared_due = self._shared.due(now)
        if self._current is None or self._current.pinned:
            return self._shared_due
        if reasons := {self._shared_due, *self._due.values()} - {None}:
            return next((each for each in ("config", "drift", "schedule", "score") if each in reasons), "growth")
        assert self._current.groups
        is_news = self._is_full(self._current.groups) != self._current.groups.is_full
        return "schedule" if self._dropped or self._noted or is_news else None

    def job(self, reason: Reason, now: float) -> BatchJob:
        current, roster = self._current, self._roster
        if reason == "request":
            self._shared_due = reason
            self._requested = set() if current and current.pinned else set(roster.groups.values())
            self._queue |= dict.fromkeys(group for group in roster.groups.values() if group in self._requested)
            for _ in self.work(now):
                pass
        jobs = []
        for group, why in self._due.items():
            group.arrived_at_refit, group.refitted_at = group.window.arrived, now
            jobs.append(GroupJob(group.code, group.value, group.seen, roster.policy_of(group, now).job(why, now)))
        groups = current.groups if current and current.groups else Groups(self._field, {})
        noted = {each.code: each for each in self._noted if groups.members.get(each.code, each).data is each.data}
        dropped = tuple(code for code in self._dropped if code not in roster.groups)
        return BatchJob(
            reason,
            current and current.shared,
            self._shared.job(self._shared_due, now) if self._shared_due else None,
            tuple(jobs),
            Groups(self._field, noted, self._is_full(groups), dropped if current else None),
            groups.is_full,
            groups.room,
            now,
        )

    def finished(self, outcome: RefitOutcome, now: float) -> None:
        """A model counts as published if `outcome` still has it."""
        batch = outcome if isinstance(outcome, BatchOutcome) else None
        members = outcome.model.groups.members if outcome.model and outcome.model.groups else {}
        if self._shared_due:
            own = (batch and batch.shared) or outcome
            self._shared.finished(own if outcome.model else replace(own, model=None), now)
        for group in self._due:
            own = batch.groups[group.code] if batch else outcome
            if outcome.model and group.code in members and members[group.code].data != group.adopted:
                own = replace(own, model=outcome.model)  # The policy only asks whether there is one.
            group.policy.finished(own, now)
        self.drifted = sum(why == "drift" and group.code in members for group, why in self._due.items()) / max(
            len(self._roster.groups), 1
        )
        self._own, self._due, self._shared_due, self._dropped, self._noted = batch, {}, None, [], []

    def _is_full(self, groups: Groups) -> bool:
        """Too many groups, or still no room for a model that was refused."""
        return self._roster.is_full or (groups.is_full and groups.room * len(groups.members) < 2 * groups.size)

    def _keep_watching(self, group: Group) -> None:
        self._watched[group] = None
        self._watched.move_to_end(group)
        if len(self._watched) > _MOST_WATCHED:
            self._watched.popitem(last=False)[0].policy.release_monitor()

    def _deal(self, now: float) -> Iterator[None]:
        """Hand each group its rows."""
        roster, undealt = self._roster, self._undealt
        self._undealt, self._undealt_rows, self._undealt_events, self._dealt_at = [], 0, 0, now
        if undealt:
            rows, times, weights, event_ids = map(np.concatenate, zip(*undealt, strict=True))
            roster.events += float(weights.sum())
            order, parts = split_by_group(group_codes(rows))
            # One pass over all groups tells which deserve a closer look.
            predictor = None if self._is_history else self._predictor
            is_outlier = predictor.label(rows).outlier[order] if predictor else np.zeros(len(rows), np.bool_)
            outliers = [0, *np.cumsum(is_outlier).tolist()]
            rows, times, weights, event_ids = rows[order, :-1], times[order], weights[order], event_ids[order]
            for code, at in sorted(parts, key=lambda part: order[part[1].start]):
                if code != UNKNOWN and (group := roster.admit(code, times.item(at.start))):
                    roster.observe(group, rows[at], times[at], weights[at], event_ids[at], history=self._is_history)
                    group.outliers += outliers[at.stop] - outliers[at.start]
                    yield
            roster.share_memory()
        if (untidy := roster.tidy(now)) is not None:
            self._dropped, self._noted = untidy

    def _worth_asking(self, now: float, is_backlog: bool) -> Iterator[Group]:
        """A look may bring a refit, so the more groups there are, the more must have happened to one first."""
        needed, every, groups = self.rows_needed, self._config.refit.every, self._roster.groups.values()
        period = math.inf if every == "never" else every.seconds or math.inf
        # In a backlog the labellers wait, and whatever is left over is asked at its end.
        many = len(groups) if is_backlog else len(groups) * _LOOK_ROWS_PER_GROUP
        for group in groups:
            window, news = group.window, group.news
            if group.adopted is None:
                is_worth_it = news > 0 and len(window) >= needed
            else:
                is_busy_and_due = (
                    window.arrived - group.arrived_at_refit >= needed and now - group.refitted_at >= period
                )
                is_disturbed = group.outliers >= max(FEWEST_MEMBERS, news / FACTOR**2)
                has_doubled = not is_backlog and window.arrived <= 2 * news < 2 * len(window)
                is_worth_it = news >= many or is_busy_and_due or is_disturbed or has_doubled
            if is_worth_it:
                yield group

    def _in_turn(self, now: float, is_backlog: bool) -> list[Group]:
        """Those that have waited longest with rows that no refit has seen, as many as there has been time for."""
        groups, self._turns_at = self._roster.groups.values(), min(self._turns_at, now)
        turns = int(min((now - self._turns_at) * _TURNS_PER_S, _MOST_REFITS))
        if is_backlog or not turns:
            return []
        self._turns_at, latest = now, now - len(groups) / _TURNS_PER_S
        unseen = (group for group in groups if group.window.arrived > group.arrived_at_refit)
        waiting = (group for group in unseen if group.adopted and group.asked_at <= latest)
        return heapq.nsmallest(turns, waiting, key=lambda group: group.asked_at)


def policy_for(config: Config, features: FeatureSpec) -> RefitPolicy | GroupPolicy:
    return GroupPolicy(config, features) if features.group else RefitPolicy(config, features)
