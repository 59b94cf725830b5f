"""The values of input records, as the codec takes them."""

import numpy as np
from numpy.typing import NDArray

from stream_cluster.config import InputConfig
from stream_cluster.formats.msgpack.scanner import BIN8, BIN32, MAP16
from stream_cluster.formats.registry.wire import FROM_HEADERS, HEADERS, HEADERS_AT
from stream_cluster.kafka.records.batch_kernels import header_at, read_signed
from stream_cluster.kafka.records.columns import END, NULL, START, Column, Records
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, Integers, copy_bytes, store_u8, store_u16_be, store_u32_be
from stream_cluster.kernels.text import is_same_text

_NAMES, _NAMES_A_SCHEMA = Column.of(list(HEADERS)), np.array(list(HEADERS.values()))
_MARK = np.array(list(FROM_HEADERS), np.uint8)
_MAP32, _MAP_SIZE, _PAIR_SIZE = MAP16 + 1, 5, 7  # What a map and each of its pairs take, beside names and values.


def event_values(source: InputConfig, records: Records) -> Column:
    """Where a header names an event's schema, the value is given a prefix that says the same."""
    if not (records.may_have_headers and source.format in ("avro", "protobuf")):
        return records.values
    columns = *records.headers, *records.values, *_NAMES, _NAMES_A_SCHEMA
    spans = np.empty((len(records.values.spans), 2), np.int64)
    if not (size := _with_prefixes(*columns, np.empty(0, np.uint8), spans)):
        return records.values
    _with_prefixes(*columns, out := np.empty(size, np.uint8), spans)
    return Column(out, spans)


@inlined
def _put_prefix(
    data: Bytes, at: int, end: int, names: Bytes, places: Integers, names_schema: NDArray[np.bool_], out: Bytes, to: int
) -> int:
    """Write the prefix for the headers between `at` and `end`, as far as `out` has room. Returns its end, or `to`."""
    count, at = read_signed(data, at, end)
    after, pairs, is_named = to + HEADERS_AT + _MAP_SIZE, 0, False
    for _ in range(count):
        name, name_size, size, at = header_at(data, at, end)
        if at > end:
            break
        for known in range(len(places) if size >= 0 else 0):
            if is_same_text(data, name, name + name_size, names, places[known, START], places[known, END]):
                pair, after = after, after + _PAIR_SIZE + name_size + size
                pairs, is_named = pairs + 1, is_named | names_schema[known]
                if after <= len(out):
                    store_u16_be(out, pair, BIN8 << 8 | name_size)
                    copy_bytes(out, pair + 2, data, name, name_size)
                    store_u8(out, after - size - 5, BIN32)
                    store_u32_be(out, after - size - 4, size)
                    copy_bytes(out, after - size, data, at - size, size)
    if is_named and after <= len(out):
        copy_bytes(out, to, _MARK, 0, len(_MARK))
        store_u32_be(out, to + len(_MARK), after - to - HEADERS_AT)
        store_u8(out, to + HEADERS_AT, _MAP32)
        store_u32_be(out, to + HEADERS_AT + 1, pairs)
    return after if is_named else to


@entry
def _with_prefixes(
    headers: Bytes,
    header_spans: Integers,
    values: Bytes,
    value_spans: Integers,
    names: Bytes,
    places: Integers,
    names_schema: NDArray[np.bool_],
    out: Bytes,
    spans: Integers,
) -> int:
    """Write each value after its prefix if `out` has room, and `spans`. Returns the size, or 0 if none has one."""
    to, has_prefix = 0, False
    for row in range(len(spans)):
        start, size = value_spans[row, START], value_spans[row, END] - value_spans[row, START]
        if start == NULL:
            spans[row, START] = spans[row, END] = NULL
            continue
        at = _put_prefix(
            headers, header_spans[row, START], header_spans[row, END], names, places, names_schema, out, to
        )
        if at + size <= len(out):
            copy_bytes(out, at, values, start, size)
        spans[row, START], spans[row, END], has_prefix = to, at + size, has_prefix | (at > to)
        to = at + size
    return to if has_prefix else 0
