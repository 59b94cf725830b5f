"""Kernel helpers that put a value of any scalar kind into the row, and the id into a buffer as msgpack.

A value is its `kind` and whichever of these the kind has: a `word` (a decimal's is its scale), a `number`, and bytes
between `start` and `end`. Tallies are those of `rows.cells`.
"""

import math

import numpy as np

from stream_cluster.features.parsers import parse_unscaled
from stream_cluster.formats.binary.decimals import spell
from stream_cluster.formats.binary.steps import (
    BOOLEAN,
    BYTES,
    DECIMAL,
    FIRST,
    FLOAT,
    INTEGER,
    ITEM,
    KIND,
    NODE,
    NULL,
    ROLES,
    SCRATCH_SIZE,
    SIZE,
    SYMBOL,
    TEXT,
    UNSIGNED,
    Program,
    find_step,
)
from stream_cluster.formats.events import OK, TOMBSTONE
from stream_cluster.formats.msgpack.encoder import put_copy, put_float, put_integer
from stream_cluster.formats.msgpack.scanner import BIN8, FALSE, FIXSTR, STR8, UINT64
from stream_cluster.formats.rows.cells import (
    REFUSED,
    finish_row,
    store_boolean,
    store_bytes,
    store_float,
    store_integer,
    store_null,
    store_number,
    store_text,
)
from stream_cluster.formats.rows.plan import FOUND_VECTOR, ID, NUMBER, Plan
from stream_cluster.formats.rows.vectors import Row, is_usable, read_floats
from stream_cluster.kernels.decorators import inlined
from stream_cluster.kernels.memory import Bytes, store_i64_be, store_u8, store_u16_be, store_u32_be

Scalar = tuple[int, int, float, int, int]  # kind, word, number, start, end
Progress = tuple[int, int, int]  # The tally, how many of the vector's items are in the row, and where the ids end.

ID_ROOM = 64  # More than an id takes beside its bytes, counting what is written past its end.


@inlined
def store_scalar(
    plan: Plan, program: Program, step: int, data: Bytes, value: Scalar, row: Row, ids: Bytes, progress: Progress
) -> Progress:
    """For a step that has roles. The caller checks that text is UTF-8, and that `ids` has room."""
    kind, word, number, start, end = value
    tally, filled, id_end = progress
    steps, texts = program.steps, program.texts
    node, roles = steps[np.uint64(step), NODE], steps[np.uint64(step), ROLES]
    if kind == INTEGER:
        number = float(word)
    elif kind == UNSIGNED:
        number = float(np.uint64(word))
    elif kind == DECIMAL and roles & (NUMBER | ITEM):
        number = parse_unscaled(data, start, end, word)
    is_number = (kind == FLOAT) | (kind == INTEGER) | (kind == UNSIGNED) | (kind == DECIMAL)
    if roles == ITEM:
        number = number if is_number else math.nan if kind == NULL else math.inf
        if filled == plan.numeric or not is_usable(number, plan.may_lack):
            return REFUSED, filled, id_end
        row[np.uint64(filled)] = number
        return tally, filled + 1, id_end
    if is_number and roles & NUMBER:
        tally += store_number(plan, node, number, row)
        if not roles & ID:
            return tally, filled, id_end
        roles = ID

    if kind == SYMBOL:
        symbol = np.uint64(find_step(steps, step, word))
        if steps[symbol, KIND] != SYMBOL:
            return REFUSED, filled, id_end
        kind, data, start, end = TEXT, texts, steps[symbol, FIRST], steps[symbol, FIRST] + steps[symbol, SIZE]
    elif kind == DECIMAL:
        start = spell(data, start, end, word, texts)
        if start < 0:
            return REFUSED, filled, id_end
        kind, data, end = TEXT, texts, SCRATCH_SIZE
    if roles & ID:
        id_end = _put_id(ids, id_end, data, (kind, word, number, start, end))
    if roles != ID:
        tally += _store(plan, node, data, (kind, word, number, start, end), row)
    return tally, filled, id_end


@inlined
def store_floats(plan: Plan, data: Bytes, start: int, end: int, item_size: int, row: Row, filled: int) -> int:
    """Add little-endian floats to the `filled` items of the vector. Returns how many it has then, or -1."""
    count = end - start >> 3 if item_size == 8 else end - start >> 2
    if filled + count <= plan.numeric and read_floats(data, start, row, filled, count, item_size, plan.may_lack):
        return filled + count
    return -1


@inlined
def finish_event(plan: Plan, row: Row, progress: Progress, met: int, is_whole: bool, is_tombstone: bool) -> int:
    """The event's status, as from `finish_row`."""
    tally, filled, _ = progress
    if filled:
        tally += FOUND_VECTOR if filled == plan.numeric else REFUSED
    status = finish_row(plan, row, tally if is_whole else REFUSED, met)
    return TOMBSTONE if status != OK and is_tombstone else status


@inlined
def _store(plan: Plan, node: int, data: Bytes, value: Scalar, row: Row) -> int:
    kind, word, number, start, end = value
    if kind == TEXT:
        return store_text(plan, node, data, start, end, row)
    if kind == NULL:
        return store_null(plan, node)
    if kind == BOOLEAN:
        return store_boolean(plan, node, word != 0, row)
    if kind == BYTES:
        return store_bytes(plan, node, data, start, end, row)
    if kind == INTEGER:
        return store_integer(plan, node, word, row)
    return store_float(plan, node, number, row)


@inlined
def _put_id(out: Bytes, at: int, data: Bytes, value: Scalar) -> int:
    kind, word, number, start, end = value
    if (kind == TEXT) | (kind == BYTES):
        at = _put_length(out, at, STR8 if kind == TEXT else BIN8, end - start)
        return put_copy(out, at, data, start, end - start) if start < end else at
    if kind == INTEGER:
        return put_integer(out, at, word)
    if kind == FLOAT:
        return put_float(out, at, number)
    if kind == UNSIGNED:
        store_u8(out, at, UINT64)
        store_i64_be(out, at + 1, word)
        return at + 9
    store_u8(out, at, FALSE + (word != 0))
    return at + (kind == BOOLEAN)


@inlined
def _put_length(out: Bytes, at: int, tag: int, length: int) -> int:
    """`tag` is that for a length of one byte. Those for two and four follow it."""
    if length < 32 and tag == STR8:
        store_u8(out, at, FIXSTR + length)
        return at + 1
    if length < 1 << 8:
        store_u16_be(out, at, tag << 8 | length)
        return at + 2
    if length < 1 << 16:
        store_u8(out, at, tag + 1)
        store_u16_be(out, at + 1, length)
        return at + 3
    store_u8(out, at, tag + 2)
    store_u32_be(out, at + 1, length)
    return at + 5
