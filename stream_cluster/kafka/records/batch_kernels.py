"""Kernels for Kafka's record batch, format 2: find the batches, split them into records, and build new ones.

The reading kernels trust nothing in `data`: every length is checked against the end of what holds it.
"""

import numpy as np
from numpy.typing import NDArray

from stream_cluster.kafka.records.columns import END, NULL, START
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import (
    Bytes,
    Integers,
    load_i64_be,
    load_u8,
    load_u16_be,
    load_u32_be,
    prefetch,
    store_u8,
)
from stream_cluster.kernels.text import OVERRUN, UNRECOGNISED, put_bytes
from stream_cluster.kernels.varints import put_zigzag, read_zigzag, zigzag_bytes

# Byte positions in a batch's header. Its length counts from LENGTH_END, and its checksum from AT_ATTRIBUTES.
AT_LENGTH, LENGTH_END, AT_MAGIC, AT_CHECKSUM, AT_ATTRIBUTES, AT_LAST_DELTA = 8, 12, 16, 17, 21, 23
AT_FIRST_TIME, AT_MAX_TIME, AT_PRODUCER, AT_COUNT, HEADER_BYTES = 27, 35, 43, 57, 61
COMPRESSION_BITS, APPEND_TIME_BIT, TRANSACTIONAL_BIT, CONTROL_BIT = 0x07, 0x08, 0x10, 0x20

# Columns of a table of fetched batches. BODY and BODY_END span the records; WANTED is the first offset asked for.
BODY, BODY_END, COUNT, PARTITION, WANTED, BASE, LAST, TIME, ATTRIBUTES, PRODUCER, CHECKSUM = range(11)
FETCHED_COLUMNS = 11
# Columns of a table of built batches. HEAD is where the header goes, once the batch is finished.
HEAD, TAIL, RECORDS, TARGET, FIRST_TIME, MAX_TIME = range(6)
BUILT_COLUMNS = 6

MALFORMED, OLD_FORMAT = -1, -2
MAX_FRAMING_BYTES = 32  # What a record adds to its key, value and headers, at most.
SPARE_BYTES = MAX_FRAMING_BYTES + OVERRUN  # The room that `append_records` wants beyond the size it returns.
_MIN_RECORD_BYTES = 7
_RECORDS_AHEAD = 12


@entry
def find_batches(data: Bytes, start: int, end: int, partition: int, wanted: int, table: Integers) -> int:
    """Write a row of `table` for each whole batch in `data[start:end]`, and return how many, or a fault below zero.

    Those that `table` has no room for are only counted. The caller checks `start` and `end`. A batch that the fetch
    size cut short is left for the next fetch.
    """
    found = 0
    while end - start > AT_MAGIC:
        size = LENGTH_END + load_u32_be(data, start + AT_LENGTH)
        if load_u8(data, start + AT_MAGIC) != 2:
            return OLD_FORMAT if load_u8(data, start + AT_MAGIC) < 2 else MALFORMED
        if size < HEADER_BYTES:
            return MALFORMED
        if size > end - start:
            break
        if found < len(table):
            row, attributes = table[found], load_u16_be(data, start + AT_ATTRIBUTES)
            row[BODY] = start + HEADER_BYTES
            row[BODY_END] = start + size
            row[COUNT] = load_u32_be(data, start + AT_COUNT)
            row[PARTITION] = partition
            row[WANTED] = wanted
            row[BASE] = load_i64_be(data, start)
            row[LAST] = load_i64_be(data, start) + load_u32_be(data, start + AT_LAST_DELTA)
            row[TIME] = load_i64_be(data, start + (AT_MAX_TIME if attributes & APPEND_TIME_BIT else AT_FIRST_TIME))
            row[ATTRIBUTES] = attributes
            row[PRODUCER] = load_i64_be(data, start + AT_PRODUCER)
            row[CHECKSUM] = load_u32_be(data, start + AT_CHECKSUM)
        found += 1
        start += size
    return found


