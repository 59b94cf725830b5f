"""The kernel that finds the plan's fields in a page that `scan` accepted, and so can take its grammar for valid."""

import numpy as np

from stream_cluster.formats.json.numbers import Numbers
from stream_cluster.formats.json.scalars import QUOTE, open_string, skip_spaces, word_for, word_of
from stream_cluster.formats.json.scanner import CURLY, OPEN_OBJECT, START, Page, next_bit
from stream_cluster.formats.json.vectors import gather_items
from stream_cluster.formats.rows.cells import roles_of
from stream_cluster.formats.rows.plan import (
    CATEGORY,
    COLUMN,
    EVENT,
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
)
from stream_cluster.kernels.decorators import inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_u8
from stream_cluster.limits import MAX_NESTING

# A found value has its node, and its column if a number can go straight there. A vector's items are one value, with
# no node and the column ITEMS, and are gathered as they are found.
FOUND_NODE, FOUND_COLUMN, FOUND_START, FOUND_END, FOUND_SIZE = range(5)
NO_COLUMN = NOT_FOUND = -1
ITEMS = -2

_IN_OBJECT = -1
_CLOSE_OBJECT = ord("}")
_SCHEMA = word_for(b"schema")


@inlined
def note(found: Integers, index: int, node: int, column: int, start: int, end: int) -> int:
    """Overwrite a row of `found`, and return the next one's index."""
    value = found[np.uint64(index)]
    value[FOUND_NODE], value[FOUND_COLUMN], value[FOUND_START], value[FOUND_END] = node, column, start, end
    return index + 1


@inlined
def is_container(text: Bytes, at: int) -> bool:
    return load_u8(text, at) | CURLY == OPEN_OBJECT


@inlined
def after_separator(text: Bytes, at: int) -> int:
    return skip_spaces(text, skip_spaces(text, at) + 1)


@inlined
def walk(
    plan: Plan, page: Page, end: int, event: int, has_schema: bool, found: Integers, numbers: Numbers
) -> tuple[int, int]:
    """Overwrite `found` with the wanted values. Returns their number, or NOT_FOUND, and the roles that were met.

    `found` has a row for each node and one for a vector's items, which overwrite `numbers`. A comma stands at `end`, so
    that spaces end.
    """
    text, nodes, stack = page.text, plan.nodes, plan.stack
    at, count, met, depth = skip_spaces(text, START), 0, 0, 0
    node = parent = EVENT
    index = _IN_OBJECT

    # Each turn passes the value of `node`, and then finds the next in `parent`. `index` counts an array's items.
    while True:
        first, roles = load_u8(text, at), 0
        if node != NO_NODE:
            if see(plan, node, event):
                break
            roles = roles_of(plan, node)
            met |= roles
        is_leaf, is_entered = not is_container(text, at), False
        after = next_bit(page.ends, at) + (first == QUOTE) if is_leaf else page.closers[np.uint64(at)] + 1
        if roles if is_leaf else roles & (ID | NUMBER | CATEGORY):
            count = note(found, count, node, nodes[np.uint64(node), COLUMN] if roles & NUMBER else NO_COLUMN, at, after)
        if is_leaf or roles & ~ID == 0:
            pass
        elif roles & (NUMBER | CATEGORY):
            if roles & PARENT or not first & CURLY:
                break
        elif roles & PARENT if first & CURLY else roles & (INDEXED | VECTOR) == INDEXED:
            stack[np.uint64(depth)], stack[np.uint64(MAX_NESTING + depth)] = parent, index
            depth, parent, index = depth + 1, node, _IN_OBJECT if first & CURLY else 0
            after, is_entered = at + 1, True
        elif not first & CURLY and roles & (INDEXED | VECTOR) == VECTOR:
            start = skip_spaces(text, at + 1)
            stop = gather_items(page, start, plan.numeric, True, numbers)
            if stop < 0 or skip_spaces(text, stop) + 1 != after:
                break
            count = note(found, count, NO_NODE, ITEMS, start, stop)
        else:
            break

        after = skip_spaces(text, after)
        while load_u8(text, after) | CURLY == _CLOSE_OBJECT:
            depth, after, is_entered = depth - 1, skip_spaces(text, after + 1), False
            parent, index = stack[np.uint64(depth)], stack[np.uint64(MAX_NESTING + depth)]
        if depth == 0:
            return count if after == end else NOT_FOUND, met
        at = after if is_entered else skip_spaces(text, after + 1)
        if index != _IN_OBJECT:
            node, index = item_of(plan, parent, index), index + 1
        else:
            quote = next_bit(page.ends, at)
            key_end = open_string(text, at + 1, quote)
            if has_schema and depth == 1 and word_of(text, at + 1, key_end) == _SCHEMA:
                break
            node, at = child_of(plan, parent, text, at + 1, key_end), after_separator(text, quote + 1)
    return NOT_FOUND, met
