"""The kernel that turns a block of Avro events into rows. It accepts or passes on, and never says why.

Positions work as in `kernels.varints`. Fields that are not wanted are still checked as the library checks them.
"""

import numpy as np
from numpy.typing import NDArray

from stream_cluster.features.decimals import MAX_BYTES
from stream_cluster.formats.avro.steps import FLOATS, MAP, RECORD, REST, SCALE, UNION, VARIABLE_DECIMAL, WIDTH
from stream_cluster.formats.binary.decimals import MAX_SCALE
from stream_cluster.formats.binary.scalars import ID_ROOM, Scalar, finish_event, store_floats, store_scalar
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
    SIZE,
    SYMBOL,
    TEXT,
    Program,
    find_step,
)
from stream_cluster.formats.rows.cells import start_row
from stream_cluster.formats.rows.plan import NO_NODE, Plan, child_of, see, start_block
from stream_cluster.formats.rows.vectors import Row
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_f32_le, load_f64_le, load_u8
from stream_cluster.kernels.text import UNRECOGNISED, text_end
from stream_cluster.kernels.varints import read_zigzag
from stream_cluster.limits import MAX_NESTING


@inlined
def _open_bytes(data: Bytes, at: int, end: int, width: int) -> tuple[int, int]:
    """Where the bytes start and end. Unless they have a `width`, their length comes first."""
    if not width:
        width, at = read_zigzag(data, at, end)
    return at, at + width if at >= 0 and 0 <= width <= end - at else UNRECOGNISED


@inlined
def _open_block(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The number of items in an array's or a map's next block, and where they start. No item is under a byte."""
    count, at = read_zigzag(data, at, end)
    if count < 0 and at >= 0:
        count, at = -count, read_zigzag(data, at, end)[1]
    return count, at if 0 <= count <= end - at else UNRECOGNISED


@inlined
def _read_scalar(steps: Integers, step: int, data: Bytes, at: int, end: int) -> Scalar:
    """The value's end is that of its bytes, whatever its kind."""
    kind, width = steps[np.uint64(step), KIND], steps[np.uint64(step), WIDTH]
    word, number, start, after = 0, 0.0, at, UNRECOGNISED
    if kind == TEXT:
        start, after = _open_bytes(data, at, end, 0)
        after = text_end(data, start, after - start) if after >= 0 else after
    elif kind == FLOAT:
        if width <= end - at:
            number, after = load_f64_le(data, at) if width == 8 else load_f32_le(data, at), at + width
    elif (kind == INTEGER) | (kind == SYMBOL):
        word, after = read_zigzag(data, at, end)
        if kind == SYMBOL and not 0 <= word < width:
            after = UNRECOGNISED
    elif kind == NULL:
        after = at
    elif kind == BOOLEAN:
        if at < end:
            word, after = load_u8(data, at), at + 1
    elif kind == REST:
        kind, after = BYTES, end
    elif (kind == BYTES) | (kind == DECIMAL) | (kind == VARIABLE_DECIMAL):
        word = steps[np.uint64(step), SCALE]
        if kind == VARIABLE_DECIMAL:
            kind = DECIMAL
            word, at = read_zigzag(data, at, end)
        if at >= 0 and -MAX_SCALE <= word <= MAX_SCALE:
            start, after = _open_bytes(data, at, end, width)
        if kind == DECIMAL and after - start > MAX_BYTES:
            after = UNRECOGNISED
    return kind, word, number, start, after


@inlined
def _read_floats(plan: Plan, data: Bytes, at: int, end: int, width: int, is_wanted: bool, row: Row) -> tuple[int, int]:
    """How many went into the row, and the array's end."""
    filled = 0
    while True:
        count, start = _open_block(data, at, end)
        if count == 0 or start < 0:
            return filled, start
        at = start + count * width
        if is_wanted and at <= end:
            filled = store_floats(plan, data, start, at, width, row, filled)
        if at > end or filled < 0:
            return 0, UNRECOGNISED


@entry
def decode_block(
    data: Bytes,
    spans: Integers,
    groups: Integers,
    entries: Integers,
    program: Program,
    plan: Plan,
    rows: NDArray[np.float64],
    status: NDArray[np.uint8],
    ids: Bytes,
    id_spans: Integers,
) -> int:
    """As `SchemaDeserializer` describes."""
    steps, stack, id_end = program.steps, program.stack, 0
    start_block(plan)
    for event in range(len(spans)):
        group, row = np.uint64(groups[event]), rows[event]
        step, at, end = entries[group, 0], spans[event, 0] + entries[group, 1], spans[event, 1]
        room: int = id_end + end - at + len(program.texts) + ID_ROOM
        if step and room > len(ids):
            return room
        start_row(plan, row)
        id_start = id_end
        tally = filled = met = depth = parent = left = index = 0
        is_whole = False

        # Each turn reads the value of `step`, and then finds the next. `left` counts those to come in `parent`, or in
        # its block, and `index` those that went before.
        while step:
            if steps[np.uint64(step), KIND] == UNION:
                branch, at = read_zigzag(data, at, end)
                if at < 0 or not 0 <= branch < steps[np.uint64(step), SIZE]:
                    break
                step = steps[np.uint64(step), FIRST] + branch
            kind, roles = steps[np.uint64(step), KIND], steps[np.uint64(step), ROLES]
            if roles & ~ITEM:
                if see(plan, steps[np.uint64(step), NODE], event):
                    break
                met |= roles
            if kind < FLOATS:
                value = _read_scalar(steps, step, data, at, end)
                at = value[4]
                if roles and at >= 0:
                    progress = tally, filled, id_end
                    tally, filled, id_end = store_scalar(plan, program, step, data, value, row, ids, progress)
            elif depth == MAX_NESTING:
                break
            elif kind == FLOATS:
                count, at = _read_floats(plan, data, at, end, steps[np.uint64(step), WIDTH], roles != 0, row)
                filled += count
            else:
                frame = stack[np.uint64(depth)]
                frame[0], frame[1], frame[2] = parent, left, index
                depth, parent, index = depth + 1, step, 0
                left = steps[np.uint64(step), SIZE] if kind == RECORD else 0

            while left == 0 and depth > 0 and at >= 0:
                if steps[np.uint64(parent), KIND] != RECORD:
                    left, at = _open_block(data, at, end)
                if left == 0:
                    depth -= 1
                    frame = stack[np.uint64(depth)]
                    parent, left, index = frame[0], frame[1], frame[2]
            if at < 0 or tally < 0:
                break
            if depth == 0:
                is_whole = at == end
                break
            kind, key = steps[np.uint64(parent), KIND], index
            left, index = left - 1, index + 1
            if kind == MAP:
                start, at = _open_bytes(data, at, end, 0)
                if at < 0 or text_end(data, start, at - start) < 0:
                    break
                key = steps[np.uint64(parent), NODE]
                key = key if key == NO_NODE else child_of(plan, key, data, start, at)
            step = steps[np.uint64(parent), FIRST] + key if kind == RECORD else find_step(steps, parent, key)

        status[event] = finish_event(plan, row, (tally, filled, id_end), met, is_whole, spans[event, 0] < 0)
        id_spans[event, 0], id_spans[event, 1] = id_start, id_end
    return id_end
