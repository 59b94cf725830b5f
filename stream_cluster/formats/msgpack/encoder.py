"""The kernel that writes a block's labels as msgpack, each integer in its shortest form."""

import sys

import msgpack
import numpy as np
from numpy.typing import NDArray

from stream_cluster.formats.blocks import ARRAY32, HEADER_SIZE
from stream_cluster.formats.events import OK
from stream_cluster.formats.msgpack.scanner import (
    FALSE,
    FIXMAP,
    FLOAT64,
    INT64,
    NIL,
    UINT8,
    UINT16,
    UINT32,
    UINT64,
)
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import (
    Bytes,
    Integers,
    copy_bytes,
    store_f64_be,
    store_i64_be,
    store_i64_le,
    store_u8,
    store_u16_be,
    store_u32_be,
)

LARGEST_DISTANCE = sys.float_info.max

_Key = tuple[int, int, int]


def _key(name: str) -> _Key:
    """A packed key as two little-endian words and its size, which the compiler turns into two plain stores."""
    packed = msgpack.packb(name)
    low, high = np.frombuffer(packed.ljust(16, b"\0"), "<i8").tolist()
    return low, high, len(packed)


_ID, _CLUSTER, _DISTANCE, _OUTLIER, _MODEL, _PARTITION, _OFFSET, _PROBABILITY, _EVENT = map(
    _key, ["id", "cluster", "distance", "outlier", "model", "partition", "offset", "probability", "event"]
)
_ALWAYS_WRITTEN = 7
_ROOM = 192  # More than a label takes beside its id and its event, counting what is written past its end.
_SHORT_COPY = 48


@inlined
def _put_key(out: Bytes, at: int, key: _Key) -> int:
    low, high, size = key
    store_i64_le(out, at, low)
    if size > 8:
        store_i64_le(out, at + 8, high)
    return at + size


@inlined
def _put_integer(out: Bytes, at: int, value: int) -> int:
    if -32 <= value < 1 << 7:
        store_u8(out, at, value)
        return at + 1
    if value >> 32:
        store_u8(out, at, UINT64 if value > 0 else INT64)
        store_i64_be(out, at + 1, value)
        return at + 9
    if value >> 16:
        store_u8(out, at, UINT32)
        store_u32_be(out, at + 1, value)
        return at + 5
    if value >> 8:
        store_u8(out, at, UINT16)
        store_u16_be(out, at + 1, value)
        return at + 3
    store_u16_be(out, at, UINT8 << 8 | value)
    return at + 2


@inlined
def _put_float(out: Bytes, at: int, value: float) -> int:
    store_u8(out, at, FLOAT64)
    store_f64_be(out, at + 1, value)
    return at + 9


@inlined
def _put_copy(out: Bytes, at: int, data: Bytes, start: int, size: int) -> int:
    if size == 0:
        store_u8(out, at, NIL)
        return at + 1
    if size <= _SHORT_COPY and start + _SHORT_COPY <= len(data):
        copy_bytes(out, at, data, start, _SHORT_COPY)  # A fixed size needs no call.
    else:
        copy_bytes(out, at, data, start, size)
    return at + size


@entry
def encode_block(
    data: Bytes,
    event_spans: Integers,
    id_spans: Integers,
    status: NDArray[np.uint8],
    cluster: Integers,
    distance: NDArray[np.float64],
    outlier: NDArray[np.bool_],
    probability: NDArray[np.float64],
    version: int,
    partitions: Integers,
    offsets: Integers,
    include_event: bool,
    out: Bytes,
    spans: Integers,
) -> int:
    """Write one array of the labels of the OK events, and return its size; or, if `out` is too short, a larger one.

    `data`, `event_spans`, `id_spans` and `status` are as `decode_block` left them. `probability` is empty if there is
    none. Overwrites `spans`, (n, 2), with -1 where there is no label. The caller checks that every column has n rows.
    """
    at, written, has_probability = HEADER_SIZE, 0, len(probability) > 0
    if at > len(out):
        return at + _ROOM * len(status)
    for event in range(len(status)):
        if status[event] != OK:
            spans[event, 0] = spans[event, 1] = -1
            continue
        id_start = id_spans[event, 0]
        id_size: int = id_spans[event, 1] - id_start
        event_size: int = event_spans[event, 1] - event_spans[event, 0] if include_event else 0
        if at + _ROOM + id_size + event_size > len(out):
            return len(out) + _ROOM * (len(status) - event) + id_size + event_size
        start = at
        store_u8(out, at, FIXMAP + _ALWAYS_WRITTEN + has_probability + include_event)
        at = _put_copy(out, _put_key(out, at + 1, _ID), data, id_start, id_size)
        at = _put_integer(out, _put_key(out, at, _CLUSTER), cluster[event])
        finite = distance[event] if distance[event] <= LARGEST_DISTANCE else LARGEST_DISTANCE
        at = _put_key(out, _put_float(out, _put_key(out, at, _DISTANCE), finite), _OUTLIER)
        store_u8(out, at, FALSE + outlier[event])
        at = _put_integer(out, _put_key(out, at + 1, _MODEL), version)
        at = _put_integer(out, _put_key(out, at, _PARTITION), partitions[event])
        at = _put_integer(out, _put_key(out, at, _OFFSET), offsets[event])
        if has_probability:
            at = _put_float(out, _put_key(out, at, _PROBABILITY), probability[event])
        if include_event:
            at = _put_copy(out, _put_key(out, at, _EVENT), data, event_spans[event, 0], event_size)
        spans[event, 0], spans[event, 1] = start, at
        written += 1
    store_u8(out, 0, ARRAY32)
    store_u32_be(out, 1, written)
    return at
