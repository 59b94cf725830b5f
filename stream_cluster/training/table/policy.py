"""The refit policy for a table: fit its present rows again whenever enough of them have changed."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.renewal import is_due
from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.kernels.key_index import Hashes
from stream_cluster.training.constants import PATIENCE, TABLE_CHANGE
from stream_cluster.training.groups.batch import Job
from stream_cluster.training.ids.lineage import Clock
from stream_cluster.training.policy import Policy
from stream_cluster.training.refit.jobs import Reason, RefitJob, RefitOutcome
from stream_cluster.training.table.groups import GroupSplitter
from stream_cluster.training.table.window import KeyWindow

_LONGEST_PAUSE_S = 600


class TablePolicy(Policy):
    """Used as `RefitPolicy` is. The order in which keys change says nothing of the table, so it plays no part."""

    window: KeyWindow

    def __init__(self, config: Config, features: FeatureSpec) -> None:
        super().__init__(config, features)
        self.window = KeyWindow(features.dimensions, self._most_rows(), has_text=bool(features.text))
        self._groups = GroupSplitter()
        self._events = self._events_at_adoption = self._events_at_refit = 0
        self._refitted_at = -math.inf
        self._rows_at_refit = 0
        self._pause_s = PATIENCE  # Between refits that changes bring on. It grows while they find nothing.
        self._is_unjudged = False  # No refit has seen the current model.

    @property
    def changed(self) -> int:
        return self.window.changed

    @property
    def has_waiting_groups(self) -> bool:
        return self._groups.unfinished is not None

    @property
    def must_read_again(self) -> bool:
        """Whether the window has left out keys that it needs now."""
        return self.window.is_depleted or self.window.most != self._most_rows()

    def observe(
        self,
        keys: Hashes,
        rows: Floats,
        is_alive: Flags,
        ids_at: Callable[[Integers], NDArray[Any]],
        events: int,
    ) -> None:
        """Take changes, which with those that the window does not want were so many `events`."""
        self.window.put(keys, rows, is_alive, ids_at)
        self._events += events

    def adopt(self, model: Model, now: float) -> None:
        self._is_unjudged |= self._current is not None and self._current.pinned
        self._current, self._events_at_adoption = model, self._events
        self._rows_at_refit = self._rows_at_refit or model.rows

    def due(self, now: float) -> Reason | None:
        current, config, rows = self._current, self._config, self.rows
        if not self._may_refit(now):
            return None
        if current is None:
            return "first"
        if (current.options, current.seed) != (config.model, config.seed):
            return "config"
        if "score" in config.output.fields and is_due(current, now, self._events - self._events_at_adoption, config):
            return "score"
        if self._groups.unfinished:
            return self._groups.unfinished
        changed, every, age_s = self.window.changed, config.refit.every, now - self._refitted_at
        if not (changed or self._is_unjudged):
            return None
        if every != "never" and rows >= 2 * self._rows_at_refit:
            return "growth"
        if every != "never" and (
            age_s >= every.seconds if every.seconds else self._events - self._events_at_refit >= (every.events or 0)
        ):
            return "schedule"
        return "drift" if config.refit.on_drift and changed >= TABLE_CHANGE * rows and age_s >= self._pause_s else None

    def job(self, reason: Reason, now: float) -> Job:
        config, sample = self._config, self.window.sample()
        self._refitted_at, self._events_at_refit, self._rows_at_refit = now, self._events, len(sample)
        clock = Clock(now, self._events - self._events_at_adoption, config.refit.remember)
        settings = config.model, config.seed, self._features, clock
        job = RefitJob(reason, self._current, sample, *settings, rows_needed=self._fewest_rows(), is_table=True)
        job = replace(job, refit=config.refit, is_scored="score" in config.output.fields)
        return self._groups.split(job) if self._features.group else job

    def finished(self, outcome: RefitOutcome, now: float) -> None:
        self._is_unjudged = outcome.has_failed or outcome.reason == "score"
        self._groups.finished(outcome)
        self._back_off(outcome, now)
        self._pause_s = PATIENCE if outcome.model else min(2 * self._pause_s, _LONGEST_PAUSE_S)