@inlined
def read_signed(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Return a number and the position after it, which is past `end` if it does not end before there."""
    number, at = read_zigzag(data, at, end)
    return number, end + 1 if at == UNRECOGNISED else at


@inlined
def header_at(data: Bytes, at: int, end: int) -> tuple[int, int, int, int]:
    """Where a header's name starts, its size, that of its value, and where it ends: past `end` if it is malformed."""
    name_size, name = read_signed(data, at, end)
    if not 0 <= name_size <= end - name:
        return 0, 0, 0, end + 1
    value_size, value = read_signed(data, name + name_size, end)
    return name, name_size, value_size, value + max(value_size, 0) if value_size <= end - value else end + 1


@inlined
def _read_span(data: Bytes, at: int, end: int, spans: Integers, row: int) -> int:
    """Note where a key or value lies, and return the position after it, past `end` if its length lies."""
    size, at = read_signed(data, at, end)
    if size > end - at:
        return end + 1
    spans[np.uint64(row), START] = NULL if size < 0 else at
    at += max(size, 0)
    spans[np.uint64(row), END] = at
    return at


@entry
def split_records(
    data: Bytes,
    batches: Integers,
    batch: int,
    keys: Integers,
    values: Integers,
    headers: Integers,
    partitions: Integers,
    offsets: Integers,
    timestamps: Integers,
) -> tuple[int, int, bool]:
    """Fill the columns from `batches[batch:]`. Return the rows filled, the batch reached, and whether any has headers.

    BODY and COUNT are advanced, so that the next call goes on where this one stopped. The rows are MALFORMED if the
    batch reached does not parse. The caller checks that each batch lies within `data`, and that the columns are
    equally long. Headers are passed on unparsed.
    """
    row, capacity, has_headers = 0, len(offsets), False
    while batch < len(batches):
        at, end, left = batches[batch, BODY], batches[batch, BODY_END], batches[batch, COUNT]
        partition, wanted = batches[batch, PARTITION], batches[batch, WANTED]
        base, time = batches[batch, BASE], batches[batch, TIME]
        own_times = not batches[batch, ATTRIBUTES] & APPEND_TIME_BIT
        while left > 0 and row < capacity:
            size, at = read_signed(data, at, end)
            if size < _MIN_RECORD_BYTES - 1 or size > end - at:
                return MALFORMED, batch, False
            record_end, index = at + size, np.uint64(row)
            prefetch(data, at + _RECORDS_AHEAD * size)  # Each record is found only by the size of the one before.
            time_delta, at = read_signed(data, at + 1, record_end)
            offset_delta, at = read_signed(data, at, record_end)
            at = _read_span(data, at, record_end, keys, row)
            at = _read_span(data, at, record_end, values, row)
            if at >= record_end:
                return MALFORMED, batch, False
            headers[index, START], headers[index, END] = at, record_end
            has_headers |= record_end - at > 1
            partitions[index], offsets[index] = partition, base + offset_delta
            timestamps[index] = time + time_delta if own_times else time
            row += base + offset_delta >= wanted
            at, left = record_end, left - 1
        batches[batch, BODY], batches[batch, COUNT] = at, left
        if left > 0:
            break
        if at != end:
            return MALFORMED, batch, False
        batch += 1
    return row, batch, has_headers


@inlined
def _span(spans: Integers, row: int) -> tuple[int, int]:
    """Its start and its size, or NULL for both."""
    start, end = spans[np.uint64(row), START], spans[np.uint64(row), END]
    return start, NULL if start == NULL else end - start


@inlined
def _put_sized(out: Bytes, at: int, data: Bytes, start: int, size: int) -> int:
    at = put_zigzag(out, at, size)
    return put_bytes(out, at, data, start, size) if size > 0 else at


@inlined
def _close(built: Integers, count: int, tail: int, records: int, max_time: int) -> None:
    if count:
        built[count - 1, TAIL], built[count - 1, RECORDS], built[count - 1, MAX_TIME] = tail, records, max_time


@entry
def append_records(
    out: Bytes,
    built: Integers,
    count: int,
    row: int,
    wanted: NDArray[np.bool_],
    key_data: Bytes,
    keys: Integers,
    value_data: Bytes,
    values: Integers,
    header_data: Bytes,
    headers: Integers,
    sources: Integers,
    timestamps: Integers,
    now_ms: int,
    partition_count: int,
    full_bytes: int,
    max_bytes: int,
) -> tuple[int, int, int]:
    """Append the wanted records from `row` on to the `count` batches in `out` that the table `built` describes.

    A record goes to partition `source % partition_count`, with its timestamp, or `now_ms` if that is negative or
    `timestamps` is empty. A batch ends at `full_bytes`, but a single record may take up to `max_bytes`. Returns the
    new count, the row reached and the size of a batch of that row alone. It stops before the last row when that
    size is over `max_bytes`, or when `out` or `built` is full. The caller checks the spans and the columns' lengths.
    """
    head = at = records = first_time = max_time = alone = 0
    target = source = next_target = NULL
    if count:
        last = built[count - 1]
        head, at, records, target = last[HEAD], last[TAIL], last[RECORDS], last[TARGET]
        first_time, max_time = last[FIRST_TIME], last[MAX_TIME]
    while row < len(wanted):
        index = np.uint64(row)
        if not wanted[index]:
            row += 1
            continue
        (key, key_size), (value, value_size) = _span(keys, row), _span(values, row)
        header, header_size = _span(headers, row)
        content = zigzag_bytes(key_size) + max(key_size, 0) + zigzag_bytes(value_size) + max(value_size, 0)
        content += header_size
        time = timestamps[index] if len(timestamps) and timestamps[index] >= 0 else now_ms
        most = at + content + MAX_FRAMING_BYTES
        # A record that surely fits the open batch needs no more checks, as `full_bytes` is at most `max_bytes`.
        if sources[index] != source or most - head > full_bytes or most + OVERRUN > len(out):
            source, next_target = sources[index], sources[index] % partition_count
            alone = HEADER_BYTES + zigzag_bytes(content + 3) + content + 3
            if alone > max_bytes or at + alone + SPARE_BYTES > len(out) or count == len(built):
                break
            if next_target != target or most - head > full_bytes:
                _close(built, count, at, records, max_time)
                head, at, records, target, first_time, max_time = at, at + HEADER_BYTES, 0, next_target, time, time
                built[count, HEAD], built[count, TARGET], built[count, FIRST_TIME] = head, target, time
                count += 1
        at = put_zigzag(out, at, 1 + zigzag_bytes(time - first_time) + zigzag_bytes(records) + content)
        store_u8(out, at, 0)
        at = put_zigzag(out, put_zigzag(out, at + 1, time - first_time), records)
        at = _put_sized(out, _put_sized(out, at, key_data, key, key_size), value_data, value, value_size)
        if header_size == 1:
            store_u8(out, at, 0)
        else:
            put_bytes(out, at, header_data, header, header_size)
        at, records, max_time, row = at + header_size, records + 1, max(max_time, time), row + 1
    _close(built, count, at, records, max_time)
    return count, row, alone if row < len(wanted) else 0
