"""Parquet and NumPy's .npy, whose cells have types."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_cluster.errors import UsageError
from stream_cluster.files.readers.table import Block, Piece, Table, block_rows, check_width, unique_names
from stream_cluster.limits import MAX_FEATURES, MIB

PARQUET, NPY = b"PAR1", b"\x93NUMPY"

_SLICE_BYTES = 96 * MIB
_SLICE_ROWS = 1 << 14
_PROBE_ROWS = 64
_HIDDEN = (".", "_")


def read_parquet(path: Path, root: str | None) -> Table:
    """A file, or a folder of them. Fields of structs get dots in their names. If there is a `root`, only its count."""
    if hidden := _HIDDEN if path.is_dir() else None:
        _check_folder(path)
    scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=path.is_dir(), hidden_file_prefix=hidden)
    leaves: dict[str, pl.Expr] = {}
    for index, (name, dtype) in enumerate(scan.collect_schema().items()):
        leaves |= dict(_leaves(name, pl.nth(index), dtype))
    if root and any(name.startswith(f"{root}.") for name in leaves):
        leaves = {name.removeprefix(f"{root}."): leaf for name, leaf in leaves.items() if name.startswith(f"{root}.")}
    check_width(len(leaves))
    scan = scan.select(**dict(zip(unique_names(leaves), leaves.values(), strict=True)))
    return Table(list(leaves), _parquet_pieces(scan))


def _check_folder(folder: Path) -> None:
    if (folder / "_delta_log").exists():
        raise UsageError("it is a Delta table, whose files also hold deleted rows: export it as Parquet")
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(_HIDDEN))
    if (first := next(files, None)) is None:
        raise UsageError("the folder has no files")
    for path in chain([first], files):
        with path.open("rb") as file:
            if file.read(len(PARQUET)) != PARQUET:
                raise UsageError(f"a folder may hold only Parquet files, and {path.relative_to(folder)} is not one")


def _leaves(name: str, values: pl.Expr, dtype: pl.DataType) -> Iterator[tuple[str, pl.Expr]]:
    if not isinstance(dtype, pl.Struct):
        yield name, values.cast(pl.String) if isinstance(dtype, pl.Categorical | pl.Enum) else values
        return
    for index, (field, inner) in enumerate(dtype.to_schema().items()):
        yield from _leaves(f"{name}.{field}", values.struct[index], inner)  # type: ignore[arg-type]


def _parquet_pieces(scan: pl.LazyFrame) -> Iterator[Piece]:
    """By slices, since polars' own batches are cut from row groups that it has unpacked whole, several at a time."""
    total = scan.select(pl.len()).collect().item()
    cells, done = scan.head(_PROBE_ROWS).collect(), 0
    if not total:
        yield partial(Block, cells)
    # Texts and lists may be longer than those before them.
    is_fixed = all(dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean for dtype in cells.dtypes)
    while done < total:
        rows = _SLICE_BYTES // _row_bytes(cells) + 1
        cells = scan.slice(done, rows if is_fixed else min(rows, _SLICE_ROWS)).collect()
        for block in cells.iter_slices(block_rows(_row_bytes(cells) // 8)):
            done += block.height
            yield partial(Block, block, progress=done / total)


def _row_bytes(cells: pl.DataFrame) -> int:
    """In memory, or as features if that is more."""
    return max(int(cells.estimated_size()) // cells.height, 8 * cells.width)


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
