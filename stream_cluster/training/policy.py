"""The refit policy: it takes rows and the time, and says when to refit and on what. The caller does the rest."""

import math
from dataclasses import dataclass
from enum import Enum
from typing import Any

from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.renewal import is_due
from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.constants import (
    ENOUGH_MEMBERS,
    FACTOR,
    FEWEST_MEMBERS,
    JUDGED_ROWS,
    RECENT_ROWS,
    RETRY_SECONDS,
    SEARCH_EVERY,
    WINDOW_NUMBERS,
)
from stream_cluster.training.ids.lineage import Clock
from stream_cluster.training.monitor import Challenger, Monitor
from stream_cluster.training.refit.jobs import Reason, RefitJob, RefitOutcome, is_young
from stream_cluster.training.standby import Standby
from stream_cluster.training.window import EventWindow, Window

SAME_CLUSTERS = ("name", "pin", "unpin", "accept", "score")


class State(Enum):
    BOOTSTRAP = "there is no model yet"
    PINNED = "no refit may replace the model"
    ALARMED = "outliers have risen, and no refit has explained them yet"
    MOVING = "the centres are being followed"
    STEADY = "the model fits"


@dataclass(slots=True)
class _Mark:
    """How things stood at the last refit."""

    time: float = 0.0
    events: float = 0.0
    arrived: int = 0


