"""The kernel that checks a JSON text's grammar, and notes where its values end, 64 bytes at a time.

Each kind of character becomes a mask with a bit for each byte, and the grammar's rules are arithmetic on the masks. See
Langdale and Lemire, "Parsing Gigabytes of JSON per Second", and Cameron et al., "Parallel Scanning with Bitstream
Addition". A scalar is whatever else stands outside the strings.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cluster.formats.json.intrinsics import CHUNK, Flags, finder, matcher
from stream_cluster.formats.json.scalars import BACKSLASH, character_end, check_scalar
from stream_cluster.kernels.bits import shift_right, trailing_zeros
from stream_cluster.kernels.decorators import inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_i64_le, load_u8, store_i64_le
from stream_cluster.limits import MAX_NESTING

COMMA, OPEN_OBJECT = b",{"
CURLY = 0x20  # The bit by which a curly bracket differs from a square one.
START = CHUNK  # Where a text begins in its page.
INVALID, UNFINISHED, VALID, VALID_BUT_FOR_NAN = range(4)

_OPENS = 0x02  # The bit that only the opening brackets have.

_quotes, _colons, _commas, _spaces, _points = (finder(bytes([byte])) for byte in b'":, .')
_controls, _other_spaces = finder(b"\0\x1f"), finder(b"\t\n", b"\r")
_unusual = finder(b"\\", b"\x80\xff")
_openers, _closers = finder(b"{", ignoring=CURLY), finder(b"}", ignoring=CURLY)


class Page(NamedTuple):
    """Room for one event's text, and for what `scan` notes about it. Each bitmap has a bit for each of its bytes."""

    text: Bytes
    ends: Bytes  # Bitmap: each closing quote, and the byte after each scalar.
    closers: NDArray[np.int32]  # At an opening bracket's position, that of its closing one.
    string_stops: Bytes  # Bitmap, for `templates`.
    number_stops: Bytes  # Bitmap: as `not_plain` gives it.


