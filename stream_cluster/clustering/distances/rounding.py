"""Rows as bytes, with what it takes to put a floor under the distance between two of them.

A row is rounded to whole multiples of a step of its own: x = X + e and c = C + f. Over a head of the features,
x.c = X.C + e.c + X.f. Cauchy-Schwarz bounds the last two, and also the product of the tails, which are not read.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from stream_cluster.clustering.arrays import Floats, Singles
from stream_cluster.kernels.decorators import helper, inlined
from stream_cluster.kernels.vectors import INT32, INT64, SINGLE, Array, Vectors, cpu_has, vector_code

HAS_VNNI = cpu_has("avx512vnni")
# The bytes of AVX2 would not beat the float32 of AVX-512.
HAS_BYTE_PRODUCTS = HAS_VNNI or (cpu_has("avx2") and not cpu_has("avx512f"))

LANES = 16 if HAS_VNNI else 8  # Words in a register. A word is four features.
WORDS_AT_ONCE = 1 if HAS_VNNI else 4
LEVELS = 127 if HAS_VNNI else 45  # AVX2 adds eight products up in 16 bits, which hold 8 * 45 * (45 + BIAS).
BIAS = LEVELS  # The instructions take one side unsigned, so this is added to a point's bytes.

WHOLE = 7  # A head has a depth, from 1 to this: it is so many sevenths of the features.
_RUN = 16  # Features that are rounded at once.

# A rounded row is float32. It opens with its step, and |x|^2 less the slack. Each depth then has four terms: the head's
# |e|, a bound on both its |x| and its |X|, the tail's |x|, and an int32 that takes a point's BIAS out of X.C.
STEP, SQUARE = range(2)
ERROR, LENGTH, TAIL, UNBIAS = range(TERMS := 4)
FIRST_WORD = TERMS * (WHOLE + 1)


@inlined
def rounded_width(dimensions: int) -> int:
    return FIRST_WORD + (dimensions + 4 * LANES - 1) // (4 * LANES) * LANES


@inlined
def head_words(dimensions: int, depth: int) -> int:
    return (dimensions * depth + WHOLE * _RUN - 1) // (WHOLE * _RUN) * (_RUN // 4)


@helper
def round_row(
    rows: Floats, row: int, origin: Floats, zoom: float, bias: int, only_depth: int, narrow: Singles, rounded: Singles
) -> None:
    """Round `(rows[row] - origin) * zoom`, with the terms of `only_depth` and WHOLE, or of every depth if that is 0.

    `narrow` is room for the row in float32, and 16 more. Words past the row's end may be left as they are.
    """
    dimensions = rows.shape[1]
    peak, square = _narrow(rows, row, origin, zoom, narrow)
    step = np.float32(peak / LEVELS)
    # All roundings of floats on the way to a floor are together well within this share of |x|^2 + |c|^2.
    slack = square * (dimensions + 64) * 2.0**-22
    rounded[STEP], rounded[SQUARE] = step, square - slack
    words, head, errors, total = 0, 0.0, 0.0, 0.0
    for depth in range(1, WHOLE + 1):
        if only_depth and depth != only_depth and depth != WHOLE:
            continue
        first, words = words, head_words(dimensions, depth)
        more = _round(narrow, first, words, 1 / step, bias, rounded)
        head, errors, total = head + more[0], errors + more[1], total + more[2]
        terms, error = rounded[TERMS * depth :], math.sqrt(errors) * step
        terms[ERROR], terms[LENGTH] = error, math.sqrt(head) + error
        terms[TAIL] = math.sqrt(max(square + slack - head, 0))
        terms[UNBIAS] = np.int32(-BIAS * total).view(np.float32)


def terms_at(code: Vectors, depth: Any) -> list[Any]:
    """Where a rounded row has what `floor_of` takes, and then its UNBIAS."""
    return [STEP, SQUARE, *(code.plus(code.mul(depth, INT64(TERMS)), term) for term in range(TERMS))]


def floor_of(code: Vectors, product: Any, point: Sequence[Any], centre: Sequence[Any]) -> Any:
    """Vector code for a number that a zoomed squared distance is not below, from the heads' int32 `product` X.C."""
    step, square, error, length, tail = point
    its_step, its_square, its_error, its_length, its_tail = centre
    most = code.multiply_add(error, its_length, code.multiply_add(length, its_error, code.fmul(tail, its_tail)))
    most = code.multiply_add(code.sitofp(product, step.type), code.fmul(step, its_step), most)
    return code.multiply_add(most, code.splat(SINGLE(-2), most.type.count), code.fadd(square, its_square))


def _singles(code: Vectors, value: float) -> Any:
    return code.splat(SINGLE(value), _RUN)


@vector_code(types.UniTuple(types.float32, 2))
def _narrow(code: Vectors, rows: Array, row: Any, origin: Array, zoom: Any, narrow: Array) -> Any:
    """Write the zoomed row, padded with zeros. Returns its largest magnitude and its squared length."""
    peak, squares = code.variable(_singles(code, 1e-18)), code.variable(_singles(code, 0))

    def run(start: Any, mask: Any) -> None:
        offset = code.fsub(*(code.read(at, _RUN, mask) for at in (rows.at(row, start), origin.at(start))))
        value = code.fptrunc(code.fmul(offset, code.splat(zoom, _RUN)), ir.VectorType(SINGLE, _RUN))
        code.write(value, narrow.at(start))
        code.store(code.greater(code.absolute(value), code.load(peak)), peak)
        code.store(code.multiply_add(value, value, code.load(squares)), squares)

    code.along_row(rows.shape[1], run, _RUN)
    return code.several(code.across(code.load(peak), code.greater), code.total(code.load(squares)))


@vector_code(types.UniTuple(types.float32, 3))
def _round(code: Vectors, narrow: Array, first: Any, end: Any, per_step: Any, bias: Any, rounded: Array) -> Any:
    """Write the words from `first` to `end`. Returns the sums of their x^2, of their e^2 in steps, and of their X."""
    squares, errors, total = sums = [code.variable(_singles(code, 0)) for _ in range(3)]
    # Adding this rounds a float to a whole number, and leaves that, with the bias, in its lowest byte.
    shift = code.splat(code.fadd(SINGLE(1.5 * 2**23), code.sitofp(bias, SINGLE)), _RUN)
    with code.loop(code.sub(end, first), _RUN // 4) as done:
        word = code.add(first, done)
        value = code.read(narrow.at(code.mul(word, INT64(4))), _RUN, element=SINGLE)
        steps = code.fmul(value, code.splat(code.fptrunc(per_step, SINGLE), _RUN))
        shifted = code.fadd(steps, shift)
        whole = code.fsub(shifted, shift)
        for summed, term in ((squares, value), (errors, code.fsub(steps, whole))):
            code.store(code.multiply_add(term, term, code.load(summed)), summed)
        code.store(code.fadd(code.load(total), whole), total)
        low_bytes = code.trunc(code.bitcast(shifted, ir.VectorType(INT32, _RUN)), ir.VectorType(ir.IntType(8), _RUN))
        code.write(low_bytes, rounded.at(code.plus(word, FIRST_WORD)))
    return code.several(*(code.total(code.load(each)) for each in sums))
