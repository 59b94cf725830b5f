"""The kernel that writes a block's labels as msgpack, each integer in its shortest form."""

import msgpack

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
from stream_cluster.formats.serializer import LabelColumns, finite, prefetch_id
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import (
    Bytes,
    Integers,
    store_f64_be,
    store_i64_be,
    store_u8,
    store_u16_be,
    store_u32_be,
)
from stream_cluster.kernels.text import constant, put_bytes, put_constant

_ID, _CLUSTER, _DISTANCE, _OUTLIER, _MODEL, _PARTITION, _OFFSET = (
    constant(msgpack.packb(key)) for key in ("id", "cluster", "distance", "outlier", "model", "partition", "offset")
)
_ALWAYS_WRITTEN = 7
_ROOM = 192  # More than a label takes beside its id and its tail, counting what is written past its end.


@inlined
def put_integer(out: Bytes, at: int, value: int) -> int:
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
def put_float(out: Bytes, at: int, value: float) -> int:
    store_u8(out, at, FLOAT64)
    store_f64_be(out, at + 1, value)
    return at + 9


@inlined
def put_copy(out: Bytes, at: int, data: Bytes, start: int, size: int) -> int:
    if size == 0:
        store_u8(out, at, NIL)
        return at + 1
    return put_bytes(out, at, data, start, size)


@entry
def encode_block(
    labels: LabelColumns, optional: int, tails: Bytes, tail_spans: Integers, out: Bytes, spans: Integers
) -> int:
    """As `MapSerializer` describes. The caller checks that every column has n rows."""
    at, status, id_spans = 0, labels.status, labels.id_spans
    for event in range(len(status)):
        if status[event] != OK:
            spans[event, 0] = spans[event, 1] = -1
            continue
        prefetch_id(labels, event)
        id_start = id_spans[event, 0]
        id_size: int = id_spans[event, 1] - id_start
        tail_size: int = tail_spans[event, 1] - tail_spans[event, 0] if optional else 0
        if at + _ROOM + id_size + tail_size > len(out):
            return len(out) + _ROOM * (len(status) - event) + id_size + tail_size
        start = at
        store_u8(out, at, FIXMAP + _ALWAYS_WRITTEN + optional)
        at = put_copy(out, put_constant(out, at + 1, _ID), labels.id_data, id_start, id_size)
        at = put_integer(out, put_constant(out, at, _CLUSTER), labels.cluster[event])
        at = put_constant(
            out, put_float(out, put_constant(out, at, _DISTANCE), finite(labels.distance[event])), _OUTLIER
        )
        store_u8(out, at, FALSE + labels.outlier[event])
        at = put_integer(out, put_constant(out, at + 1, _MODEL), labels.model)
        at = put_integer(out, put_constant(out, at, _PARTITION), labels.partition[event])
        at = put_integer(out, put_constant(out, at, _OFFSET), labels.offset[event])
        if optional:
            at = put_copy(out, at, tails, tail_spans[event, 0], tail_size)
        spans[event, 0], spans[event, 1] = start, at
    return at
