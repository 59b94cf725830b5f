"""The refit policy: it takes rows and the time, and says when to refit and on what. The caller does the rest."""

import math
from collections import deque
from typing import Any, get_args

from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.drift import DriftWatch
from stream_cluster.training.ids.lineage import Clock
from stream_cluster.training.refit.jobs import Reason, RefitJob, RefitOutcome
from stream_cluster.training.refit.novel_points import follows_shapes
from stream_cluster.training.window.events import Window

TRIAL_ROWS, TRIAL_ROWS_PER_CLUSTER = 8192, 64
SEARCH_EVERY = 4  # Of the trials in a row that find nothing, one in this many looks beyond local steps.
HALF_LIVES = 5  # A row's weight halves this many times on its way through the window ...
HALF_LIVES_MOVING = 10  # ... or this many, while the clusters are on the move.
MOVES, MOVES_AMONG = 2, 6  # They are on the move when so many of so many scheduled refits found a better model.
REFERENCE_ROWS = 2048
YOUNG = 4  # A model is young with fewer than this many times the rows that a refit needs.
ROWS_FOR_A_SHAPE = 1000  # What DBSCAN and single linkage need after a change. From fewer, any shape falls to pieces.
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 5, 300


class RefitPolicy:
    """Feed it through `observe`. When `due` gives a reason, run the `job`, call `finished`, and `adopt` the head."""

    def __init__(self, config: Config, features: FeatureSpec) -> None:
        config.model.require_k()
        self._config, self._features = config, features
        refit = config.refit
        self._window = Window(
            features.dimensions,
            refit.window,
            fewest=self.rows_needed,
            most=refit.sample,
            seed=config.seed,
            codes=len(features.categorical),
        )
        self._current: Model | None = None
        self._watch: DriftWatch | None = None
        self._events = 0.0  # Live events, ever.
        self._events_at_adoption = 0.0
        self._live_from = 0  # The first row after those that only rebuilt the window.
        # As things stood at the last refit.
        self._refit_time = 0.0
        self._refit_events = 0.0
        self._refit_arrived = 0
        self._refit_rows = 0
        self._refit_since: int | None = None  # The change that it was for.
        self._quiet_refits = 0
        self._published: deque[bool] = deque(maxlen=MOVES_AMONG)
        self._is_promising = False
        self._is_settling = False
        self._is_hasty = False  # The last refit was for drift.
        self._failures = 0
        self._retry_time = -math.inf

    @property
    def rows(self) -> int:
        """How many rows the window holds."""
        return len(self._window)

    @property
    def rows_needed(self) -> int:
        return self._config.refit.rows_needed(self._config.model)

    @property
    def step(self) -> int:
        """The most rows that should be labelled before the policy is asked again, where labelling can wait."""
        return TRIAL_ROWS

    @property
    def events_until_schedule(self) -> float:
        """How many more events make a refit due; infinite unless `refit.every` is a count."""
        every = self._config.refit.every
        if every == "never" or every.events is None:
            return math.inf
        return every.events - (self._events - self._refit_events)

    def observe(
        self, rows: Floats, times: Floats, weights: Floats, event_ids: NDArray[Any], *, history: bool = False
    ) -> None:
        """Take rows, each with its timestamp in seconds and the number of events that it stands for.

        `history` marks rows that only rebuild the window: they raise no drift and don't count toward `refit.every`.
        """
        if not len(rows):
            return
        if not history:
            self._events += float(weights.sum())
            self._start_watch(self._window.arrived)
            if self._watch is not None:
                self._watch.observe(rows, self._window.arrived)
        self._window.add(rows, times, weights, event_ids)
        if history:
            self._live_from = self._window.arrived

    def adopt(self, model: Model, now: float) -> None:
        """The head has changed, whoever changed it."""
        if self._current is None and not self._refit_arrived:
            self._refit_time, self._refit_rows = now, model.rows
        if self._current is None:
            self._is_settling = model.reason == "first"
        elif model.reason in ("drift", "import", "rollback"):
            self._is_settling = False
        if model.reason in ("import", "rollback", "unpin"):
            self._quiet_refits = 0
        # A name changes no label, so what is known of the model still holds.
        is_renamed = model.reason == "name" and self._current is not None and model.version == self._current.version + 1
        self._current, self._watch = model, self._watch if is_renamed else None
        self._events_at_adoption = self._events
        # Rows that came while it was being fitted are news to it, and no more may follow.
        unseen = max(self._refit_arrived, self._live_from)
        if model.reason in get_args(Reason) and 0 < unseen < self._window.arrived:
            self._start_watch(unseen)

    def reconfigure(self, config: Config) -> None:
        config.model.require_k()
        self._config = config
        self._window.bound(config.refit.window, fewest=self.rows_needed, most=config.refit.sample)
        self._failures, self._retry_time = 0, -math.inf
        if not config.refit.on_drift:
            self._watch = None

    def due(self, now: float) -> Reason | None:
        """Why there should be a refit now, if there should."""
        current, config = self._current, self._config
        if now < self._retry_time or self.rows < self._fewest_rows() or (current is not None and current.pinned):
            return None
        if current is None:
            return "first"
        if (current.options, current.seed) != (config.model, config.seed):
            return "config"
        if self._watch is not None and self._watch.is_suspicious:
            if reason := self._answer_to_misfit(current, self._watch, now):
                return reason
            # A fit across a change would stretch a cluster over the newcomers, and so hide them for good.
            if not self._is_scheduled(now, patience=2):
                return None
        if self._has_doubled(current):
            return "growth"
        return "schedule" if self._is_promising or self._is_scheduled(now) else None

    def job(self, reason: Reason, now: float) -> RefitJob:
        """A snapshot of all that the refit needs."""
        config, current = self._config, self._current
        self._refit_since = self._watch.changed_at if self._watch and reason == "drift" else None
        trial_rows = max(TRIAL_ROWS, TRIAL_ROWS_PER_CLUSTER * len(current.ids) if current else 0)
        is_calm = reason == "schedule" and self._quiet_refits > 0 and not self._is_promising
        is_trial = is_calm and self.rows > 2 * trial_rows
        is_moving = reason == "schedule" and sum(self._published) >= MOVES
        half_lives = HALF_LIVES_MOVING if is_moving else HALF_LIVES
        sample = self._window.sample(half_lives, since=self._refit_since or 0, most=trial_rows if is_trial else None)
        self._refit_time, self._refit_events, self._refit_arrived = now, self._events, self._window.arrived
        self._refit_rows, self._is_promising = self._window.held_since(), False
        return RefitJob(
            reason,
            current,
            sample,
            config.model,
            config.seed,
            self._features,
            Clock(now, round(self._events - self._events_at_adoption), config.refit.remember),
            rows_needed=self._fewest_rows(),
            is_trial=is_trial,
            search=not is_trial or self._quiet_refits % SEARCH_EVERY == 0,
            is_moving=is_moving,
            is_settling=self._is_settling and reason == "growth",
        )

    def finished(self, outcome: RefitOutcome, now: float) -> None:
        """Take note of how the last job ended."""
        since, self._refit_since = self._refit_since, None
        if outcome.has_failed:
            self._retry_time = now + min(FIRST_RETRY_SECONDS * 2 ** min(self._failures, 10), LAST_RETRY_SECONDS)
            self._failures += 1
            return
        self._failures = 0
        self._is_promising = outcome.is_promising
        self._quiet_refits = self._quiet_refits + 1 if outcome.model is None else 0
        if outcome.reason == "schedule" and not outcome.is_promising:
            self._published.append(outcome.model is not None)
        self._is_hasty = since is not None and outcome.model is not None
        if since is not None and self._is_hasty:
            self._window.forget_before(since)
            self._watch = None
            self._refit_rows = min(self._refit_arrived - since, outcome.rows)
        elif since is not None and self._watch is not None:
            self._watch.accept()
        elif outcome.reason == "growth" and self._watch is not None and not self._watch.is_suspicious:
            self._watch.measure_echo(self._window.newest_rows(REFERENCE_ROWS))

    def _start_watch(self, first: int) -> None:
        """Watch the head from this row on, unless it is watched already or need not be."""
        current, window = self._current, self._window
        if self._watch is not None or current is None or current.pinned or not self._config.refit.on_drift:
            return
        self._watch = DriftWatch(
            current,
            window.spread_of_rows(REFERENCE_ROWS, before=first),
            window.newest_rows(REFERENCE_ROWS, before=first),
        )
        if count := window.held_since(first):
            self._watch.observe(window.newest_rows(count), window.arrived - count)

    def _answer_to_misfit(self, current: Model, watch: DriftWatch, now: float) -> Reason | None:
        has_waited = watch.has_waited(now)
        # A model made in haste has more likely never fitted than stopped fitting: it needs more rows, not newer ones.
        if self._is_hasty and self._window.arrived - self._refit_arrived >= self._refit_rows:
            return "growth"
        if self._is_hasty and not has_waited:
            return None
        enough = self._rows_for_drift(current, watch.echo)
        if self._refit_rows < YOUNG * enough and self._has_doubled(current):
            return "growth"
        return "drift" if watch.changed_at is not None and self._window.held_since(watch.changed_at) >= enough else None

    def _fewest_rows(self) -> int:
        """A model that was fitted on fewer rows than new options ask for can be refitted on as few."""
        return self.rows_needed if self._current is None else min(self.rows_needed, max(self._current.rows, 1))

    def _rows_for_drift(self, current: Model, echo: float) -> int:
        """Ten for each cluster, and twice that where k or covariances have to be learnt from them too."""
        rows = max(30, 10 * len(current.ids)) * (
            2 if current.options.k == "auto" or current.options.traits.has_probability else 1
        )
        if follows_shapes(current.options):
            rows = max(rows, min(ROWS_FOR_A_SHAPE, current.rows))
        window = self._config.refit.window.events or math.inf
        return int(min(rows * echo, self._config.refit.sample, max(window, self.rows_needed), max(self.rows, 1)))

    def _has_doubled(self, current: Model) -> bool:
        # Under "never" the first model stays as it is, but one made in haste after a change is still completed.
        if self._config.refit.every == "never" and current.reason not in ("drift", "growth"):
            return False
        return self._window.held_since() >= 2 * max(self._refit_rows, 1)

    def _is_scheduled(self, now: float, patience: int = 1) -> bool:
        every = self._config.refit.every
        if every == "never" or self._window.arrived == self._refit_arrived:
            return False
        if every.seconds is None:
            return self._events - self._refit_events >= patience * (every.events or 0)
        return now - self._refit_time >= patience * every.seconds
