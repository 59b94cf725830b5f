"""Kernels that read a vector of exactly `length` numbers into the start of a row, and say whether they could."""

import base64
import math

import numpy as np
from numpy.typing import NDArray

from stream_cluster.features.parsers import parse_decimal
from stream_cluster.kernels.bits import bits_of
from stream_cluster.kernels.decorators import helper, inlined
from stream_cluster.kernels.memory import Bytes, load_f32_le, load_f64_le, load_u8, load_u16_le, store_u8

Row = NDArray[np.float64]

_SQUARE, _CURLY, _COMMA, _SPACE, _PADDING = b"[{, ="
_TO_CLOSER = 2  # From an opening bracket's code to its closing one's.
_SEXTETS = np.full(256, -1)
_SEXTETS[[base64.b64encode(bytes([sextet << 2]))[0] for sextet in range(64)]] = range(64)


@inlined
def is_usable(value: float, may_lack: bool) -> bool:
    return (abs(value) < math.inf) | (may_lack & math.isnan(value))


@inlined
def _from_half(bits: int) -> float:
    exponent, fraction = bits >> 10 & 0x1F, bits & 0x3FF
    magnitude = ((fraction | 0x400) << exponent if exponent else fraction << 1) * 2.0**-25
    if exponent == 0x1F:
        magnitude = math.nan if fraction else math.inf
    return -magnitude if bits & 0x8000 else magnitude


@helper
def _are_usable(values: Row, may_lack: bool) -> bool:
    usable = 0
    for value in values:
        usable += is_usable(value, may_lack)
    return usable == len(values)


@inlined
def read_floats(data: Bytes, at: int, row: Row, first: int, count: int, item_size: int, may_lack: bool) -> bool:
    """Little-endian floats of 4 or 8 bytes, into the columns from `first` on. The caller checks the sizes."""
    nans = 0  # A finite number less itself has no bit set.
    if item_size == 4:
        for item in range(count):
            value = np.float64(load_f32_le(data, at + 4 * item))
            row[np.uint64(first + item)], nans = value, nans | bits_of(value - value)
    else:
        for item in range(count):
            value = np.float64(load_f64_le(data, at + 8 * item))
            row[np.uint64(first + item)], nans = value, nans | bits_of(value - value)
    return not nans or _are_usable(row[first : first + count], may_lack)


@helper
def read_binary(data: Bytes, at: int, end: int, row: Row, length: int, item_size: int, may_lack: bool) -> bool:
    """Little-endian floats of `item_size` bytes."""
    if end - at != length * item_size or item_size == 0:
        return False
    if item_size > 2:
        return read_floats(data, at, row, 0, length, item_size, may_lack)
    for column in range(length):
        row[column] = _from_half(load_u16_le(data, at + 2 * column))
    return _are_usable(row[:length], may_lack)


@helper
def decode_base64(data: Bytes, at: int, end: int, out: Bytes) -> int:
    """Write the bytes of padded base64 to `out`, and return their number; -1 if it is none, or they don't fit."""
    if (end - at) % 4 or not 0 < (end - at) // 4 * 3 <= len(out):
        return -1
    padding = 1 + (load_u8(data, end - 2) == _PADDING) if load_u8(data, end - 1) == _PADDING else 0
    size = faults = 0
    while at < end:
        spare = padding if at + 4 == end else 0
        word = _SEXTETS[load_u8(data, at)] << 18 | _SEXTETS[load_u8(data, at + 1)] << 12
        word |= _SEXTETS[load_u8(data, at + 2)] << 6 if spare < 2 else 0
        word |= _SEXTETS[load_u8(data, at + 3)] if spare < 1 else 0
        store_u8(out, size, word >> 16)
        store_u8(out, size + 1, word >> 8)
        store_u8(out, size + 2, word)
        at, size, faults = at + 4, size + 3, faults | word
    return -1 if faults < 0 else size - padding


@inlined
def is_bracketed(data: Bytes, at: int, end: int) -> bool:
    if end - at < 2:
        return False
    first = load_u8(data, at)
    return ((first == _SQUARE) | (first == _CURLY)) & (load_u8(data, end - 1) == first + _TO_CLOSER)


@helper
def read_bracketed(data: Bytes, at: int, end: int, row: Row, length: int) -> bool:
    """Text that `is_bracketed`, with a comma and any spaces after each number but the last."""
    end -= 1
    for column in range(length):
        at += 1
        while at < end and load_u8(data, at) == _SPACE:
            at += 1
        start = at
        while at < end and load_u8(data, at) != _COMMA:
            at += 1
        row[column] = parse_decimal(data, start, at)
        if not is_usable(row[column], False):
            return False
    return at == end
