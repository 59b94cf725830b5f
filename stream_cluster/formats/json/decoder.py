"""The kernel that turns a block of JSON events into rows. It accepts or passes on, and never says why.

Each event is copied to a page of its own, so that nothing can reach into its neighbour. Its wanted values are found
there by the template of an earlier event or, failing that, by `scan` and `walk`. Then they are stored in its row.
"""

import math
from codecs import BOM_UTF8
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cluster.features.parsers import parse_decimal
from stream_cluster.formats.events import OK, TOMBSTONE
from stream_cluster.formats.json.envelopes import NO_SCALE, UNKNOWN, KnownSchemas
from stream_cluster.formats.json.intrinsics import CHUNK
from stream_cluster.formats.json.numbers import Numbers, gather_number, room_for_numbers, round_numbers
from stream_cluster.formats.json.scalars import (
    FALSE,
    MINUS,
    NAN,
    NINE,
    NULL,
    QUOTE,
    TRUE,
    digits_end,
    open_string,
    skip_spaces,
    word_for,
    word_of,
)
from stream_cluster.formats.json.scanner import (
    COMMA,
    OPEN_OBJECT,
    START,
    UNFINISHED,
    VALID,
    VALID_BUT_FOR_NAN,
    Page,
    capacity,
    next_bit,
    scan,
)
from stream_cluster.formats.json.templates import BARE, ENVELOPED, follow, forget, learn, new_templates
from stream_cluster.formats.json.walker import (
    FOUND_COLUMN,
    FOUND_END,
    FOUND_NODE,
    FOUND_SIZE,
    FOUND_START,
    ITEMS,
    NO_COLUMN,
    NOT_FOUND,
    after_separator,
    is_container,
    walk,
)
from stream_cluster.formats.rows.cells import (
    CUT_SHORT,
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
    FOUND_VECTOR,
    ID,
    NUMBER,
    Plan,
    start_block,
)
from stream_cluster.formats.rows.vectors import Row, decode_base64
from stream_cluster.kernels.decorators import entry, helper, inlined
from stream_cluster.kernels.memory import Bytes, Integers, copy_bytes, load_u8, prefetch, store_i64_le, store_u8
from stream_cluster.kernels.text import word_at

_EIGHT_SPACES = int.from_bytes(b" " * 8)
_MARK, _MARK_SIZE = int.from_bytes(BOM_UTF8, "little"), len(BOM_UTF8)
_SCALE, _VALUE = map(word_for, (b'"scale"', b'"value"'))
_EXACT_INTEGERS, _LARGEST_SCALE = 2.0**53, 999
# A miss costs less than a hit saves. A block whose events mostly miss is read on without templates.
_MOST_TEMPLATES, _MISSES_PER_HIT = 32, 3
_READ_AHEAD = 4096


class Scratch(NamedTuple):
    """What the kernel writes for itself, beside the page."""

    found: Integers
    numbers: Numbers
    templates: Integers


def scratch_for(plan: Plan) -> Scratch:
    found = np.empty((len(plan.nodes) + 1, FOUND_SIZE), np.int64)
    return Scratch(found, room_for_numbers(plan.numeric), new_templates())


@helper
def _store_base64(plan: Plan, node: int, text: Bytes, at: int, end: int, scale: int, row: Row) -> int:
    return store_decimal(plan, node, plan.scratch, 0, decode_base64(text, at, end, plan.scratch), scale, row)


@helper
def _store_scaled(plan: Plan, node: int, page: Page, opener: int, row: Row) -> int:
    """Debezium's decimal with a scale of its own: `{"scale": 2, "value": "MDk="}`."""
    text, closer = page.text, page.closers[opener]
    at = skip_spaces(text, opener + 1)
    if word_of(text, at, at + 7) != _SCALE:
        return REFUSED
    at = after_separator(text, at + 7)
    end = digits_end(text, at + (load_u8(text, at) == MINUS))
    scale = parse_decimal(text, at, end)
    if abs(scale) > _LARGEST_SCALE or load_u8(text, skip_spaces(text, end)) != COMMA:
        return REFUSED
    at = after_separator(text, end)
    if word_of(text, at, at + 7) != _VALUE:
        return REFUSED
    at = after_separator(text, at + 7)
    end = next_bit(page.ends, at)
    if load_u8(text, at) != QUOTE or skip_spaces(text, end + 1) != closer:
        return REFUSED
    return _store_base64(plan, node, text, at + 1, open_string(text, at + 1, end), int(scale), row)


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
def _store(
    plan: Plan, page: Page, scratch: Scratch, count: int, scales: Integers, schema: int, row: Row
) -> tuple[int, int, int]:
    """Fill the row with the first `count` found values. Returns the tally, and the id's start and end."""
    text = page.text
    tally = id_start = id_end = numbers = 0
    for index in range(count):
        value = scratch.found[np.uint64(index)]
        node, column, at, end = value[FOUND_NODE], value[FOUND_COLUMN], value[FOUND_START], value[FOUND_END]
        if column == ITEMS:  # A plan with a vector wants no other number.
            tally, numbers = tally + FOUND_VECTOR, plan.numeric
            continue
        first, roles = load_u8(text, at), roles_of(plan, node)
        if roles & ID:
            id_start, id_end = at, end
        if column != NO_COLUMN and MINUS <= first <= NINE:
            gather_number(text, at, end, column, scratch.numbers, numbers)
            tally, numbers = tally + 1, numbers + 1
        elif roles == ID:
            pass
        elif first == QUOTE:
            end = open_string(text, at + 1, end - 1)
            if schema != UNKNOWN and scales[schema, node] != NO_SCALE:
                tally += _store_base64(plan, node, text, at + 1, end, scales[schema, node], row)
            else:
                tally += _store_text(plan, node, text, at + 1, end, row)
        elif not is_container(text, at):
            tally += _store_scalar(plan, node, text, at, end, row)
        elif roles & (NUMBER | CATEGORY):
            tally += _store_scaled(plan, node, page, at, row)
    return tally if round_numbers(text, scratch.numbers, numbers, plan.may_lack, row) else REFUSED, id_start, id_end


