"""Checks on the rows that callers hand in. Kernels trust what passes."""

from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from stream_cluster.clustering.arrays import Floats
from stream_cluster.errors import UsageError

_FLOAT64 = np.dtype(np.float64)
_BLOCK_VALUES = 1 << 17  # Points are moved or measured so many values at a time, which spares a copy of them all.


def as_rows(rows: ArrayLike, dimensions: int | None = None) -> Floats:
    """The rows as the one type of array that kernels are compiled for, copied only if need be."""
    if not (type(rows) is np.ndarray and rows.dtype == _FLOAT64 and rows.flags.carray):
        rows = _converted(rows)
    return _checked(rows, dimensions)


def as_table(rows: ArrayLike, dimensions: int | None = None) -> Floats:
    """As `as_rows`, but float32 stays as it is, at half the memory. Its users take `as_rows` of a part at a time."""
    if type(rows) is np.ndarray and rows.dtype == np.float32:
        return _checked(rows, dimensions)
    return as_rows(rows, dimensions)


def blocks_of(points: Floats) -> list[slice]:
    step = _BLOCK_VALUES // points.shape[1]
    return [slice(first, first + step) for first in range(0, len(points), step)]


def _checked(rows: Floats, dimensions: int | None) -> Floats:
    if rows.ndim != 2:
        raise UsageError(f"the rows should be a table with a row for each event, not an array of shape {rows.shape}")
    if dimensions is not None and rows.shape[1] != dimensions:
        raise UsageError(f"the rows have {rows.shape[1]:,} features, but the model has {dimensions:,}")
    return rows


def _converted(rows: ArrayLike) -> Floats:
    try:
        if np.iscomplexobj(rows):
            raise ValueError("they are complex")
        if hasattr(rows, "toarray"):
            raise ValueError("they are sparse; pass rows.toarray()")
        if isinstance(rows, np.ma.MaskedArray):  # What lies under the mask is no value.
            rows = np.ma.filled(rows.astype(np.float64), np.nan)
        return np.require(rows, np.float64, ["C", "A", "W", "E"])
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"the rows should be real numbers, equally many in each: {error}") from None


def refuse_non_finite(rows: Floats, *, nan_is_filled: bool) -> NoReturn:
    """Name the first value that can't be clustered."""
    row, column = np.argwhere(np.isinf(rows) if nan_is_filled else ~np.isfinite(rows))[0]
    raise UsageError(f"row {row:,} has {rows[row, column]} in column {column:,}; features should be finite numbers")


def as_weights(weights: ArrayLike | None, rows: int) -> Floats:
    """A weight for each row, with a mean of 1."""
    if weights is None:
        return np.ones(rows)
    try:
        given = np.asarray(weights, np.float64)
    except (TypeError, ValueError) as error:
        raise UsageError(f"weights should be numbers: {error}") from None
    if given.shape != (rows,):
        raise UsageError(f"there should be a weight for each of the {rows:,} rows, not an array of shape {given.shape}")
    if not (given.min() >= 0 and 0 < given.max() < np.inf):
        raise UsageError("weights should be finite, not negative, and not all zero")
    relative: Floats = given / given.max()
    relative *= rows / relative.sum()
    return relative
