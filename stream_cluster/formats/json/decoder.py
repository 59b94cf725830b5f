"""The kernel that turns a block of JSON events into rows. It accepts or passes on, and never says why.

Each event is copied to a page of its own, so that nothing can reach into its neighbour. `scan` checks its grammar
there, so the code that then picks the plan's fields can take it for valid.
"""

import math
from codecs import BOM_UTF8

import numpy as np
from numpy.typing import NDArray

from stream_cluster.features.parsers import parse_decimal
from stream_cluster.formats.events import OK, TOMBSTONE
from stream_cluster.formats.json.envelopes import NO_SCALE, UNKNOWN, Heads
from stream_cluster.formats.json.intrinsics import CHUNK
from stream_cluster.formats.json.numbers import gather_number, round_numbers
from stream_cluster.formats.json.scalars import (
    FALSE,
    MINUS,
    NAN,
    NINE,
    NULL,
    TRUE,
    digits_end,
    unescape,
    word_for,
    word_of,
)
from stream_cluster.formats.json.scanner import (
    COMMA,
    CURLY,
    INVALID,
    OPEN_OBJECT,
    QUOTE,
    SPACE,
    START,
    VALID_BUT_FOR_NAN,
    Page,
    capacity,
    next_bit,
    scan,
)
from stream_cluster.formats.rows.cells import (
    PASSED_ON,
    REFUSED,
    finish_row,
    roles_of,
    start_row,
    store_boolean,
    store_decimal,
    store_float,
    store_null,
    store_text,
)
from stream_cluster.formats.rows.plan import (
    CATEGORY,
    COLUMN,
    EVENT,
    FOUND_VECTOR,
    ID,
    INDEXED,
    NO_NODE,
    NUMBER,
    PARENT,
    SEEN,
    VECTOR,
    Plan,
    child_of,
    item_of,
)
from stream_cluster.formats.rows.vectors import Row, decode_base64
from stream_cluster.kernels.decorators import entry, helper, inlined
from stream_cluster.kernels.memory import Bytes, Integers, copy_bytes, load_u8, store_i64_le, store_u8
from stream_cluster.kernels.text import word_at
from stream_cluster.limits import MAX_NESTING

_IN_OBJECT = -1
_CLOSE_OBJECT = ord("}")
_EIGHT_SPACES = int.from_bytes(b" " * 8)
_MARK, _MARK_SIZE = int.from_bytes(BOM_UTF8, "little"), len(BOM_UTF8)
_SCHEMA, _SCALE, _VALUE = map(word_for, (b"schema", b'"scale"', b'"value"'))
_EXACT_INTEGERS, _LARGEST_SCALE = 2.0**53, 999


@inlined
def _skip_spaces(text: Bytes, at: int) -> int:
    while load_u8(text, at) <= SPACE:
        at += 1
    return at


@inlined
def _after_separator(text: Bytes, at: int) -> int:
    return _skip_spaces(text, _skip_spaces(text, at) + 1)


@inlined
def _open_string(page: Page, at: int, end: int, backslash: int) -> tuple[int, int]:
    """Undo the escapes from `at` to `end`. Returns the new end, and a new `backslash`, before which there is none."""
    if backslash < end:
        backslash = next_bit(page.backslashes, at)
        if backslash < end:
            end = unescape(page.text, at, end)
    return end, backslash


@helper
def _gather_vector(plan: Plan, page: Page, at: int, row: Row) -> int:
    """Return how many numbers the array has beside its gaps, or -1 unless it is a vector of the plan's length."""
    text, closer, count = page.text, page.closers[at], 0
    for column in range(plan.numeric):
        at = _skip_spaces(text, at + 1)
        end = next_bit(page.ends, at)
        if at == closer or end > closer:
            return -1
        if load_u8(text, at) <= NINE:
            gather_number(text, at, end, column, page.numbers[np.uint64(count)])
            count += 1
        elif plan.may_lack and (word_of(text, at, end) == NULL or word_of(text, at, end) == NAN):
            row[np.uint64(column)] = math.nan
        else:
            return -1
        at = _skip_spaces(text, end)
        if at == closer:
            return count if column + 1 == plan.numeric else -1
    return -1


