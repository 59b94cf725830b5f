"""The kernel that turns a block of msgpack events into rows. It accepts or passes on, and never says why."""

import numpy as np
from numpy.typing import NDArray

from stream_cluster.formats.events import OK, TOMBSTONE
from stream_cluster.formats.msgpack.numbers import read_array, read_number
from stream_cluster.formats.msgpack.scanner import (
    BIN8,
    BIN32,
    FALSE,
    FLOAT32,
    FLOAT64,
    NIL,
    TRUE,
    UINT64,
    is_array,
    is_cut_short,
    is_map,
    is_number,
    is_text,
    open_container,
    open_text,
    read_integer,
    read_length,
    skip_nested,
    skip_scalar,
)
from stream_cluster.formats.rows.cells import (
    CUT_SHORT,
    PASSED_ON,
    REFUSED,
    finish_row,
    roles_of,
    start_row,
    store_boolean,
    store_bytes,
    store_float,
    store_integer,
    store_null,
    store_number,
    store_text,
)
from stream_cluster.formats.rows.plan import (
    CATEGORY,
    EVENT,
    FOUND_VECTOR,
    ID,
    INDEXED,
    NO_NODE,
    NUMBER,
    PARENT,
    VECTOR,
    Plan,
    child_of,
    item_of,
    see,
    start_block,
)
from stream_cluster.formats.rows.vectors import Row
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_u8
from stream_cluster.kernels.text import UNRECOGNISED, text_end
from stream_cluster.limits import MAX_NESTING

_IN_MAP = -1


@inlined
def _store_scalar(plan: Plan, node: int, data: Bytes, at: int, end: int, tag: int, row: Row) -> tuple[int, int]:
    """What the value adds to the tally, and where it ends."""
    if tag & 0xFE == FLOAT32:
        number, at = read_number(data, at, end, tag)
        return store_float(plan, node, number, row), at
    if is_text(tag):
        length, start = open_text(data, at, end, tag)
        return (store_text(plan, node, data, start, start + length, row) if start >= 0 else REFUSED), start + length
    if tag == NIL:
        return store_null(plan, node), at + 1
    if tag & 0xFE == FALSE:
        return store_boolean(plan, node, tag == TRUE, row), at + 1
    if BIN8 <= tag <= BIN32:
        length, start = read_length(data, at, end, 1 << (tag - BIN8))
        return (store_bytes(plan, node, data, start, start + length, row) if start >= 0 else REFUSED), start + length
    value, at = read_integer(data, at, end, tag)
    if (value < 0) & (tag == UINT64):
        return store_float(plan, node, float(np.uint64(value)), row), at
    return store_integer(plan, node, value, row), at


@entry
def decode_block(
    data: Bytes,
    spans: Integers,
    plan: Plan,
    rows: NDArray[np.float64],
    id_spans: Integers,
    status: NDArray[np.uint8],
) -> int:
    """Decode the events at `spans`, (n, 2), and return how many were passed on.

    Overwrites `rows` (n, dimensions), `id_spans` (n, 2) and `status` (n,), whose shapes the caller checks. A span that
    lies outside `data` is passed on.
    """
    passed_on, stack = 0, plan.stack
    start_block(plan)
    for event in range(len(spans)):
        start, end, row = spans[event, 0], spans[event, 1], rows[event]
        start_row(plan, row)
        at = start if end <= len(data) else UNRECOGNISED
        id_start = id_end = tally = met = depth = left = 0
        node = parent = EVENT
        index, is_finished = _IN_MAP, False

        # Each turn reads the value of `node`, and then finds the next. `left` counts those to come in `parent`, and
        # `index` those that went before, if it is an array.
        while 0 <= at < end:
            tag, roles = load_u8(data, at), 0
            if node != NO_NODE:
                if see(plan, node, event):
                    break
                roles = roles_of(plan, node)
                met |= roles
            after = at
            if roles & ID or not roles:
                if is_map(tag) | is_array(tag):
                    after = skip_nested(data, at, end, depth, stack)
                else:
                    after = skip_scalar(data, at, end, tag)
                if roles:
                    id_start, id_end = at, after
            if roles & NUMBER and (tag == FLOAT64 or is_number(tag)):  # The commonest case goes first.
                number, at = read_number(data, at, end, tag)
                tally += store_number(plan, node, number, row)
            elif roles & ~ID == 0 or after < 0:
                at = after
            elif not is_map(tag) | is_array(tag):
                found, at = _store_scalar(plan, node, data, at, end, tag, row)
                tally += found
            elif depth == MAX_NESTING or roles & (NUMBER | CATEGORY):
                break
            elif roles & PARENT if is_map(tag) else roles & (INDEXED | VECTOR) == INDEXED:
                stack[np.uint64(depth)], stack[np.uint64(MAX_NESTING + depth)] = left << 32 | parent, index
                depth, parent, index = depth + 1, node, _IN_MAP if is_map(tag) else 0
                left, at = open_container(data, at, end, tag)
            elif is_array(tag) and roles & (INDEXED | VECTOR) == VECTOR:
                at = read_array(data, at, end, tag, row, plan.numeric, plan.may_lack)
                tally += FOUND_VECTOR
            else:
                break

            while left == 0 and depth > 0:
                depth -= 1
                left, parent = stack[np.uint64(depth)] >> 32, stack[np.uint64(depth)] & 0xFFFFFFFF
                index = stack[np.uint64(MAX_NESTING + depth)]
            if left == 0:
                is_finished = at == end
                break
            if at < 0 or at >= end:
                break
            left -= 1
            tag, node = load_u8(data, at), NO_NODE
            if index != _IN_MAP:
                node, index = item_of(plan, parent, index), index + 1
            elif is_text(tag):
                length, key = open_text(data, at, end, tag)
                if key < 0:
                    break
                node = child_of(plan, parent, data, key, key + length)
                at = text_end(data, key, length) if node == NO_NODE else key + length
            else:
                at = skip_scalar(data, at, end, tag)

        verdict = finish_row(plan, row, tally if is_finished else REFUSED, met)
        if verdict != OK:
            verdict = TOMBSTONE if start < 0 else verdict
            id_start = id_end = 0
            passed_on += verdict == PASSED_ON
            if verdict == PASSED_ON and start < end <= len(data) and is_cut_short(data, start, end):
                verdict = CUT_SHORT
        id_spans[event, 0], id_spans[event, 1], status[event] = id_start, id_end, verdict
    return passed_on
