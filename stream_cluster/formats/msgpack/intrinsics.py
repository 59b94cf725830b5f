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

_ReadRun = Callable[[Bytes, int, Row, int], bool]

FLOAT32_RUN, FLOAT64_RUN = 8, 4  # How many floats are read at once.


def _run_reader(tag: int, element: Any, width: int, lanes: int) -> _ReadRun:
    """Make `read(data, at, row, column)`, which copies `lanes` msgpack floats into `row` with one byte shuffle.

    It says whether they all had this tag and were finite; if not, what it wrote means nothing. The caller checks the
    sizes, as in `stream_cluster.kernels.memory`.
    """
    byte, index, size = ir.IntType(8), ir.IntType(32), ir.IntType(64)
    stride, doubles = 1 + width, ir.VectorType(ir.DoubleType(), lanes)
    order = range(width, 0, -1) if sys.byteorder == "little" else range(1, stride)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pick(positions: list[int]) -> Any:
            return builder.shuffle_vector(raw, raw, ir.VectorType(index, len(positions))(positions))

        data, at, row, column = arguments
        source = address_of(context, builder, signature.args[0], data, at, size(lanes * stride))
        target = address_of(context, builder, signature.args[2], row, column, size(lanes))
        raw = builder.load(builder.bitcast(source, ir.VectorType(byte, lanes * stride).as_pointer()), align=1)
        tags = builder.bitcast(pick([lane * stride for lane in range(lanes)]), ir.IntType(8 * lanes))
        swapped = pick([lane * stride + place for lane in range(lanes) for place in order])
        values = builder.bitcast(swapped, ir.VectorType(element, lanes))
        widened = values if width == 8 else builder.fpext(values, doubles)
        builder.store(widened, builder.bitcast(target, doubles.as_pointer()), align=8)
        zero_or_nan = builder.fsub(values, values)
        not_finite = builder.bitcast(builder.fcmp_unordered("uno", zero_or_nan, zero_or_nan), ir.IntType(lanes))
        return builder.and_(
            builder.icmp_unsigned("==", tags, tags.type(int.from_bytes(bytes([tag]) * lanes))),
            builder.icmp_unsigned("==", not_finite, not_finite.type(0)),
        )

    def typer(_: Any, data: Any, at: Any, row: Any, column: Any) -> Any:
        return types.boolean(data, types.int64, row, types.int64), generate

    return cast("_ReadRun", intrinsic(typer))


read_float32_run = _run_reader(FLOAT32, ir.FloatType(), 4, FLOAT32_RUN)
read_float64_run = _run_reader(FLOAT64, ir.DoubleType(), 8, FLOAT64_RUN)
