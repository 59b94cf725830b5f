"""The rows that a refit learns from: the newest span of the stream, thinned to a bounded, weighted sample.

Thinning is priority sampling (Duffield, Lund and Thorup, 2007), so the weights of any stretch of rows add up, on
average, to the events in that stretch.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.config import Span
from stream_cluster.training.window.storage import PlainRows, storage_for

SLACK = 8  # Old rows are cleared out each time the window has grown by one part in this many.
FEWEST_BETWEEN_CLEARINGS = 64
CLOCK_ROWS = 63  # The newest arrivals, whose median timestamp is trusted.
SILENT_GAPS = 8  # Rows have stopped coming after a silence of this many of their usual gaps.
FILLER_SHARE = 1e-3  # What rows from before a change weigh in all, where they only make up the minimum.


@dataclass(frozen=True, slots=True)
class Sample:
    """Rows of the window, oldest first, that can be sent to another process."""

    stored: PlainRows
    weights: Floats  # The events that each row stands for, discounted by its age.
    event_ids: NDArray[np.object_]
    filler: int = 0  # So many of the first rows are from before the last change.

    def __len__(self) -> int:
        return len(self.weights)

    def rows(self) -> Floats:
        return self.stored.read(np.arange(len(self)))


def newer_half(weights: Floats) -> int:
    """The row at which the newer half of the weight begins."""
    passed = np.cumsum(weights)
    return int(np.searchsorted(passed, passed[-1] / 2))


def has_ceased(numbers: Integers, end: int) -> bool:
    """Whether rows like these stopped coming before row `end`. A short silence may be chance."""
    return bool((end - numbers[-1]) * (len(numbers) - 1) > SILENT_GAPS * (numbers[-1] - numbers[0]))


class Window:
    """Rows are numbered as they arrive; `arrived` is the next number."""

    def __init__(self, dimensions: int, span: Span, *, fewest: int, most: int, seed: int, codes: int = 0) -> None:
        self.arrived = 0
        self._rng = np.random.default_rng(seed)
        self._storage = storage_for(dimensions, codes)
        self._changed_at = 0
        self._count = 0
        self._clear_at = 0
        # In order of arrival. Past `_count`, "slot" lists the free slots.
        self._columns: dict[str, NDArray[Any]] = {
            "slot": np.empty(0, np.int64),
            "number": np.empty(0, np.int64),
            "time": np.empty(0),
            "weight": np.empty(0),
            "id": np.empty(0, object),
        }
        self.bound(span, fewest=fewest, most=most)

    def __len__(self) -> int:
        return min(self._count, self._most)

    def bound(self, span: Span, *, fewest: int, most: int) -> None:
        self._span, self._fewest, self._most = span, min(fewest, most), most
        self.clear_old()

    def add(self, rows: Floats, times: Floats, weights: Floats, event_ids: NDArray[np.object_]) -> None:
        done = 0
        while done < len(rows):
            count = min(len(rows) - done, self._clear_at - self._count)
            source, target = slice(done, done + count), slice(self._count, self._count + count)
            self._storage.write(self._columns["slot"][target], rows[source])
            self._columns["number"][target] = np.arange(self.arrived, self.arrived + count)
            self._columns["time"][target] = times[source]
            self._columns["weight"][target] = weights[source]
            self._columns["id"][target] = event_ids[source]
            done += count
            self.arrived += count
            self._count += count
            if self._count == self._clear_at:
                self.clear_old()

    def forget_before(self, number: int) -> None:
        """The stream changed at this row: keep earlier ones only while they make up the minimum."""
        self._changed_at = number
        self.clear_old()

    def held_since(self, number: int = 0) -> int:
        """How many rows are held from this one on, and from the last change on."""
        return min(self._count - self._index_of(max(number, self._changed_at)), self._most)

    def clear_old(self) -> None:
        """Drop what has left the span, thin the rest to the bound, and make room for more."""
        if self._count > self._fewest:
            keep = self._within_span()
            keep[: self._index_of(self._changed_at)] = False
            if (short := self._fewest - np.count_nonzero(keep)) > 0:
                keep[np.flatnonzero(~keep)[-short:]] = True
            self._keep(keep)
        if self._count > self._most:
            self._thin()
        self._clear_at = self._count + max(self._count // SLACK, FEWEST_BETWEEN_CLEARINGS)
        self._make_room(self._clear_at)

    def sample(self, half_lives: float, *, since: int = 0, most: int | None = None) -> Sample:
        """The rows from number `since` on; at most `most` of them, drawn by weight.

        From the newest row to the oldest, weights halve `half_lives` times.
        """
        self.clear_old()
        changed = self._index_of(max(since, self._changed_at))
        first = max(0, min(changed, self._count - self._fewest))
        filler = changed - first
        weights = self._held("weight")[first:].copy()
        current = weights[filler:]
        if len(current):
            passed = np.cumsum(current)
            current *= np.exp2(half_lives * (passed / passed[-1] - 1))
            weights[:filler] = FILLER_SHARE * current.sum() / max(filler, 1)
        chosen = np.arange(len(weights))
        if most is not None and len(weights) > most:
            chosen, weights = _priority_sample(weights, most, self._rng)
        stored = self._storage.subset(self._held("slot")[first + chosen])
        return Sample(stored, weights, self._held("id")[first + chosen], int(np.searchsorted(chosen, filler)))

    def spread_of_rows(self, most: int, *, before: int | None = None) -> Floats:
        """Up to `most` rows, taken evenly from those since the last change and `before` this number."""
        slots = self._current_slots(before)
        return self._storage.read(slots[:: len(slots) // most + 1])

    def newest_rows(self, most: int, *, before: int | None = None) -> Floats:
        return self._storage.read(self._current_slots(before)[-most:])

    def _current_slots(self, before: int | None) -> Integers:
        end = None if before is None else self._index_of(before)
        return self._held("slot")[self._index_of(self._changed_at) : end]

    def _held(self, column: str) -> NDArray[Any]:
        return self._columns[column][: self._count]

    def _index_of(self, number: int) -> int:
        return int(np.searchsorted(self._held("number"), number))

    def _within_span(self) -> Flags:
        if self._span.seconds is None:
            weights = self._held("weight")
            newer_events = weights.sum() - np.cumsum(weights)
            return np.asarray(newer_events < self._span.events)
        return np.asarray(self._held("time") >= self._newest_time(self._span.seconds) - self._span.seconds)

    def _newest_time(self, span: float) -> float:
        """The newest timestamp that other events bear out. Settled rows from the far future are given the present."""
        times = self._held("time")
        present = np.median(times[-CLOCK_ROWS:])
        settled = times[:-CLOCK_ROWS]
        settled[settled > present + span] = present
        plausible = times[times <= present + span]
        third_newest = max(len(plausible) - 3, 0)
        return float(np.partition(plausible, third_newest)[third_newest])

    def _thin(self) -> None:
        # The newest rows stay dense: if the stream has just changed, they are all that a refit has.
        older = self._count - self._most // SLACK
        weights = self._held("weight")
        chosen, weights[chosen] = _priority_sample(weights[:older], self._most - self._most // SLACK, self._rng)
        keep = np.arange(self._count) >= older
        keep[chosen] = True
        self._keep(keep)

    def _keep(self, keep: Flags) -> None:
        kept = np.flatnonzero(keep)
        if len(kept) == self._count:
            return
        freed = self._held("slot")[~keep]
        for column in self._columns.values():
            column[: len(kept)] = column[kept]
        self._columns["slot"][len(kept) : self._count] = freed
        self._columns["id"][len(kept) : self._count] = None
        self._count = len(kept)

    def _make_room(self, slots: int) -> None:
        if len(self._storage) > 4 * slots:
            self._storage = self._storage.subset(self._held("slot"))
            self._columns = {name: self._held(name).copy() for name in self._columns}
            self._columns["slot"] = np.arange(self._count)
        had = len(self._storage)
        if had < slots:
            self._storage.resize(slots)
            for name, column in self._columns.items():
                added = np.arange(had, slots) if name == "slot" else np.empty(slots - had, column.dtype)
                self._columns[name] = np.concatenate([column, added])


def _priority_sample(weights: Floats, size: int, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """Choose `size` of more rows than that, in order, and give the weights with which they stand for all."""
    priorities = weights / (1 - rng.random(len(weights)))
    ranked = np.argpartition(priorities, -size - 1)
    chosen = np.sort(ranked[-size:])
    return chosen, np.maximum(weights[chosen], priorities[ranked[-size - 1]])
