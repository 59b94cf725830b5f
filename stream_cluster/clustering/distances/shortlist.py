"""The nearest of many wide centres, from a shortlist that is made in 8-bit integers, on CPUs with AVX-512 VNNI.

Rows and centres are rounded to whole multiples of a step of their own: x = X + e and c = C + f. Then
x.c = X.C + e.c + X.f, so by Cauchy-Schwarz the integer product X.C gives a floor under each squared distance. The
centre with the lowest floor is measured in float64, and so is every other whose floor is not above that distance.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from stream_cluster.clustering.arrays import Floats, Integers, Singles
from stream_cluster.clustering.distances.simd import OVERFLOW, TILE, UNDERFLOW, squared_gap
from stream_cluster.kernels.aligned import aligned_empty
from stream_cluster.kernels.bits import trailing_zeros
from stream_cluster.kernels.jit import kernel
from stream_cluster.kernels.vectors import INT32, INT64, SINGLE, Array, Vectors, cpu_has, vector_code

HAS_BYTE_PRODUCTS = cpu_has("avx512vnni")

_LANES = 16  # Of 32 bits, in a register.
_GROUP = 2 * _LANES  # Centres that are scored together. It equals TILE wherever this module is used.
_ROWS_AT_ONCE = 8
_LEVELS = 127
_BIAS = 128  # The instruction takes one side unsigned, so this is added to a row's bytes.

# Columns of `terms`, and the first lines of a group's codes: the step, |x|^2 less the slack, |e|, and a bound on |X|.
_STEP, _SQUARE, _ERROR, _LENGTH = range(4)
_UNBIAS, _FIRST_WORD = 4, 5  # The other lines: what takes _BIAS out of a product, then four features in each.

# Below these, rounding a row costs more than it saves. Above, a product could overflow.
_FEWEST_FEATURES, _FEWEST_VALUES, _MOST_FEATURES = 64, 6000, 1 << 16
_MOST_ZOOM = 1e100  # Past it, squared distances underflow in float64.
_SCORES_PER_GAP = 32  # A tile is given up when measuring its contenders costs about half of scoring it in float32.


@kernel
def codes_of(centres: Floats, origin: Floats, zoom: float, manhattan: bool) -> Singles:
    """The centres as bytes, in groups: (groups, lines, _GROUP). It is empty where a shortlist would not pay."""
    count, dimensions = centres.shape
    is_wide = _FEWEST_FEATURES <= dimensions <= _MOST_FEATURES and count * dimensions >= _FEWEST_VALUES
    pays = HAS_BYTE_PRODUCTS and is_wide and not manhattan and zoom < _MOST_ZOOM
    words = (dimensions + _LANES - 1) // _LANES * (_LANES // 4)
    groups, lines = (count + _GROUP - 1) // _GROUP if pays else 0, _FIRST_WORD + words
    codes = aligned_empty(groups * lines * _GROUP, np.float32).reshape(groups, lines, _GROUP)
    if HAS_BYTE_PRODUCTS:
        room = np.empty((3, 4 * words if pays else 0), np.float32)
        for centre in range(len(codes) * _GROUP):
            _round_row(centres, min(centre, count - 1), origin, zoom, 0, room[0], room[1], room[2])
            _store_centre(room[1], room[2], codes, centre // _GROUP, centre % _GROUP)
            if centre >= count:
                codes[centre // _GROUP, _SQUARE, centre % _GROUP] = math.inf
    return codes


@kernel
def assign_tile(
    points: Floats,
    centres: Floats,
    codes: Singles,
    origin: Floats,
    zoom: float,
    tile: Singles,
    floors: Singles,
    index: Integers,
    gaps: Floats,
) -> bool:
    """As `nearest.assign`, for at most TILE points. False, with the outputs spoilt, if bytes are too coarse for them.

    Overwrites `tile`, of at least (d, TILE), and `floors`, of at least (groups * TILE, TILE).
    """
    # Each row's place in `tile` holds its terms, then its bytes. One more is room for a row in float32.
    height = (_LANES + codes.shape[1] + TILE - 1) // TILE
    for row in range(len(points)):
        _round_row(
            points, row, origin, zoom, _BIAS, tile[TILE * height], tile[row * height, _LANES:], tile[row * height]
        )
        if not tile[row * height, _SQUARE] < OVERFLOW:
            return False
    _write_floors(tile, height, len(points), codes, floors)
    for row in range(len(points)):
        index[row] = _lowest(floors, len(codes), row)
    for row in range(len(points)):
        gaps[row] = squared_gap(points, row, centres, index[row])

    allowance = TILE + len(points) * len(centres) // _SCORES_PER_GAP
    for row in range(len(points)):
        guess = index[row]
        floors[guess // _GROUP * TILE + row, guess % _GROUP] = math.inf
        limit = min(gaps[row] * zoom * zoom + UNDERFLOW, 1e38)  # Finite, or the padding would be under it.
        for group in range(len(codes)):
            contenders = _not_above(floors, group * TILE + row, limit)
            while contenders:
                centre = group * _GROUP + trailing_zeros(contenders)
                contenders &= contenders - 1
                measured = squared_gap(points, row, centres, centre)
                if measured < gaps[row] or (measured == gaps[row] and centre < index[row]):
                    index[row], gaps[row] = centre, measured
                allowance -= 1
        if allowance < 0:
            return False
    return True


def _singles(code: Vectors, value: float) -> Any:
    return code.splat(SINGLE(value), _LANES)


@vector_code()
def _round_row(
    code: Vectors,
    points: Array,
    point: Any,
    origin: Array,
    zoom: Any,
    bias: Any,
    narrow: Array,
    words: Array,
    terms: Array,
) -> None:
    """Round `(points[point] - origin) * zoom` to bytes in `words`, and write its four `terms`.

    `narrow` is room for the row in float32. Both it and the bytes are padded to whole registers.
    """
    dimensions = points.shape[1]
    peak = code.variable(_singles(code, 1e-18))
    squares, errors = (code.variable(_singles(code, 0)) for _ in range(2))

    def centre(start: Any, mask: Any) -> None:
        offset = code.fsub(*(code.read(at, _LANES, mask) for at in (points.at(point, start), origin.at(start))))
        value = code.fptrunc(code.fmul(offset, code.splat(zoom, _LANES)), ir.VectorType(SINGLE, _LANES))
        code.write(value, narrow.at(start))
        code.store(code.greater(code.absolute(value), code.load(peak)), peak)
        code.store(code.multiply_add(value, value, code.load(squares)), squares)

    code.along_row(dimensions, centre, _LANES)
    step = code.fmul(code.across(code.load(peak), code.greater), SINGLE(1 / _LEVELS))
    per_step = code.splat(code.fdiv(SINGLE(1), step), _LANES)
    # Adding this rounds a float to a whole number, and leaves that, with the bias, in its lowest byte.
    shift = code.splat(code.fadd(SINGLE(1.5 * 2**23), code.sitofp(bias, SINGLE)), _LANES)
    with code.loop(dimensions, _LANES) as start:
        steps = code.fmul(code.read(narrow.at(start), _LANES, element=SINGLE), per_step)
        shifted = code.fadd(steps, shift)
        error = code.fsub(steps, code.fsub(shifted, shift))
        code.store(code.multiply_add(error, error, code.load(errors)), errors)
        whole = code.bitcast(shifted, ir.VectorType(INT32, _LANES))
        code.write(code.trunc(whole, ir.VectorType(ir.IntType(8), _LANES)), words.at(code.lshr(start, INT64(2))))

    square, error = code.total(code.load(squares)), code.fmul(code.root(code.total(code.load(errors))), step)
    # All roundings of floats on the way to a floor are together well within this share of |x|^2 + |c|^2.
    slack = code.fmul(code.sitofp(code.plus(dimensions, 64), SINGLE), SINGLE(2.0**-22))
    code.store(step, terms.at(_STEP))
    code.store(code.fmul(square, code.fsub(SINGLE(1), slack)), terms.at(_SQUARE))
    code.store(error, terms.at(_ERROR))
    code.store(code.fadd(code.root(square), error), terms.at(_LENGTH))


@vector_code()
def _store_centre(code: Vectors, words: Array, terms: Array, codes: Array, group: Any, slot: Any) -> None:
    """Put what `_round_row` made of a centre in its column of `codes`, with the factor of -2 that x.c has."""
    for term in (_STEP, _SQUARE, _ERROR, _LENGTH):
        factor = SINGLE(1 if term == _SQUARE else -2)
        code.store(code.fmul(code.load(terms.at(term)), factor), codes.at(group, term, slot))
    sums = code.variable(code.splat(INT32(0), 4))
    with code.loop(code.plus(codes.shape[1], -_FIRST_WORD)) as word:
        four = code.read(words.at(word), 4, element=ir.IntType(8))
        code.write(four, codes.at(group, code.plus(word, _FIRST_WORD), slot))
        code.store(code.add(code.load(sums), code.sext(four, ir.VectorType(INT32, 4))), sums)
    unbias = code.mul(code.across(code.load(sums), code.add), INT32(-_BIAS))
    code.store(code.bitcast(unbias, SINGLE), codes.at(group, _UNBIAS, slot))


@vector_code()
def _write_floors(code: Vectors, tile: Array, height: Any, count: Any, codes: Array, floors: Array) -> None:
    """Set `floors[group * TILE + row, slot]` to a number that the zoomed squared distance is not below."""
    halves = range(0, _GROUP, _LANES)
    with code.loop(codes.shape[0]) as group, code.loop(count, _ROWS_AT_ONCE) as first:

        def line(number: Any, element: Any) -> list[Any]:
            return [code.read(codes.at(group, number, half), _LANES, element=element) for half in halves]

        def of_row(step: int, column: Any) -> Any:
            place = code.mul(code.within(code.plus(first, step), count), height)
            return code.splat(code.load(tile.at(place, column)), _LANES)

        products = [[code.variable(start) for start in line(_UNBIAS, INT32)] for _ in range(_ROWS_AT_ONCE)]
        with code.loop(code.plus(codes.shape[1], -_FIRST_WORD)) as word:
            signed = line(code.plus(word, _FIRST_WORD), INT32)
            for step, totals in enumerate(products):
                unsigned = code.bitcast(of_row(step, code.plus(word, _LANES)), signed[0].type)
                for total, fours in zip(totals, signed, strict=True):
                    code.store(code.add_byte_products(code.load(total), unsigned, fours), total)

        theirs = [line(term, SINGLE) for term in range(4)]
        for step, totals in enumerate(products):
            own = [of_row(step, term) for term in range(4)]
            for side, total in enumerate(totals):
                product = code.fmul(code.sitofp(code.load(total), own[_STEP].type), own[_STEP])
                floor = code.fadd(own[_SQUARE], theirs[_SQUARE][side])
                for factor, term in ((product, _STEP), (own[_ERROR], _LENGTH), (own[_LENGTH], _ERROR)):
                    floor = code.multiply_add(factor, theirs[term][side], floor)
                place = code.add(code.mul(group, INT64(TILE)), code.plus(first, step))
                code.write(floor, floors.at(place, halves[side]))


@vector_code(types.int64)
def _lowest(code: Vectors, floors: Array, groups: Any, row: Any) -> Any:
    """A centre with the lowest of a row's floors, which are finite but for the padding."""
    least, winners = code.variable(code.splat(SINGLE(math.inf), _GROUP)), code.variable(code.splat(INT32(0), _GROUP))
    with code.loop(groups) as group:
        floor = code.read(floors.at(code.add(code.mul(group, INT64(TILE)), row)), _GROUP, element=SINGLE)
        is_lower = code.fcmp_ordered("<", floor, code.load(least))
        code.store(code.select(is_lower, code.splat(code.trunc(group, INT32), _GROUP), code.load(winners)), winners)
        code.store(code.lesser(floor, code.load(least)), least)
    is_lowest = code.fcmp_ordered(
        "==", code.load(least), code.splat(code.across(code.load(least), code.lesser), _GROUP)
    )
    slot = code.cttz(code.bitcast(is_lowest, INT32), ir.IntType(1)(0))
    return code.zext(code.add(code.mul(code.extract_element(code.load(winners), slot), INT32(_GROUP)), slot), INT64)


@vector_code(types.int64)
def _not_above(code: Vectors, floors: Array, line: Any, limit: Any) -> Any:
    """A bit for each of `floors[line]` that is at most `limit`."""
    floor = code.read(floors.at(line), _GROUP, element=SINGLE)
    is_within = code.fcmp_ordered("<=", floor, code.splat(code.fptrunc(limit, SINGLE), _GROUP))
    return code.zext(code.bitcast(is_within, INT32), INT64)
