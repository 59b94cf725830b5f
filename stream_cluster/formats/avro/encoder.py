"""The kernel that writes a block's labels as Avro, under the schema in `labels`."""

from stream_cluster.formats.events import OK
from stream_cluster.formats.msgpack.numbers import read_number
from stream_cluster.formats.msgpack.scanner import (
    BIN8,
    BIN32,
    FALSE,
    FLOAT32,
    NIL,
    TRUE,
    UINT64,
    is_text,
    open_text,
    read_integer,
    read_length,
)
from stream_cluster.formats.serializer import LabelColumns, finite
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import (
    Bytes,
    Integers,
    copy_bytes,
    load_f64_be,
    load_u8,
    store_f64_le,
    store_u8,
    store_u32_be,
)
from stream_cluster.kernels.text import UNRECOGNISED
from stream_cluster.kernels.varints import put_zigzag

_NULL, _STRING, _LONG, _DOUBLE, _BYTES, _BOOLEAN = range(0, 12, 2)  # The branches of the id's union, as written.
_PRESENT = 2  # The second branch of an optional field.
_ROOM = 128  # More than a label takes beside its id, its event and its nulls.


@inlined
def _put_bytes(out: Bytes, at: int, branch: int, data: Bytes, start: int, size: int) -> int:
    store_u8(out, at, branch)
    at = put_zigzag(out, at + 1, size)
    copy_bytes(out, at, data, start, size)
    return at + size


@inlined
def _put_double(out: Bytes, at: int, branch: int, value: float) -> int:
    store_u8(out, at, branch)
    store_f64_le(out, at + 1, value)
    return at + 9


@inlined
def _put_null(out: Bytes, at: int) -> int:
    store_u8(out, at, _NULL)
    return at + 1


@inlined
def _put_id(out: Bytes, at: int, data: Bytes, start: int, end: int) -> int:
    """From msgpack. An id for which the union has no branch is not recognised."""
    tag = load_u8(data, start) if start < end else NIL
    if is_text(tag):
        size, start = open_text(data, start, end, tag)
        return _put_bytes(out, at, _STRING, data, start, size)
    if BIN8 <= tag <= BIN32:
        size, start = read_length(data, start, end, 1 << (tag - BIN8))
        return _put_bytes(out, at, _BYTES, data, start, size)
    if tag == NIL:
        return _put_null(out, at)
    if tag & 0xFE == FLOAT32:
        return _put_double(out, at, _DOUBLE, read_number(data, start, end, tag)[0])
    if tag & 0xFE == FALSE:
        store_u8(out, at, _BOOLEAN)
        store_u8(out, at + 1, tag == TRUE)
        return at + 2
    value, after = read_integer(data, start, end, tag)
    store_u8(out, at, _LONG)
    return UNRECOGNISED if after < 0 or (value < 0 and tag == UINT64) else put_zigzag(out, at + 1, value)


@entry
def encode_block(
    labels: LabelColumns,
    schema_id: int,
    probabilities: Bytes,
    probability_spans: Integers,
    events: Bytes,
    event_spans: Integers,
    tails: Bytes,
    tail_spans: Integers,
    nulls: int,
    out: Bytes,
    spans: Integers,
) -> int:
    """Write each OK event's label, ending in its tail and so many `nulls`. Returns the size, or one to ask for.

    Overwrites `spans`, with -1 also where the id is not recognised. Probabilities are `float_fragments` and events are
    JSON; they and the tails may have no spans. The caller checks that other columns have n rows, and ids are msgpack.
    """
    size, status, id_spans = 0, labels.status, labels.id_spans
    for event in range(len(status)):
        spans[event, 0] = spans[event, 1] = -1
        if status[event] != OK:
            continue
        event_size: int = event_spans[event, 1] - event_spans[event, 0] if len(event_spans) else 0
        tail_size: int = tail_spans[event, 1] - tail_spans[event, 0] if len(tail_spans) else 0
        copied: int = id_spans[event, 1] - id_spans[event, 0] + event_size + tail_size + nulls
        if size + _ROOM + copied > len(out):
            return len(out) + _ROOM * (len(status) - event) + copied
        store_u8(out, size, 0)
        store_u32_be(out, size + 1, schema_id)
        at = _put_id(out, size + 5, labels.id_data, id_spans[event, 0], id_spans[event, 1])
        if at < 0:
            continue
        at = put_zigzag(out, at, labels.cluster[event])
        store_f64_le(out, at, finite(labels.distance[event]))
        store_u8(out, at + 8, labels.outlier[event])
        at = put_zigzag(out, put_zigzag(out, at + 9, labels.model), labels.partition[event])
        at = put_zigzag(out, at, labels.offset[event])
        if len(probability_spans):
            at = _put_double(out, at, _PRESENT, load_f64_be(probabilities, probability_spans[event, 0] + 1))
        else:
            at = _put_null(out, at)
        at = (
            _put_bytes(out, at, _PRESENT, events, event_spans[event, 0], event_size)
            if event_size
            else _put_null(out, at)
        )
        if tail_size:
            copy_bytes(out, at, tails, tail_spans[event, 0], tail_size)
            at += tail_size
        for _ in range(nulls):
            at = _put_null(out, at)
        spans[event, 0], spans[event, 1], size = size, at, at
    return size
