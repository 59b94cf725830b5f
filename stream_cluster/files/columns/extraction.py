"""From a block's cells to its rows of features, and the cause of each rejection."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_cluster.features.hashes import bucket_of
from stream_cluster.files.columns.kinds import quoted
from stream_cluster.files.columns.selection import Selection
from stream_cluster.files.numbers import is_number, to_lists, to_numbers
from stream_cluster.files.readers.table import Block

_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


@dataclass(slots=True)
class Rows:
    """A block, read."""

    block: Block
    values: NDArray[np.float64]  # (n, dimensions). A rejected row's are meaningless.
    usable: NDArray[np.bool_]
    # A rejected row's cause, as a kind for counting and with its cell for the `error` column.
    rejections: dict[int, tuple[str, str]] = field(default_factory=dict)
    categories: dict[str, pl.Series] = field(default_factory=dict)  # By field, as hashed; null where missing.
    plain: set[str] = field(default_factory=set)  # The columns in which every cell is a finite number.

    def __len__(self) -> int:
        return len(self.usable)

    def usable_values(self) -> NDArray[np.float64]:
        return self.values[self.usable] if self.rejections else self.values

    def reject(self, where: NDArray[np.bool_], cause: str, detail: Callable[[int], str] | None = None) -> None:
        """A row keeps the first cause that it is given."""
        for row in np.flatnonzero(where & self.usable).tolist():
            self.rejections[row] = cause, f"{cause}: {detail(row)}" if detail else cause
        self.usable &= ~where


def extract(block: Block, selection: Selection) -> Rows:
    features, count = selection.features, block.cells.height
    rows = Rows(block, np.zeros((count, features.dimensions)), np.ones(count, np.bool_))
    for row, fault in block.faults.items():
        rows.rejections[row], rows.usable[row] = (fault.partition(":")[0], fault), False
    may_lack = features.missing == "mean"
    if selection.vector:
        _read_vectors(rows, block.cells[selection.vector], features.numeric, may_lack)
    else:
        _read_columns(rows, selection, may_lack)
    for name, column in zip(features.categorical, selection.categorical, strict=True):
        rows.categories[name] = cells = _categories(block.cells[column], selection.from_csv)
        if not may_lack:
            rows.reject(cells.is_null().to_numpy(), f"{column} is missing")
        _count_categories(rows.values[:, features.numeric :], name, cells)
    return rows


def _read_columns(rows: Rows, selection: Selection, may_lack: bool) -> None:
    """Columns of one kind are converted end to end in one call, which is what keeps a wide table quick."""
    count, by_name = len(rows), rows.block.cells.to_dict()
    kinds: dict[tuple[pl.DataType, str | None], dict[int, pl.Series]] = {}
    for position, name in enumerate(selection.numeric):
        cells = by_name[name]
        cells = cells if (dtype := cells.dtype).is_numeric() or dtype in (pl.String, pl.Boolean) else as_text(cells)
        kinds.setdefault((cells.dtype, selection.decimals[name]), {})[position] = cells
    flawed = {}
    for (_, decimal), columns in kinds.items():
        numbers = to_numbers(pl.concat(columns.values(), rechunk=False), decimal)
        values = numbers.to_numpy().reshape(len(columns), count)
        rows.values[:, list(columns) if len(kinds) > 1 else slice(len(columns))] = values.T
        for index, (position, cells) in enumerate(columns.items()):
            if np.isfinite(values[index]).all():
                rows.plain.add(cells.name)
            else:
                flawed[position] = cells, numbers.slice(index * count, count)
    for position in sorted(flawed):
        _reject_cells(rows, *flawed[position], may_lack)


def _reject_cells(rows: Rows, cells: pl.Series, numbers: pl.Series, may_lack: bool) -> None:
    if numbers.has_nulls():
        text, unread = as_text(cells), numbers.is_null()
        doubtful = (unread & is_number(text.set(~unread, None))).fill_null(False).to_numpy()
        rows.reject(
            doubtful, f"{cells.name} has a doubtful decimal mark (see --decimal)", lambda row: quoted(text[row])
        )
        rows.reject(unread.to_numpy(), f"{cells.name} is not a number", lambda row: quoted(text[row]))
    _reject_unusable(rows, numbers.to_numpy()[:, None], cells.name, "is missing", may_lack)


def _reject_unusable(rows: Rows, values: NDArray[np.float64], name: str, lack: str, may_lack: bool) -> None:
    rows.reject(np.logical_or.reduce(np.isinf(values), axis=1), f"{name} is not finite")
    if not may_lack:
        rows.reject(np.logical_or.reduce(np.isnan(values), axis=1), f"{name} {lack}")


def _read_vectors(rows: Rows, cells: pl.Series, length: int, may_lack: bool) -> None:
    name, lists = cells.name, to_lists(cells)
    lengths = lists.list.len()
    rows.reject(cells.is_null().to_numpy(), f"{name} is missing")
    rows.reject(lists.is_null().to_numpy(), f"{name} is not a list", lambda row: quoted(cells[row]))
    wrong_length = (lengths != length).fill_null(False).to_numpy()
    rows.reject(wrong_length, f"{name} does not have {length} numbers", lambda row: f"it has {lengths[row]}")
    whole = rows.usable.copy()
    if not whole.any():
        return
    items = lists.filter(whole).explode()
    if items.dtype == pl.String:
        numbers = items.cast(pl.Float64, strict=False)
        if numbers.has_nulls():
            numbers = items.str.strip_chars().replace("null", "NaN").cast(pl.Float64, strict=False)
    else:
        numbers = to_numbers(items, ".")
    rows.values[whole, :length] = numbers.to_numpy().reshape(-1, length)
    unread = np.zeros(len(rows), np.bool_)
    if numbers.has_nulls():
        unread[whole] = numbers.is_null().to_numpy().reshape(-1, length).any(axis=1)
    rows.reject(unread, f"{name} holds something that is not a number", lambda row: quoted(cells[row]))
    _reject_unusable(rows, rows.values[:, :length], name, "has a missing number", may_lack)


def _categories(cells: pl.Series, from_csv: bool) -> pl.Series:
    if from_csv:
        text = cells.str.strip_chars().replace(_BOOLEANS)
        return text.set(text == "", None)
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    return cells if cells.dtype.is_integer() or cells.dtype == pl.Boolean else as_text(cells)


def _count_categories(buckets: NDArray[np.float64], name: str, cells: pl.Series) -> None:
    present = cells.drop_nulls()
    if present.is_empty():
        return
    distinct = present.unique()
    hashed = [bucket_of(name, value, buckets.shape[1]) for value in distinct]
    chosen = present.replace_strict(distinct, hashed, return_dtype=pl.Int64)
    buckets[cells.is_not_null().to_numpy(), chosen.to_numpy()] += 1


def as_text(cells: pl.Series) -> pl.Series:
    """Any cell as a CSV file can hold it: lists as JSON, bytes in hexadecimal."""
    if cells.dtype.is_nested():
        wrapped = cells.rename("v").to_frame().to_struct().struct.json_encode()
        text = wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").rename(cells.name)
        return text.set(cells.is_null(), None)
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    return cells.dt.to_string() if cells.dtype == pl.Duration else cells.cast(pl.String)


def event_ids(rows: Rows, selection: Selection, rows_before: int) -> NDArray[Any]:
    """The usable rows' ids, as objects: the id column's cells, or else the rows' numbers, from 1."""
    if selection.id is None:
        return (np.flatnonzero(rows.usable) + rows_before + 1).astype(object)
    cells = rows.block.cells[selection.id].filter(rows.usable)
    if selection.from_csv:
        cells = cells.str.strip_chars()
        numbers = cells.cast(pl.Int64, strict=False)
        # 17 was a number before the file was saved, and 0017 was text.
        was_number = (numbers.cast(pl.String) == cells).fill_null(False)
        return np.where(was_number.to_numpy(), numbers.fill_null(0).to_numpy().astype(object), cells.to_numpy())
    is_plain = cells.dtype.is_integer() or cells.dtype.is_float()
    return np.array((cells if is_plain else as_text(cells)).to_list(), dtype=object)
