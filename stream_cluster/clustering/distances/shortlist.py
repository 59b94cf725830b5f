"""The nearest of many wide centres, from a shortlist that is made in bytes, on CPUs that multiply those quickly.

The heads of a point and of each centre give a floor under their distance (see `rounding`), and the centre with the
lowest floor is measured in float64. Those whose floor is not above that distance get a closer floor, from all of the
features, and are measured only if that does not rule them out either.
"""

import math
from typing import Any

import numpy as np
from numba import types

from stream_cluster.clustering.arrays import Floats, Integers, Singles
from stream_cluster.clustering.distances.rounding import (
    BIAS,
    FIRST_WORD,
    HAS_BYTE_PRODUCTS,
    HAS_VNNI,
    LANES,
    SQUARE,
    WHOLE,
    WORDS_AT_ONCE,
    floor_of,
    head_words,
    round_row,
    rounded_width,
    terms_at,
)
from stream_cluster.clustering.distances.simd import OVERFLOW, TILE, UNDERFLOW, squared_gap
from stream_cluster.kernels.aligned import aligned_empty
from stream_cluster.kernels.bits import trailing_zeros
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.jit import kernel
from stream_cluster.kernels.vectors import INT32, INT64, SINGLE, Array, Vectors, vector_code

SCAN = 64  # Floors that are compared at once.
_GROUP = 32  # Centres that are scored together.
_ROWS_AT_ONCE = 8 if HAS_VNNI else 1  # VNNI needs many sums under way. With AVX2, each row's broadcasts cost more.

# Below these, rounding a row costs more than it saves. Above, a product could overflow.
_FEWEST_FEATURES, _FEWEST_VALUES, _MOST_FEATURES = 64, 6000, 1 << 16
_MOST_ZOOM = 1e100  # Past it, squared distances underflow in float64.
_SCORES_PER_GAP = 32  # A tile is given up when measuring its contenders costs about half of scoring it in float32.
_TILES_TO_SKIP = 16  # If no deeper head could help, so many then go straight to float32.

# The `habits` of a layout, which suit it to the points that come. No result depends on them, so threads may share them.
DEPTH, _CALM, _SKIP = range(3)
_MANY_SURVIVE = 24 if HAS_VNNI else 8  # With one centre in so many on the shortlist, a deeper head costs less.
_FEW_SURVIVE = 4 * _MANY_SURVIVE
_CALM_TILES = 32  # A shallower head may rule out nothing, so it is tried only after so many tiles on which few survive.


