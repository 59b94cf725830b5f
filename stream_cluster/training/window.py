"""The newest span of a stream of events, thinned to a bounded, weighted sample.

Thinning is priority sampling (Duffield, Lund and Thorup, 2007), so the weights of any stretch of rows add up, on
average, to the events in that stretch.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.config import Span

_SLACK = 8  # Old rows are cleared out each time the window has grown by one part in this many.
_FEWEST_BETWEEN_CLEARINGS = 64


@dataclass(frozen=True, slots=True)
class Sample:
    """Rows of a window, oldest first, that can be sent to another process."""

    rows: Floats  # Or float32, as `as_table` allows.
    numbers: Integers
    weights: Floats  # The events that each row stands for.
    event_ids: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.weights)

    def index_of(self, number: int, fewest: int = 0) -> int:
        """Where the rows from this number on begin, or the newest `fewest` if those are more."""
        return max(min(int(np.searchsorted(self.numbers, number)), len(self) - fewest), 0)


class Window(Protocol):
    """What a refit learns from: a stream's events by time, or a table's rows by key."""

    def __len__(self) -> int: ...
    def sample(self) -> Sample: ...


class EventWindow:
    """Rows are numbered as they arrive."""

    def __init__(self, dimensions: int, seed: int) -> None:
        self.arrived = 0  # The next number.
        self._rng = np.random.default_rng(seed)
        # By slot, so that clearing moves none of them. In float32 until a number comes that this would change.
        self._rows: NDArray[Any] = np.empty((0, dimensions), np.float32)
        self._count = self._clear_at = 0
        # In order of arrival. Past `_count`, "slot" lists the free slots.
        kinds = {"slot": np.int64, "number": np.int64, "time": np.float64, "weight": np.float64, "id": object}
        self._columns: dict[str, NDArray[Any]] = {name: np.empty(0, kind) for name, kind in kinds.items()}

    def __len__(self) -> int:
        return min(self._count, self._most)

    def bound(self, span: Span, *, fewest: int, most: int) -> None:
        self._span, self._fewest, self._most = span, min(fewest, most), most
        self._clear_old()

    def add(self, rows: Floats, times: Floats, weights: Floats, event_ids: NDArray[np.object_]) -> None:
        if self._rows.dtype != np.float64 and not _fit_float32(rows):
            self._rows = self._rows.astype(np.float64)
        done = 0
        while done < len(rows):
            count = min(len(rows) - done, self._clear_at - self._count)
            source, target = slice(done, done + count), slice(self._count, self._count + count)
            self._rows[self._columns["slot"][target]] = rows[source]
            self._columns["number"][target] = np.arange(self.arrived, self.arrived + count)
            self._columns["time"][target] = times[source]
            self._columns["weight"][target] = weights[source]
            self._columns["id"][target] = event_ids[source]
            done += count
            self.arrived += count
            self._count += count
            if self._count == self._clear_at:
                self._clear_old()

    def held_since(self, number: int) -> int:
        return min(self._count - self._index_of(number), self._most)

    def rows(self, first: int, end: int) -> Floats:
        """Those that are held, of these numbers."""
        return self._rows.take(self._held("slot")[self._index_of(first) : self._index_of(end)], axis=0)

    def sample(self, *, since: int = 0, most: int | None = None) -> Sample:
        if since <= 0:
            self._clear_old()
        first = self._index_of(since)
        chosen, weights = _thinned(self._held("weight")[first:], most or self._count, 2, self._rng)
        slots, numbers, ids = (self._held(name)[first + chosen] for name in ("slot", "number", "id"))
        return Sample(self._rows[slots], numbers, weights, ids)

    def _held(self, column: str) -> NDArray[Any]:
        return self._columns[column][: self._count]

    def _index_of(self, number: int) -> int:
        return int(np.searchsorted(self._held("number"), number))

    def _clear_old(self) -> None:
        """Drop what has left the span, thin the rest to the bound, and make room for more."""
        if self._count > self._fewest:
            keep = self._within_span()
            keep[-self._fewest :] = True
            self._keep(np.flatnonzero(keep))
        if self._count > self._most:
            weights = self._held("weight")
            chosen, weights[chosen] = _thinned(weights, self._most, _SLACK, self._rng)
            self._keep(chosen)
        self._clear_at = self._count + max(self._count // _SLACK, _FEWEST_BETWEEN_CLEARINGS)
        self._make_room(self._clear_at)

    def _within_span(self) -> Flags:
        if self._span.seconds is None:
            weights = self._held("weight")
            return np.asarray(weights.sum() - np.cumsum(weights) < self._span.events)
        return np.asarray(self._held("time") >= self._held("time")[-1] - self._span.seconds)

    def _keep(self, kept: Integers) -> None:
        if len(kept) == self._count:
            return
        freed = np.delete(self._held("slot"), kept)
        for column in self._columns.values():
            column[: len(kept)] = column[kept]
        self._columns["slot"][len(kept) : self._count] = freed
        self._columns["id"][len(kept) : self._count] = None
        self._count = len(kept)

    def _make_room(self, slots: int) -> None:
        if len(self._rows) > 4 * slots:
            self._rows = self._rows[self._held("slot")]
            self._columns = {name: self._held(name).copy() for name in self._columns}
            self._columns["slot"] = np.arange(self._count)
        if (had := len(self._rows)) < slots:
            # In place, so that it holds no second copy. No view of the array leaves this class.
            self._rows.resize((slots, self._rows.shape[1]), refcheck=False)
            for name, column in self._columns.items():
                added = np.arange(had, slots) if name == "slot" else np.empty(slots - had, column.dtype)
                self._columns[name] = np.concatenate([column, added])


@np.errstate(over="ignore")
def _fit_float32(rows: Floats) -> bool:
    return bool(((rows.astype(np.float32) == rows) | np.isnan(rows)).all())


def _thinned(weights: Floats, size: int, parts: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """At most `size` rows, in order, and the weights with which they stand for all.

    One of its `parts` is the newest rows, whole: if the stream has just changed, they are all that a refit has.
    """
    if len(weights) <= size:
        return np.arange(len(weights)), weights.copy()
    older, drawn = len(weights) - size // parts, size - size // parts
    priorities = weights[:older] / (1 - rng.random(older))
    ranked = np.argpartition(priorities, -drawn - 1)
    chosen = np.concatenate([np.sort(ranked[-drawn:]), np.arange(older, len(weights))])
    return chosen, np.where(
        chosen < older, np.maximum(weights[chosen], priorities[ranked[-drawn - 1]]), weights[chosen]
    )