@helper
def _store_base64(plan: Plan, node: int, text: Bytes, at: int, end: int, scale: int, row: Row) -> int:
    return store_decimal(plan, node, plan.scratch, 0, decode_base64(text, at, end, plan.scratch), scale, row)


@helper
def _store_scaled(plan: Plan, node: int, page: Page, opener: int, row: Row) -> int:
    """Debezium's decimal with a scale of its own: `{"scale": 2, "value": "MDk="}`."""
    text, closer = page.text, page.closers[opener]
    at = _skip_spaces(text, opener + 1)
    if word_of(text, at, at + 7) != _SCALE:
        return REFUSED
    at = _after_separator(text, at + 7)
    end = digits_end(text, at + (load_u8(text, at) == MINUS))
    scale = parse_decimal(text, at, end)
    if abs(scale) > _LARGEST_SCALE or load_u8(text, _skip_spaces(text, end)) != COMMA:
        return REFUSED
    at = _after_separator(text, end)
    if word_of(text, at, at + 7) != _VALUE:
        return REFUSED
    at = _after_separator(text, at + 7)
    end = next_bit(page.ends, at)
    if load_u8(text, at) != QUOTE or _skip_spaces(text, end + 1) != closer:
        return REFUSED
    return _store_base64(plan, node, text, at + 1, unescape(text, at + 1, end), int(scale), row)


@helper
def _store_text(plan: Plan, node: int, text: Bytes, at: int, end: int, row: Row) -> int:
    return store_text(plan, node, text, at, end, row)


@helper
def _store_scalar(plan: Plan, node: int, text: Bytes, at: int, end: int, row: Row) -> int:
    word = word_of(text, at, end)
    if word == NULL:
        return store_null(plan, node)
    if (word == TRUE) | (word == FALSE):
        return store_boolean(plan, node, word == TRUE, row)
    value = math.nan if word == NAN else parse_decimal(text, at, end)
    if roles_of(plan, node) & CATEGORY and _EXACT_INTEGERS <= abs(value) < math.inf:
        return _store_text(plan, node, text, at, end, row) if digits_end(text, at + 1) == end else REFUSED
    return store_float(plan, node, value, row)


@inlined
def _pick(
    plan: Plan, page: Page, end: int, event: int, scales: Integers, head: int, row: Row
) -> tuple[int, int, int, int]:
    """Fill the row from a page that `scan` accepted. Returns the tally, the roles met, and the id's start and end."""
    text, nodes, stack = page.text, plan.nodes, plan.stack
    at, backslash = _skip_spaces(text, START), 0
    id_start = id_end = tally = met = depth = numbers = 0
    node = parent = EVENT
    index = _IN_OBJECT

    # Each turn reads the value of `node`, and then finds the next in `parent`. `index` counts an array's items.
    while tally >= 0:
        first, roles = load_u8(text, at), 0
        if node != NO_NODE:
            if nodes[np.uint64(node), SEEN] == event:
                break
            nodes[np.uint64(node), SEEN], roles = event, roles_of(plan, node)
            met |= roles
        is_container, is_entered = first | CURLY == OPEN_OBJECT, False
        after = page.closers[np.uint64(at)] + 1 if is_container else next_bit(page.ends, at) + (first == QUOTE)
        if roles & ID:
            id_start, id_end = at, after
        if roles & ~ID == 0:
            pass
        elif first == QUOTE:
            text_end, backslash = _open_string(page, at + 1, after - 1, backslash)
            if head != UNKNOWN and scales[head, node] != NO_SCALE:
                tally += _store_base64(plan, node, text, at + 1, text_end, scales[head, node], row)
            else:
                tally += _store_text(plan, node, text, at + 1, text_end, row)
        elif roles & NUMBER and first <= NINE:
            gather_number(text, at, after, nodes[np.uint64(node), COLUMN], page.numbers[np.uint64(numbers)])
            tally, numbers = tally + 1, numbers + 1
        elif not is_container:
            tally += _store_scalar(plan, node, text, at, after, row)
        elif roles & (NUMBER | CATEGORY):
            tally += _store_scaled(plan, node, page, at, row) if first & CURLY and not roles & PARENT else REFUSED
        elif roles & PARENT if first & CURLY else roles & (INDEXED | VECTOR) == INDEXED:
            stack[np.uint64(depth)], stack[np.uint64(MAX_NESTING + depth)] = parent, index
            depth, parent, index = depth + 1, node, _IN_OBJECT if first & CURLY else 0
            after, is_entered = at + 1, True
        elif not first & CURLY and roles & (INDEXED | VECTOR) == VECTOR:
            numbers = _gather_vector(plan, page, at, row)
            tally += FOUND_VECTOR if numbers >= 0 else REFUSED
        else:
            break

        after = _skip_spaces(text, after)
        while load_u8(text, after) | CURLY == _CLOSE_OBJECT:
            depth, after, is_entered = depth - 1, _skip_spaces(text, after + 1), False
            parent, index = stack[np.uint64(depth)], stack[np.uint64(MAX_NESTING + depth)]
        if depth == 0:
            is_read = after == end and round_numbers(text, page.numbers, numbers, row)
            return tally if is_read else REFUSED, met, id_start, id_end
        at = after if is_entered else _skip_spaces(text, after + 1)
        if index != _IN_OBJECT:
            node, index = item_of(plan, parent, index), index + 1
        else:
            quote = next_bit(page.ends, at)
            key_end, backslash = _open_string(page, at + 1, quote, backslash)
            if head != UNKNOWN and depth == 1 and word_of(text, at + 1, key_end) == _SCHEMA:
                break
            node, at = child_of(plan, parent, text, at + 1, key_end), _after_separator(text, quote + 1)
    return REFUSED, met, 0, 0


