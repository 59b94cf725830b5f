"""The kernel that turns a block of msgpack events into rows. It accepts or passes on, and never says why."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_cluster.features.hashes import bucket_from, hash_integer, hash_text
from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE
from stream_cluster.formats.layout import (
    CATEGORY,
    COLUMN,
    EVENT,
    FALSE_BUCKET,
    HASH_STATE,
    ID,
    NO_NODE,
    NUMBER,
    PARENT,
    ROLES,
    ROOT,
    SEEN,
    TOWARDS_ROOT,
    TRUE_BUCKET,
    VECTOR,
    child_of,
)
from stream_cluster.formats.msgpack.intrinsics import Row
from stream_cluster.formats.msgpack.numbers import is_usable, parse_decimal, read_array, read_binary, read_number
from stream_cluster.formats.msgpack.scanner import (
    BIN8,
    BIN32,
    FALSE,
    FLOAT64,
    NIL,
    TRUE,
    UINT64,
    UNRECOGNISED,
    is_array,
    is_map,
    is_text,
    open_container,
    open_text,
    read_integer,
    skip_nested,
    skip_scalar,
    text_end,
)
from stream_cluster.kernels.decorators import entry, helper, inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_u8
from stream_cluster.limits import MAX_NESTING

PASSED_ON = REJECTED  # Until `fields` has had its say.

_VECTOR_FOUND = 1 << 32  # Beside the count of other fields found.
_FINISHED = 1 << 32  # Beside the roles met.


@inlined
def _read_named(data: Bytes, at: int, end: int, tag: int) -> tuple[float, int]:
    """A named field may hold a boolean or a text too."""
    if tag != FLOAT64:
        if tag & 0xFE == FALSE:
            return float(tag - FALSE), at + 1
        if is_text(tag):
            length, start = open_text(data, at, end, tag)
            if start < 0:
                return 0.0, UNRECOGNISED
            return parse_decimal(data, start, start + length), start + length
    return read_number(data, at, end, tag)


@helper
def _count_category(data: Bytes, at: int, end: int, node: Integers, row: Row, numeric: int) -> int:
    tag = load_u8(data, at)
    if tag & 0xFE == FALSE:
        row[numeric + node[TRUE_BUCKET if tag == TRUE else FALSE_BUCKET]] += 1
        return at + 1
    if is_text(tag):
        length, start = open_text(data, at, end, tag)
        at = text_end(data, start, length)
        if at < 0:
            return UNRECOGNISED
        state = hash_text(node[HASH_STATE], data, start, at)
    else:
        value, at = read_integer(data, at, end, tag)
        if at < 0 or (value < 0 and (tag == UINT64 or value < -(2**62))):
            return UNRECOGNISED
        state = hash_integer(node[HASH_STATE], value)
    row[numeric + bucket_from(state, len(row) - numeric)] += 1
    return at


@entry
def decode_block(
    data: Bytes,
    spans: Integers,
    nodes: Integers,
    edges: Integers,
    keys: Bytes,
    numeric: int,
    fields: int,
    item_size: int,
    may_lack: bool,
    stack: Integers,
    rows: NDArray[np.float64],
    id_spans: Integers,
    status: NDArray[np.uint8],
) -> int:
    """Decode the events at `spans`, (n, 2), and return how many were passed on.

    `nodes`, `edges` and `keys` are a `Graph`'s. `fields` counts the vector or the named fields, and the categorical
    ones. Overwrites `rows` (n, dimensions), `id_spans` (n, 2), `status` (n,) and `stack` (MAX_NESTING,), whose shapes
    the caller checks. A span that lies outside `data` is passed on.
    """
    passed_on, has_vector = 0, False
    for node in range(len(nodes)):
        nodes[node, SEEN] = -1
        has_vector |= nodes[node, ROLES] & VECTOR != 0
    for event in range(len(spans)):
        start, end, row = spans[event, 0], spans[event, 1], rows[event]
        if may_lack and not has_vector:
            for column in range(numeric):
                row[column] = math.nan
        for column in range(max(numeric, 0), len(row)):
            row[column] = 0
        at = start if end <= len(data) else UNRECOGNISED
        id_start = id_end = found = met = nulls = depth = left = 0
        node = parent = EVENT

        # Each turn reads the value of `node`, and then the next key. `left` counts the pairs to come in `parent`.
        while 0 <= at < end:
            tag, roles = load_u8(data, at), 0
            if node != NO_NODE:
                this = nodes[np.uint64(node)]
                if this[SEEN] == event:
                    break
                this[SEEN], roles = event, this[ROLES]
                met |= roles
            after = at
            if roles & ID or not roles:
                if is_map(tag) | is_array(tag):
                    after = skip_nested(data, at, end, depth, stack)
                else:
                    after = skip_scalar(data, at, end, tag)
                if roles:
                    id_start, id_end = at, after
            if roles & ~ID == 0 or after < 0:
                at = after
            elif roles & NUMBER:
                value, at = _read_named(data, at, end, tag)
                if not is_usable(value, may_lack):
                    break
                row[np.uint64(nodes[np.uint64(node), COLUMN])] = value
                found += 1
            elif roles & PARENT and is_map(tag):
                if depth == MAX_NESTING or roles & CATEGORY:
                    break
                stack[np.uint64(depth)] = left << 32 | parent
                depth, parent = depth + 1, node
                left, at = open_container(data, at, end, tag)
            elif tag == NIL:
                nulls |= roles
                at += 1
            elif roles & CATEGORY:
                at = _count_category(data, at, end, nodes[node], row, numeric)
                found += 1
            elif roles & VECTOR and depth < MAX_NESTING:
                if is_array(tag):
                    at = read_array(data, at, end, tag, row, numeric, may_lack)
                elif BIN8 <= tag <= BIN32:
                    at = read_binary(data, at, end, row, numeric, item_size, may_lack)
                else:
                    break
                found += _VECTOR_FOUND
            else:
                break

            while left == 0 and depth > 0:
                depth -= 1
                left, parent = stack[np.uint64(depth)] >> 32, stack[np.uint64(depth)] & 0xFFFFFFFF
            if left == 0:
                met |= _FINISHED
                break
            if at < 0 or at >= end:
                break
            left -= 1
            tag, node = load_u8(data, at), NO_NODE
            if is_text(tag):
                length, key = open_text(data, at, end, tag)
                if key < 0:
                    break
                node = child_of(parent, data, key, key + length, edges, keys)
                at = text_end(data, key, length) if node == NO_NODE else key + length
            else:
                at = skip_scalar(data, at, end, tag)

        verdict = TOMBSTONE if start < 0 else PASSED_ON
        if met & _FINISHED and at == end:
            is_complete = may_lack or found % _VECTOR_FOUND + has_vector == fields
            if nulls & ROOT or (nulls & TOWARDS_ROOT and not met & ROOT):
                verdict = TOMBSTONE
            elif met & ROOT and (found >= _VECTOR_FOUND) == has_vector and is_complete:
                verdict = OK
        if verdict != OK:
            id_start = id_end = 0
            for column in range(len(row)):
                row[column] = 0
            passed_on += verdict == PASSED_ON
        id_spans[event, 0], id_spans[event, 1], status[event] = id_start, id_end, verdict
    return passed_on
