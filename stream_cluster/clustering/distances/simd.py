"""The inner loops of labelling and fitting, as vector code for kernels to call. None checks bounds.

Nearest centres are found a tile of rows at a time. The tile is turned so that each row has a lane of its own; a centre
is then scored against all of them with one multiply-add for each feature, and the best two scores are tracked with no
work across lanes.
"""

from typing import Any

from llvmlite import ir
from numba import types

from stream_cluster.kernels.vectors import CHUNK, DOUBLE, INT32, INT64, SINGLE, Array, Vectors, cpu_has, vector_code

# The scores of TILE rows against PANEL centres fill half of the CPU's vector registers.
TILE = 32 if cpu_has("avx512f") else 8
PANEL = 8
_PANELS_AT_ONCE = 8  # Against a single row: enough independent sums to keep the multipliers busy.

UNDERFLOW = 1e-30  # Scores that differ by less may have lost digits at float32's lower end.
OVERFLOW = 1e30  # Rows this large may have scores that are infinite.
LARGEST = 1e150  # Scaled values are clipped to this, so that a sum of their squares stays finite.
CENTRE, GAIN, FILL, LOW, HIGH, STEP, PER_STEP = range(7)  # Rows of `scaling`. The last four are only for tails.
BEST, RUNNER_UP, SIZE = range(3)  # Rows of a tile's `ranking`.


@vector_code()
def scale_row(code: Vectors, rows: Array, row: Any, scaling: Array, points: Array, point: Any) -> None:
    """Fill `points[point]` from `rows[row]`, scaled. Infinity, or a NaN whose FILL is NaN, comes out as NaN.

    It may spoil the points that follow: a whole chunk is written far sooner than a part of one.
    """
    has_room = code.icmp_signed("<", code.plus(point, CHUNK), points.shape[0])

    def scale(has_tails: bool) -> None:
        def chunk(start: Any, mask: Any) -> None:
            def read(*parts: int) -> list[Any]:
                return [code.read(scaling.at(part, start), mask=mask) for part in parts]

            value = code.read(rows.at(row, start), mask=mask)
            centre, gain = read(CENTRE, GAIN)
            low, high = read(LOW, HIGH) if has_tails else (code.splat(sign * LARGEST, CHUNK) for sign in (-1, 1))
            scaled = code.fmul(code.fsub(value, centre), gain)
            if mask is None:
                code.write(scaled, points.at(point, start))
            else:
                code.either(
                    has_room, lambda known: code.write(scaled, points.at(point, start), None if known else mask)
                )
            is_other = code.or_(code.fcmp_unordered("<", scaled, low), code.fcmp_unordered(">", scaled, high))
            with code.if_then(code.any(is_other), likely=False):  # Most values need no more.
                value = code.select(code.fcmp_unordered("uno", value, value), *read(FILL), value)
                scaled = code.fmul(code.fsub(value, centre), gain)
                scaled = code.greater(code.lesser(scaled, code.splat(LARGEST, CHUNK)), code.splat(-LARGEST, CHUNK))
                if has_tails:
                    scaled = _compressed(code, scaled, low, high, *read(STEP, PER_STEP))
                code.write(code.fadd(scaled, code.fsub(value, value)), points.at(point, start), mask)

        code.along_row(points.shape[1], chunk)

    code.either(code.icmp_signed(">", scaling.shape[0], INT64(LOW)), scale)


def _compressed(code: Vectors, value: Any, low: Any, high: Any, step: Any, per_step: Any) -> Any:
    """The value between the knees; beyond one, the knee and `step * log2(1 + excess / step)`.

    The logarithm is a float's exponent plus its fraction. That is straight between powers of two, takes a few
    instructions, and is the same on every CPU.
    """

    def whole(number: int) -> Any:
        return code.splat(INT64(number), CHUNK)

    one, integers = code.splat(1.0, CHUNK), whole(0).type
    inner = code.greater(code.lesser(value, high), low)
    bits = code.bitcast(code.fadd(code.fmul(code.absolute(code.fsub(value, inner)), per_step), one), integers)
    exponent = code.small_floats(code.lshr(bits, whole(52)))
    mantissa = code.bitcast(code.or_(code.and_(bits, whole(2**52 - 1)), code.bitcast(one, integers)), one.type)
    rise = code.fmul(code.fadd(code.fsub(exponent, code.splat(1024.0, CHUNK)), mantissa), step)
    return code.fadd(inner, code.select(code.fcmp_ordered("<", value, inner), code.fneg(rise), rise))


