"""The bucket of a categorical value: FNV-1a over the field's name and the value's text, the same in every process."""

import numpy as np

from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, load_u8

_FNV_BASIS = 0xCBF29CE484222325 - 2**64
_FNV_PRIME = 0x100000001B3
GOLDEN = 0x9E3779B97F4A7C15 - 2**64  # Multiplying by it stirs every bit into the high ones.


@inlined
def _step(state: int, byte: int) -> int:
    return (state ^ byte) * _FNV_PRIME


@entry
def hash_text(state: int, data: Bytes, start: int, end: int) -> int:
    for at in range(start, end):
        state = _step(state, load_u8(data, at))
    return state


@inlined
def hash_integer(state: int, value: int) -> int:
    """As `hash_text` of the value in decimal. The caller keeps its magnitude under 2**63."""
    if value < 0:
        state, value = _step(state, 0x2D), -value
    scale = 1
    while scale <= value // 10:
        scale *= 10
    while scale:
        state = _step(state, 0x30 + value // scale % 10)
        scale //= 10
    return state


@entry
def bucket_from(state: int, buckets: int) -> int:
    stirred = (state ^ (state >> 32)) * GOLDEN
    return ((stirred >> 32) & 0xFFFFFFFF) * buckets >> 32


def field_state(field: str) -> int:
    """The hash of a field's name, from which its values go on."""
    return _hash(_FNV_BASIS, f"{field}\0")


def bucket_of(field: str, value: object, buckets: int) -> int:
    """The bucket that gets +1. A number or a boolean counts as its text, so the cell `7` meets the integer 7."""
    if isinstance(value, bool):
        value = "true" if value else "false"
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    return bucket_from(_hash(field_state(field), str(value)), buckets)


def _hash(state: int, text: str) -> int:
    data = np.frombuffer(bytearray(text, "utf-8", "surrogatepass"), np.uint8)
    return hash_text(state, data, 0, len(data))
