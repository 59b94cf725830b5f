"""What a worker knows about itself, for the metrics and the dashboard.

The worker reports once for each block of events, on its event loop. Nothing here runs on a timer, and every collection
has a fixed bound.
"""

import math
import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import psutil
from numpy.typing import NDArray

from stream_cluster.clustering.model.identity import Change
from stream_cluster.clustering.model.model import Labels, Model
from stream_cluster.clustering.scores.reference import STRANGE
from stream_cluster.config import Config
from stream_cluster.text.documents import id_of, text_of
from stream_cluster.training.refit.jobs import Reason, RefitOutcome

LATENCY_BOUNDS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0)
SECONDS_KEPT = 120
VERSIONS_KEPT = 60
REFITS_KEPT = 40
MAX_ID_LENGTH = 200

_MOST_SAMPLES = 1500
_MOST_SAMPLED_VALUES = 1 << 20
_SAMPLES_PER_SECOND = 200
_SAMPLE_REFILL_S = 0.25
_MOST_SUSPECTS = 40
_SUSPECT_S = 600

RefitResult = Literal["published", "kept", "failed"]


@dataclass(slots=True)
class Second:
    """What happened in one second of the monotonic clock. CPU, memory and lag are read when it is `opened`."""

    opened: float
    cpu_s: float
    memory_bytes: int
    lag: int | None
    events: int = 0
    dead_letters: int = 0
    outliers: int = 0
    acknowledgements: int = 0
    latency_sum_s: float = 0.0

    @property
    def index(self) -> int:
        return int(self.opened)


class Sample(NamedTuple):
    """A labelled event. `number` counts the samples taken, from 1."""

    number: int
    id: str | None
    text: str | None
    cluster: int
    outlier: bool
    row: NDArray[np.float64]


class Suspect(NamedTuple):
    """One of the strangest events."""

    rank: float
    time: float
    id: str | None
    text: str | None
    row: NDArray[np.float64]


class Version(NamedTuple):
    """The part of a past model that its lineage is drawn from."""

    number: int
    created: float
    reason: str
    ids: NDArray[np.int64]
    shares: NDArray[np.float64]
    changes: tuple[Change, ...]


@dataclass(slots=True)
class Refit:
    """An attempt at a new model. `version` is None where it gave none, and the figures where it fitted nothing."""

    finished: float
    result: RefitResult
    version: int | None
    reason: str
    verdict: str | None = None
    rows: int | None = None
    seconds: float | None = None
    iterations: int | None = None
    converged: bool | None = None
    sse: float | None = None
    silhouette: float | None = None

    def take_figures(self, fit: Model | RefitOutcome) -> None:
        self.rows, self.sse, self.silhouette = fit.rows, fit.sse, fit.silhouette
        self.seconds, self.iterations, self.converged = fit.seconds, fit.iterations, fit.converged


def id_text(event_id: object) -> str | None:
    """An event's id as people read it, cut to a length that is safe to keep."""
    if event_id is None:
        return None
    text = event_id[:MAX_ID_LENGTH].hex() if isinstance(event_id, bytes) else str(event_id)
    return text[:MAX_ID_LENGTH].encode(errors="replace").decode() + ("…" if len(text) > MAX_ID_LENGTH else "")


def _shown(event: object) -> tuple[str | None, str | None]:
    """The id and the text of a document or a bare id."""
    return id_text(id_of(event)), id_text(text_of(event) or None)


