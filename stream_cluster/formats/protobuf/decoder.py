"""The kernel that turns a block of Protobuf events into rows. It accepts or passes on, and never says why.

Positions work as in `kernels.varints`. Fields that are not wanted are still checked as the library checks them, and a
wanted one that comes twice is left to the library, which knows how to merge.
"""

import numpy as np
from numpy.typing import NDArray

from stream_cluster.features.decimals import MAX_BYTES
from stream_cluster.formats.binary.decimals import MAX_SCALE
from stream_cluster.formats.binary.scalars import ID_ROOM, Scalar, finish_event, store_floats, store_scalar
from stream_cluster.formats.binary.steps import (
    DECIMAL,
    FIRST,
    FLOAT,
    INTEGER,
    ITEM,
    KIND,
    NO_STEP,
    NODE,
    ROLES,
    SIZE,
    SYMBOL,
    TEXT,
    UNKNOWN,
    UNSIGNED,
    Program,
    find_step,
)
from stream_cluster.formats.protobuf.layout import (
    ABSENT_KIND,
    ABSENT_WORD,
    COUNT,
    FIXED32,
    FIXED64,
    FLOAT32,
    INT32,
    IS_REPEATED,
    IS_UNSURE,
    LIST,
    MAP,
    MESSAGE,
    MET,
    NEXT_WANTED,
    ONEOF,
    SINT32,
    SINT64,
    SIZED,
    UINT32,
    UNDECLARED,
    VARINT,
    WANTED,
    WIRE,
    WRAPPER,
)
from stream_cluster.formats.rows.cells import start_row
from stream_cluster.formats.rows.plan import NO_NODE, Plan, child_of, see, start_block, was_seen
from stream_cluster.kernels.decorators import entry, helper, inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_i64_le, load_u8, load_u16_le
from stream_cluster.kernels.text import UNRECOGNISED, text_end
from stream_cluster.kernels.varints import from_zigzag, read_varint
from stream_cluster.limits import MAX_NESTING

_LOW_HALF = (1 << 32) - 1
_KEY_TAG = 1 << 3 | SIZED
_DEEPEST = MAX_NESTING // 2 - 1  # A repeated message is two levels of an event.


