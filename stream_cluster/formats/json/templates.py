"""Kernels that read an event by the template of an earlier one in its block.

A producer's events differ in little but their leaves: strings, numbers, words and a vector's items. A template is the
literal text between those. An event that has the same literals, with a valid leaf in each gap, is valid JSON and has
its fields in the same gaps, so it needs no `scan` and no `walk`. See Bonetta and Brantner, "FAD.js: Fast JSON Data
Access Using JIT-based Speculative Optimizations", 2017.

Templates that begin alike share their steps, as in a trie. A step is a literal, and the leaf after it. Unwanted leaves
often repeat too (a version, a table's name), so a run of their steps is passed in one comparison, while they do.
"""

import numpy as np

from stream_cluster.formats.json.intrinsics import CHUNK, WINDOW, finder
from stream_cluster.formats.json.numbers import Numbers
from stream_cluster.formats.json.scalars import (
    FALSE,
    NINE,
    NULL,
    QUOTE,
    SPACE,
    TRUE,
    character_end,
    is_in_scalar,
    is_same,
    skip_spaces,
    word_of,
)
from stream_cluster.formats.json.scanner import START, Page, next_bit, not_plain
from stream_cluster.formats.json.vectors import gather_items, marked_number_end
from stream_cluster.formats.json.walker import (
    FOUND_COLUMN,
    FOUND_END,
    FOUND_NODE,
    FOUND_START,
    ITEMS,
    NO_COLUMN,
    NOT_FOUND,
    is_container,
    note,
)
from stream_cluster.formats.rows.plan import NO_NODE
from stream_cluster.kernels.decorators import helper, inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_u8, store_i64_le, store_u8
from stream_cluster.kernels.text import UNRECOGNISED
from stream_cluster.limits import MAX_FEATURES

# A literal is in the block's data. _NEXT is the first step to try after this one, and _OTHERWISE that to try instead.
# _RUN counts the steps, from this one on, whose leaves have repeated so far. They lie side by side, as do their texts.
_LITERAL, _SIZE, _NODE, _COLUMN, _NEXT, _OTHERWISE, _RUN, _STEP_SIZE = range(8)
_LONGEST_RUN = 16  # It is shortened a step at a time.
_LAST, _MET = -2, _COLUMN  # The node of a step without a leaf, and where that has the roles that the event met.
_NO_STEP = 0
BARE, ENVELOPED, _FIRST_FREE = range(1, 4)  # The roots: for whole events, and for what follows a known schema.

_COLON = ord(":")

_string_stops = finder(b'"', b"\\", b"\x80\x1f")


def new_templates() -> Integers:
    return np.empty((4 * MAX_FEATURES, _STEP_SIZE), np.int64)


@inlined
def forget(steps: Integers) -> int:
    """Returns the number of steps in use."""
    steps[BARE, _NEXT] = steps[ENVELOPED, _NEXT] = _NO_STEP
    return _FIRST_FREE


@inlined
def _mark_stops(page: Page, end: int) -> None:
    """Mark each byte that no plain string could hold, and likewise for numbers. The one at `end` becomes such."""
    text, point_carry = page.text, 0
    store_u8(text, end, 0)
    for at in range(START, end + 1, CHUNK):
        number_stops, point_carry = not_plain(text, at, point_carry)
        store_i64_le(page.number_stops, at >> 3, number_stops)
        store_i64_le(page.string_stops, at >> 3, _string_stops(text, at))


@inlined
def _leaf_end(page: Page, at: int) -> int:
    """Where the string, number, true, false or null at `at` ends, or a negative number."""
    text, first = page.text, load_u8(page.text, at)
    if first == QUOTE:
        end = next_bit(page.string_stops, at + 1)
        while load_u8(text, end) != QUOTE:
            end = character_end(text, end) if load_u8(text, end) > SPACE else UNRECOGNISED
            if end < 0:
                return end
            end = next_bit(page.string_stops, end)
        return end + 1
    if first > NINE:
        if (word_of(text, at, at + 4) == NULL) | (word_of(text, at, at + 4) == TRUE):
            return at + 4
        return at + 5 if word_of(text, at, at + 5) == FALSE else UNRECOGNISED
    return marked_number_end(page, at)