@entry
def decode_block(
    data: Bytes,
    spans: Integers,
    schemas: KnownSchemas,
    is_copied: bool,
    page: Page,
    scratch: Scratch,
    plan: Plan,
    rows: NDArray[np.float64],
    id_spans: Integers,
    status: NDArray[np.uint8],
) -> int:
    """Decode the events at `spans`, (n, 2), and return how many were passed on. `is_copied`: labels include them.

    Overwrites `rows` (n, dimensions), `id_spans` (n, 2) and `status` (n,), whose shapes the caller checks, and takes
    a byte order mark out of its span. A span that lies outside `data`, or does not fit the page, is passed on.
    """
    text, (found, numbers, templates) = page.text, scratch
    passed_on, steps, hits, misses = 0, forget(templates), 0, 0
    start_block(plan)
    for event in range(len(spans)):
        start, size, row = spans[event, 0], spans[event, 1] - spans[event, 0], rows[event]
        schema = schemas.of_event[event] if len(schemas.of_event) else UNKNOWN
        count, met, grammar = NOT_FOUND, 0, VALID
        if start >= 0 and 0 < size <= min(len(data) - start, capacity(page)):
            if schema != UNKNOWN:
                root, skipped = ENVELOPED, schemas.spans[schema, 1] - schemas.spans[schema, 0] - 1
            else:
                root, skipped = BARE, _MARK_SIZE * (word_at(data, start, start + size) & 0xFFFFFF == _MARK)
                spans[event, 0] += skipped
            start, end = start + skipped, START + size - skipped
            copy_bytes(text, START, data, start, end - START)
            for at in range(0, min(size, _READ_AHEAD), CHUNK):  # The next event, as a rule.
                prefetch(data, spans[event, 1] + CHUNK + at)
            if misses <= _MOST_TEMPLATES + _MISSES_PER_HIT * hits:
                count, met = follow(templates, root, data, page, end, plan.numeric, found, numbers)
                hits += count != NOT_FOUND
            if count == NOT_FOUND:
                for at in range(0, CHUNK, 8):
                    store_i64_le(text, end + at, _EIGHT_SPACES)
                if schema != UNKNOWN:
                    store_u8(text, START, OPEN_OBJECT)  # In place of the comma after the schema.
                grammar = scan(page, end, plan.stack)
                if grammar >= VALID:
                    store_u8(text, end, COMMA)
                    count, met = walk(plan, page, end, event, schema != UNKNOWN, found, numbers)
                    misses += count != NOT_FOUND
                    # A run would pass a NaN unseen, so none is learnt.
                    if count != NOT_FOUND and grammar == VALID and misses <= _MOST_TEMPLATES:
                        steps = learn(templates, steps, root, data, start - START, page, end, found[:count], met)

        start_row(plan, row)
        tally, id_start, id_end = _store(plan, page, scratch, count, schemas.scales, schema, row)
        # Python's encoder writes NaN, which is no JSON, and so must not be copied into a label.
        if count == NOT_FOUND or (grammar == VALID_BUT_FOR_NAN and (is_copied or load_u8(text, id_start) > NINE)):
            tally = REFUSED
        verdict = finish_row(plan, row, tally, met)
        if verdict != OK:
            verdict = TOMBSTONE if start < 0 else CUT_SHORT if grammar == UNFINISHED else verdict
            passed_on += verdict != TOMBSTONE
        has_id = (verdict == OK) & (id_end > 0)
        id_spans[event, 0], id_spans[event, 1] = has_id * (start + id_start - START), has_id * (start + id_end - START)
        status[event] = verdict
    return passed_on