@inlined
def _read_short(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A tag or a length, which the library takes in up to five bytes."""
    word, after = read_varint(data, at, end)
    return word, after if after - at <= 5 and word <= _LOW_HALF else UNRECOGNISED


@inlined
def _read_raw(data: Bytes, at: int, end: int, wire: int) -> tuple[int, int, int]:
    """A value's bits, or else its length, and where its content starts and ends."""
    if wire == SIZED:
        length, start = _read_short(data, at, end)
        return length, start, start + length if start >= 0 and length <= end - start else UNRECOGNISED
    if wire == VARINT:
        word, after = read_varint(data, at, end)
        return word, at, after
    if wire == FIXED64 and end - at >= 8:
        return load_i64_le(data, at), at, at + 8
    if wire == FIXED32 and end - at >= 4:
        return load_u16_le(data, at) | load_u16_le(data, at + 2) << 16, at, at + 4
    return 0, at, UNRECOGNISED


@helper
def _open_decimal(data: Bytes, at: int, end: int, value_tag: int, scale_tag: int) -> tuple[int, int, int]:
    """Its scale, and where its integer starts and ends."""
    scale = first = last = 0
    while at < end:
        tag, at = _read_short(data, at, end)
        if at < 0 or tag < 8 or (tag != value_tag and tag & 7 != VARINT):
            return 0, 0, UNRECOGNISED
        word, start, at = _read_raw(data, at, end, tag & 7)
        if at < 0:
            return 0, 0, UNRECOGNISED
        if tag == value_tag:
            first, last = start, at
        elif tag == scale_tag:
            scale = word << 32 >> 32
    return scale, first, last if abs(scale) <= MAX_SCALE and last - first <= MAX_BYTES else UNRECOGNISED


@inlined
def _as_scalar(kind: int, word: int, start: int, end: int) -> Scalar:
    number = 0.0
    if kind == FLOAT:
        number = np.int64(word).view(np.float64)
    elif kind == FLOAT32:
        kind, number = FLOAT, np.float64(np.int32(word).view(np.float32))
    elif (kind == INT32) | (kind == SYMBOL):
        kind, word = INTEGER if kind == INT32 else kind, word << 32 >> 32
    elif kind == UINT32:
        kind, word = INTEGER, word & _LOW_HALF
    elif (kind == SINT32) | (kind == SINT64):
        kind, word = INTEGER, from_zigzag(word & _LOW_HALF if kind == SINT32 else word)
    elif kind == UNSIGNED and word >= 0:
        kind = INTEGER
    return kind, word, number, start, end


@inlined
def _is_zero(value: Scalar) -> bool:
    kind, word, number, _, _ = value
    return number == 0 if kind == FLOAT else word == 0 and kind != SYMBOL


@inlined
def _open_entry(plan: Plan, parent: int, data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The node to which the key of a map's entry leads, and where the key ends."""
    if at == end or load_u8(data, at) != _KEY_TAG:
        return NO_NODE, UNRECOGNISED
    length, start, at = _read_raw(data, at + 1, end, SIZED)
    if at < 0 or text_end(data, start, length) < 0:
        return NO_NODE, UNRECOGNISED
    return child_of(plan, parent, data, start, at), at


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
        message, at, end = entries[group, 0], spans[event, 0] + entries[group, 1], spans[event, 1]
        room: int = id_end + end - at + len(program.texts) + ID_ROOM
        if message and room > len(ids):
            return room
        start_row(plan, row)
        id_start, met, absent = id_end, steps[np.uint64(message), MET], steps[np.uint64(message), WANTED]
        tally = filled = depth = oneofs = packed = message_end = 0
        is_whole = False

        # Each turn takes one value up to `end`: a field of `message`, or an item of its `packed` field. After the last
        # come its wanted fields that were `absent`.
        while message and tally >= 0:
            if at < end:
                step, wire = packed, steps[np.uint64(packed), WIRE]
                if not packed:
                    tag, at = _read_short(data, at, end)
                    if at < 0 or tag < 8:
                        break
                    step, wire = find_step(steps, message, tag >> 3), tag & 7
                word, start, at = _read_raw(data, at, end, wire)
                kind, declared = steps[np.uint64(step), KIND], steps[np.uint64(step), WIRE]
                if at < 0 or oneofs & steps[np.uint64(step), ONEOF]:
                    break
                oneofs |= steps[np.uint64(step), ONEOF]
                if wire != declared:
                    if kind == UNDECLARED:
                        continue
                    if wire != SIZED or not steps[np.uint64(step), IS_REPEATED]:
                        break
                    width, roles = 8 if declared == FIXED64 else 4, steps[np.uint64(step), ROLES]
                    if declared != VARINT and word & (width - 1):
                        break
                    if roles == ITEM and (kind == FLOAT) | (kind == FLOAT32):
                        filled = store_floats(plan, data, start, at, width, row, filled)
                        if filled < 0:
                            break
                    elif roles or declared == VARINT:
                        packed, message_end, at, end = step, end, start, at
                    continue
                if kind == LIST:
                    index = steps[np.uint64(step), COUNT] if see(plan, steps[np.uint64(step), NODE], event) else 0
                    steps[np.uint64(step), COUNT] = index + 1
                    step = find_step(steps, step, index)
                    kind = steps[np.uint64(step), KIND]
                elif kind == MAP:
                    node, start = _open_entry(plan, steps[np.uint64(step), NODE], data, start, at)
                    if start < 0 or (node != NO_NODE and was_seen(plan, node, event)):
                        break
                    step, kind = find_step(steps, step, node), MESSAGE
                if kind == TEXT and text_end(data, start, word) < 0:
                    break
            elif packed:
                packed, end = NO_STEP, message_end
                continue
            else:
                while absent and was_seen(plan, steps[np.uint64(absent), NODE], event):
                    absent = steps[np.uint64(absent), NEXT_WANTED]
                if not absent:
                    if depth == 0:
                        is_whole = True
                        break
                    depth -= 1
                    frame = stack[np.uint64(depth)]
                    message, end, oneofs = frame[0], frame[1], frame[2]
                    absent = steps[np.uint64(message), WANTED]
                    continue
                step, start = absent, at
                kind, word = steps[np.uint64(step), ABSENT_KIND], steps[np.uint64(step), ABSENT_WORD]

            roles, after = steps[np.uint64(step), ROLES], at
            if kind == DECIMAL:
                tags = steps[np.uint64(step), FIRST], steps[np.uint64(step), SIZE]
                word, start, after = _open_decimal(data, start, at, tags[0], tags[1])
            if kind == UNKNOWN or after < 0:
                break
            if roles & ~ITEM and kind != WRAPPER:
                if see(plan, steps[np.uint64(step), NODE], event):
                    break
                met |= roles
            if kind >= MESSAGE:
                if depth == _DEEPEST:
                    break
                frame = stack[np.uint64(depth)]
                frame[0], frame[1], frame[2] = message, end, oneofs
                depth, message, at, end, oneofs = depth + 1, step, start, at, 0
                met, absent = met | steps[np.uint64(step), MET], steps[np.uint64(step), WANTED]
            elif roles:
                value, progress = _as_scalar(kind, word, start, after), (tally, filled, id_end)
                if steps[np.uint64(step), IS_UNSURE] and _is_zero(value):
                    break
                tally, filled, id_end = store_scalar(plan, program, step, data, value, row, ids, progress)

        status[event] = finish_event(plan, row, (tally, filled, id_end), met, is_whole, spans[event, 0] < 0)
        id_spans[event, 0], id_spans[event, 1] = id_start, id_end
    return id_end