@kernel
def lay_out(centres: Floats, origin: Floats, zoom: float, manhattan: bool) -> tuple[Singles, Singles, Integers]:
    """The centres rounded, (k, width); the same in groups, (groups, width, _GROUP); and their habits.

    The first two are empty where a shortlist would not pay.
    """
    count, dimensions = centres.shape
    is_wide = _FEWEST_FEATURES <= dimensions <= _MOST_FEATURES and count * dimensions >= _FEWEST_VALUES
    count *= HAS_BYTE_PRODUCTS and is_wide and not manhattan and zoom < _MOST_ZOOM
    groups, width = (count + _GROUP - 1) // _GROUP, rounded_width(dimensions)
    rounded = aligned_empty(count * width, np.float32).reshape(count, width)
    grouped = aligned_empty(groups * width * _GROUP, np.float32).reshape(groups, width, _GROUP)
    habits = np.empty(3, np.int64)
    habits[DEPTH], habits[_CALM], habits[_SKIP] = WHOLE // 2, 0, 0
    if HAS_BYTE_PRODUCTS:  # Numba compiles nothing under a constant that is false.
        narrow = np.empty(4 * width, np.float32)
        for centre in range(groups * _GROUP):
            own = rounded[min(centre, count - 1)]  # The last one pads its group.
            if centre < count:
                for index in range(width):
                    own[index] = 0
                round_row(centres, centre, origin, zoom, 0, 0, narrow, own)
            for index in range(width):
                grouped[centre // _GROUP, index, centre % _GROUP] = own[index]
    return rounded, grouped, habits


@inlined
def whole_scans(count: int) -> int:
    return (count + SCAN - 1) // SCAN * SCAN


@entry
def assign_tile(
    points: Floats,
    centres: Floats,
    layout: tuple[Singles, Singles, Integers],
    origin: Floats,
    zoom: float,
    room: Singles,
    floors: Singles,
    index: Integers,
    gaps: Floats,
) -> bool:
    """As `nearest.assign`, for at most TILE points. False, with the outputs spoilt, if bytes are too coarse for them.

    Overwrites `room`, which must hold TILE rounded rows and what `round_row` works in, and `floors`, which must hold
    TILE times the `whole_scans` of the centres. A `nearest.workspace` has both.
    """
    rounded, grouped, habits = layout
    if habits[_SKIP] > 0:
        habits[_SKIP] -= 1
        return False
    depth, width, padded = habits[DEPTH], rounded.shape[1], whole_scans(len(centres))
    for row in range(len(points)):
        round_row(points, row, origin, zoom, BIAS, depth, room[TILE * width :], room[row * width :])
        if not room[row * width + SQUARE] < OVERFLOW:
            return False
    _write_floors(room, len(points), grouped, depth, head_words(points.shape[1], depth), floors, padded)
    for row in range(len(points)):
        for centre in range(len(centres), padded):
            floors[np.uint64(row * padded + centre)] = math.inf
        index[row] = _lowest(floors[row * padded : (row + 1) * padded])
    for row in range(len(points)):
        gaps[row] = squared_gap(points, row, centres, index[row])
        floors[np.uint64(row * padded + index[row])] = math.inf

    pairs, survivors = len(points) * len(centres), 0
    allowance = TILE + pairs // _SCORES_PER_GAP
    for row in range(len(points)):
        for first in range(0, padded, SCAN):
            shortlist = _not_above(floors, row * padded + first, _limit(gaps[row], zoom))
            while shortlist:
                centre = first + trailing_zeros(shortlist)
                shortlist, survivors = shortlist & shortlist - 1, survivors + 1
                if _whole_floor(room, row * width, rounded, centre) <= _limit(gaps[row], zoom):
                    measured, allowance = squared_gap(points, row, centres, centre), allowance - 1
                    if measured < gaps[row] or (measured == gaps[row] and centre < index[row]):
                        index[row], gaps[row] = centre, measured
        if allowance < 0:
            _adapt(habits, depth, 1.0)  # As if every centre had survived.
            habits[_SKIP] = _TILES_TO_SKIP if depth == WHOLE else 0
            return False
    _adapt(habits, depth, survivors / pairs)
    return True


@inlined
def _limit(gap: float, zoom: float) -> float:
    return min(gap * zoom * zoom + UNDERFLOW, 1e38)  # Finite, or the padding would be under it.


@inlined
def _adapt(habits: Integers, depth: int, surviving: float) -> None:
    calm = habits[_CALM] + 1 if surviving * _FEW_SURVIVE < 1 else 0
    step = 1 if surviving * _MANY_SURVIVE > 1 else -1 if calm >= _CALM_TILES else 0
    next_depth = min(max(depth + step, 1), WHOLE)
    calm = calm % _CALM_TILES if depth > 1 else 0  # There is no shallower head to wait for.
    if (next_depth, calm) != (depth, habits[_CALM]):  # A write takes the cache line from the other threads.
        habits[DEPTH], habits[_CALM] = next_depth, calm


@inlined
def _lowest(floors: Singles) -> int:
    """The first place of the lowest."""
    least, first = _least(floors), 0
    while not _not_above(floors, first, least):
        first += SCAN
    place: int = first + trailing_zeros(_not_above(floors, first, least))
    return place


@vector_code(types.float32)
def _least(code: Vectors, floors: Array) -> Any:
    least = code.variable(code.splat(SINGLE(math.inf), SCAN // 2))
    with code.loop(floors.shape[0], SCAN // 2) as first:
        code.store(code.lesser(code.read(floors.at(first), SCAN // 2, element=SINGLE), code.load(least)), least)
    return code.across(code.load(least), code.lesser)


@vector_code(types.int64)
def _not_above(code: Vectors, floors: Array, first: Any, limit: Any) -> Any:
    """A bit for each of the SCAN floors from `first` on that is not above `limit`."""
    limits = code.splat(code.fptrunc(limit, SINGLE), SCAN)
    return code.bits(code.fcmp_unordered("<=", code.read(floors.at(first), SCAN, element=SINGLE), limits))


@vector_code()
def _write_floors(
    code: Vectors, room: Array, count: Any, grouped: Array, depth: Any, words: Any, floors: Array, padded: Any
) -> None:
    """Set `floors[row * padded + centre]` from the heads, which have so many `words`."""
    parts, (*terms, unbias) = range(0, _GROUP, LANES), terms_at(code, depth)
    with code.loop(grouped.shape[0]) as group, code.loop(count, _ROWS_AT_ONCE) as first:
        rows = [code.within(code.plus(first, step), count) for step in range(_ROWS_AT_ONCE)]
        places = [room.at(code.mul(row, grouped.shape[1])) for row in rows]

        def of_centres(part: int, index: Any, element: Any = SINGLE) -> Any:
            return code.read(grouped.at(group, index, part), LANES, element=element)

        def of_point(place: Any, index: Any, element: Any = SINGLE) -> Any:
            return code.splat(code.bitcast(code.load(code.gep(place, [code.plus(index, 0)])), element), LANES)

        products = [[code.variable(of_centres(part, unbias, INT32)) for part in parts] for _ in rows]
        with code.loop(words, WORDS_AT_ONCE) as word:
            indexes = [code.plus(word, FIRST_WORD + each) for each in range(WORDS_AT_ONCE)]
            signed = [[of_centres(part, index, INT32) for index in indexes] for part in parts]
            for place, totals in zip(places, products, strict=True):
                unsigned = [of_point(place, index, INT32) for index in indexes]
                for total, fours in zip(totals, signed, strict=True):
                    code.store(code.add_byte_products(code.load(total), unsigned, fours), total)

        theirs = [[of_centres(part, term) for term in terms] for part in parts]
        for row, place, totals in zip(rows, places, products, strict=True):
            own, start = [of_point(place, term) for term in terms], code.mul(group, INT64(_GROUP))
            for part, total, its in zip(parts, totals, theirs, strict=True):
                at = code.add(code.mul(row, padded), code.plus(start, part))
                code.write(floor_of(code, code.load(total), own, its), floors.at(at))


@vector_code(types.float32)
def _whole_floor(code: Vectors, room: Array, place: Any, rounded: Array, centre: Any) -> Any:
    """From all features of the point that is rounded at `room[place:]`, and of one centre."""

    def read(index: Any, lanes: int, element: Any) -> list[Any]:
        addresses = room.at(code.plus(place, index)), rounded.at(centre, index)
        return [code.read(address, lanes, element=element) for address in addresses]

    *terms, unbias = terms_at(code, INT64(WHOLE))
    total = code.variable(code.splat(INT32(0), LANES))
    with code.loop(code.plus(rounded.shape[1], -FIRST_WORD), LANES) as word:
        unsigned, signed = read(code.plus(word, FIRST_WORD), LANES, INT32)
        code.store(code.add_byte_products(code.load(total), [unsigned], [signed]), total)
    product = code.add(code.splat(code.across(code.load(total), code.add), 1), read(unbias, 1, INT32)[1])
    own, its = zip(*(read(term, 1, SINGLE) for term in terms), strict=True)
    return code.extract_element(floor_of(code, product, own, its), INT32(0))