def page_for(size: int) -> Page:
    room = START + size + 4 * CHUNK
    ends, string_stops, number_stops = np.zeros((3, room // 8), np.uint8)
    return Page(np.zeros(room, np.uint8), ends, np.empty(room, np.int32), string_stops, number_stops)


@inlined
def capacity(page: Page) -> int:
    return len(page.text) - START - 4 * CHUNK


@inlined
def next_bit(bitmap: Bytes, at: int) -> int:
    """The first marked position from `at` on. If there is none, it is past the text's end."""
    word = load_i64_le(bitmap, at >> 3) >> (at & 7)
    while not word:
        at = (at & -8) + 64
        word = load_i64_le(bitmap, at >> 3)
    found: int = at + trailing_zeros(word)
    return found


@inlined
def _following(marks: int, over: int, carry: int) -> tuple[int, int]:
    """Move each mark on to the next position that is not in `over`. One that leaves the chunk becomes the carry."""
    total = (marks | over) + marks + carry
    return total & ~over, shift_right(marks | over & ~total, 63)


@inlined
def _odd_so_far(bits: int) -> int:
    for places in (1, 2, 4, 8, 16, 32):
        bits ^= bits << places
    return bits


def _suits_neighbours(is_in: Callable[..., Flags]) -> Flags:
    """Whether a byte could stand where it does in a plain number, to judge by the one before it and the one after."""
    is_inner = is_in(b".9", -1)  # The range from the point to 9. Its slash does not suit, wherever it stands.
    is_before_digit = is_in(b"09", 1)
    is_leading_zero = is_in(b"0") & is_before_digit & ~is_inner
    return is_in(b"09") & ~is_leading_zero | is_before_digit & (is_in(b"-") & ~is_inner | is_in(b".") & is_inner)


_suited = matcher(_suits_neighbours)


@inlined
def not_plain(text: Bytes, at: int, carry: int) -> tuple[int, int]:
    """The positions outside numbers, some in each that is not as plain as `-12.5`, and a carry for the next chunk."""
    suited, points = _suited(text, at), _points(text, at)
    after_fractions, carry = _following(points, suited & ~points, carry)
    return ~suited | after_fractions, carry


@inlined
def scan(page: Page, end: int, stack: Integers) -> int:
    """Whether the text from START to `end` is VALID as JSON values with commas between.

    A chunk of spaces must follow it. Overwrites the rest of `page`, and `stack`, (MAX_NESTING,).
    """
    text, at = page.text, START
    checked = scalars_checked = 0  # How far the unusual characters, and scalars, have been checked one by one.
    faults = has_nan = depth = kinds = 0  # `kinds` has a bit for each open bracket, set if it is curly.
    string_carry = scalar_carry = point_carry = value_carry = opener_carry = member_carry = key_carry = 0
    while at <= end:
        quotes, unusual = _quotes(text, at) & ~int(checked > at), _unusual(text, at)
        while unusual:
            position = at + trailing_zeros(unusual)
            if position >= checked:
                checked = character_end(text, position)
                if checked < 0:
                    return INVALID
                quotes &= ~((unusual & -unusual) << 1) if load_u8(text, position) == BACKSLASH else -1
            unusual &= unusual - 1

        inside = _odd_so_far(quotes) ^ string_carry  # From an opening quote up to, but not with, its closing one.
        string_carry, strings, closing_quotes = inside >> 63, inside | quotes, quotes & ~inside
        spaces, controls = _spaces(text, at), _controls(text, at)
        if controls:
            spaces |= _other_spaces(text, at)
        spaces &= ~strings
        faults |= controls & ~spaces
        openers, closers = _openers(text, at) & ~strings, _closers(text, at) & ~strings
        colons, commas = _colons(text, at) & ~strings, _commas(text, at) & ~strings
        scalars = ~(strings | spaces | openers | closers | colons | commas)
        after_scalars, scalar_carry = scalars << 1 | scalar_carry, shift_right(scalars, 63)
        store_i64_le(page.ends, at >> 3, closing_quotes | after_scalars & ~scalars)

        faults |= scalars == -1  # Python refuses integers of great length.
        unusual, point_carry = not_plain(text, at, point_carry)
        store_i64_le(page.number_stops, at >> 3, unusual)
        unusual &= scalars
        unusual &= ~(unusual << 1)
        while unusual:
            position = at + trailing_zeros(unusual)
            if position >= scalars_checked:
                scalars_checked, is_nan = check_scalar(text, position)
                if scalars_checked < 0:
                    return INVALID
                has_nan |= is_nan
            unusual &= unusual - 1

        in_object, brackets = -(kinds & 1), openers | closers
        while brackets:
            position = at + trailing_zeros(brackets)
            bracket = load_u8(text, position)
            is_curly = bracket & CURLY != 0
            if bracket & _OPENS:
                if depth == MAX_NESTING:
                    return INVALID
                stack[np.uint64(depth)], depth, kinds = position, depth + 1, kinds << 1 | is_curly
            else:
                if depth == 0 or kinds & 1 != is_curly:
                    return INVALID
                depth, kinds = depth - 1, kinds >> 1
                page.closers[np.uint64(stack[np.uint64(depth)])] = position
            onwards = brackets | -brackets
            in_object = in_object & ~onwards | -(kinds & 1) & onwards
            brackets &= brackets - 1

        # A value is followed by a comma, a colon or a closing bracket, which follow nothing else but in [] or {}.
        after_values, value_carry = _following(closing_quotes | scalars | closers, spaces, value_carry)
        after_openers, opener_carry = _following(openers, spaces, opener_carry)
        faults |= after_values & ~(scalars & after_scalars) ^ (commas | colons | closers & ~after_openers)
        # An object's member starts with a string and a colon, and no other colon is allowed.
        members, member_carry = _following((openers | commas) & in_object, spaces, member_carry)
        keys = members & ~closers
        after_keys, key_carry = _following(keys, (strings | spaces) & ~keys, key_carry)
        faults |= keys & ~quotes | after_keys ^ colons
        at += CHUNK

    store_i64_le(page.ends, at >> 3, -1)
    if not faults and (depth or string_carry):
        return UNFINISHED
    return INVALID if faults or not value_carry else VALID + has_nan
