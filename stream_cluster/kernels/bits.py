"""Operations on the 64 bits of an integer that Python has no operator for. Each is one instruction."""

from typing import Any

from llvmlite import ir
from numba import types

from stream_cluster.kernels.vectors import DOUBLE, INT64, Vectors, vector_code

_WIDE, _ZERO_IS_ALLOWED = ir.IntType(128), ir.IntType(1)(0)


@vector_code(types.int64)
def trailing_zeros(code: Vectors, word: Any) -> Any:
    return code.cttz(word, _ZERO_IS_ALLOWED)


@vector_code(types.int64)
def leading_zeros(code: Vectors, word: Any) -> Any:
    return code.ctlz(word, _ZERO_IS_ALLOWED)


@vector_code(types.int64)
def shift_right(code: Vectors, word: Any, places: Any) -> Any:
    """Zeros come in from the left, where `>>` repeats the sign."""
    return code.lshr(word, places)


@vector_code(types.int64)
def quotient(code: Vectors, dividend: Any, divisor: Any) -> Any:
    """Unsigned, which spares `//` its care for signs."""
    return code.udiv(dividend, divisor)


@vector_code(types.boolean)
def is_below(code: Vectors, left: Any, right: Any) -> Any:
    """Unsigned."""
    return code.icmp_unsigned("<", left, right)


@vector_code(types.int64)
def multiply_high(code: Vectors, left: Any, right: Any) -> Any:
    """The upper half of the unsigned product, of which `*` gives the lower."""
    return code.trunc(code.lshr(code.mul(code.zext(left, _WIDE), code.zext(right, _WIDE)), _WIDE(64)), INT64)


@vector_code(types.int64)
def bits_of(code: Vectors, value: Any) -> Any:
    return code.bitcast(value, INT64)


@vector_code(types.float64)
def float_of(code: Vectors, bits: Any) -> Any:
    return code.bitcast(bits, DOUBLE)
