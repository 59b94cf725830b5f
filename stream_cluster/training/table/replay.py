"""The worker's logic over a table's changes, on a clock that the changes drive."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.model.model import Labels, Model
from stream_cluster.config import Config
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.kernels.key_index import Hashes, KeyIndex
from stream_cluster.training.groups.batch import run_job
from stream_cluster.training.refit.jobs import Reason
from stream_cluster.training.replay import tick_rows
from stream_cluster.training.table.policy import TablePolicy

_NONE = np.iinfo(np.int64).min


class Changes(NamedTuple):
    keys: Hashes
    rows: Floats
    is_alive: Flags
    ids: NDArray[Any]
    sources: NDArray[Any]  # Whatever the caller wants back with each change's label.

    def at(self, index: slice) -> "Changes":
        return Changes._make(column[index] for column in self)


class Relabelled(NamedTuple):
    """Some changes with their labels or, `by_model`, the latest changes of the keys that a new model moved."""

    sources: NDArray[Any]
    is_alive: Flags
    labels: Labels  # Of those that are alive.
    version: int
    before: list[int | None]  # The cluster that each one's key had.
    by_model: bool


class TableReplay:
    """Each change is labelled before it is learnt from, and a relabelling takes no time."""

    def __init__(self, config: Config, features: FeatureSpec, rate: float, on_model: Callable[[Model], None]) -> None:
        self.model: Model | None = None
        self._config, self._features, self._rate, self._on_model = config, features, rate, on_model
        self._policy = TablePolicy(config, features)
        self._tick = tick_rows(rate)
        self._seen, self._verdict = 0, ""
        self._index = KeyIndex(cluster=np.int64(_NONE))
        self._latest = Changes(
            np.empty(0, np.uint64), np.empty((0, features.dimensions)), np.empty(0, bool), *np.empty((2, 0), object)
        )
        self._waiting: list[Changes] = []  # For the first model.

    def feed(self, changes: Changes) -> Iterator[Relabelled]:
        while len(changes.keys):
            count = self._tick - self._seen % self._tick
            part, changes = changes.at(slice(count)), changes.at(slice(count, None))
            self._waiting.append(part)
            yield from self._label_waiting()
            self._observe(part, len(part.keys))
            self._seen += len(part.keys)
            if self._seen % self._tick == 0:
                yield from self._refit(self._seen / self._rate)

    def finish(self) -> Iterator[Relabelled]:
        """Let the table come to rest, as the next scheduled refit would."""
        yield from self._refit(self._seen / self._rate, "schedule" if self._config.refit.every != "never" else None)
        while self._policy.has_waiting_groups:
            yield from self._refit(self._seen / self._rate)
        if self.model is None and self._verdict:
            raise UsageError(f"no model could be fitted: {self._verdict}")
        if self.model is None:
            raise UsageError(
                f"the first model needs {self._policy.rows_needed:,} keys, but the table ends with "
                f"{self._policy.rows:,}: lower refit.min_events"
            )

    def _observe(self, changes: Changes, events: int) -> None:
        self._policy.observe(changes.keys, changes.rows, changes.is_alive, changes.ids.__getitem__, events)

    def _label(self, rows: Floats) -> Labels:
        assert self.model
        return self.model.label(rows, self._config.output.fields)

    def _label_waiting(self) -> Iterator[Relabelled]:
        while self.model and self._waiting:
            changes = self._waiting.pop(0)
            numbers, labels = self._index.add(changes.keys), self._label(changes.rows[changes.is_alive])
            if len(self._index) > len(self._latest.keys):
                room = 2 * len(self._index)
                self._latest = Changes(*(_grown(column, room) for column in self._latest))
            for column, values in zip(self._latest, changes, strict=True):
                column[numbers] = values
            after, before, clusters = np.full(len(numbers), _NONE), [], self._index["cluster"]
            after[changes.is_alive] = labels.cluster
            for number, cluster in zip(numbers.tolist(), after.tolist(), strict=True):
                before.append(None if clusters[number] == _NONE else int(clusters[number]))
                clusters[number] = cluster
            yield Relabelled(changes.sources, changes.is_alive, labels, self.model.version, before, False)

    def _refit(self, now: float, otherwise: Reason | None = None) -> Iterator[Relabelled]:
        if self.model and self._policy.must_read_again:
            self._policy = TablePolicy(self._config, self._features)
            self._policy.adopt(self.model, now)
            self._observe(self._latest.at(slice(len(self._index))), 0)
        if not (reason := self._policy.due(now) or (otherwise if self.model and self._policy.changed else None)):
            return
        outcome = run_job(self._policy.job(reason, now))
        self._policy.finished(outcome, now)
        self._verdict = outcome.verdict
        if outcome.model:
            self.model = outcome.model.after(self.model)
            self._on_model(self.model)
            self._policy.adopt(self.model, now)
            yield from self._sweep(self.model)
            yield from self._label_waiting()

    def _sweep(self, model: Model) -> Iterator[Relabelled]:
        living, clusters = np.flatnonzero(self._latest.is_alive), self._index["cluster"]
        moved: Integers = living[model.label(self._latest.rows[living]).cluster != clusters[living]]
        if len(moved):
            labels, before = self._label(self._latest.rows[moved]), clusters[moved].tolist()
            clusters[moved] = labels.cluster
            yield Relabelled(
                self._latest.sources[moved], np.ones(len(moved), bool), labels, model.version, before, True
            )


def _grown(column: NDArray[Any], rows: int) -> NDArray[Any]:
    return np.concatenate([column, np.zeros((rows - len(column), *column.shape[1:]), column.dtype)])
