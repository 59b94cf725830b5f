"""Kernels that read numbers and vectors out of msgpack. Positions work as in `scanning`."""

import math

import numpy as np

from stream_cluster.formats.msgpack.intrinsics import (
    FLOAT32_RUN,
    FLOAT64_RUN,
    Row,
    multiply_add,
    read_float32_run,
    read_float64_run,
)
from stream_cluster.formats.msgpack.scanner import (
    BIN8,
    FLOAT32,
    FLOAT64,
    NIL,
    UINT64,
    UNRECOGNISED,
    open_container,
    read_integer,
    read_length,
)
from stream_cluster.kernels.decorators import helper, inlined
from stream_cluster.kernels.memory import (
    Bytes,
    load_f32_be,
    load_f32_le,
    load_f64_be,
    load_f64_le,
    load_u8,
    load_u16_le,
)

_EXACT_POWERS = np.array([float(10**power) for power in range(23)])  # Those that a float64 holds exactly.
_PLUS, _MINUS, _POINT, _ZERO, _LOWER_E = b"+-.0e"


@inlined
def is_usable(value: float, may_lack: bool) -> bool:
    return (abs(value) < math.inf) | (may_lack & math.isnan(value))


@inlined
def read_number(data: Bytes, at: int, end: int, tag: int) -> tuple[float, int]:
    """The float or integer at `at`, or NaN for nil, and its end."""
    if tag == FLOAT64 and at + 9 <= end:
        return load_f64_be(data, at + 1), at + 9
    if tag == FLOAT32 and at + 5 <= end:
        return load_f32_be(data, at + 1), at + 5
    if tag == NIL:
        return math.nan, at + 1
    value, after = read_integer(data, at, end, tag)
    return float(np.uint64(value)) if tag == UINT64 else float(value), after


@helper
def parse_decimal(data: Bytes, at: int, end: int) -> float:
    """The float nearest to a text such as `-12.5e3`; infinity for any text that it can't be sure of."""
    sign = load_u8(data, at) if at < end else 0
    at += (sign == _PLUS) | (sign == _MINUS)
    first, point, digits = at, -1, 0
    while at < end:
        byte = load_u8(data, at)
        if 0 <= byte - _ZERO <= 9 and digits < 10**17:
            digits = digits * 10 + byte - _ZERO
        elif byte == _POINT and point < 0:
            point = at
        else:
            break
        at += 1
    if at - first == (point >= 0):
        return math.inf
    power = point + 1 - at if point >= 0 else 0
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
    if abs(power) >= len(_EXACT_POWERS) or (power > 0 and digits > 2**53):
        return math.inf
    scale, rounded = _EXACT_POWERS[abs(power)], float(digits)
    value: float = rounded * scale if power > 0 else rounded / scale
    if digits > 2**53:
        # The digits were rounded too: add back what both roundings lost, unless that lands next to a tie.
        lost = (multiply_add(-value, scale, rounded) + (digits - int(rounded))) / scale
        if value + lost * (1 - 1e-9) != value + lost * (1 + 1e-9):
            return math.inf
        value += lost
    return -value if sign == _MINUS else value


@inlined
def read_array(data: Bytes, at: int, end: int, tag: int, row: Row, length: int, may_lack: bool) -> int:
    """Copy an array of exactly `length` numbers to the start of `row`, and return its end."""
    count, at = open_container(data, at, end, tag)
    if count != length or at < 0 or at >= end:
        return UNRECOGNISED
    column, tag = 0, load_u8(data, at)
    if tag == FLOAT64 and at + 9 * length <= end:
        while column + FLOAT64_RUN <= length and read_float64_run(data, at, row, column):
            column, at = column + FLOAT64_RUN, at + 9 * FLOAT64_RUN
    elif tag == FLOAT32 and at + 5 * length <= end:
        while column + FLOAT32_RUN <= length and read_float32_run(data, at, row, column):
            column, at = column + FLOAT32_RUN, at + 5 * FLOAT32_RUN
    while column < length:
        if at >= end:
            return UNRECOGNISED
        value, at = read_number(data, at, end, load_u8(data, at))
        if at < 0 or not is_usable(value, may_lack):
            return UNRECOGNISED
        row[column] = value
        column += 1
    return at


@inlined
def _from_half(bits: int) -> float:
    exponent, fraction = bits >> 10 & 0x1F, bits & 0x3FF
    magnitude = ((fraction | 0x400) << exponent if exponent else fraction << 1) * 2.0**-25
    if exponent == 0x1F:
        magnitude = math.nan if fraction else math.inf
    return -magnitude if bits & 0x8000 else magnitude


@helper
def read_binary(data: Bytes, at: int, end: int, row: Row, length: int, item_size: int, may_lack: bool) -> int:
    """Copy a bin of exactly `length` little-endian floats to the start of `row`, and return its end."""
    size, at = read_length(data, at, end, 1 << (load_u8(data, at) - BIN8))
    if at < 0 or size != length * item_size or item_size == 0:
        return UNRECOGNISED
    if item_size == 2:
        for column in range(length):
            row[column] = _from_half(load_u16_le(data, at + 2 * column))
    elif item_size == 4:
        for column in range(length):
            row[column] = load_f32_le(data, at + 4 * column)
    else:
        for column in range(length):
            row[column] = load_f64_le(data, at + 8 * column)
    usable = 0
    for column in range(length):
        usable += is_usable(row[column], may_lack)
    return at + size if usable == length else UNRECOGNISED
