"""The output formats. Each encodes a whole block of labels."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_cluster.config import Config
from stream_cluster.formats.blocks import Fragments, Syntax
from stream_cluster.formats.events import OK, Events, Rejection
from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, Integers, copy_bytes, prefetch

_LARGEST_DISTANCE = sys.float_info.max
_AHEAD, _READ_AT_ONCE = 16, 48
_NULLS = {"msgpack": b"\xc0", "json": b"null"}
_NO_BYTES, _NO_SPANS = np.empty(0, np.uint8), np.empty((0, 2), np.int64)


class LabelColumns(NamedTuple):
    """What every label holds, for a kernel. Each array has a row for each event, and only the OK ones get a label."""

    status: NDArray[np.uint8]
    id_data: Bytes
    id_spans: Integers
    cluster: Integers
    distance: NDArray[np.float64]  # To be written as `finite` gives it.
    outlier: NDArray[np.bool_]
    model: int
    partition: Integers
    offset: Integers


@inlined
def finite(distance: float) -> float:
    return distance if distance <= _LARGEST_DISTANCE else _LARGEST_DISTANCE


@inlined
def prefetch_id(labels: LabelColumns, event: int) -> None:
    """Ask for that of a later event. Ids lie among their events, which may have left the cache since they were read."""
    start = labels.id_spans[np.uint64(min(event + _AHEAD, len(labels.status) - 1)), 0]
    prefetch(labels.id_data, start)
    prefetch(labels.id_data, start + _READ_AT_ONCE)


class Serializer(ABC):
    name: str

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls()

    async def prepare(self) -> None:  # noqa: B027
        """Do whatever must be done before a label is written."""

    async def close(self) -> None:  # noqa: B027
        """Let go of connections."""

    @abstractmethod
    def syntax_of(self, key: str) -> Syntax:
        """That in which `encode` wants the id, or an optional key's values."""

    @abstractmethod
    def encode(self, labels: LabelColumns, optional: dict[str, Fragments], events: Events, spans: Integers) -> Bytes:
        """Write the labels, and overwrite `spans` with where they are, or -1. It may reject some of the events."""

    def refusal(self, error: Exception) -> Rejection:
        return Rejection("unwritable", f"{self.name} can't hold the label's id or event: {str(error)[:200]}")


class Tails:
    """Strings each event's optional values together. What it returns holds until it is called again."""

    def __init__(self) -> None:
        self._buffers = Buffer(), Buffer()

    def __call__(
        self, status: NDArray[np.uint8], columns: Sequence[tuple[bytes, Fragments]], null: bytes
    ) -> tuple[Bytes, Integers]:
        """Each column has the bytes that go before its values. Without columns there are no spans."""
        tails = _NO_BYTES, _NO_SPANS
        for at, (before, values) in enumerate(columns):
            longer, constants = (
                np.empty((len(status), 2), np.int64),
                [np.array(list(x), np.uint8) for x in (before, null)],
            )
            tails = self._buffers[at % 2].fill(_extend, (status, *tails, *constants, *values[1:]), longer), longer
        return tails


class MapSerializer(Serializer):
    """A label is a map: the keys that all labels have, and then a tail of the optional ones."""

    syntax: Syntax
    # (labels, number of optional keys, tails, their spans, out, spans) -> the size written, or a larger one to ask for.
    _kernel: Callable[[LabelColumns, int, Bytes, Integers, Bytes, Integers], int]

    def __init__(self) -> None:
        self._out, self._tails = Buffer(), Tails()

    @abstractmethod
    def _before_value(self, key: str) -> bytes: ...

    def syntax_of(self, key: str) -> Syntax:
        return self.syntax

    def encode(self, labels: LabelColumns, optional: dict[str, Fragments], events: Events, spans: Integers) -> Bytes:
        columns = [(self._before_value(key), values) for key, values in optional.items()]
        tails = self._tails(labels.status, columns, _NULLS[self.syntax])
        return self._out.fill(self._kernel, (labels, len(optional), *tails), spans)


@entry
def _extend(
    status: NDArray[np.uint8],
    tails: Bytes,
    tail_spans: Integers,
    key: Bytes,
    null: Bytes,
    values: Bytes,
    value_spans: Integers,
    out: Bytes,
    spans: Integers,
) -> int:
    """Write each OK event's tail, if there are any yet, then the key and its value. Returns the size that it needs."""
    at = 0
    for event in range(len(status)):
        spans[event, 0] = at
        if status[event] == OK:
            if len(tail_spans):
                at = _put(out, at, tails, tail_spans[event, 0], tail_spans[event, 1])
            at = _put(out, at, key, 0, len(key))
            start, end = value_spans[event, 0], value_spans[event, 1]
            at = _put(out, at, values, start, end) if start < end else _put(out, at, null, 0, len(null))
        spans[event, 1] = at
    return at


@inlined
def _put(out: Bytes, at: int, data: Bytes, start: int, end: int) -> int:
    if at + end - start <= len(out):
        copy_bytes(out, at, data, start, end - start)
    return at + end - start
