"""Kernels that write JSON's numbers just as msgspec does. Each returns where its text ends.

They may write up to NUMBER_ROOM bytes from `at` on, for which the caller makes room.
"""

import math

from stream_cluster.kernels.bits import bits_of, is_below, leading_zeros, quotient, shift_right, trailing_zeros
from stream_cluster.kernels.decorators import helper, inlined
from stream_cluster.kernels.floats import shortest_decimal
from stream_cluster.kernels.memory import Bytes, load_u8, store_i64_le, store_u8

NUMBER_ROOM = 40

_MINUS, _POINT, _ZERO, _LOWER_E = b"-.0e"
_ZEROS, _ZERO_POINT, _NULL = (int.from_bytes(text, "little") for text in (b"00000000", b"0.000000", b"null"))
_DIGITS = 17  # The most that a float needs.


@inlined
def _eight_digits(value: int) -> int:
    """A byte for each, from 0 to 9. The number is split in halves three times, all parts at once."""
    high = quotient(value, 10_000)
    fours = high | value - high * 10_000 << 32
    high = fours * 10486 >> 20 & 0x7F0000007F
    twos = high | fours - high * 100 << 16
    high = twos * 103 >> 10 & 0xF000F000F000F
    digits: int = high | twos - high * 10 << 8
    return digits


@inlined
def _put_short(out: Bytes, at: int, value: int) -> int:
    """Of up to eight digits."""
    digits = _eight_digits(value)
    zeros: int = trailing_zeros(digits | 1 << 56) >> 3
    store_i64_le(out, at, shift_right(digits | _ZEROS, 8 * zeros))
    return at + 8 - zeros


@helper
def put_unsigned(out: Bytes, at: int, value: int) -> int:
    high, top = quotient(value, 10**8), quotient(value, 10**16)
    if not high:
        return _put_short(out, at, value)
    at = _put_short(out, at, top or high)
    if top:
        store_i64_le(out, at, _eight_digits(high - top * 10**8) | _ZEROS)
        at += 8
    store_i64_le(out, at, _eight_digits(value - high * 10**8) | _ZEROS)
    return at + 8


@inlined
def put_integer(out: Bytes, at: int, value: int) -> int:
    if is_below(value, 10**8):
        return _put_short(out, at, value)
    store_u8(out, at, _MINUS)
    return put_unsigned(out, at + (value < 0), abs(value))


@helper
def put_float(out: Bytes, at: int, value: float) -> int:
    """In the fewest digits that read back as the same float. One that is not finite is null."""
    if not abs(value) < math.inf:
        store_i64_le(out, at, _NULL)
        return at + 4
    store_u8(out, at, _MINUS)
    at += int(bits_of(value) < 0)
    store_i64_le(out, at, _ZERO_POINT)
    if value == 0:
        return at + 3
    digits, power = shortest_decimal(abs(value))
    is_short = digits < 10 ** (_DIGITS - 1)  # As often as not, so this takes no branch.
    digits, whole = digits * (1 + 9 * is_short), power + _DIGITS - is_short  # `whole` digits are before the point.
    while digits < 10 ** (_DIGITS - 1):
        digits, whole = digits * 10, whole - 1
    high, first = quotient(digits, 10**8), quotient(digits, 10**16)
    middle, last = _eight_digits(high - first * 10**8), _eight_digits(digits - high * 10**8)
    count: int = _DIGITS - (leading_zeros(last) >> 3 if last else 8 + (leading_zeros(middle) >> 3))

    is_fraction, is_scientific = -5 < whole <= 0, not -5 < whole < _DIGITS
    start = at + 2 - whole if is_fraction else at + 1
    store_u8(out, start, _ZERO + first)
    store_i64_le(out, start + 1, middle | _ZEROS)
    store_i64_le(out, start + 9, last | _ZEROS)
    if is_fraction:
        return start + count
    point = start if is_scientific else at + whole
    for position in range(at, point):
        store_u8(out, position, load_u8(out, position + 1))
    store_u8(out, point, _POINT)
    if not is_scientific:
        return start + max(count, whole + 1)
    at += count + (count > 1)
    store_u8(out, at, _LOWER_E)
    return put_integer(out, at + 1, whole - 1)
