"""Between a block (one array of bytes, and spans into it) and a list of values."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.decorators import entry
from stream_cluster.kernels.memory import Bytes, Integers, copy_bytes, store_u8, store_u32_be

ARRAY32, BIN32, FLOAT64 = 0xDD, 0xC6, 0xCB  # Some of msgpack's tags.
HEADER_SIZE = 5  # Of the first two.

_unpack_values: Callable[[memoryview], list[bytes]] = msgspec.msgpack.Decoder(list[bytes]).decode

Syntax = Literal["msgpack", "json", "avro"]  # Avro is for optional fields only, each after its union's branch.


class Fragments(NamedTuple):
    """A value for each event, such as its id, already encoded. Only those of the OK events mean anything."""

    syntax: Syntax
    data: Bytes
    spans: Integers  # (n, 2), contiguous. An empty span is null.


def float_fragments(values: NDArray[np.float64], syntax: Syntax = "msgpack") -> Fragments:
    """In Avro if that is wanted, and else in msgpack."""
    is_avro = syntax == "avro"
    packed = np.empty(len(values), [("tag", "u1"), ("value", "<f8" if is_avro else ">f8")])
    packed["tag"], packed["value"] = 2 if is_avro else FLOAT64, values
    spans = np.empty((len(values), 2), np.int64)
    spans[:, 0] = np.arange(0, packed.nbytes, packed.itemsize)
    spans[:, 1] = spans[:, 0] + packed.itemsize
    return Fragments("avro" if is_avro else "msgpack", packed.view(np.uint8), spans)


def join(values: Sequence[bytes | None]) -> tuple[Bytes, Integers]:
    """A block of these values. None is a tombstone."""
    data, spans = join_present([value or b"" for value in values])
    spans[[value is None for value in values]] = -1
    return data, spans


def join_present(values: Sequence[bytes]) -> tuple[Bytes, Integers]:
    spans = np.zeros((len(values), 2), np.int64)
    np.cumsum(np.fromiter(map(len, values), np.int64, len(values)), out=spans[:, 1])
    spans[1:, 0] = spans[:-1, 1]
    return np.frombuffer(bytearray().join(values), np.uint8), spans


def each_or_empty(results: Iterator[bytes]) -> list[bytes]:
    """Drain a chain of `map`s, with an empty value for each item that fails. No Python frame runs for the others."""
    values: list[bytes] = []
    while True:
        try:
            values.extend(results)
        except Exception:  # The item is tried again on its own, and the cause is worded then.
            values.append(b"")
        else:
            return values


class Splitter:
    """Cuts a block into `bytes`. Having msgspec make them from an array of bins is five times quicker than slicing."""

    def __init__(self, longest: int) -> None:
        self._buffer, self._longest = Buffer(), longest

    def __call__(self, data: Bytes, spans: Integers) -> list[bytes]:
        while (size := _frame(data, spans, self._longest, self._buffer.array)) > len(self._buffer.array):
            self._buffer.grow(size)
        return _unpack_values(self._buffer.array.data[:size])


@entry
def _frame(data: Bytes, spans: Integers, longest: int, out: Bytes) -> int:
    """Write the spans as an array of bins, if `out` has room, and return its size.

    A span that is longer than `longest`, or lies outside `data`, gives an empty bin.
    """
    at = HEADER_SIZE
    if at <= len(out):
        store_u8(out, 0, ARRAY32)
        store_u32_be(out, 1, len(spans))
    for value in range(len(spans)):
        start, end = spans[value, 0], spans[value, 1]
        size = end - start if 0 <= start <= end <= min(len(data), start + longest) else 0
        if at + HEADER_SIZE + size <= len(out):
            store_u8(out, at, BIN32)
            store_u32_be(out, at + 1, size)
            copy_bytes(out, at + HEADER_SIZE, data, start if size else 0, size)
        at += HEADER_SIZE + size
    return at
