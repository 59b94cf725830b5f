"""SIMD operations on text. They are portable: LLVM fits them to the CPU's registers.

The caller checks the sizes, as in `stream_cluster.kernels.memory`.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from stream_cluster.kernels.memory import Bytes, address_of
from stream_cluster.kernels.vectors import INT64, Vectors

CHUNK, WINDOW = 64, 32  # How many bytes are looked at together, of a whole text and of one value.
GROUPS = WINDOW // 8  # Of eight digits.

_BYTE = ir.IntType(8)


def _load(context: Any, code: Vectors, array_type: Any, array: Any, at: Any, size: int) -> Any:
    return code.read(address_of(context, code, array_type, array, at, INT64(size)), size, element=_BYTE)


def _as_mask(code: Vectors, flags: Any) -> Any:
    if sys.byteorder == "big":
        flags = code.pick(flags, flags, range(flags.type.count)[::-1])
    # Empty assembly hides the origin of the mask. With only AVX2, LLVM would rebuild a vector from it bit by bit.
    return code.asm(ir.FunctionType(INT64, [INT64]), "", "=r,0", [code.bits(flags)], side_effect=False)


@dataclass(frozen=True)
class Flags:
    """One for each byte of a vector. Combining them costs less than making a mask of each."""

    code: Vectors
    vector: Any

    def __and__(self, other: "Flags") -> "Flags":
        return Flags(self.code, self.code.and_(self.vector, other.vector))

    def __or__(self, other: "Flags") -> "Flags":
        return Flags(self.code, self.code.or_(self.vector, other.vector))

    def __invert__(self) -> "Flags":
        return Flags(self.code, self.code.not_(self.vector))


def matcher(rule: Callable[[Callable[..., Flags]], Flags], size: int = CHUNK) -> Callable[[Bytes, int], int]:
    """Make `match(text, at)`: a bit for each of `size` bytes that `rule(is_in)` flags.

    `is_in(span, offset=0, ignoring=0)` flags a byte if the one at that offset from it, with the `ignoring` bits set, is
    in the span. That is one byte, or the first and the last. It may wrap around from 0xFF to 0.
    """
    kind = ir.VectorType(_BYTE, size)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code, (array, at) = Vectors(builder.block), arguments

        def is_in(span: bytes, offset: int = 0, ignoring: int = 0) -> Flags:
            text = _load(context, code, signature.args[0], array, code.plus(at, offset), size)
            beyond_first = code.sub(code.or_(text, kind([ignoring] * size)), kind([span[0]] * size))
            return Flags(code, code.icmp_unsigned("<=", beyond_first, kind([(span[-1] - span[0]) % 256] * size)))

        mask = _as_mask(code, rule(is_in).vector)
        builder.position_at_end(code.block)
        return mask

    def typer(_: Any, text: Any, at: Any) -> Any:
        return types.int64(text, types.int64), generate

    return cast("Callable[[Bytes, int], int]", intrinsic(typer))


def finder(*spans: bytes, size: int = CHUNK, ignoring: int = 0) -> Callable[[Bytes, int], int]:
    """A `matcher` of the bytes that are in one of the spans."""
    return matcher(lambda is_in: reduce(or_, (is_in(span, 0, ignoring) for span in spans)), size)


def _type_differences(_: Any, text: Any, at: Any, other: Any, other_at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code = Vectors(builder.block)
        left, right = (_load(context, code, signature.args[i], arguments[i], arguments[i + 1], WINDOW) for i in (0, 2))
        mask = _as_mask(code, code.icmp_unsigned("!=", left, right))
        builder.position_at_end(code.block)
        return mask

    return types.int64(text, types.int64, other, types.int64), generate


# differences(text, at, other, other_at): a bit for each of WINDOW bytes that is not the same in both.
differences = cast("Callable[[Bytes, int, Bytes, int], int]", intrinsic(_type_differences))


def _type_gather_digits(_: Any, text: Any, end: Any, count: Any, after_point: Any, out: Any, to: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code, kind = Vectors(builder.block), ir.VectorType(_BYTE, WINDOW)
        array, end, count, after_point, out, to = arguments

        # Read from `many` bytes on, this has ones in its last `many` bytes.
        ramp = code.bitcast(
            context.insert_const_bytes(code.module, bytes(WINDOW) + b"\xff" * WINDOW), _BYTE.as_pointer()
        )
        in_fraction, in_number = (
            code.read(code.gep(ramp, [many]), WINDOW, element=_BYTE) for many in (after_point, count)
        )
        fraction, whole = (
            _load(context, code, signature.args[0], array, code.plus(end, -WINDOW - point), WINDOW) for point in (0, 1)
        )
        digits = code.or_(code.and_(fraction, in_fraction), code.and_(whole, code.not_(in_fraction)))
        digits = code.and_(code.and_(digits, in_number), kind([0x0F] * WINDOW))
        code.write(digits, address_of(context, code, signature.args[-2], out, to, INT64(WINDOW)))
        builder.position_at_end(code.block)

    return types.void(text, types.int64, types.int64, types.int64, out, types.int64), generate


# gather_digits(text, end, count, after_point, out, to): the values of the `count` digits before `end` go to `out`, as
# WINDOW bytes. A point before the last `after_point` of them is stepped over. It reads WINDOW + 1 bytes before `end`.
gather_digits = cast("Callable[[Bytes, int, int, int, Bytes, int], None]", intrinsic(_type_gather_digits))


def joined_digits(code: Vectors, address: Any, groups: int) -> Any:
    """The numbers that so many groups of eight gathered digits make."""
    digits = code.read(address, 8 * groups, element=_BYTE)
    if sys.byteorder == "big":
        digits = code.pick(digits, digits, [lane ^ 7 for lane in range(8 * groups)])
    for half in (8, 16, 32):  # Neighbours are joined into numbers of two digits, then four, then eight.
        lanes = 32 * groups // half
        kind = ir.VectorType(ir.IntType(2 * half), lanes)
        product = code.mul(code.bitcast(digits, kind), kind([10 ** (half // 8) << half | 1] * lanes))
        digits = code.lshr(product, kind([half] * lanes))
    return digits