@vector_code()
def add_difference(
    code: Vectors, sums: Array, centres: Array, centre: Any, points: Array, point: Any, weight: Any
) -> None:
    """Add `weight * (points[point] - centres[centre])` to `sums[centre]`, whose rows are padded to whole chunks."""

    def chunk(start: Any, mask: Any) -> None:
        difference = code.fsub(
            *(code.read(at, mask=mask) for at in (points.at(point, start), centres.at(centre, start)))
        )
        address = sums.at(centre, start)
        code.write(code.multiply_add(difference, code.splat(weight, CHUNK), code.read(address)), address)

    code.along_row(points.shape[1], chunk)


def _add_term(code: Vectors, total: Any, difference: Any, *, manhattan: bool) -> None:
    so_far = code.load(total)
    if manhattan:
        code.store(code.fadd(so_far, code.absolute(difference)), total)
    else:
        code.store(code.multiply_add(difference, difference, so_far), total)


def _gap(code: Vectors, left: Array, row: Any, right: Array, other: Any, *, manhattan: bool) -> Any:
    total = code.variable(code.splat(0.0, CHUNK))

    def chunk(start: Any, mask: Any) -> None:
        ends = (code.read(at, mask=mask) for at in (left.at(row, start), right.at(other, start)))
        _add_term(code, total, code.fsub(*ends), manhattan=manhattan)

    code.along_row(left.shape[1], chunk)
    return code.total(code.load(total))


@vector_code(types.float64)
def squared_gap(code: Vectors, left: Array, row: Any, right: Array, other: Any) -> Any:
    """The squared Euclidean distance from `left[row]` to `right[other]`."""
    return _gap(code, left, row, right, other, manhattan=False)


@vector_code(types.float64)
def gap(code: Vectors, left: Array, row: Any, right: Array, other: Any, manhattan: Any) -> Any:
    """The Manhattan distance from `left[row]` to `right[other]`, or else the squared Euclidean."""
    result = code.variable(DOUBLE(0))
    code.either(manhattan, lambda known: code.store(_gap(code, left, row, right, other, manhattan=known), result))
    return code.load(result)


@vector_code(types.float64)
def squared_length(code: Vectors, points: Array, point: Any) -> Any:
    total = code.variable(code.splat(0.0, CHUNK))
    code.along_row(
        points.shape[1],
        lambda start, mask: _add_term(code, total, code.read(points.at(point, start), mask=mask), manhattan=False),
    )
    return code.total(code.load(total))


@vector_code()
def fill_tile(code: Vectors, tile: Array, points: Array, first: Any, origin: Array, zoom: Any) -> None:
    """Set `tile[feature, lane]`, float32, to `(points[first + lane, feature] - origin[feature]) * zoom`.

    Lanes past the last point repeat it. `tile` has a row for each feature, padded to whole chunks.
    """
    with code.loop(TILE, CHUNK) as lane:
        rows = [code.within(code.plus(code.add(first, lane), step), points.shape[0]) for step in range(CHUNK)]

        def chunk(start: Any, mask: Any) -> None:
            centre = code.read(origin.at(start), mask=mask)
            centred = (code.fsub(code.read(points.at(row, start), mask=mask), centre) for row in rows)
            narrow = ir.VectorType(SINGLE, CHUNK)
            square = [code.fptrunc(code.fmul(row, code.splat(zoom, CHUNK)), narrow) for row in centred]
            for feature, column in enumerate(code.transposed(square)):
                code.write(column, tile.at(code.plus(start, feature), lane))

        code.along_row(points.shape[1], chunk)


