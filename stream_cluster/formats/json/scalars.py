"""Kernels that check and read JSON's numbers, words and escapes, in a text that has a chunk to spare at either end."""

import math
from string import hexdigits

import numpy as np

from stream_cluster.features.parsers import parse_decimal
from stream_cluster.formats.json.intrinsics import NUMBER_SIZE, finder
from stream_cluster.kernels.bits import trailing_zeros
from stream_cluster.kernels.decorators import helper, inlined
from stream_cluster.kernels.memory import Bytes, load_i64_le, load_u8, load_u16_le, store_u8
from stream_cluster.kernels.text import UNRECOGNISED

BACKSLASH, MINUS, NINE = b"\\-9"

_PLUS, _POINT, _ZERO, _LOWER_E, _LOWER_U = b"+.0eu"
_UNICODE_ESCAPE = int.from_bytes(b"\\u", "little")
_LONGEST_NUMBER = 600  # Python may be set to refuse integers not much longer.
_ESCAPED, _HEX = np.full((2, 256), -1)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX[list(hexdigits.encode())] = [int(digit, 16) for digit in hexdigits]

_find_digits = finder(_ZERO, NINE, NUMBER_SIZE)


def word_for(text: bytes) -> int:
    return int.from_bytes(text + b"\1", "little")


NULL, TRUE, FALSE, NAN = map(word_for, (b"null", b"true", b"false", b"NaN"))


@inlined
def word_of(text: Bytes, at: int, end: int) -> int:
    """As `word_for` of the first seven bytes."""
    top = 1 << 8 * min(end - at, 7)
    return load_i64_le(text, at) & top - 1 | top


@inlined
def whole_digits(text: Bytes, at: int) -> int:
    whole: int = trailing_zeros(~_find_digits(text, at))
    return whole


@inlined
def is_plain(text: Bytes, at: int, end: int) -> bool:
    """Whether this is a short number with no sign or exponent."""
    others, size, whole = ~_find_digits(text, at), end - at, whole_digits(text, at)
    if whole == 0 or (whole > 1) & (load_u8(text, at) == _ZERO):
        return False
    return whole == size or (
        whole + 1 < size and load_u8(text, at + whole) == _POINT and trailing_zeros(others & others - 1) == size
    )


@helper
def digits_end(text: Bytes, at: int) -> int:
    while _ZERO <= load_u8(text, at) <= NINE:
        at += 1
    return at


@helper
def _is_unsigned_number(text: Bytes, at: int, end: int) -> bool:
    if end - at > _LONGEST_NUMBER:
        return False
    after = at + 1 if load_u8(text, at) == _ZERO else digits_end(text, at)
    if after > at and load_u8(text, after) == _POINT:
        at = after + 1
        after = digits_end(text, at)
    if after > at and load_u8(text, after) | 0x20 == _LOWER_E:
        sign = load_u8(text, after + 1)
        at = after + 1 + ((sign == _PLUS) | (sign == MINUS))
        after = digits_end(text, at)
    return at < after == end


@inlined
def is_sound(text: Bytes, at: int, end: int, may_be_nan: bool) -> bool:
    """Whether the scalar is a number, null, true or false."""
    first = load_u8(text, at)
    if first > NINE:
        word = word_of(text, at, end)
        return (word == NULL) | (word == TRUE) | (word == FALSE) | (may_be_nan & (word == NAN))
    at += first == MINUS
    return is_plain(text, at, end) or _is_unsigned_number(text, at, end)


@helper
def read_number(text: Bytes, at: int, end: int) -> float:
    """The scalar's value, or infinity if it is no number or needs the library. `numbers` has the quick way."""
    is_number = _is_unsigned_number(text, at + (load_u8(text, at) == MINUS), end)
    return parse_decimal(text, at, end) if is_number else math.inf


@inlined
def _code_unit(text: Bytes, at: int) -> int:
    """That of the escape `\\uXXXX`, or a negative number."""
    unit = 0 if load_u16_le(text, at) == _UNICODE_ESCAPE else -1
    for position in range(at + 2, at + 6):
        unit = unit << 4 | _HEX[load_u8(text, position)]
    return unit


@helper
def read_escape(text: Bytes, at: int) -> tuple[int, int]:
    """The code point of the escape at `at`, and where that ends."""
    letter = load_u8(text, at + 1)
    if letter != _LOWER_U:
        return _ESCAPED[letter], at + 2 if _ESCAPED[letter] >= 0 else UNRECOGNISED
    unit = _code_unit(text, at)
    if unit >> 11 != 0xD800 >> 11:
        return unit, at + 6 if unit >= 0 else UNRECOGNISED
    second = _code_unit(text, at + 6)
    is_pair = (unit < 0xDC00) & (second >> 10 == 0xDC00 >> 10)
    return 0x10000 + (unit - 0xD800 << 10) + second - 0xDC00, at + 12 if is_pair else UNRECOGNISED


@helper
def unescape(text: Bytes, at: int, end: int) -> int:
    """Turn the inside of a valid string into UTF-8, in place, and return its new end."""
    to = at
    while at < end:
        point, more = load_u8(text, at), 0
        if point == BACKSLASH:
            point, at = read_escape(text, at)
            more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
        else:
            at += 1
        store_u8(text, to, 0xFF80 >> more | point >> 6 * more if more else point)
        for place in range(more):
            store_u8(text, to + more - place, 0x80 | point >> 6 * place & 0x3F)
        to += 1 + more
    return to