@inlined
def follow(
    steps: Integers, root: int, data: Bytes, page: Page, end: int, length: int, found: Integers, numbers: Numbers
) -> tuple[int, int]:
    """As `walk`, if a template fits the page, which need not have been scanned. `length` is a vector's."""
    _mark_stops(page, end)
    at, count, next_step = START, 0, steps[np.uint64(root), _NEXT]
    while next_step != _NO_STEP:
        step = steps[np.uint64(next_step)]
        if step[_RUN]:
            size = steps[np.uint64(next_step + step[_RUN]), _LITERAL] - step[_LITERAL]
            # With the byte after it, or a leaf of 12 would match one of 123.
            if at + size < end and is_same(page.text, at, data, step[_LITERAL], size + 1):
                at, next_step = at + size, next_step + step[_RUN]
            else:
                step[_RUN] -= 1
            continue
        start, node, column, next_step = at + step[_SIZE], step[_NODE], step[_COLUMN], step[_OTHERWISE]
        if start > end or not is_same(page.text, at, data, step[_LITERAL], step[_SIZE]):
            continue
        if node == _LAST:
            if start == end:
                return count, step[_MET]
            continue
        after = gather_items(page, start, length, False, numbers) if column == ITEMS else _leaf_end(page, start)
        if after >= 0:
            at, next_step = after, step[_NEXT]
            if (node != NO_NODE) | (column != NO_COLUMN):
                count = note(found, count, node, column, start, after)
    return NOT_FOUND, 0


@inlined
def _next_leaf(page: Page, at: int, end: int) -> tuple[int, int]:
    """Where it starts and ends. Both are `end` if there is none."""
    text = page.text
    while at < end:
        first, after = load_u8(text, at), at + 1
        if first == QUOTE or is_in_scalar(first):
            after = next_bit(page.ends, at) + (first == QUOTE)
            if load_u8(text, skip_spaces(text, after)) != _COLON:
                return at, after
        at = after
    return end, end


@helper
def learn(
    steps: Integers, used: int, root: int, data: Bytes, offset: int, page: Page, end: int, found: Integers, met: int
) -> int:
    """Add the template of a VALID page in which `walk` found just these values, and return the steps in use.

    The page's position 0 is at `offset` in `data`. There is no template if an array or an object is wanted whole.
    """
    for index in range(len(found)):
        if is_container(page.text, found[index, FOUND_START]):
            return used
    if offset + end + WINDOW > len(data):
        return used
    at, index, step, first_new = START, 0, root, used
    while used < len(steps):
        start, after = _next_leaf(page, at, end)
        node, column = (NO_NODE, NO_COLUMN) if start < end else (_LAST, met)
        if index < len(found) and found[index, FOUND_START] == start:
            node, column, after = found[index, FOUND_NODE], found[index, FOUND_COLUMN], found[index, FOUND_END]
            index += 1
        literal, size, link = offset + at, start - at, _NEXT
        other = steps[step, link]
        while other != _NO_STEP:
            if steps[other, _SIZE] == size and is_same(data, literal, data, steps[other, _LITERAL], size):
                break
            step, link, other = other, _OTHERWISE, steps[other, _OTHERWISE]
        if other == _NO_STEP:
            steps[step, link], other, used = used, used, used + 1
            new = steps[other]
            new[_LITERAL], new[_SIZE], new[_NODE], new[_COLUMN] = literal, size, node, column
            new[_NEXT] = new[_OTHERWISE] = _NO_STEP
        if node == _LAST:
            break
        at, step = after, other
    for step in range(used - 1, first_new - 1, -1):
        may_repeat = step + 1 < used and steps[step, _NODE] == NO_NODE and steps[step, _COLUMN] == NO_COLUMN
        steps[step, _RUN] = min(steps[step + 1, _RUN] + 1, _LONGEST_RUN) if may_repeat else 0
    return used
