"""SIMD operations on text. They are portable: LLVM fits them to the CPU's registers.

The caller checks the sizes, as in `stream_cluster.kernels.memory`.
"""

import sys
from collections.abc import Callable
from functools import reduce
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from stream_cluster.kernels.memory import Bytes, Integers, address_of
from stream_cluster.kernels.vectors import INT32, INT64, Vectors

CHUNK, WINDOW = 64, 32  # How many bytes are looked at together, of a whole text and of one value.
GROUPS = WINDOW // 8  # Of eight digits.

_BYTE = ir.IntType(8)


def _load(context: Any, code: Vectors, array_type: Any, array: Any, at: Any, size: int) -> Any:
    address = address_of(context, code, array_type, array, at, INT64(size))
    return code.load(code.bitcast(address, ir.VectorType(_BYTE, size).as_pointer()), align=1)


def _as_mask(code: Any, flags: Any) -> Any:
    size = flags.type.count
    if sys.byteorder == "big":
        flags = code.shuffle_vector(flags, flags, ir.VectorType(INT32, size)([*reversed(range(size))]))
    mask = code.zext(code.bitcast(flags, ir.IntType(size)), INT64)
    # Empty assembly hides the origin of the mask. With only AVX2, LLVM would rebuild a vector from it bit by bit.
    return code.asm(ir.FunctionType(INT64, [INT64]), "", "=r,0", [mask], side_effect=False)


def finder(*ranges: bytes, size: int = CHUNK, ignoring: int = 0) -> Callable[[Bytes, int], int]:
    """Make `find(text, at)`: a bit for each of `size` bytes that, with the `ignoring` set, is in one of the ranges.

    A range is one byte, or the first and the last. It may wrap around from 0xFF to 0.
    """
    kind = ir.VectorType(_BYTE, size)

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        text = code.or_(
            _load(context, code, signature.args[0], arguments[0], arguments[1], size), kind([ignoring] * size)
        )
        found = (
            code.icmp_unsigned("<=", code.sub(text, kind([each[0]] * size)), kind([(each[-1] - each[0]) % 256] * size))
            for each in ranges
        )
        return _as_mask(code, reduce(code.or_, found))

    def typer(_: Any, text: Any, at: Any) -> Any:
        return types.int64(text, types.int64), generate

    return cast("Callable[[Bytes, int], int]", intrinsic(typer))


def _type_differences(_: Any, text: Any, at: Any, other: Any, other_at: Any) -> Any:
    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        left, right = (_load(context, code, signature.args[i], arguments[i], arguments[i + 1], WINDOW) for i in (0, 2))
        return _as_mask(code, code.icmp_unsigned("!=", left, right))

    return types.int64(text, types.int64, other, types.int64), generate


# differences(text, at, other, other_at): a bit for each of WINDOW bytes that is not the same in both.
differences = cast("Callable[[Bytes, int, Bytes, int], int]", intrinsic(_type_differences))


def _type_gather_digits(_: Any, text: Any, end: Any, count: Any, after_point: Any, out: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code, kind = Vectors(builder.block), ir.VectorType(_BYTE, WINDOW)
        array, end, count, after_point, out = arguments

        # Read from `many` bytes on, this has ones in its last `many` bytes.
        ramp = code.bitcast(
            context.insert_const_bytes(code.module, bytes(WINDOW) + b"\xff" * WINDOW), _BYTE.as_pointer()
        )
        in_fraction, in_number = (
            code.load(code.bitcast(code.gep(ramp, [many]), kind.as_pointer()), align=1) for many in (after_point, count)
        )
        fraction, whole = (
            _load(context, code, signature.args[0], array, code.plus(end, -WINDOW - point), WINDOW) for point in (0, 1)
        )
        digits = code.or_(code.and_(fraction, in_fraction), code.and_(whole, code.not_(in_fraction)))
        digits = code.and_(code.and_(digits, in_number), kind([0x0F] * WINDOW))
        if sys.byteorder == "big":
            digits = code.pick(digits, digits, [lane ^ 7 for lane in range(WINDOW)])
        for half in (8, 16, 32):  # Neighbours are joined into numbers of two digits, then four, then eight.
            lanes = 4 * WINDOW // half
            kind = ir.VectorType(ir.IntType(2 * half), lanes)
            product = code.mul(code.bitcast(digits, kind), kind([10 ** (half // 8) << half | 1] * lanes))
            digits = code.lshr(product, kind([half] * lanes))
        code.write(digits, address_of(context, code, signature.args[-1], out, INT64(0), INT64(lanes)))
        builder.position_at_end(code.block)

    return types.void(text, types.int64, types.int64, types.int64, out), generate


# gather_digits(text, end, count, after_point, out): the `count` digits before `end` go to `out`, in GROUPS groups of
# eight. A point before the last `after_point` of them is stepped over. It reads WINDOW + 1 bytes before `end`.
gather_digits = cast("Callable[[Bytes, int, int, int, Integers], None]", intrinsic(_type_gather_digits))
