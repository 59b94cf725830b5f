"""SIMD operations on text. They are portable: LLVM fits them to the CPU's registers.

The caller checks the sizes, as in `stream_cluster.kernels.memory`.
"""

import sys
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from stream_cluster.kernels.memory import Bytes, Integers, address_of
from stream_cluster.kernels.vectors import INT32, INT64, Vectors

CHUNK, NUMBER_SIZE = 64, 32  # How many bytes are looked at together, of any text and of a number.

_BYTE = ir.IntType(8)


def _load(context: Any, code: Vectors, array_type: Any, array: Any, at: Any, size: int) -> Any:
    address = address_of(context, code, array_type, array, at, INT64(size))
    return code.load(code.bitcast(address, ir.VectorType(_BYTE, size).as_pointer()), align=1)


def finder(first: int, last: int, size: int = CHUNK, ignoring: int = 0) -> Callable[[Bytes, int], int]:
    """Make `find(text, at)`: a bit for each of `size` bytes that is from `first` to `last`, with the `ignoring` set."""
    kind = ir.VectorType(_BYTE, size)

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        text = code.or_(
            _load(context, code, signature.args[0], arguments[0], arguments[1], size), kind([ignoring] * size)
        )
        found = code.icmp_unsigned("<=", code.sub(text, kind([first] * size)), kind([last - first] * size))
        if sys.byteorder == "big":
            found = code.shuffle_vector(found, found, ir.VectorType(INT32, size)([*reversed(range(size))]))
        mask = code.zext(code.bitcast(found, ir.IntType(size)), INT64)
        # Empty assembly hides the origin of the mask. With only AVX2, LLVM would rebuild a vector from it bit by bit.
        return code.asm(ir.FunctionType(INT64, [INT64]), "", "=r,0", [mask], side_effect=False)

    def typer(_: Any, text: Any, at: Any) -> Any:
        return types.int64(text, types.int64), generate

    return cast("Callable[[Bytes, int], int]", intrinsic(typer))


def _type_gather_digits(_: Any, text: Any, end: Any, count: Any, after_point: Any, out: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        code, kind = Vectors(builder.block), ir.VectorType(_BYTE, NUMBER_SIZE)
        array, end, count, after_point, out = arguments

        def among_last(many: Any) -> Any:
            places = kind([*reversed(range(NUMBER_SIZE))])
            return code.icmp_signed("<", places, code.splat(code.trunc(many, _BYTE), NUMBER_SIZE))

        fraction, whole = (
            _load(context, code, signature.args[0], array, code.plus(end, -NUMBER_SIZE - point), NUMBER_SIZE)
            for point in (0, 1)
        )
        digits = code.and_(code.select(among_last(after_point), fraction, whole), kind([0x0F] * NUMBER_SIZE))
        digits = code.select(among_last(count), digits, kind(None))
        for half in (8, 16, 32):  # Neighbours are joined into numbers of two digits, then four, then eight.
            lanes = 4 * NUMBER_SIZE // half
            kind = ir.VectorType(ir.IntType(2 * half), lanes)
            pairs = code.bitcast(digits, kind)
            halves = code.and_(pairs, kind([(1 << half) - 1] * lanes)), code.lshr(pairs, kind([half] * lanes))
            left, right = halves if sys.byteorder == "little" else reversed(halves)
            digits = code.add(code.mul(left, kind([10 ** (half // 8)] * lanes)), right)
        code.write(digits, address_of(context, code, signature.args[-1], out, INT64(0), INT64(lanes)))
        builder.position_at_end(code.block)

    return types.void(text, types.int64, types.int64, types.int64, out), generate


# gather_digits(text, end, count, after_point, out): the `count` digits before `end` go to `out`, in four groups of
# eight. A point before the last `after_point` of them is stepped over. It reads NUMBER_SIZE + 1 bytes before `end`.
gather_digits = cast("Callable[[Bytes, int, int, int, Integers], None]", intrinsic(_type_gather_digits))
