"""A category's code: a hash (FNV-1a) of its field's name and its text, which a float64 holds exactly.

Models store codes and buckets, so neither may ever change.
"""

import numpy as np

from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, load_u8

CODE_BITS = 48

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
def code_from(state: int) -> int:
    return (state ^ (state >> 32)) * GOLDEN >> (64 - CODE_BITS) & (1 << CODE_BITS) - 1


@entry
def bucket_of(code: int, buckets: int) -> int:
    """Where a hashed category counts."""
    return (code >> (CODE_BITS - 32)) * buckets >> 32


def code_of(field: str, text: str) -> int:
    return code_from(_hash(field_state(field), text))


def field_state(field: str) -> int:
    """The hash of a field's name, from which its values go on."""
    return _hash(_FNV_BASIS, f"{field}\0")


def _hash(state: int, text: str) -> int:
    data = np.frombuffer(bytearray(text, "utf-8", "surrogatepass"), np.uint8)
    return hash_text(state, data, 0, len(data))
