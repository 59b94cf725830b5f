"""Kernels that read an event's numbers into its row: they gather each one's digits, and then round several at once."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from stream_cluster.features.parsers import parse_decimal
from stream_cluster.formats.json.intrinsics import GROUPS, WINDOW, finder, gather_digits, joined_digits
from stream_cluster.formats.json.scalars import MINUS, NINE, number_end
from stream_cluster.formats.rows.vectors import Row, is_usable
from stream_cluster.kernels.bits import trailing_zeros
from stream_cluster.kernels.decorators import inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_u8
from stream_cluster.kernels.vectors import INT64, Array, Vectors, vector_code

_LANES = 8
_POINT = ord(".")
_EXACT_POWERS = 23  # Of ten, in a float.
_DIVISORS = np.array(
    [[sign * float(10**power) if power < _EXACT_POWERS else math.nan for sign in (1, -1)] for power in range(WINDOW)]
)
_DOUBT = 2.0**-40  # Far more than the relative error of a correction, which is rounded twice.

_digits = finder(b"09", size=WINDOW)


class Numbers(NamedTuple):
    """Each is its digits over a signed power of ten, which is NaN if the number is not that plain."""

    digits: Bytes  # WINDOW for each.
    values: NDArray[np.float64]  # The divisors, and then the quotients.
    columns: Integers
    starts: Integers  # In the text.


def room_for_numbers(count: int) -> Numbers:
    room = count + _LANES
    return Numbers(np.zeros(room * WINDOW, np.uint8), np.zeros(room), *np.zeros((2, room), np.int64))


@inlined
def gather_number(text: Bytes, at: int, end: int, column: int, numbers: Numbers, place: int) -> None:
    """Overwrite a place in `numbers` with a valid number, null or NaN that is meant for this column."""
    sign = int(load_u8(text, at) == MINUS)
    others, size = ~_digits(text, at + sign), end - at - sign
    whole, divisor = trailing_zeros(others), math.nan
    if size <= WINDOW and (
        whole == size or (load_u8(text, at + sign + whole) == _POINT and trailing_zeros(others & others - 1) == size)
    ):
        after_point = max(size - whole - 1, 0)
        gather_digits(text, end, whole + after_point, after_point or whole, numbers.digits, WINDOW * place)
        divisor = _DIVISORS[np.uint64(after_point), np.uint64(sign)]
    index = np.uint64(place)
    numbers.values[index], numbers.columns[index], numbers.starts[index] = divisor, column, at


@vector_code(types.void)
def _divide(code: Vectors, digits: Array, values: Array, first: Any) -> None:
    """Turn _LANES divisors into quotients: each the nearest float, or NaN where that is in doubt.

    The remainder of a rounded quotient is exact, and gives a correction. If the sum of the two rounds alike with the
    correction a little larger and a little smaller, so does the true quotient.
    """

    def floats(value: float) -> Any:
        return code.splat(value, _LANES)

    groups = joined_digits(code, digits.at(code.mul(first, INT64(WINDOW))), GROUPS * _LANES)
    excess, high, middle, low = (
        code.small_floats(code.pick(groups, groups, range(at, GROUPS * _LANES, GROUPS))) for at in range(GROUPS)
    )
    # The digits are `dividend + lost`, with no rounding on the way, as long as they fit.
    upper = code.fused(code.fused(excess, floats(1e8), high), floats(1e8), middle)
    fits, product = code.fcmp_ordered("<", upper, floats(2.0**53)), code.fmul(upper, floats(1e8))
    rest = code.fadd(code.fused(upper, floats(1e8), code.fneg(product)), low)
    dividend = code.fadd(product, rest)
    lost = code.fadd(code.fsub(product, dividend), rest)
    divisor = code.read(values.at(first), _LANES)
    quotient = code.fdiv(dividend, divisor)
    correction = code.fdiv(code.fadd(code.fused(code.fneg(quotient), divisor, dividend), lost), divisor)
    one, other = (code.fadd(quotient, code.fmul(correction, floats(1 + doubt))) for doubt in (_DOUBT, -_DOUBT))
    is_sure = code.and_(fits, code.fcmp_ordered("==", one, other))
    one = code.select(code.fcmp_ordered("==", divisor, floats(-1.0)), code.fadd(one, floats(0.0)), one)  # -0 is 0.
    code.write(code.select(is_sure, one, floats(math.nan)), values.at(first))


@inlined
def round_numbers(text: Bytes, numbers: Numbers, count: int, may_lack: bool, row: Row) -> bool:
    """Put the first `count` gathered numbers into the row, and say whether all could be read, and are usable."""
    for first in range(0, count, _LANES):
        _divide(numbers.digits, numbers.values, first)
    for place in range(count):
        value = numbers.values[np.uint64(place)]
        if math.isnan(value):
            start = numbers.starts[place]
            if load_u8(text, start) <= NINE:  # Else it is null or NaN.
                value = parse_decimal(text, start, number_end(text, start))
            if not is_usable(value, may_lack):
                return False
        row[np.uint64(numbers.columns[np.uint64(place)])] = value
    return True
