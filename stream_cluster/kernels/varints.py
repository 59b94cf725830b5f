"""Whole numbers in seven bits a byte, the low ones first. A negative position that comes back means none was there."""

from stream_cluster.kernels.bits import shift_right
from stream_cluster.kernels.decorators import inlined
from stream_cluster.kernels.memory import Bytes, load_u8, store_u8
from stream_cluster.kernels.text import UNRECOGNISED


@inlined
def read_varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Its 64 bits and its end. The caller checks that `at` is not negative, and that `end` is within `data`."""
    if at < end and load_u8(data, at) < 0x80:
        return load_u8(data, at), at + 1
    if at + 1 < end and load_u8(data, at + 1) < 0x80:
        return load_u8(data, at) & 0x7F | load_u8(data, at + 1) << 7, at + 2
    word = shift = 0
    while at < end:
        byte, at = load_u8(data, at), at + 1
        word |= (byte & 0x7F) << shift
        if shift == 63:
            return word, at if byte <= 1 else UNRECOGNISED
        if byte < 0x80:
            return word, at
        shift += 7
    return 0, UNRECOGNISED


@inlined
def from_zigzag(word: int) -> int:
    value: int = shift_right(word, 1) ^ -(word & 1)
    return value


@inlined
def read_zigzag(data: Bytes, at: int, end: int) -> tuple[int, int]:
    word, at = read_varint(data, at, end)
    return from_zigzag(word), at


@inlined
def _to_zigzag(value: int) -> int:
    return value << 1 ^ value >> 63


@inlined
def zigzag_bytes(value: int) -> int:
    word, size = shift_right(_to_zigzag(value), 7), 1
    while word:
        word, size = word >> 7, size + 1
    return size


@inlined
def put_zigzag(out: Bytes, at: int, value: int) -> int:
    """The caller leaves room for `zigzag_bytes`, which are ten at most."""
    word = _to_zigzag(value)
    while word >> 7:
        store_u8(out, at, word | 0x80)
        word, at = shift_right(word, 7), at + 1
    store_u8(out, at, word)
    return at + 1
