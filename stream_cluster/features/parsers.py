"""Kernels that read a number or a date out of text, just as `values` does.

Each gives infinity for a text that it can't be sure of. The caller checks that `at` and `end` are within `data`.
"""

import math

import numpy as np

from stream_cluster.kernels.bits import is_below, quotient, shift_right
from stream_cluster.kernels.decorators import helper, inlined
from stream_cluster.kernels.floats import nearest_float_of_cut
from stream_cluster.kernels.memory import Bytes, load_u8

MICROSECONDS_PER_DAY = 86_400e6

_PLUS, _MINUS, _POINT, _ZERO, _LOWER_E = b"+-.0e"
_COLON, _SPACE, _UPPER_T, _UPPER_Z = b": TZ"
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719_162


@helper
def parse_decimal(data: Bytes, at: int, end: int) -> float:
    """The float nearest to a text such as `-12.5e3`."""
    sign = load_u8(data, at) if at < end else 0
    at += (sign == _PLUS) | (sign == _MINUS)
    first, point, digits, power, is_cut = at, -1, 0, 0, False
    while at < end:
        byte = load_u8(data, at)
        if 0 <= byte - _ZERO <= 9 and is_below(digits, 10**18):
            digits = digits * 10 + byte - _ZERO
        elif 0 <= byte - _ZERO <= 9:
            power, is_cut = power + 1, is_cut | (byte != _ZERO)
        elif byte == _POINT and point < 0:
            point = at
        else:
            break
        at += 1
    if at - first == (point >= 0):
        return math.inf
    power += point + 1 - at if point >= 0 else 0
    if at < end:
        if load_u8(data, at) | 0x20 != _LOWER_E or not 2 <= end - at <= 5:
            return math.inf
        exponent_sign, exponent = load_u8(data, at + 1), 0
        at += 1 + ((exponent_sign == _PLUS) | (exponent_sign == _MINUS))
        if at == end:
            return math.inf
        while at < end:
            digit = load_u8(data, at) - _ZERO
            if not 0 <= digit <= 9:
                return math.inf
            exponent, at = exponent * 10 + digit, at + 1
        power += -exponent if exponent_sign == _MINUS else exponent
    value = nearest_float_of_cut(digits, power, is_cut)
    return -value if sign == _MINUS else value


@helper
def parse_unscaled(data: Bytes, at: int, end: int, scale: int) -> float:
    """The float nearest to a big-endian integer in two's complement, of up to 16 bytes, over `10**scale`."""
    if not 0 < end - at <= 16:
        return math.inf
    sign = -(load_u8(data, at) >> 7)
    high = low = 0
    for position in range(at, end):
        high, low = high << 8 | shift_right(low, 56), low << 8 | (load_u8(data, position) ^ sign) & 0xFF
    low -= sign
    high += (sign < 0) & (low == 0)
    is_cut = False
    while high or low < 0:  # Long division by ten, 32 bits at a time.
        upper = high - 10 * quotient(high, 10) << 32 | shift_right(low, 32)
        lower = upper % 10 << 32 | low & 0xFFFFFFFF
        high, low = quotient(high, 10), upper // 10 << 32 | lower // 10
        scale, is_cut = scale - 1, is_cut | (lower % 10 != 0)
    value = nearest_float_of_cut(low, -scale, is_cut)
    return -value if sign else value


@inlined
def _two_digits(data: Bytes, at: int) -> int:
    """Their value, or one so negative that a year made of it is negative too."""
    tens, ones = load_u8(data, at) - _ZERO, load_u8(data, at + 1) - _ZERO
    return 10 * tens + ones if (0 <= tens <= 9) & (0 <= ones <= 9) else -10_000


@inlined
def _minutes(data: Bytes, at: int) -> int:
    """Those of the five bytes `HH:MM`, or -1."""
    hour, minute = _two_digits(data, at), _two_digits(data, at + 3)
    return 60 * hour + minute if (0 <= hour < 24) & (0 <= minute < 60) & (load_u8(data, at + 2) == _COLON) else -1


@inlined
def looks_like_date(data: Bytes, at: int, end: int) -> bool:
    return end - at >= 10 and load_u8(data, at + 4) == _MINUS and load_u8(data, at + 7) == _MINUS


@helper
def parse_date(data: Bytes, at: int, end: int) -> float:
    """The days since 1970 of a text that `looks_like_date`, such as `2024-05-01` or `2024-05-01T12:30:00.5+02:00`."""
    year = 100 * _two_digits(data, at) + _two_digits(data, at + 2)
    month, day = _two_digits(data, at + 5), _two_digits(data, at + 8)
    if year < 1 or not 1 <= month <= 12:
        return math.inf
    is_leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
    if not 1 <= day <= _DAYS_BEFORE_MONTH[month] - _DAYS_BEFORE_MONTH[month - 1] + (is_leap & (month == 2)):
        return math.inf
    past = year - 1
    days: int = 365 * past + past // 4 - past // 100 + past // 400 - _DAYS_BEFORE_1970
    days += _DAYS_BEFORE_MONTH[month - 1] + (is_leap & (month > 2)) + day - 1
    at, minutes, microseconds = at + 10, 0, 0
    if at < end:
        if end - at < 6 or (load_u8(data, at) != _UPPER_T and load_u8(data, at) != _SPACE):
            return math.inf
        minutes, at = _minutes(data, at + 1), at + 6
        if minutes < 0:
            return math.inf
        if end - at >= 3 and load_u8(data, at) == _COLON:
            second, at = _two_digits(data, at + 1), at + 3
            if not 0 <= second < 60:
                return math.inf
            microseconds, worth = second * 1_000_000, 100_000
            if end - at >= 2 and load_u8(data, at) == _POINT and 0 <= load_u8(data, at + 1) - _ZERO <= 9:
                at += 1
                while at < end and 0 <= load_u8(data, at) - _ZERO <= 9:
                    microseconds, worth, at = microseconds + worth * (load_u8(data, at) - _ZERO), worth // 10, at + 1
    if at < end and not (end - at == 1 and load_u8(data, at) == _UPPER_Z):
        sign = load_u8(data, at)
        offset = _minutes(data, at + 1) if end - at == 6 else -1
        if offset < 0 or (sign != _PLUS and sign != _MINUS):
            return math.inf
        minutes -= offset if sign == _PLUS else -offset
    return float((days * 1440 + minutes) * 60_000_000 + microseconds) / MICROSECONDS_PER_DAY
