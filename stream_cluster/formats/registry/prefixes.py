"""Sorts the values of a block by the prefix that names their schema, so that Python sees each prefix only once."""

from typing import NamedTuple

import numpy as np

from stream_cluster.features.codes import GOLDEN
from stream_cluster.formats.deserializer import MAX_PARSED_BYTES, PREFIX_SIZE
from stream_cluster.formats.registry.wire import FROM_HEADERS, HEADERS_AT
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_u8, load_u32_be
from stream_cluster.kernels.text import is_same_text, word_at
from stream_cluster.kernels.varints import read_varint

_FROM_HEADERS = int.from_bytes(FROM_HEADERS)
_FEW_SLOTS = 64


class Groups(NamedTuple):
    prefixes: list[bytes]  # The first is empty, for the values that name no schema or can't be read.
    of_value: Integers  # Each value's place among them.


def group_by_prefix(data: Bytes, values: Integers, *, with_indexes: bool) -> Groups:
    """`with_indexes`, Confluent's prefix takes in Protobuf's message indexes, if they are whole."""
    values, of_value, slots = np.ascontiguousarray(values), np.empty(len(values), np.int64), _FEW_SLOTS
    while True:
        spans = np.zeros((slots // 2, 2), np.int64)
        if count := _group(data, values, with_indexes, np.zeros(slots, np.int64), spans, of_value):
            return Groups([data[start:end].tobytes() for start, end in spans[:count].tolist()], of_value)
        slots *= 16


@inlined
def _prefix_end(data: Bytes, start: int, end: int, with_indexes: bool) -> int:
    if start < 0 or end > len(data) or not PREFIX_SIZE <= end - start <= MAX_PARSED_BYTES:
        return start
    if load_u8(data, start):
        if end - start < HEADERS_AT or load_u8(data, start) << 32 | load_u32_be(data, start + 1) != _FROM_HEADERS:
            return start
        return min(start + HEADERS_AT + load_u32_be(data, start + PREFIX_SIZE), end)
    if not with_indexes:
        return start + PREFIX_SIZE
    twice_left, at = read_varint(data, start + PREFIX_SIZE, end)
    while twice_left > 0 and at >= 0:
        twice_left, at = twice_left - 2, read_varint(data, at, end)[1]
    return max(at, start + PREFIX_SIZE)


@entry
def _group(
    data: Bytes, values: Integers, with_indexes: bool, slots: Integers, spans: Integers, groups: Integers
) -> int:
    """Overwrite `groups` (n,), and `spans` with a prefix of each. Returns their number, or 0 if `spans` is too short.

    `slots` is a hash table of zeros, whose size is a power of two above that of `spans`.
    """
    count, group, size, word = 1, 0, 0, 0
    for value in range(len(values)):
        start = values[value, 0]
        end = _prefix_end(data, start, values[value, 1], with_indexes)
        if end - start == size <= 8 and word_at(data, start, end) == word:  # As a rule it is like the one before.
            groups[value] = group
            continue
        size, word = end - start, word_at(data, start, end)
        if size == 0:
            group = 0
        elif not is_same_text(data, start, end, data, spans[np.uint64(group), 0], spans[np.uint64(group), 1]):
            slot = 0
            for at in range(start, end, 8):
                slot = (slot ^ word_at(data, at, end)) * GOLDEN
                slot ^= slot >> 32
            slot = slot * GOLDEN >> 32
            while True:
                group = slots[slot & len(slots) - 1]
                if not group or is_same_text(data, start, end, data, spans[group, 0], spans[group, 1]):
                    break
                slot += 1
            if not group:
                if count == len(spans):
                    return 0
                group, count = count, count + 1
                slots[slot & len(slots) - 1], spans[group, 0], spans[group, 1] = group, start, end
        groups[value] = group
    return count
