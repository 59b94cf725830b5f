"""Machine operations that Numba does not find by itself."""

import sys
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from stream_cluster.formats.msgpack.scanner import FLOAT32, FLOAT64
from stream_cluster.formats.rows.vectors import Row
from stream_cluster.kernels.memory import Bytes, address_of
from stream_cluster.kernels.vectors import DOUBLE, INT64, SINGLE, Vectors

_ReadRuns = Callable[[Bytes, int, Row, int], bool]

FLOAT32_RUN, FLOAT64_RUN = 8, 4  # How many floats are read at once.
_HALF = 16  # Of a run's bytes, without tags. Most CPUs shuffle bytes quickly only within so many.
_BYTE = ir.IntType(8)


def _runs_reader(tag: int, element: Any, width: int, lanes: int) -> _ReadRuns:
    """Make `read(data, at, row, count)`, which copies msgpack floats, in whole runs of `lanes`, to the start of `row`.

    It says whether they all had this tag and were finite; if not, what it wrote means nothing. The caller checks the
    sizes, as in `stream_cluster.kernels.memory`.
    """
    stride = 1 + width
    span = stride * lanes // 2  # Half a run. Its first and its last _HALF bytes are loaded, which overlap.
    order = range(width, 0, -1) if sys.byteorder == "little" else range(1, stride)
    places = [lane * stride + place for lane in range(lanes // 2) for place in order]
    places = [place if place < _HALF else 3 * _HALF - span + place for place in places]
    tags = [0xFF * (place % stride == 0) for place in range(_HALF)] * 2

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code, (data, at, row, count) = Vectors(builder.block), arguments
        source = address_of(context, code, signature.args[0], data, at, code.mul(count, INT64(stride)))
        target = address_of(context, code, signature.args[2], row, INT64(0), count)
        wrong = code.variable(code.splat(_BYTE(0), 2 * _HALF))
        not_finite = code.variable(code.splat(_BYTE(0), 2 * _HALF))
        with code.loop(count, lanes) as column:
            start = code.mul(column, INT64(stride))

            def halves(offset: int) -> Any:
                addresses = (code.gep(source, [code.plus(start, offset + half)]) for half in (0, span))
                low, high = (code.read(each, _HALF, element=_BYTE) for each in addresses)
                return code.pick(low, high, range(2 * _HALF))

            firsts = halves(0)
            swapped = code.pick(firsts, halves(span - _HALF), [*places, *(place + _HALF for place in places)])
            values = code.bitcast(swapped, ir.VectorType(element, lanes))
            code.write(code.fpext(values, ir.VectorType(DOUBLE, lanes)), code.gep(target, [column]))
            code.store(code.or_(code.load(wrong), code.xor(firsts, code.splat(_BYTE(tag), 2 * _HALF))), wrong)
            zero_or_nan = code.bitcast(code.fsub(values, values), firsts.type)
            code.store(code.or_(code.load(not_finite), zero_or_nan), not_finite)
        faults = code.or_(code.and_(code.load(wrong), ir.VectorType(_BYTE, 2 * _HALF)(tags)), code.load(not_finite))
        is_sound = code.not_(code.any(code.icmp_unsigned("!=", faults, faults.type(None))))
        builder.position_at_end(code.block)
        return is_sound

    def typer(_: Any, data: Any, at: Any, row: Any, count: Any) -> Any:
        return types.boolean(data, types.int64, row, types.int64), generate

    return cast("_ReadRuns", intrinsic(typer))


read_float32_runs = _runs_reader(FLOAT32, SINGLE, 4, FLOAT32_RUN)
read_float64_runs = _runs_reader(FLOAT64, DOUBLE, 8, FLOAT64_RUN)
