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
_TIDIED_PER_S = 200  # So many groups are looked at for idleness in a second.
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
    news: int = 0  # Rows since the policy was last asked ...
    outliers: int = 0  # ... and the outliers among them.
    arrived_at_refit: int = 0
    most: int = 0  # The bound on its window.


class Roster:
    def __init__(self, config: Config, features: FeatureSpec) -> None:
        self.groups: dict[int, Group] = {}
        self.is_full = False
        self.events = 0.0
        self._config = config
        self._bounded: dict[int, Config] = {}  # By `refit.sample`.
        self._level = config.refit.sample  # The bound for a group of average traffic.
        self._features, self._names = features.ungrouped, features.vocabulary.groups
        self._current: Model | None = None
        self._members: Mapping[int, Member] = {}
        self._modelless = 0
        self._tidied_at = -math.inf

    def adopt(self, model: Model) -> None:
        assert model.groups
        self.is_full |= self._current is None and model.groups.is_full
        self._current, self._members = model, model.groups.members
        self._modelless = len(self.groups.keys() - self._members.keys())

    def reconfigure(self, config: Config) -> None:
        self._config, self._bounded = config, {}
        self.share_memory(force=True)

    def observe(
        self, group: Group, rows: Floats, times: Floats, weights: Floats, event_ids: NDArray[Any], *, history: bool
    ) -> None:
        self.policy_of(group, times.item(0)).observe(rows, times, weights, event_ids, history=history)
        group.seen, group.seen_at_event = times.item(-1), self.events
        group.news += len(rows)

    def policy_of(self, group: Group, now: float) -> RefitPolicy:
        """Its policy, told of the current model only now, so that a new version costs nothing for an idle group."""
        member = self._members.get(group.code)
        if member is None and group.adopted is not None:
            group.policy = RefitPolicy(self._config_with(group.most), self._features, group.window)
            group.adopted = None
        elif member is not None and member.data is not group.adopted and self._current:
            if member.data != group.adopted:
                group.policy.adopt(self._current.model_of(member), now)
            group.adopted = member.data
        return group.policy

    def tidy(self, now: float) -> tuple[list[int], list[Member]] | None:
        """Forget idle groups, if it is time. Gives the members to drop, and those whose last event is to be noted."""
        if now - self._tidied_at < (len(self.groups) + len(self._members)) / _TIDIED_PER_S:
            return None
        self._tidied_at = now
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
        return dropped, noted

    def admit(self, code: int, now: float) -> Group | None:
        """The group with this code, which is followed from now on, unless there is no room for it."""
        if group := self.groups.get(code):
            return group
        member = self._members.get(code)
        if member is None and self._modelless + len(self._members) >= MAX_GROUPS:
            self.is_full = True
            return None
        if (value := member.value if member else self._names.get(code)) is None:
            return None
        self._modelless += member is None
        window = EventWindow(self._features.dimensions, self._config.seed)
        policy = RefitPolicy(self._config_with(self._level), self._features, window)
        group = self.groups[code] = Group(code, value, window, policy, asked_at=now, refitted_at=now, most=self._level)
        return group

    def _config_with(self, sample: int) -> Config:
        if sample not in self._bounded:
            refit = self._config.refit.model_copy(update={"sample": sample})
            self._bounded[sample] = self._config.model_copy(update={"refit": refit})
        return self._bounded[sample]

    def share_memory(self, *, force: bool = False) -> None:
        """Give the windows the highest bounds that fit: half of the room is shared evenly, and half by traffic."""
        refit, groups = self._config.refit, self.groups.values()
        held, had, arrived = np.array([(len(g.window), g.most, g.window.arrived) for g in groups]).reshape(-1, 3).T
        wanted = np.where(held >= had / 2, np.inf, 2 * held)  # With room to grow until the next time.
        room = _WINDOW_BYTES // (8 * self._features.dimensions + _ROW_BYTES)
        # Bounds are rungs of a ladder, so that a group's seldom changes. A rung is a quarter below the last.
        ladder = [refit.sample]
        while ladder[-1] > (fewest := min(refit.rows_needed(self._config.model), refit.sample)):
            ladder.append(max(ladder[-1] * 3 // 4, fewest))
        claims = (1 + arrived * len(arrived) / max(arrived.sum(), 1)) / 2
        above, bounds = np.log(claims) // math.log(4 / 3), np.array(ladder)
        for rung in range(int(above.min(initial=0)), len(ladder) + int(above.max(initial=0))):
            most = bounds[(rung - above).clip(0, len(ladder) - 1).astype(np.int64)]
            self._level = ladder[min(max(rung, 0), len(ladder) - 1)]
            if np.minimum(wanted, most).sum() <= room:
                break
        for group, own in zip(groups, most.tolist(), strict=True):
            if force or own != group.most:
                group.most = own
                group.policy.reconfigure(self._config_with(own))
