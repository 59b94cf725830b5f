"""Exact conversions between a float64 and a decimal, which is `digits * 10**power`."""

import math

import numpy as np

from stream_cluster.kernels.bits import bits_of, float_of, is_below, leading_zeros, multiply_high, quotient, shift_right
from stream_cluster.kernels.decorators import helper, inlined
from stream_cluster.kernels.memory import Integers

_FRACTION_BITS, _BIAS, _NOT_FINITE = 52, 1023, 2047
_LEAST_POWER, _GREATEST_POWER = -342, 324


def _powers_of_ten(rounded_up: range) -> Integers:
    """The leading 128 bits of each, as a high and a low word."""
    words = []
    for power in range(_LEAST_POWER, _GREATEST_POWER + 1):
        size = (five := 5 ** abs(power)).bit_length()
        bits, rest = divmod(five << 128, 1 << size) if power >= 0 else divmod(1 << 127 + size, five)
        words.append(divmod(bits + (rest > 0 and power in rounded_up), 1 << 64))
    return np.array(words, np.uint64).view(np.int64)


_FOR_READING, _FOR_WRITING = _powers_of_ten(range(-27, 0)), _powers_of_ten(range(_LEAST_POWER, _GREATEST_POWER + 1))


@inlined
def _log2_of_power(power: int) -> int:
    return power * 1741647 >> 19


@inlined
def nearest_float(digits: int, power: int) -> float:
    """The float nearest to a decimal whose `digits` are unsigned. Infinity if it is past the normal floats either way.

    This is the Eisel-Lemire method, which needs no fallback: Mushtak and Lemire, "Fast Number Parsing Without
    Fallback", 2023.
    """
    if not digits:
        return 0.0
    if not _LEAST_POWER <= power <= _GREATEST_POWER:
        return math.inf
    zeros, ten = leading_zeros(digits), _FOR_READING[np.uint64(power - _LEAST_POWER)]
    scaled = digits << zeros
    high, low = multiply_high(scaled, ten[0]), scaled * ten[0]
    if high & 0x1FF == 0x1FF:  # A carry from the lower bits would reach those that are kept.
        more = multiply_high(scaled, ten[1])
        low += more
        high += is_below(low, more)
    spare = 9 + (high < 0)
    mantissa = shift_right(high, spare)  # With one bit more than a float has.
    exponent = _log2_of_power(power) + 54 + spare - zeros + _BIAS
    if is_below(low, 2) or not 0 < exponent < _NOT_FINITE:
        return _rare(mantissa, exponent, -4 <= power <= 23 and mantissa << spare == high)
    return _rounded(mantissa, exponent)


@inlined
def _rounded(mantissa: int, exponent: int) -> float:
    # The mantissa's leading bit, and a carry from rounding, add to the exponent.
    value: float = float_of((exponent - 1 << _FRACTION_BITS) + (mantissa + 1 >> 1))
    return value


@helper
def _rare(mantissa: int, exponent: int, is_exact: bool) -> float:
    if not 0 < exponent < _NOT_FINITE:
        return math.inf
    return _rounded(mantissa - (is_exact and mantissa & 3 == 1), exponent)  # A tie goes to the even neighbour.


@helper
def nearest_float_of_cut(digits: int, power: int, is_cut: bool) -> float:
    """For a decimal that may have lost its last digits: infinity if they could matter."""
    value = nearest_float(digits, power)
    return math.inf if is_cut and nearest_float(digits + 1, power) != value else value


@inlined
def _scaled(ten: Integers, factor: int) -> int:
    """The top word of the product, made odd if it is not exact."""
    more = multiply_high(ten[1], factor)
    low = ten[0] * factor + more
    top: int = multiply_high(ten[0], factor) + is_below(low, more) | is_below(1, low)
    return top


@inlined
def shortest_decimal(value: float) -> tuple[int, int]:
    """The digits and power of the shortest decimal that reads back as this positive, finite float. Zeros may trail.

    Giulietti, "The Schubfach way to render doubles", 2020.
    """
    exponent, fraction = bits_of(value) >> _FRACTION_BITS, bits_of(value) & (1 << _FRACTION_BITS) - 1
    mantissa, binary_power = fraction | (exponent > 0) << _FRACTION_BITS, max(exponent, 1) - _BIAS - _FRACTION_BITS
    is_lopsided = (fraction == 0) & (exponent > 1)  # The float below is nearer than the one above.
    power = binary_power * 1262611 - 524031 * is_lopsided >> 22
    ten, places = _FOR_WRITING[np.uint64(-power - _LEAST_POWER)], binary_power + _log2_of_power(-power) + 1
    # In quarters of the last digit: the value, and the bounds of what reads back as it.
    middle = _scaled(ten, 4 * mantissa << places)
    lower = _scaled(ten, 4 * mantissa - 2 + is_lopsided << places) + (mantissa & 1)
    upper = _scaled(ten, 4 * mantissa + 2 << places) - (mantissa & 1)
    digits = middle >> 2
    tens = 10 * quotient(digits, 10)
    tens_fit, next_tens_fit = lower <= 4 * tens, 4 * tens + 40 <= upper
    fits, next_fits = lower <= 4 * digits, 4 * digits + 4 <= upper
    goes_up = next_fits if fits != next_fits else (middle & 3) + (digits & 1) > 2
    is_shorter = (digits >= 10) & (tens_fit != next_tens_fit)
    return tens + 10 * next_tens_fit if is_shorter else digits + goes_up, power
