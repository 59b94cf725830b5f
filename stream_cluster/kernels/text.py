"""Kernels over text in a block of bytes. The caller checks that the positions are within `data`."""

import struct

from stream_cluster.kernels.decorators import helper, inlined
from stream_cluster.kernels.memory import Bytes, copy_bytes, load_i64_le, load_u8, store_i64_le

UNRECOGNISED = -1  # In place of a position.
OVERRUN = 32  # How far past its end `put_bytes` may write.

_SHORT_BYTES = 4 * OVERRUN
_HIGH_BITS = 0x8080808080808080 - 2**64


Constant = tuple[int, int, int]


def constant(text: bytes) -> Constant:
    """Up to 16 bytes as two little-endian words and a size, which the compiler turns into plain stores."""
    low, high = struct.unpack("<2q", text.ljust(16, b"\0"))
    return low, high, len(text)


@inlined
def put_constant(out: Bytes, at: int, text: Constant) -> int:
    """It may write up to seven bytes past its end, which it returns."""
    low, high, size = text
    store_i64_le(out, at, low)
    if size > 8:
        store_i64_le(out, at + 8, high)
    return at + size


@inlined
def put_bytes(out: Bytes, at: int, data: Bytes, start: int, size: int) -> int:
    """Copy from another array, and return the end. Short text goes in pieces of a fixed size, which need no call."""
    if size > _SHORT_BYTES or start + _SHORT_BYTES > len(data):
        copy_bytes(out, at, data, start, size)
        return at + size
    for step in range(0, _SHORT_BYTES, OVERRUN):
        copy_bytes(out, at + step, data, start + step, OVERRUN)
        if size <= step + OVERRUN:
            break
    return at + size


@inlined
def word_at(data: Bytes, at: int, end: int) -> int:
    """The first eight bytes between `at` and `end`, little-endian, with zeros for those that are lacking."""
    size = end - at
    if size >= 8:
        return load_i64_le(data, at)
    if end >= 8 and size > 0:
        return (load_i64_le(data, end - 8) >> (64 - 8 * size)) & ((1 << (8 * size)) - 1)
    word = 0
    while end > at:
        end -= 1
        word = word << 8 | load_u8(data, end)
    return word


@inlined
def is_same_text(data: Bytes, at: int, end: int, other: Bytes, other_at: int, other_end: int) -> bool:
    if end - at != other_end - other_at:
        return False
    while at < end and word_at(data, at, end) == word_at(other, other_at, other_end):
        at, other_at = at + 8, other_at + 8
    return at >= end


@helper
def _is_utf8(data: Bytes, at: int, end: int) -> bool:
    while at < end:
        lead = load_u8(data, at)
        at += 1
        if lead < 0x80:
            continue
        more = 1 + (lead >= 0xE0) + (lead >= 0xF0)
        if lead < 0xC2 or lead > 0xF4 or more > end - at:
            return False
        point = lead & (0x3F >> more)
        for _ in range(more):
            byte = load_u8(data, at)
            if byte & 0xC0 != 0x80:
                return False
            point = point << 6 | byte & 0x3F
            at += 1
        is_overlong = more > 1 and point < 1 << (5 * more + 1)
        if is_overlong or point > 0x10FFFF or point >> 11 == 0xD800 >> 11:
            return False
    return True


@inlined
def text_end(data: Bytes, start: int, length: int) -> int:
    """Where the text ends, if it is UTF-8."""
    if start < 0:
        return UNRECOGNISED
    at, end = start, start + length
    while end - at > 8 and load_i64_le(data, at) & _HIGH_BITS == 0:
        at += 8
    if end - at <= 8 and word_at(data, at, end) & _HIGH_BITS == 0:
        return end
    return end if _is_utf8(data, at, end) else UNRECOGNISED