@entry
def decode_block(
    data: Bytes,
    spans: Integers,
    heads: Heads,
    is_copied: bool,
    page: Page,
    plan: Plan,
    rows: NDArray[np.float64],
    id_spans: Integers,
    status: NDArray[np.uint8],
) -> int:
    """Decode the events at `spans`, (n, 2), and return how many were passed on. `is_copied`: labels include them.

    Overwrites `rows` (n, dimensions), `id_spans` (n, 2) and `status` (n,), whose shapes the caller checks, and takes
    a byte order mark out of its span. A span that lies outside `data`, or does not fit the page, is passed on.
    """
    passed_on, text = 0, page.text
    for node in range(len(plan.nodes)):
        plan.nodes[node, SEEN] = -1
    for event in range(len(spans)):
        start, size, row = spans[event, 0], spans[event, 1] - spans[event, 0], rows[event]
        head = heads.of_event[event] if len(heads.of_event) else UNKNOWN
        start_row(plan, row)
        tally, met, id_start, id_end = REFUSED, 0, 0, 0
        if start >= 0 and 0 < size <= min(len(data) - start, capacity(page)):
            if head != UNKNOWN:
                skipped = heads.spans[head, 1] - heads.spans[head, 0] - 1
            else:
                skipped = _MARK_SIZE * (word_at(data, start, start + size) & 0xFFFFFF == _MARK)
                spans[event, 0] += skipped
            start, end = start + skipped, START + size - skipped
            copy_bytes(text, START, data, start, end - START)
            for at in range(0, CHUNK, 8):
                store_i64_le(text, end + at, _EIGHT_SPACES)
            if head != UNKNOWN:
                store_u8(text, START, OPEN_OBJECT)  # In place of the head's comma.
            grammar = scan(page, end, plan.stack)
            if grammar != INVALID:
                store_u8(text, end, COMMA)  # So that spaces end.
                tally, met, id_start, id_end = _pick(plan, page, end, event, heads.scales, head, row)
            # Python's encoder writes NaN, which is no JSON, and so must not be copied into a label.
            if grammar == VALID_BUT_FOR_NAN and (is_copied or load_u8(text, id_start) > NINE):
                tally = REFUSED
        verdict = finish_row(plan, row, tally, met)
        if verdict != OK:
            verdict = TOMBSTONE if start < 0 else verdict
            passed_on += verdict == PASSED_ON
        has_id = (verdict == OK) & (id_end > 0)
        id_spans[event, 0], id_spans[event, 1] = has_id * (start + id_start - START), has_id * (start + id_end - START)
        status[event] = verdict
    return passed_on
