"""NumPy's .npy."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_cluster.errors import UsageError
from stream_cluster.files.readers.table import Block, Table, block_rows, unique_names
from stream_cluster.limits import MAX_FEATURES

NPY = b"\x93NUMPY"


def read_npy(path: Path) -> Table:
    """A row for each row of a matrix, each number of a vector, or each record of a structured array."""
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise UsageError(f"it is not a whole .npy file of numbers ({error})") from None
    names = array.dtype.names
    if array.ndim not in ((1,) if names else (1, 2)) or 0 in array.shape[1:]:
        raise UsageError(f"the array's shape is {array.shape}; it should be (rows, features)")
    if not names and array.dtype.kind not in "biuf":
        raise UsageError(f"the array holds {array.dtype}, not real numbers")
    width = len(names) if names else array.shape[1] if array.ndim == 2 else 1
    if width > MAX_FEATURES:
        raise UsageError(f"{width:,} features are past the limit of {MAX_FEATURES:,}")
    step = block_rows(width)
    pieces = (partial(_npy_block, path, start, start + step) for start in range(0, max(len(array), 1), step))
    return Table(list(names) if names else None, pieces, is_matrix=not names)


def _npy_block(path: Path, start: int, end: int) -> Block:
    # A mapping for each block, so that the pages of earlier blocks are given back.
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    part = array[start:end].astype(array.dtype.newbyteorder("="))
    if part.dtype.names:
        cells = pl.DataFrame({name: _record_field(part[name]) for name in part.dtype.names})
    else:
        matrix = part if part.ndim == 2 else part[:, None]
        # Widened here, so that the digits written out are those of the number that was labelled.
        columns = np.ascontiguousarray(matrix.T, dtype=np.float64 if matrix.dtype.kind == "f" else None)
        cells = pl.DataFrame(dict(zip(unique_names([""] * len(columns)), columns, strict=True)))
    return Block(cells, progress=min(end / max(len(array), 1), 1))


def _record_field(values: NDArray[Any]) -> NDArray[Any]:
    """In a type that polars takes. Times and whatever else is no real number are only carried along, as text."""
    if values.dtype.kind == "f":
        return values if values.dtype == np.float32 else values.astype(np.float64)
    return values if values.dtype.kind in "biuUS" else np.array([str(value) for value in values], np.str_)