class RecentEvents:
    """The latest events: all of a slow stream, and a few hundred a second of a fast one."""

    def __init__(self) -> None:
        self.samples: deque[Sample] = deque(maxlen=_MOST_SAMPLES)
        self._taken = 0
        self._allowance = _MOST_SAMPLES
        self._refilled = time.monotonic()

    def fit_to(self, dimensions: int) -> None:
        """Make room for rows of this length, and forget those of another."""
        fitting = (sample for sample in self.samples if len(sample.row) == dimensions)
        self.samples = deque(fitting, maxlen=min(_MOST_SAMPLES, _MOST_SAMPLED_VALUES // dimensions))

    def offer(
        self,
        now: float,
        rows: NDArray[np.float64],
        labels: Labels,
        ok: NDArray[np.bool_],
        event_id: Callable[[int], object],
    ) -> None:
        if now - self._refilled >= _SAMPLE_REFILL_S:
            self._allowance = min(_MOST_SAMPLES, self._allowance + int((now - self._refilled) * _SAMPLES_PER_SECOND))
            self._refilled = now
        if not self._allowance:
            return
        # A block holds one partition's events, so each leaves half of the allowance to the blocks after it.
        count = min(len(rows), (self._allowance + 1) // 2)
        self._allowance -= count
        for step in range(count):
            at = step * len(rows) // count
            if ok[at]:
                self._taken += 1
                cluster, outlier = int(labels.cluster[at]), bool(labels.outlier[at])
                self.samples.append(Sample(self._taken, *_shown(event_id(at)), cluster, outlier, rows[at].copy()))


class StrangestEvents:
    """The strangest events of the last few minutes, by their scores or else by their distances."""

    def __init__(self) -> None:
        self.suspects: list[Suspect] = []  # The strangest first.
        self._sweep_at = 0.0

    def offer(
        self, rows: NDArray[np.float64], labels: Labels, ok: NDArray[np.bool_], event_id: Callable[[int], object]
    ) -> None:
        now, ranks = time.time(), labels.distance if labels.score is None else labels.score
        if now >= self._sweep_at:
            self.suspects = [each for each in self.suspects if now - each.time < _SUSPECT_S]
            self._sweep_at = now + _SUSPECT_S / 20
        least = self.suspects[-1].rank if len(self.suspects) == _MOST_SUSPECTS else -1
        if not len(ranks) or ranks[ranks.argmax()] <= least:
            return
        found = np.flatnonzero((ranks > least) & ok)
        for at in found[np.argsort(-ranks[found])[:_MOST_SUSPECTS]].tolist():
            self.suspects.append(Suspect(ranks.item(at), now, *_shown(event_id(at)), rows[at].copy()))
        self.suspects = sorted(self.suspects, key=lambda each: -each.rank)[:_MOST_SUSPECTS]


class Telemetry:
    """Counters, recent history and the worker's state. It keeps names from the config, and never the config."""

    def __init__(self, config: Config) -> None:
        self.group = config.group
        self.input_topic = config.input.require_topic()
        self.labels_topic = config.labels_topic
        self.dead_letter_topic = config.dead_letter_topic
        self.started = time.time()

        # The worker sets these.
        self.lag: dict[int, int] = {}
        self.partitions: list[int] = []
        self.is_trainer = False
        self.must_upgrade = False
        self.config_invalid = False
        self.shows_ids = config.model.examples > 0
        self.waiting_for: str | None = None
        self.connected = False
        self.ready = False
        self.asked_at = -math.inf  # For a label over HTTP, on the monotonic clock.
        self.is_live: Callable[[], bool] = lambda: True

        # Of a table. `moved_by` sums up the moves that a model caused, and is None for events.
        self.moved_by: Callable[[int, int], dict[str, Any] | None] | None = None
        self.relabelling: float | None = None  # The share of the input that the running pass has read.
        self.keys = self.outdated_keys = 0
        self.moves: Counter[str] = Counter()  # By cause.

        self.model: Model | None = None
        self.events = 0
        self.outliers = 0
        self.strange_events = 0
        self.tombstones = 0
        self.skipped_events = 0
        self.config_errors = 0
        self.dead_letters: Counter[str] = Counter()
        self.dead_letters_in_a_row = 0
        self.cluster_changes: Counter[str] = Counter()
        self.refit_results: Counter[RefitResult] = Counter()
        self.last_refit = 0.0
        self.latency_counts = [0] * (len(LATENCY_BOUNDS_S) + 1)
        self.latency_sum_s = 0.0

        self.recent = RecentEvents()
        self.strangest = StrangestEvents()
        self.versions: deque[Version] = deque(maxlen=VERSIONS_KEPT)
        self.refits: deque[Refit] = deque(maxlen=REFITS_KEPT)
        self.seconds: deque[Second] = deque(maxlen=SECONDS_KEPT + 1)
        self._process = psutil.Process()

    @property
    def total_lag(self) -> int | None:
        """None while it is not known."""
        is_known = self.connected and self.ready and self.lag.keys() >= set(self.partitions)
        return sum(self.lag.values()) if is_known else None

    def second(self, now: float) -> Second:
        """The second that holds `now` on the monotonic clock. One in which nobody asks leaves no entry."""
        if not self.seconds or self.seconds[-1].index < int(now):
            memory = self._process.memory_info().rss
            self.seconds.append(Second(now, time.process_time(), memory, self.total_lag))
        return self.seconds[-1]

    def labelled(
        self, rows: NDArray[np.float64], labels: Labels, ok: NDArray[np.bool_], event_id: Callable[[int], object]
    ) -> None:
        """Count a block's events where `ok`, and copy a few. `event_id` is only called before this returns."""
        now = time.monotonic()
        events, outliers = int(np.count_nonzero(ok)), int(np.count_nonzero(labels.outlier))
        if outliers and events < len(ok):
            outliers = int(np.count_nonzero(labels.outlier & ok))
        second = self.second(now)
        second.events += events
        second.outliers += outliers
        self.events += events
        if events:
            self.dead_letters_in_a_row = 0
        self.outliers += outliers
        if labels.score is not None:
            self.strange_events += int(np.count_nonzero((labels.score > STRANGE) & ok))
        shown_id = event_id if self.shows_ids else lambda _: None
        self.recent.offer(now, rows, labels, ok, shown_id)
        self.strangest.offer(rows, labels, ok, shown_id)

    def dead_lettered(self, kind: str, count: int) -> None:
        self.dead_letters[kind] += count
        self.dead_letters_in_a_row += count
        self.second(time.monotonic()).dead_letters += count

    def tombstoned(self, count: int) -> None:
        self.tombstones += count

    def skipped(self, count: int) -> None:
        self.skipped_events += count

    def acknowledged(self, latency_s: float) -> None:
        """Record the time from an event's timestamp to its label's acknowledgement."""
        latency_s = max(latency_s, 0.0)  # The producer's clock may be ahead of ours.
        self.latency_counts[bisect_left(LATENCY_BOUNDS_S, latency_s)] += 1
        self.latency_sum_s += latency_s
        second = self.second(time.monotonic())
        second.acknowledgements += 1
        second.latency_sum_s += latency_s

    def config_rejected(self) -> None:
        self.config_errors += 1

    def model_seen(self, model: Model, *, replayed: bool) -> None:
        """Take the new current model. One that is `replayed` at the start is history, and not counted."""
        previous = self.model
        if previous is not None and previous.version == model.version:
            return
        if previous is None or previous.features.dimensions != model.features.dimensions:
            self.recent.fit_to(model.features.dimensions)
            self.strangest.suspects = []
        self.model = model
        changes = model.identity.changes
        self.versions.append(Version(model.version, model.created, model.reason, model.ids, model.shares, changes))
        if not replayed:
            self.cluster_changes.update(change.kind for change in changes)
        if model.reason in get_args(Reason):
            self._refit_behind(model)

    def refit_finished(self, outcome: RefitOutcome) -> None:
        """Record an attempt of this worker's trainer, before or after the model that it gave is seen."""
        if outcome.model is not None:
            refit = self._refit_behind(outcome.model)
        else:
            refit = Refit(time.time(), "failed" if outcome.has_failed else "kept", None, outcome.reason)
            if outcome.sse is not None:
                refit.take_figures(outcome)
            self.refits.append(refit)
        refit.verdict = outcome.verdict
        self.refit_results[refit.result] += 1
        self.last_refit = time.time()

    def _refit_behind(self, model: Model) -> Refit:
        """The entry for the refit that gave this model, made if there is none."""
        refit = next((refit for refit in self.refits if refit.version == model.version), None)
        if refit is None:
            refit = Refit(model.created, "published", model.version, model.reason)
            refit.take_figures(model)
            self.refits.append(refit)
            self.last_refit = max(self.last_refit, model.created)
        return refit
