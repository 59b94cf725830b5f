"""Kernel helpers that put a field's value into a row, by the rules in `features`, whatever the format.

For each event a kernel calls `start_row`, adds up what a `store_` helper returns for each wanted value, and gives that
tally to `finish_row`. Once the tally is negative the event will be passed on, so the kernel may stop there. A `node`
is one of the plan's, and the caller checks that positions are within `data`.
"""

import math

import numpy as np

from stream_cluster.features.codes import code_from, hash_integer, hash_text
from stream_cluster.features.parsers import looks_like_date, parse_date, parse_decimal, parse_unscaled
from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE
from stream_cluster.formats.rows.plan import (
    CATEGORY,
    COLUMN,
    ENVELOPED,
    FALSE_CODE,
    FOUND_VECTOR,
    HASH_STATE,
    NUMBER,
    ROLES,
    ROOT,
    TOWARDS_ROOT,
    TRUE_CODE,
    VECTOR,
    Plan,
)
from stream_cluster.formats.rows.vectors import (
    Row,
    decode_base64,
    is_bracketed,
    read_binary,
    read_bracketed,
)
from stream_cluster.kernels.decorators import inlined
from stream_cluster.kernels.memory import Bytes
from stream_cluster.kernels.text import text_end

PASSED_ON = REJECTED  # Until `features.events` has had its say.
CUT_SHORT = REJECTED + 1  # Passed on too, but sure to be rejected, since it ends inside a value.

# A tally counts the fields found in its low bits, and these above them.
_NULL_ROOT, _NULL_TOWARDS_ROOT = 1 << 24, 1 << 32
REFUSED = -(1 << 48)

_LARGEST_INTEGER = 2**62


@inlined
def roles_of(plan: Plan, node: int) -> int:
    roles: int = plan.nodes[np.uint64(node), ROLES]
    return roles


@inlined
def start_row(plan: Plan, row: Row) -> None:
    if plan.may_lack:
        for column in range(plan.numeric * plan.has_vector, len(row)):
            row[np.uint64(column)] = math.nan


@inlined
def store_number(plan: Plan, node: int, value: float, row: Row) -> int:
    """A short cut, for a node that is known to be a NUMBER."""
    row[np.uint64(plan.nodes[np.uint64(node), COLUMN])] = value
    if abs(value) < math.inf:
        return 1
    return 0 if math.isnan(value) else REFUSED


@inlined
def store_float(plan: Plan, node: int, value: float, row: Row) -> int:
    if roles_of(plan, node) & NUMBER:
        return store_number(plan, node, value, row)
    if math.isnan(value) and roles_of(plan, node) & CATEGORY:
        return 0
    is_whole = abs(value) < _LARGEST_INTEGER and value == int(value)
    return store_integer(plan, node, int(value), row) if is_whole else REFUSED


@inlined
def store_integer(plan: Plan, node: int, value: int, row: Row) -> int:
    if roles_of(plan, node) & NUMBER:
        return store_number(plan, node, float(value), row)
    if value < -_LARGEST_INTEGER:
        return REFUSED
    return _store_code(plan, node, code_from(hash_integer(plan.nodes[node, HASH_STATE], value)), row)


@inlined
def store_boolean(plan: Plan, node: int, value: bool, row: Row) -> int:
    if roles_of(plan, node) & NUMBER:
        return store_number(plan, node, 1.0 if value else 0.0, row)
    return _store_code(plan, node, plan.nodes[node, TRUE_CODE if value else FALSE_CODE], row)


@inlined
def store_text(plan: Plan, node: int, data: Bytes, start: int, end: int, row: Row) -> int:
    """The text has no escapes left, and need not be known to be UTF-8."""
    roles, state = roles_of(plan, node), plan.nodes[np.uint64(node), HASH_STATE]
    if roles & NUMBER:
        if len(plan.missing_codes) and _is_missing(plan, code_from(hash_text(state, data, start, end))):
            return 0
        if looks_like_date(data, start, end):
            return store_number(plan, node, parse_date(data, start, end), row)
        if roles & ENVELOPED and decode_base64(data, start, end, plan.scratch) >= 0:
            return REFUSED
        return store_number(plan, node, parse_decimal(data, start, end), row)
    if roles & VECTOR and not roles & CATEGORY:
        if is_bracketed(data, start, end):
            return FOUND_VECTOR if read_bracketed(data, start, end, row, plan.numeric) else REFUSED
        return store_bytes(plan, node, plan.scratch, 0, decode_base64(data, start, end, plan.scratch), row)
    if text_end(data, start, end - start) < 0:
        return REFUSED
    return _store_code(plan, node, code_from(hash_text(state, data, start, end)), row)


@inlined
def store_bytes(plan: Plan, node: int, data: Bytes, start: int, end: int, row: Row) -> int:
    if roles_of(plan, node) & VECTOR and read_binary(
        data, start, end, row, plan.numeric, plan.item_size, plan.may_lack
    ):
        return FOUND_VECTOR
    return REFUSED


@inlined
def store_decimal(plan: Plan, node: int, data: Bytes, start: int, end: int, scale: int, row: Row) -> int:
    """The bytes are those that `features.decimals.scaled` takes."""
    if not roles_of(plan, node) & NUMBER:
        return REFUSED
    return store_number(plan, node, parse_unscaled(data, start, end, scale), row)


@inlined
def store_null(plan: Plan, node: int) -> int:
    """For any node, also one that only leads to others."""
    roles = roles_of(plan, node)
    return _NULL_ROOT if roles & ROOT else _NULL_TOWARDS_ROOT if roles & TOWARDS_ROOT else 0


@inlined
def finish_row(plan: Plan, row: Row, tally: int, met: int) -> int:
    """The event's status. `met` joins the roles of all the nodes that it had. Unless it is OK, the row becomes zeros.

    A kernel reads a vector that is an array by itself, checks each item with `is_usable`, and adds FOUND_VECTOR.
    """
    if (tally == plan.whole_tally) & (met & ROOT != 0):
        return OK
    status = PASSED_ON
    if tally >= _NULL_ROOT:
        if tally % _NULL_TOWARDS_ROOT >= _NULL_ROOT or not met & ROOT:
            status = TOMBSTONE
        tally %= _NULL_ROOT
    if status == PASSED_ON and tally >= 0 and met & ROOT and tally // FOUND_VECTOR == plan.has_vector:
        is_whole = tally % FOUND_VECTOR == len(row) - plan.numeric * plan.has_vector
        for marker in range(len(plan.missing_numbers)):
            for column in range(plan.numeric):
                if row[column] == plan.missing_numbers[marker]:
                    row[column], is_whole = math.nan, False
        if _has_a_value(row, plan.features) if plan.may_lack else is_whole:
            return OK
    for column in range(len(row)):
        row[column] = 0
    return status


@inlined
def _store_code(plan: Plan, node: int, code: int, row: Row) -> int:
    if roles_of(plan, node) & (CATEGORY | VECTOR) != CATEGORY:
        return REFUSED
    if _is_missing(plan, code):
        return 0
    row[np.uint64(plan.nodes[np.uint64(node), COLUMN])] = code
    return 1


@inlined
def _is_missing(plan: Plan, code: int) -> bool:
    found = False
    for marker in range(len(plan.missing_codes)):
        found |= plan.missing_codes[marker] == code
    return found


@inlined
def _has_a_value(row: Row, columns: int) -> bool:
    column = 0
    while column < columns and math.isnan(row[column]):
        column += 1
    return column < columns
