"""Kernels that read numbers and vectors out of msgpack. Positions work as in `scanner`."""

import math

import numpy as np

from stream_cluster.formats.msgpack.intrinsics import (
    FLOAT32_RUN,
    FLOAT64_RUN,
    read_float32_runs,
    read_float64_runs,
)
from stream_cluster.formats.msgpack.scanner import (
    FLOAT32,
    FLOAT64,
    NIL,
    UINT64,
    open_container,
    read_integer,
)
from stream_cluster.formats.rows.vectors import Row, is_usable
from stream_cluster.kernels.decorators import inlined
from stream_cluster.kernels.memory import (
    Bytes,
    load_f32_be,
    load_f64_be,
    load_u8,
)
from stream_cluster.kernels.text import UNRECOGNISED


@inlined
def read_number(data: Bytes, at: int, end: int, tag: int) -> tuple[float, int]:
    """The float or integer at `at`, or NaN for nil, and its end."""
    if tag == FLOAT64 and at + 9 <= end:
        return load_f64_be(data, at + 1), at + 9
    if tag == FLOAT32 and at + 5 <= end:
        return load_f32_be(data, at + 1), at + 5
    if tag == NIL:
        return math.nan, at + 1
    value, after = read_integer(data, at, end, tag)
    return float(np.uint64(value)) if tag == UINT64 else float(value), after


@inlined
def read_array(data: Bytes, at: int, end: int, tag: int, row: Row, length: int, may_lack: bool) -> int:
    """Copy an array of exactly `length` numbers to the start of `row`, and return its end."""
    count, at = open_container(data, at, end, tag)
    if count != length or at < 0 or at >= end:
        return UNRECOGNISED
    column, tag = 0, load_u8(data, at)
    if tag == FLOAT64 and at + 9 * length <= end and read_float64_runs(data, at, row, length & -FLOAT64_RUN):
        column = length & -FLOAT64_RUN
        at += 9 * column
    elif tag == FLOAT32 and at + 5 * length <= end and read_float32_runs(data, at, row, length & -FLOAT32_RUN):
        column = length & -FLOAT32_RUN
        at += 5 * column
    while column < length:
        if at >= end:
            return UNRECOGNISED
        value, at = read_number(data, at, end, load_u8(data, at))
        if at < 0 or not is_usable(value, may_lack):
            return UNRECOGNISED
        row[column] = value
        column += 1
    return at
