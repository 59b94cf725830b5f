"""A decimal's text, for one that is an id or a category."""

from stream_cluster.formats.binary.steps import SCRATCH_SIZE
from stream_cluster.kernels.decorators import helper
from stream_cluster.kernels.memory import Bytes, load_u8, store_u8
from stream_cluster.kernels.text import UNRECOGNISED

MAX_SCALE = 38  # With 16 bytes, that of the widest decimals in most databases.
_MAX_SIZE = 16
_MOST_PLAIN_ZEROS = 6  # With more of them in front, `str` writes an exponent.
_LIMB_BITS = 48
_LIMB = (1 << _LIMB_BITS) - 1
_MINUS, _POINT, _ZERO = b"-.0"


@helper
def spell(data: Bytes, start: int, end: int, scale: int, scratch: Bytes) -> int:
    """Write `str` of what `features.decimals.scaled` gives, so that it ends at SCRATCH_SIZE, and return its start."""
    if end - start > _MAX_SIZE or not 0 <= scale <= MAX_SCALE:
        return UNRECOGNISED
    is_negative = start < end and load_u8(data, start) >= 0x80
    high = middle = low = 0
    for at in range(start, end):
        high = high << 8 | middle >> (_LIMB_BITS - 8)
        middle = (middle << 8 | low >> (_LIMB_BITS - 8)) & _LIMB
        low = (low << 8 | load_u8(data, at) ^ 0xFF * is_negative) & _LIMB
    low += is_negative
    at, written, zeros = SCRATCH_SIZE, 0, -1
    while high | middle | low or written <= scale:
        if written == scale > 0:
            at -= 1
            store_u8(scratch, at, _POINT)
        zeros = 0 if high | middle | low else zeros + 1
        high, middle = high // 10, middle + (high % 10 << _LIMB_BITS)
        middle, low = middle // 10, low + (middle % 10 << _LIMB_BITS)
        at, written = at - 1, written + 1
        store_u8(scratch, at, _ZERO + low % 10)
        low //= 10
    store_u8(scratch, at - 1, _MINUS)
    return at - is_negative if zeros <= _MOST_PLAIN_ZEROS else UNRECOGNISED
