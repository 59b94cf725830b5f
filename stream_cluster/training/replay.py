"""The worker's logic over rows from anywhere, on a clock that the rows drive: the same rows give the same labels."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model.model import Labels, Model
from stream_cluster.clustering.rows import as_rows
from stream_cluster.config import Config
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.groups.batch import run_job
from stream_cluster.training.groups.policy import policy_for
from stream_cluster.training.refit.jobs import RefitOutcome

_TICK_SECONDS = 0.25  # How often the worker's trainer looks at the stream.
_LONGEST_TICK = 8192


def tick_rows(rate: float) -> int:
    if not 0 < rate < math.inf:
        raise UsageError(f"the rate should be a number of events a second above zero, not {rate}")
    return min(max(int(rate * _TICK_SECONDS), 1), _LONGEST_TICK)


class Replay:
    """Each row is labelled before it is learnt from. A refit takes no time. How rows are batched changes nothing."""

    def __init__(
        self, config: Config, features: FeatureSpec, rate: float, on_model: Callable[[Model], None] = lambda model: None
    ) -> None:
        self._on_model = on_model
        self.model: Model | None = None
        self.last_refit: RefitOutcome | None = None
        self.refits = 0
        self._policy = policy_for(config, features)
        self._dimensions, self._rate, self._fields = features.dimensions, rate, config.output.fields
        self._tick = tick_rows(rate)
        self._seen = 0
        self._rows: Floats = np.empty((0, features.dimensions))  # Fed, and short of a whole tick.
        self._event_ids: NDArray[Any] = np.empty(0, object)
        self._waiting: list[Floats] = []  # For the first model.

    def feed(self, rows: Floats, event_ids: Sequence[Any] | NDArray[Any] | None = None) -> Iterable[tuple[Labels, int]]:
        """Take more rows. Gives labels, and their model's version, for the next rows in order: maybe fewer, or more."""
        rows = as_rows(rows, self._dimensions)
        fed = self._seen + len(self._rows)
        names = np.fromiter(range(fed, fed + len(rows)) if event_ids is None else event_ids, object, len(rows))
        self._rows, self._event_ids = np.concatenate([self._rows, rows]), np.concatenate([self._event_ids, names])
        labelled: list[tuple[Labels, int]] = []
        while len(self._rows) >= (count := self._rows_in_tick()):
            labelled += self._advance(count)
        return labelled

    def finish(self) -> Iterable[tuple[Labels, int]]:
        """The labels of all rows that have none yet."""
        if self.model is not None:
            rows, self._rows, self._event_ids = self._rows, self._rows[:0], self._event_ids[:0]
            return [(self.model.predict(rows, self._fields), self.model.version)] if len(rows) else []
        if self.last_refit is not None:
            raise UsageError(f"no model could be fitted: {self.last_refit.verdict}")
        raise UsageError(
            f"the first model needs {self._policy.rows_needed:,} rows, but the file has "
            f"{self._seen + len(self._rows):,}: lower refit.min_events"
        )

    def _rows_in_tick(self) -> int:
        if self.model is None:
            missing = self._policy.rows_needed - self._policy.rows
            return missing if missing > 0 else self._tick
        until_schedule = self._policy.events_until_schedule
        return int(min(self._tick, until_schedule)) if until_schedule >= 1 else max(self._tick // 16, 1)

    def _advance(self, count: int) -> Iterator[tuple[Labels, int]]:
        rows, self._rows = self._rows[:count], self._rows[count:]
        event_ids, self._event_ids = self._event_ids[:count], self._event_ids[count:]
        if self.model is None:
            self._waiting.append(rows)
        else:
            yield self.model.predict(rows, self._fields), self.model.version
        self._policy.observe(rows, np.arange(self._seen, self._seen + count) / self._rate, np.ones(count), event_ids)
        self._seen += count
        self._refit(self._seen / self._rate)
        if self.model is not None and self._waiting:
            yield self.model.predict(np.concatenate(self._waiting), self._fields), self.model.version
            self._waiting = []

    def _refit(self, now: float) -> None:
        if reason := self._policy.due(now):
            self.last_refit = outcome = run_job(self._policy.job(reason, now))
            self.refits += 1
            self._policy.finished(outcome, now)
            if outcome.model is not None:
                self.model = outcome.model.after(self.model)
                self._on_model(self.model)
                self._policy.adopt(self.model, now)
