"""Kernels that read an event's numbers into its row, in two steps: gather each one's digits, then round them all.

The CPU overlaps the turns of two short loops far better than those of one long one.
"""

import math

import numpy as np

from stream_cluster.features.parsers import parse_decimal
from stream_cluster.formats.json.intrinsics import NUMBER_SIZE, finder, gather_digits
from stream_cluster.formats.json.scalars import MINUS
from stream_cluster.formats.rows.vectors import Row
from stream_cluster.kernels.bits import bits_of, float_of, trailing_zeros
from stream_cluster.kernels.decorators import inlined
from stream_cluster.kernels.floats import nearest_float
from stream_cluster.kernels.memory import Bytes, Integers, load_u8

# A gathered number starts with its digits, in four groups of eight.
_EXCESS, _HIGH, _MIDDLE, _LOW, _AFTER_POINT, _COLUMN, _START, _END, GATHERED_SIZE = range(9)

_EXACT_SIZE = 15  # A float holds any integer of so many digits.
_POWERS = np.array([float(10**power) for power in range(_EXACT_SIZE)])
_POINT = ord(".")

_digits = finder(ord("0"), ord("9"), NUMBER_SIZE)


@inlined
def gather_number(text: Bytes, at: int, end: int, column: int, gathered: Integers) -> None:
    """Overwrite `gathered`, (GATHERED_SIZE,), for a valid number."""
    gathered[_COLUMN], gathered[_START], gathered[_END] = column, at, end
    at += load_u8(text, at) == MINUS
    others, size = ~_digits(text, at), end - at
    whole = trailing_zeros(others)
    if whole == size or (
        load_u8(text, at + whole) == _POINT and trailing_zeros(others & others - 1) == size <= NUMBER_SIZE
    ):
        after_point = max(size - whole - 1, 0)
        gather_digits(text, end, whole + after_point, after_point or whole, gathered)
        gathered[_AFTER_POINT] = after_point
    else:
        gathered[_EXCESS] = 1


@inlined
def round_numbers(text: Bytes, numbers: Integers, count: int, row: Row) -> bool:
    """Put the first `count` gathered numbers into the row, and say whether all could be read, and are finite."""
    for index in range(count):
        number = numbers[np.uint64(index)]
        at, end, after_point = number[_START], number[_END], number[_AFTER_POINT]
        if number[_EXCESS] or number[_HIGH] >= 1000:
            value = parse_decimal(text, at, end)
            if not abs(value) < math.inf:
                return False
        else:
            digits, is_negative = (
                number[_HIGH] * 10**16 + number[_MIDDLE] * 10**8 + number[_LOW],
                load_u8(text, at) == MINUS,
            )
            if end - at <= _EXACT_SIZE:
                value = digits / _POWERS[np.uint64(after_point)]  # Both are exact, so this rounds just once.
                is_negative &= (digits | after_point) != 0  # -0 is an integer, and so has no sign.
            else:
                value = nearest_float(digits, -after_point)
            value = float_of(bits_of(value) | is_negative << 63)
        row[np.uint64(number[_COLUMN])] = value
    return True
