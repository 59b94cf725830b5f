"""Kernels for Kafka's record batch, format 2: find the batches, split them into records, and build new ones.

The reading kernels trust nothing in `data`: every length is checked against the end of what holds it.
"""

import numpy as np
from numpy.typing import NDArray

from stream_cluster.kafka.records.columns import END, NULL, START
from stream_cluster.kernels.jit import kernel
from stream_cluster.kernels.memory import (
    Bytes,
    Integers,
    copy_bytes,
    load_i64_be,
    load_u8,
    load_u16_be,
    load_u32_be,
    store_u8,
)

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
_MIN_RECORD_BYTES = 7


@kernel(_nrt=False)
def find_batches(data: Bytes, start: int, end: int, partition: int, wanted: int, table: Integers) -> int:
    """Write a row of `table` for each whole batch in `data[start:end]`, and return how many, or a fault below zero.

    The caller checks `start` and `end`, and gives `table` a row for every HEADER_BYTES. A batch that the fetch size
    cut short is left for the next fetch.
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
        attributes = load_u16_be(data, start + AT_ATTRIBUTES)
        table[found, BODY] = start + HEADER_BYTES
        table[found, BODY_END] = start + size
        table[found, COUNT] = load_u32_be(data, start + AT_COUNT)
        table[found, PARTITION] = partition
        table[found, WANTED] = wanted
        table[found, BASE] = load_i64_be(data, start)
        table[found, LAST] = load_i64_be(data, start) + load_u32_be(data, start + AT_LAST_DELTA)
        table[found, TIME] = load_i64_be(data, start + (AT_MAX_TIME if attributes & APPEND_TIME_BIT else AT_FIRST_TIME))
        table[found, ATTRIBUTES] = attributes
        table[found, PRODUCER] = load_i64_be(data, start + AT_PRODUCER)
        table[found, CHECKSUM] = load_u32_be(data, start + AT_CHECKSUM)
        found += 1
        start += size
    return found


@kernel(_nrt=False, forceinline=True)
def read_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Return a zigzag varint and the position after it, which is past `end` if it does not end before there."""
    bits, shift = 0, 0
    while at < end and shift < 64:
        byte = load_u8(data, at)
        bits |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return ((bits >> 1) & 0x7FFF_FFFF_FFFF_FFFF) ^ -(bits & 1), at
        shift += 7
    return 0, end + 1


@kernel(_nrt=False, forceinline=True)
def header_at(data: Bytes, at: int, end: int) -> tuple[int, int, int, int]:
    """Where a header's name starts, its size, that of its value, and where it ends: past `end` if it is malformed."""
    name_size, name = read_varint(data, at, end)
    if not 0 <= name_size <= end - name:
        return 0, 0, 0, end + 1
    value_size, value = read_varint(data, name + name_size, end)
    return name, name_size, value_size, value + max(value_size, 0) if value_size <= end - value else end + 1


@kernel(_nrt=False, forceinline=True)
def _read_span(data: Bytes, at: int, end: int, spans: Integers, row: int) -> int:
    """Note where a key or value lies, and return the position after it, past `end` if its length lies."""
    size, at = read_varint(data, at, end)
    if size > end - at:
        return end + 1
    spans[row, START] = NULL if size < 0 else at
    at += max(size, 0)
    spans[row, END] = at
    return at


@kernel(_nrt=False)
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
) -> tuple[int, int]:
    """Fill the columns from `batches[batch:]` until they are full. Return the rows filled, and the batch reached.

    BODY and COUNT are advanced, so that the next call goes on where this one stopped. The rows are MALFORMED if the
    batch reached does not parse. The caller checks that each batch lies within `data`, and that the columns are
    equally long. Headers are passed on unparsed.
    """
    row, capacity = 0, len(offsets)
    while batch < len(batches):
        at, end, left = batches[batch, BODY], batches[batch, BODY_END], batches[batch, COUNT]
        partition, wanted = batches[batch, PARTITION], batches[batch, WANTED]
        base, time = batches[batch, BASE], batches[batch, TIME]
        own_times = not batches[batch, ATTRIBUTES] & APPEND_TIME_BIT
        while left > 0 and row < capacity:
            size, at = read_varint(data, at, end)
            if size < _MIN_RECORD_BYTES - 1 or size > end - at:
                return MALFORMED, batch
            record_end = at + size
            time_delta, at = read_varint(data, at + 1, record_end)
            offset_delta, at = read_varint(data, at, record_end)
            at = _read_span(data, at, record_end, keys, row)
            at = _read_span(data, at, record_end, values, row)
            if at >= record_end:
                return MALFORMED, batch
            headers[row, START], headers[row, END] = at, record_end
            partitions[row], offsets[row] = partition, base + offset_delta
            timestamps[row] = time + time_delta if own_times else time
            row += base + offset_delta >= wanted
            at, left = record_end, left - 1
        batches[batch, BODY], batches[batch, COUNT] = at, left
        if left > 0:
            break
        if at != end:
            return MALFORMED, batch
        batch += 1
    return row, batch


