"""Which model is meant for which offsets, while the trainer reads ahead of the labellers. No I/O."""

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cluster.clustering.model.model import Model
from stream_cluster.kernels.memory import Integers
from stream_cluster.limits import MIB

FEW_EVENTS = 100  # No labeller waits for the trainer over so few.
_KEPT_BYTES = 32 * MIB
_ON_REQUEST = ("first", "config", "request")


class Backlog(msgspec.Struct, tag="backlog"):
    """A labeller waits for the trainer to read up to these offsets."""

    ends: dict[int, int]


class Progress(msgspec.Struct, tag="progress"):
    """The trainer has read up to these offsets. The model before this notice is the one for the events before them."""

    offsets: dict[int, int]


class _Term(NamedTuple):
    model: Model
    size: int
    ends: dict[int, int]


class Schedule:
    """The models that were replaced before their events were labelled."""

    def __init__(self) -> None:
        self.read_to: dict[int, int] = {}
        self._awaited: dict[int, int] = {}
        self._terms: deque[_Term] = deque()
        self._current: _Term | None = None

    @property
    def is_awaited(self) -> bool:
        """Whether some labeller waits for word from the trainer."""
        return not self.has_read(self._awaited)

    def has_read(self, offsets: Mapping[int, int]) -> bool:
        return all(self.read_to.get(partition, 0) >= offset for partition, offset in offsets.items())

    def take_notice(self, notice: Backlog | Progress) -> None:
        if isinstance(notice, Backlog):
            self._awaited |= notice.ends
        else:
            self.read_to = notice.offsets
            self._current = self._current and self._current._replace(ends=notice.offsets)
        self._awaited = {each: end for each, end in self._awaited.items() if not self.has_read({each: end})}

    def take_model(self, model: Model, size: int) -> None:
        if model.pinned or model.reason in _ON_REQUEST:
            self._terms.clear()  # What an operator asks for holds at once.
        elif self._current and self._current.ends:
            self._terms.append(self._current)
            excess = sum(term.size for term in self._terms) - _KEPT_BYTES
            while excess > 0 and len(self._terms) > 1:
                excess -= self._terms.popleft().size
        self._current = _Term(model, size, {})

    def forget(self) -> None:
        """Keep only the current model, so that events which are read again get that."""
        self.read_to, self._awaited = {}, {}
        self._terms.clear()
        self._current = self._current and self._current._replace(ends={})

    def discard_before(self, positions: Mapping[int, int]) -> None:
        """Drop the models that a labeller at these positions has no more use for."""
        while self._terms and all(self._terms[0].ends.get(each, 0) <= at for each, at in positions.items()):
            self._terms.popleft()

    def runs(self, partitions: Integers, offsets: Integers) -> list[tuple[Model, slice]]:
        """Cut a block, in which each partition's records stand together, into runs that share a model."""
        assert self._current
        if not self._terms:
            return [(self._current.model, slice(None))]
        edges = [0, *(np.flatnonzero(np.diff(partitions)) + 1).tolist(), len(offsets)]
        return [
            run
            for start, stop in pairwise(edges)
            for run in self._runs_of(int(partitions[start]), offsets[:stop], start)
        ]

    def _runs_of(self, partition: int, offsets: Integers, start: int) -> Iterator[tuple[Model, slice]]:
        assert self._current
        for term in self._terms:
            if start < len(offsets) and (end := term.ends.get(partition, 0)) > offsets[start]:
                stop = start + int(np.searchsorted(offsets[start:], end))
                yield term.model, slice(start, stop)
                start = stop
        if start < len(offsets):
            yield self._current.model, slice(start, len(offsets))
