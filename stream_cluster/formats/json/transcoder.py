"""The kernel that turns the usual ids, and other plain values, from msgpack into JSON and back."""

import numpy as np
from numpy.typing import NDArray

from stream_cluster.formats.events import OK
from stream_cluster.formats.json.printer import NUMBER_ROOM, put_float, put_integer, put_unsigned
from stream_cluster.formats.msgpack.encoder import put_integer as pack_integer
from stream_cluster.formats.msgpack.numbers import read_number
from stream_cluster.formats.msgpack.scanner import (
    FIXSTR,
    FLOAT32,
    NIL,
    STR8,
    UINT64,
    is_number,
    is_text,
    open_text,
    read_integer,
)
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_u8, store_u8

LEFT = -1

_QUOTE, _BACKSLASH, _SPACE, _ZERO = b'"\\ 0'
_SAFE_DIGITS = 18


@inlined
def _put_plain(out: Bytes, at: int, data: Bytes, start: int, end: int) -> int:
    """Copy a string that has no escape in JSON."""
    is_plain = True
    for position in range(start, end):
        byte = load_u8(data, position)
        is_plain &= (byte >= _SPACE) & (byte != _QUOTE) & (byte != _BACKSLASH)
        store_u8(out, at + position - start, byte)
    return at + end - start if is_plain else LEFT


@inlined
def _put_json(out: Bytes, at: int, data: Bytes, start: int, end: int) -> int:
    tag = load_u8(data, start)
    if is_text(tag):
        store_u8(out, at, _QUOTE)
        at = _put_plain(out, at + 1, data, open_text(data, start, end, tag)[1], end)
        if at == LEFT:
            return LEFT
        store_u8(out, at, _QUOTE)
        return at + 1
    if tag & 0xFE == FLOAT32:
        return put_float(out, at, read_number(data, start, end, tag)[0])
    if is_number(tag):
        value = read_integer(data, start, end, tag)[0]
        return put_unsigned(out, at, value) if tag == UINT64 else put_integer(out, at, value)
    return at if tag == NIL else LEFT


@inlined
def _put_msgpack(out: Bytes, at: int, data: Bytes, start: int, end: int) -> int:
    size = end - start - 2
    if load_u8(data, start) == _QUOTE and size < 256:
        store_u8(out, at, FIXSTR + size if size < 32 else STR8)
        store_u8(out, at + 1, size)
        return _put_plain(out, at + 1 + (size >= 32), data, start + 1, end - 1)
    value = 0
    for position in range(start, end):
        digit = load_u8(data, position) - _ZERO
        if not 0 <= digit <= 9 or position - start >= _SAFE_DIGITS:
            return LEFT
        value = 10 * value + digit
    return pack_integer(out, at, value)


@entry
def transcode(
    to_json: bool, status: NDArray[np.uint8], data: Bytes, given: Integers, out: Bytes, spans: Integers
) -> int:
    """Rewrite the OK events' fragments, and return the size of `out` that is used, or a larger one if it needs room.

    Overwrites `spans`, (n, 2) like `given`. A span that ends at LEFT is that of a value that is left to the library.
    """
    at = 0
    for event in range(len(status)):
        start, end, after = given[event, 0], given[event, 1], at
        if status[event] == OK and start < end:
            needed: int = at + end - start + NUMBER_ROOM
            if needed > len(out):
                return needed
            after = _put_json(out, at, data, start, end) if to_json else _put_msgpack(out, at, data, start, end)
        spans[event, 0], spans[event, 1], at = at, after, max(at, after)
    return at