@kernel(_nrt=False, forceinline=True)
def varint_bytes(number: int) -> int:
    bits, size = np.uint64((number << 1) ^ (number >> 63)), 1
    while bits >= np.uint64(0x80):
        bits, size = bits >> np.uint64(7), size + 1
    return size


@kernel(_nrt=False, forceinline=True)
def write_varint(out: Bytes, at: int, number: int) -> int:
    bits = np.uint64((number << 1) ^ (number >> 63))
    while bits >= np.uint64(0x80):
        store_u8(out, at, int(bits & np.uint64(0x7F)) | 0x80)
        bits, at = bits >> np.uint64(7), at + 1
    store_u8(out, at, int(bits))
    return at + 1


@kernel(_nrt=False, forceinline=True)
def _size(spans: Integers, row: int) -> int:
    return NULL if spans[row, START] == NULL else spans[row, END] - spans[row, START]


@kernel(_nrt=False, forceinline=True)
def _write_sized(out: Bytes, at: int, data: Bytes, start: int, size: int) -> int:
    at = write_varint(out, at, size)
    if size > 0:
        copy_bytes(out, at, data, start, size)
    return at + max(size, 0)


@kernel(_nrt=False)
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
    head = at = records = first_time = max_time = 0
    target = source = next_target = NULL
    if count:
        head, at, records = built[count - 1, HEAD], built[count - 1, TAIL], built[count - 1, RECORDS]
        target, first_time, max_time = (
            built[count - 1, TARGET],
            built[count - 1, FIRST_TIME],
            built[count - 1, MAX_TIME],
        )
    while row < len(wanted):
        if not wanted[row]:
            row += 1
            continue
        if sources[row] != source:
            source, next_target = sources[row], sources[row] % partition_count
        key_size, value_size, header_size = _size(keys, row), _size(values, row), _size(headers, row)
        content = varint_bytes(key_size) + max(key_size, 0) + varint_bytes(value_size) + max(value_size, 0)
        content += header_size
        alone = HEADER_BYTES + varint_bytes(content + 3) + content + 3
        if alone > max_bytes or at + alone + MAX_FRAMING_BYTES > len(out) or count == len(built):
            return count, row, alone
        time = timestamps[row] if len(timestamps) and timestamps[row] >= 0 else now_ms
        if next_target != target or at - head + content + MAX_FRAMING_BYTES > full_bytes:
            head, at, records, target, first_time, max_time = at, at + HEADER_BYTES, 0, next_target, time, time
            built[count, HEAD], built[count, TARGET], built[count, FIRST_TIME] = head, target, time
            count += 1
        at = write_varint(out, at, 1 + varint_bytes(time - first_time) + varint_bytes(records) + content)
        store_u8(out, at, 0)
        at = write_varint(out, at + 1, time - first_time)
        at = write_varint(out, at, records)
        at = _write_sized(out, at, key_data, keys[row, START], key_size)
        at = _write_sized(out, at, value_data, values[row, START], value_size)
        if header_size == 1:
            store_u8(out, at, 0)
        else:
            copy_bytes(out, at, header_data, headers[row, START], header_size)
        at, records, max_time, row = at + header_size, records + 1, max(max_time, time), row + 1
        built[count - 1, TAIL], built[count - 1, RECORDS], built[count - 1, MAX_TIME] = at, records, max_time
    return count, row, 0