@vector_code()
def score_tile(
    code: Vectors, tile: Array, panels: Array, manhattan: Any, scores: Array, ranking: Array, winners: Array
) -> None:
    """Score a tile against every centre; lower is nearer.

    `panels` is float32 (groups, 1 + features, PANEL): each centre's starting score, then what it multiplies a feature
    by or, under Manhattan, subtracts from it. Overwrites `scores` (groups * PANEL, TILE), `winners` (int32) and
    `ranking`: the BEST and RUNNER_UP score of each row, and its SIZE as `gap` measures it from the origin.
    """
    code.either(manhattan, lambda known: _score_tile(code, tile, panels, scores, ranking, winners, manhattan=known))


def _add_score(code: Vectors, total: Any, from_tile: Any, from_panel: Any, *, manhattan: bool) -> None:
    if manhattan:
        _add_term(code, total, code.fsub(from_tile, from_panel), manhattan=True)
    else:
        code.store(code.multiply_add(from_tile, from_panel, code.load(total)), total)


def _score_tile(
    code: Vectors, tile: Array, panels: Array, scores: Array, ranking: Array, winners: Array, *, manhattan: bool
) -> None:
    features = code.plus(panels.shape[1], -1)
    best, runner_up = (code.variable(code.splat(SINGLE(float("inf")), TILE)) for _ in range(2))
    winner = code.variable(code.splat(INT32(0), TILE))

    with code.loop(panels.shape[0]) as group:
        totals = [code.variable(code.splat(code.load(panels.at(group, 0, slot)), TILE)) for slot in range(PANEL)]
        with code.loop(features) as feature:
            column = code.read(tile.at(feature), TILE, element=SINGLE)
            for slot, total in enumerate(totals):
                value = code.splat(code.load(panels.at(group, code.plus(feature, 1), slot)), TILE)
                _add_score(code, total, column, value, manhattan=manhattan)
        for slot, total in enumerate(totals):
            centre = code.plus(code.mul(group, group.type(PANEL)), slot)
            score, leader = code.load(total), code.load(best)
            code.write(score, scores.at(centre))
            takes_lead = code.fcmp_ordered("<", score, leader)
            code.store(code.select(takes_lead, code.splat(code.trunc(centre, INT32), TILE), code.load(winner)), winner)
            code.store(code.lesser(code.greater(score, leader), code.load(runner_up)), runner_up)
            code.store(code.lesser(leader, score), best)

    size = code.variable(code.splat(SINGLE(0), TILE))
    with code.loop(features) as feature:
        _add_term(code, size, code.read(tile.at(feature), TILE, element=SINGLE), manhattan=manhattan)
    for row, variable in ((BEST, best), (RUNNER_UP, runner_up), (SIZE, size)):
        code.write(code.load(variable), ranking.at(row))
    code.write(code.load(winner), winners.at(0))


@vector_code()
def score_row(code: Vectors, row: Array, panels: Array, manhattan: Any, scores: Array) -> None:
    """Write the `scores` of one float32 row, with the centres across the vectors. For a few rows this beats a tile."""

    def score(known: bool) -> None:
        with code.loop(panels.shape[0], _PANELS_AT_ONCE) as first:
            groups = [code.within(code.plus(first, step), panels.shape[0]) for step in range(_PANELS_AT_ONCE)]
            totals = [code.variable(code.read(panels.at(group), PANEL, element=SINGLE)) for group in groups]
            with code.loop(code.plus(panels.shape[1], -1)) as feature:
                value = code.splat(code.load(row.at(feature)), PANEL)
                for group, total in zip(groups, totals, strict=True):
                    across = code.read(panels.at(group, code.plus(feature, 1)), PANEL, element=SINGLE)
                    _add_score(code, total, value, across, manhattan=known)
            for group, total in zip(groups, totals, strict=True):
                code.write(code.load(total), scores.at(code.mul(group, group.type(PANEL))))

    code.either(manhattan, score)
