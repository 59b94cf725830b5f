"""Kernels that take JSON's words, numbers and strings one at a time, in a text with a chunk to spare at either end."""

from string import hexdigits

import numpy as np

from stream_cluster.formats.json.intrinsics import WINDOW, differences, finder
from stream_cluster.kernels.bits import trailing_zeros
from stream_cluster.kernels.decorators import helper, inlined
from stream_cluster.kernels.memory import Bytes, load_i64_le, load_u8, load_u16_le, store_u8
from stream_cluster.kernels.text import UNRECOGNISED, text_end

QUOTE, SPACE, BACKSLASH, MINUS, NINE = b'" \\-9'

_PLUS, _POINT, _ZERO, _LOWER_E, _LOWER_U = b"+.0eu"
_UNICODE_ESCAPE = int.from_bytes(b"\\u", "little")
_IN_SCALAR = np.array([byte > 0x20 and byte not in b'"{}[],:' for byte in range(256)])
_IS_SPACE = np.array([byte in b" \t\n\r" for byte in range(256)])
_ESCAPED, _HEX = np.full((2, 256), -1)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX[list(hexdigits.encode())] = [int(digit, 16) for digit in hexdigits]

_backslashes = finder(b"\\", size=WINDOW)


def word_for(text: bytes) -> int:
    return int.from_bytes(text + b"\1", "little")


NULL, TRUE, FALSE, NAN = map(word_for, (b"null", b"true", b"false", b"NaN"))


@inlined
def word_of(text: Bytes, at: int, end: int) -> int:
    """As `word_for` of the first seven bytes."""
    top = 1 << 8 * min(end - at, 7)
    return load_i64_le(text, at) & top - 1 | top


@inlined
def is_same(text: Bytes, at: int, other: Bytes, other_at: int, size: int) -> bool:
    while size > WINDOW:
        if differences(text, at, other, other_at):
            return False
        at, other_at, size = at + WINDOW, other_at + WINDOW, size - WINDOW
    same: bool = trailing_zeros(differences(text, at, other, other_at)) >= size
    return same


@inlined
def spaces_end(text: Bytes, at: int) -> int:
    while _IS_SPACE[np.uint64(load_u8(text, at))]:
        at += 1
    return at


@inlined
def skip_spaces(text: Bytes, at: int) -> int:
    """As `spaces_end`, in a text that is known to be valid."""
    while load_u8(text, at) <= SPACE:
        at += 1
    return at


@inlined
def is_in_scalar(byte: int) -> bool:
    is_in: bool = _IN_SCALAR[np.uint64(byte)]
    return is_in


@helper
def digits_end(text: Bytes, at: int) -> int:
    while _ZERO <= load_u8(text, at) <= NINE:
        at += 1
    return at


@helper
def number_end(text: Bytes, at: int) -> int:
    """Negative unless a number starts at `at`."""
    at += load_u8(text, at) == MINUS
    after = at + 1 if load_u8(text, at) == _ZERO else digits_end(text, at)
    if after > at and load_u8(text, after) == _POINT:
        at = after + 1
        after = digits_end(text, at)
    if after > at and load_u8(text, after) | 0x20 == _LOWER_E:
        sign = load_u8(text, after + 1)
        at = after + 1 + ((sign == _PLUS) | (sign == MINUS))
        after = digits_end(text, at)
    return after if at < after else UNRECOGNISED


@inlined
def check_scalar(text: Bytes, within: int) -> tuple[int, bool]:
    """Where the scalar with this position ends, if it is a number or one of the words, and whether it is NaN."""
    at, end = within, within + 1
    while is_in_scalar(load_u8(text, at - 1)):
        at -= 1
    while is_in_scalar(load_u8(text, end)):
        end += 1
    word = word_of(text, at, end)
    is_word = (word == NULL) | (word == TRUE) | (word == FALSE) | (word == NAN)
    return end if is_word or number_end(text, at) == end else UNRECOGNISED, word == NAN


@inlined
def _code_unit(text: Bytes, at: int) -> int:
    """That of the escape `\\uXXXX`, or a negative number."""
    unit = 0 if load_u16_le(text, at) == _UNICODE_ESCAPE else -1
    for position in range(at + 2, at + 6):
        unit = unit << 4 | _HEX[load_u8(text, position)]
    return unit


@helper
def _read_escape(text: Bytes, at: int) -> tuple[int, int]:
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
def character_end(text: Bytes, at: int) -> int:
    """Where an escape ends, or a run of characters that are not ASCII. Negative unless it is valid."""
    if load_u8(text, at) == BACKSLASH:
        return _read_escape(text, at)[1]
    end = at
    while load_u8(text, end) >= 0x80:
        end += 1
    return text_end(text, at, end - at)


@inlined
def open_string(text: Bytes, at: int, end: int) -> int:
    """Turn the inside of a valid string into UTF-8, in place, and return its new end."""
    while at < end:
        if trailing_zeros(_backslashes(text, at)) < min(end - at, WINDOW):
            return _unescape(text, at, end)
        at += WINDOW
    return end


@helper
def _unescape(text: Bytes, at: int, end: int) -> int:
    to = at
    while at < end:
        point, more = load_u8(text, at), 0
        if point == BACKSLASH:
            point, at = _read_escape(text, at)
            more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
        else:
            at += 1
        store_u8(text, to, 0xFF80 >> more | point >> 6 * more if more else point)
        for place in range(more):
            store_u8(text, to + more - place, 0x80 | point >> 6 * place & 0x3F)
        to += 1 + more
    return to