class Policy:
    """What streams and tables have in common: how many rows a refit takes, and when there must be none."""

    window: Window

    def __init__(self, config: Config, features: FeatureSpec) -> None:
        self._features = features
        self._current: Model | None = None
        self.reconfigure(config)

    @property
    def rows(self) -> int:
        return len(self.window)

    @property
    def rows_needed(self) -> int:
        return self._config.refit.rows_needed(self._config.model)

    def reconfigure(self, config: Config) -> None:
        config.model.require_k()
        self._config, self._failures, self._retry_time = config, 0, -math.inf

    def _may_refit(self, now: float) -> bool:
        is_pinned = self._current is not None and self._current.pinned
        return now >= self._retry_time and self.rows >= self._fewest_rows() and not is_pinned

    def _back_off(self, outcome: RefitOutcome, now: float) -> None:
        if outcome.has_failed:
            self._retry_time = now + min(RETRY_SECONDS[0] * 2 ** min(self._failures, 10), RETRY_SECONDS[1])
        self._failures = self._failures + 1 if outcome.has_failed else 0

    def _fewest_rows(self) -> int:
        """A model that was fitted on fewer rows than new options ask for can be refitted on as few."""
        return self.rows_needed if self._current is None else min(self.rows_needed, max(self._current.rows, 1))

    def _most_rows(self) -> int:
        return min(self._config.refit.sample, max(WINDOW_NUMBERS // self._features.widest, self.rows_needed))


class RefitPolicy(Policy):
    """Feed it through `observe`. When `due` gives a reason, run the `job`, call `finished`, and `adopt` its model.

    Rows are numbered as they arrive. Times are those of one clock that never goes back.
    """

    window: EventWindow

    def __init__(self, config: Config, features: FeatureSpec, window: EventWindow | None = None) -> None:
        self.window = EventWindow(features.dimensions, config.seed) if window is None else window
        super().__init__(config, features)
        self._monitor: Monitor | None = None
        self._standby = Standby()
        self._challenger: Challenger | None = None  # Of the running job, or of a model that is yet to be adopted.
        self._events = self._events_at_adoption = 0.0  # Live events, ever.
        self._last = _Mark()
        self._watched = 0  # The first row that the monitor has not seen ...
        self._watched_at = 0.0  # ... and when it last looked.
        self._changed_at = 0  # The first row since the last change.
        self._restored_at = 0  # The rows before this are those of an accident, and show nothing of the stream.
        self._grown_at = 0  # With this many rows since the change, they have doubled.
        self._alarm_rows = 0  # Likewise since the alarm.
        self._tracked_at = -math.inf  # The row at which the tracker last published.
        self._quiet_refits = 0  # Those in a row that found nothing.
        self._full_refits = 0  # Those that had the rows to find a rare cluster.
        self._is_stale = False  # The monitor is that of an earlier model.

    @property
    def step(self) -> int:
        """The most rows that should be labelled before the policy is asked again, where labelling can wait."""
        if self._monitor is None or self.is_disturbed:
            return self.rows_needed
        return min(self._monitor.step, max(self.window.arrived - self._changed_at, FEWEST_MEMBERS))

    @property
    def is_disturbed(self) -> bool:
        """Whether outliers seem to have risen."""
        return self._monitor is not None and self._monitor.alarm.is_suspicious

    @property
    def events_until_schedule(self) -> float:
        """How many more events make a refit due; infinite unless `refit.every` is a count."""
        every = self._config.refit.every
        if every == "never" or every.events is None:
            return math.inf
        return every.events - (self._events - self._last.events)

    def state(self, now: float) -> State:
        if self._current is None:
            return State.BOOTSTRAP
        if self._current.pinned:
            return State.PINNED
        if self._monitor and not self._is_stale and self._config.refit.on_drift and self._monitor.alarm.is_raised(now):
            return State.ALARMED
        return State.MOVING if self._is_moving else State.STEADY

    def observe(
        self, rows: Floats, times: Floats, weights: Floats, event_ids: NDArray[Any], *, history: bool = False
    ) -> None:
        """Take rows, each with its time in seconds and the number of events that it stands for.

        `history` marks rows that only rebuild the window: they raise no drift and don't count toward `refit.every`.
        """
        self.window.add(rows, times, weights, event_ids)
        if history or self._current is None:
            self._watched = self.window.arrived
        if not history:
            self._events += float(weights.sum())

    def adopt(self, model: Model, now: float) -> None:
        """The current model has changed, whoever changed it."""
        before, self._current, challenger, self._challenger = self._current, model, self._challenger, None
        self._events_at_adoption = self._events
        if before is None:
            self._last.time, self._grown_at, self._standby = now, 2 * model.rows, Standby(min(model.created, now))
            self._watched = self._last.arrived or self._watched  # Rows that came during its fit are news to it.
            return
        is_next, winner = model.version == before.version + 1, challenger and challenger.kind
        is_tracked = is_next and not model.identity.changes and model.reason == "drift" and winner == "tracked"
        if model.reason in ("import", "rollback") or (model.options, model.seed) != (before.options, before.seed):
            self._standby, self._quiet_refits = Standby(now), 0
        else:
            self._standby.replaced(before, model, now, self._config.refit.remember, is_restored=winner == "standby")
        if is_tracked:
            self._tracked_at = self.window.arrived
        elif winner == "standby":  # What the tracker followed was the accident.
            self._tracked_at, self._monitor = -math.inf, None
        if self._monitor and (is_tracked or (is_next and model.reason in SAME_CLUSTERS)):
            self._monitor.carry_on(model)
        else:
            self._is_stale, self._alarm_rows = True, 0

    def release_monitor(self) -> None:
        """Free what only watches the stream, unless that has seen something. It is rebuilt when it is next needed."""
        if not self.is_disturbed:
            self._monitor = None

    def reconfigure(self, config: Config) -> None:
        super().reconfigure(config)
        self.window.bound(config.refit.window, fewest=self.rows_needed, most=self._most_rows())

    def due(self, now: float, *, is_backlog: bool = False) -> Reason | None:
        """Why there should be a refit now, if there should."""
        current, config = self._current, self._config
        if not self._may_refit(now):
            return None
        if current is None:
            return "first"
        if (current.options, current.seed) != (config.model, config.seed):
            return "config"
        if is_due(current, now, round(self._events - self._events_at_adoption), config):
            return "score"
        monitor = self._watch(current, now)
        if config.refit.on_drift:
            is_following = self.window.arrived - self._tracked_at < RECENT_ROWS
            self._challenger = monitor.challenger(self._standby.model(now), is_moving=is_following)
            if self._challenger:
                return "drift"
            is_alarmed = self.state(now) is State.ALARMED
            self._alarm_rows *= is_alarmed
            if is_alarmed and self.window.held_since(monitor.alarm.since) >= max(self._alarm_rows, self.rows_needed):
                return "drift"
        # Under "never" the first model stays as it is, but one made in haste after a change is still completed.
        may_grow = config.refit.every != "never" or self._changed_at > 0
        if may_grow and self.window.held_since(self._changed_at) >= self._grown_at:
            return "growth"
        return "schedule" if self._is_scheduled(current, now, is_backlog) else None

    def job(self, reason: Reason, now: float) -> RefitJob:
        """A snapshot of all that the refit needs."""
        config, current, window = self._config, self._current, self.window
        challenger = self._challenger = self._challenger if reason == "drift" else None
        clusters = len(current.ids) if current else 0
        if challenger:
            sample = window.sample(since=window.arrived - 2 * ENOUGH_MEMBERS * clusters)
        else:
            is_routine = reason in ("schedule", "growth", "drift", "score")
            most = max(JUDGED_ROWS, ENOUGH_MEMBERS * clusters) if is_routine else None
            sample = window.sample(since=min(self._restored_at, window.arrived - self.rows_needed), most=most)
            self._last = _Mark(now, self._events, window.arrived)
        return RefitJob(
            reason,
            current,
            sample,
            config.model,
            config.seed,
            self._features,
            Clock(now, round(self._events - self._events_at_adoption), config.refit.remember),
            rows_needed=1 if challenger else self._fewest_rows(),
            first=sample.index_of(self._first_relevant(reason), fewest=self._fewest_rows()),
            challenger=challenger,
            search=reason != "schedule" or self._quiet_refits % SEARCH_EVERY == 0,
            is_moving=self._is_moving,
            is_settled=self._full_refits >= SEARCH_EVERY,
            on_drift=config.refit.on_drift,
            may_rescale=self._is_moving or window.held_since(self._changed_at) >= self.rows,
            refit=config.refit,
            is_scored="score" in config.output.fields,
        )

    def finished(self, outcome: RefitOutcome, now: float) -> None:
        """Take note of how the last job ended."""
        window, monitor, challenger = self.window, self._monitor, self._challenger
        if outcome.model is None:
            self._challenger = None
        self._back_off(outcome, now)
        if outcome.has_failed:
            return
        if outcome.changed_at is not None and outcome.model is not None:
            self._changed_at = max(outcome.changed_at, self._changed_at, 1)
            self._grown_at = 2 * max(window.held_since(self._changed_at), self.rows_needed)
            if challenger and challenger.kind == "standby":
                self._restored_at = self._changed_at
        elif outcome.reason == "growth":
            self._grown_at = max(self._grown_at, 2 * window.held_since(self._changed_at))
        if challenger:
            return
        self._full_refits += 2 * outcome.rows >= JUDGED_ROWS
        self._quiet_refits = self._quiet_refits + 1 if outcome.model is None else 0
        # A refit that found the change, and only lost the race to publish it, leaves the alarm raised.
        is_unexplained = outcome.reason == "drift" and outcome.model is None and outcome.changed_at is None
        if is_unexplained and monitor and self._current:
            rows = window.held_since(monitor.alarm.since)
            self._alarm_rows = 2 * rows
            if rows >= min(ENOUGH_MEMBERS * len(self._current.ids), self.rows / 2):
                monitor.alarm.accept()
                self._alarm_rows = 0

    @property
    def _is_moving(self) -> bool:
        return self.window.arrived - self._tracked_at < JUDGED_ROWS

    def _watch(self, current: Model, now: float) -> Monitor:
        """Bring the monitor up to date, once a step or a second of rows has come."""
        window = self.window
        if self._monitor is None or self._is_stale:
            known = window.rows(max(self._changed_at, self._watched - RECENT_ROWS), self._watched)
            self._monitor, self._is_stale = Monitor(current, known, self._watched, self._monitor), False
        if window.arrived - self._watched >= self._monitor.step or now - self._watched_at >= 1:
            # After a pin the whole window is unseen, and to go through it would hold up the labels.
            rows = window.rows(max(self._watched, window.arrived - JUDGED_ROWS), window.arrived)
            self._monitor.observe(rows, window.arrived - len(rows), self._standby.model(now))
            self._watched, self._watched_at = window.arrived, now
        return self._monitor

    def _first_relevant(self, reason: Reason) -> int:
        """The number of the first row that tells of the stream as it is now."""
        # A young model's centres move as they settle, which is no reason to forget rows.
        if (monitor := self._monitor) is None or (reason == "growth" and self._current and is_young(self._current)):
            return self._changed_at
        alarmed_at = monitor.alarm.since if reason == "drift" else 0
        return max(self._changed_at, alarmed_at, self.window.arrived - int(FACTOR * monitor.half_life))

    def _is_scheduled(self, current: Model, now: float, is_backlog: bool) -> bool:
        every = self._config.refit.every
        if every == "never" or self.window.arrived == self._last.arrived:
            return False
        if every.seconds is None:
            return self.events_until_schedule <= 0
        # In a backlog that was written at once no time passes, so rows stand in for it, unless most are being skipped.
        rows, seconds = self.window.arrived - self._last.arrived, now - self._last.time
        is_read_closely = is_backlog and self._events - self._last.events <= FACTOR * rows
        for_a_newcomer = ENOUGH_MEMBERS * len(current.ids) / 2
        after_calm = min((self.window.arrived - self._changed_at) / FACTOR, JUDGED_ROWS) / 2
        enough = max(RECENT_ROWS * max(seconds, 1), for_a_newcomer, after_calm)
        return seconds >= every.seconds or (is_read_closely and rows >= enough)
