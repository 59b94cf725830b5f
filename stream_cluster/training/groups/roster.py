"""The groups that the trainer follows: each one's rows and policy, within the limits on groups and on memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model.identity import Absence
from stream_cluster.clustering.model.members import Member
from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.limits import MAX_GROUPS, MIB
from stream_cluster.training.ids.lineage import Clock
from stream_cluster.training.policy import RefitPolicy
from stream_cluster.training.window import EventWindow

_WINDOW_BYTES = 192 * MIB  # Of all groups together.
_ROW_BYTES = 80  # Beside a row's numbers: its id, time and weight.
_TRIAL_SECONDS = 3600  # When there is no room, a group without a model gives up its place after so long a silence.
_NOTES = 8  # How often in `refit.remember` the model is told that a group still has events.


@dataclass(slots=True, eq=False)
class Group:
    code: int
    value: str
    window: EventWindow
    policy: RefitPolicy
    asked_at: float
    refitted_at: float
    adopted: bytes | None = None  # The model that the policy has.
    seen: float = -math.inf
    seen_at_event: float = 0.0
    news: int = 0  # Rows since the policy was last asked.
    events: float = 0.0  # Since the last refit.


class Roster:
    def __init__(self, config: Config, features: FeatureSpec) -> None:
        self.groups: dict[int, Group] = {}
        self.is_full = False
        self.events = 0.0
        self._config = self._own_config = config
        self._features, self._names = features.ungrouped, features.vocabulary.groups
        self._current: Model | None = None
        self._members: Mapping[int, Member] = {}
        self._modelless = 0

    def adopt(self, model: Model) -> None:
        assert model.groups
        self.is_full |= self._current is None and model.groups.is_full
        self._current, self._members = model, model.groups.members
        self._modelless = len(self.groups.keys() - self._members.keys())

    def reconfigure(self, config: Config) -> None:
        self._config = config
        self._share_memory(force=True)

    def observe(
        self, code: int, rows: Floats, times: Floats, weights: Floats, event_ids: NDArray[Any], *, history: bool
    ) -> None:
        if (group := self.groups.get(code) or self._admit(code, times.item(0))) is None:
            return
        self.policy_of(group, times.item(0)).observe(rows, times, weights, event_ids, history=history)
        group.seen, group.seen_at_event = times.item(-1), self.events
        group.news += len(rows)
        group.events += float(weights.sum())

    def policy_of(self, group: Group, now: float) -> RefitPolicy:
        """Its policy, told of the current model only now, so that a new version costs nothing for an idle group."""
        member = self._members.get(group.code)
        if member is None and group.adopted is not None:
            group.policy, group.adopted = RefitPolicy(self._own_config, self._features, group.window), None
        elif member is not None and member.data is not group.adopted and self._current:
            if member.data != group.adopted:
                group.policy.adopt(self._current.model_of(member), now)
            group.adopted = member.data
        return group.policy

    def tidy(self, now: float) -> tuple[list[int], list[Member]]:
        """Forget idle groups. Gives the members to drop, and those whose last event should be put on record."""
        clock = Clock(now, remember=self._config.refit.remember)
        slack = (self._config.refit.remember.seconds or math.inf) / _NOTES
        for code, group in list(self.groups.items()):
            is_in_the_way = self.is_full and code not in self._members and now - group.seen > _TRIAL_SECONDS
            if is_in_the_way or clock.has_expired(Absence(0, group.seen, round(self.events - group.seen_at_event))):
                del self.groups[code]
        dropped, noted = [], []
        for code, member in self._members.items():
            if (followed := self.groups.get(code)) is None:
                if clock.has_expired(Absence(0, member.seen + slack, round(self.events))):
                    dropped.append(code)
            elif followed.seen > member.seen + slack:
                noted.append(replace(member, seen=followed.seen))
        self._modelless = len(self.groups.keys() - self._members.keys())
        self.is_full &= self._modelless + len(self._members) >= MAX_GROUPS
        self._share_memory(force=False)
        return dropped, noted

    def _admit(self, code: int, now: float) -> Group | None:
        member = self._members.get(code)
        if member is None and self._modelless + len(self._members) >= MAX_GROUPS:
            self.is_full = True
            return None
        if (value := member.value if member else self._names.get(code)) is None:
            return None
        self._modelless += member is None
        window = EventWindow(self._features.dimensions, self._config.seed)
        policy = RefitPolicy(self._own_config, self._features, window)
        group = self.groups[code] = Group(code, value, window, policy, asked_at=now, refitted_at=now)
        return group

    def _share_memory(self, *, force: bool) -> None:
        """Give all windows one bound, the highest that fits, so that only the largest are thinned."""
        refit, had = self._config.refit, self._own_config.refit.sample
        held = np.array([len(group.window) for group in self.groups.values()])
        wanted = np.where(held >= had / 2, np.inf, 2 * held)  # With room to grow until the next time.
        room = _WINDOW_BYTES // (8 * self._features.dimensions + _ROW_BYTES)
        most, fewest = refit.sample, min(refit.rows_needed(self._config.model), refit.sample)
        while most > fewest and np.minimum(wanted, most).sum() > room:
            most = max(most * 3 // 4, fewest)
        if force or most != had:
            self._own_config = self._config.model_copy(update={"refit": refit.model_copy(update={"sample": most})})
            for group in self.groups.values():
                group.policy.reconfigure(self._own_config)
