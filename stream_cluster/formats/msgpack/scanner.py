"""Kernels that step over msgpack values, accepting just what msgpack-the-library accepts.

Each takes the position `at` and the event's `end`, and never trusts a byte from `end` on. A position that comes back
negative means that the value was not recognised. The caller checks that `end` is within `data`.
"""

from stream_cluster.kernels.decorators import helper, inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_i64_be, load_u8, load_u16_be, load_u32_be
from stream_cluster.kernels.text import UNRECOGNISED, text_end
from stream_cluster.limits import MAX_NESTING

FIXMAP, FIXARRAY, FIXSTR, NIL, FALSE, TRUE = 0x80, 0x90, 0xA0, 0xC0, 0xC2, 0xC3
BIN8, BIN32, EXT8, EXT32, FLOAT32, FLOAT64 = 0xC4, 0xC6, 0xC7, 0xC9, 0xCA, 0xCB
UINT8, UINT16, UINT32, UINT64, INT8, INT16, INT32, INT64 = range(0xCC, 0xD4)
FIXEXT1, FIXEXT16, STR8, STR32 = 0xD4, 0xD8, 0xD9, 0xDB
ARRAY16, MAP16, NEGATIVE_FIXINT = 0xDC, 0xDE, 0xE0

_TIMESTAMP = 0xFF


@inlined
def is_map(tag: int) -> bool:
    return (tag & 0xF0 == FIXMAP) | (tag & 0xFE == MAP16)


@inlined
def is_array(tag: int) -> bool:
    return (tag & 0xF0 == FIXARRAY) | (tag & 0xFE == ARRAY16)


@inlined
def is_text(tag: int) -> bool:
    return (tag & 0xE0 == FIXSTR) | ((tag >= STR8) & (tag <= STR32))


@inlined
def is_number(tag: int) -> bool:
    return (tag < FIXMAP) | (tag >= NEGATIVE_FIXINT) | ((tag >= FLOAT32) & (tag <= INT64))


@inlined
def read_length(data: Bytes, at: int, end: int, width: int) -> tuple[int, int]:
    """The length held in the `width` bytes after the tag, and where the content starts. No item is under a byte."""
    start = at + 1 + width
    if start > end:
        return 0, UNRECOGNISED
    if width == 1:
        length = load_u8(data, at + 1)
    else:
        length = load_u16_be(data, at + 1) if width == 2 else load_u32_be(data, at + 1)
    return length, start if length <= end - start else UNRECOGNISED


@inlined
def open_container(data: Bytes, at: int, end: int, tag: int) -> tuple[int, int]:
    """The number of an array's items or a map's pairs, and where the first starts."""
    if tag < FIXSTR:
        return tag & 0x0F, at + 1
    return read_length(data, at, end, 2 << (tag & 1))


@inlined
def open_text(data: Bytes, at: int, end: int, tag: int) -> tuple[int, int]:
    """A string's length in bytes, and where they start."""
    if tag < NIL:
        length = tag & 0x1F
        return length, at + 1 if length < end - at else UNRECOGNISED
    return read_length(data, at, end, 1 << (tag - STR8))


@helper
def _skip_binary(data: Bytes, at: int, end: int, tag: int) -> int:
    if BIN8 <= tag <= BIN32:
        length, start = read_length(data, at, end, 1 << (tag - BIN8))
        return start + length if start >= 0 else UNRECOGNISED
    if EXT8 <= tag <= EXT32:
        length, start = read_length(data, at, end, 1 << (tag - EXT8))
    elif FIXEXT1 <= tag <= FIXEXT16:
        length, start = 1 << (tag - FIXEXT1), at + 1
    else:
        return UNRECOGNISED
    if start < 0 or length >= end - start:
        return UNRECOGNISED
    code = load_u8(data, start)
    if code == _TIMESTAMP and (length == 8 or length == 12):
        nanoseconds = load_u32_be(data, start + 1) >> (2 if length == 8 else 0)
        is_valid = nanoseconds < 1_000_000_000
    else:
        is_valid = code < 0x80 or (code == _TIMESTAMP and length == 4)
    return start + 1 + length if is_valid else UNRECOGNISED


@inlined
def skip_scalar(data: Bytes, at: int, end: int, tag: int) -> int:
    """Where the value at `at` ends. An array or a map is not recognised."""
    if is_text(tag):
        length, start = open_text(data, at, end, tag)
        return text_end(data, start, length)
    if FLOAT32 <= tag <= INT64:
        after = at + 1 + (1 << (tag & 3))
        return after if after <= end else UNRECOGNISED
    if (tag < FIXMAP) | (tag >= NEGATIVE_FIXINT) | (tag == NIL) | (tag & 0xFE == FALSE):
        return at + 1
    return _skip_binary(data, at, end, tag)


@helper
def skip_nested(data: Bytes, at: int, end: int, depth: int, stack: Integers) -> int:
    """Where the value at `at` ends, inside `depth` containers. Overwrites `stack`, (MAX_NESTING,), from `depth` on."""
    floor, left, in_map = depth, 1, 0
    while True:
        if at >= end:
            return UNRECOGNISED
        tag = load_u8(data, at)
        left -= 1
        if is_map(tag) | is_array(tag):
            if depth == MAX_NESTING:
                return UNRECOGNISED
            stack[depth] = left << 1 | in_map
            depth += 1
            in_map = 1 if is_map(tag) else 0
            count, at = open_container(data, at, end, tag)
            left = count << in_map
        else:
            at = skip_scalar(data, at, end, tag)
        if at < 0:
            return UNRECOGNISED
        while left == 0:
            if depth == floor:
                return at
            depth -= 1
            left, in_map = stack[depth] >> 1, stack[depth] & 1
            if in_map & left:  # The container that closed was a key.
                return UNRECOGNISED


@helper
def is_cut_short(data: Bytes, at: int, end: int) -> bool:
    """Whether the value at `at` goes on past `end`, as far as it can be stepped over."""
    left = 1
    while left and at < end:
        tag, left = load_u8(data, at), left - 1
        if is_map(tag) | is_array(tag):
            count, after = open_container(data, at, end, tag)
            left += count << is_map(tag)
        else:
            after = skip_scalar(data, at, end, tag)
        if after < 0:
            if is_text(tag):
                return open_text(data, at, end, tag)[1] < 0
            return is_map(tag) | is_array(tag) | is_number(tag) | (BIN8 <= tag <= BIN32)
        at = after
    return left > 0


@inlined
def read_integer(data: Bytes, at: int, end: int, tag: int) -> tuple[int, int]:
    """The integer at `at` and its end. One of 2**63 or more comes back negative, under the tag UINT64."""
    # Widths change from one number to the next, so this is written to need no branch on them.
    in_tag = (tag < FIXMAP) | (tag >= NEGATIVE_FIXINT)
    width = 1 << (tag & 3 * (not in_tag))
    after = at + width + (not in_tag)
    if (not in_tag) & ((tag < UINT8) | (tag > INT64)) | (after > end):
        return 0, UNRECOGNISED
    if after >= 8:
        word = load_i64_be(data, after - 8)
    else:
        word = 0
        for position in range(after):
            word = word << 8 | load_u8(data, position)
    spare = 64 - 8 * width
    signed = word << spare >> spare
    return signed + ((signed < 0) & (tag & 0xFC == UINT8)) * (256 << (56 - spare)), after
