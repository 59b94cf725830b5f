"""From a block's cells to its rows of features, and the cause of each rejection."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_cluster.features.codes import code_of
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.features.tables import embed, without_markers
from stream_cluster.features.values import Markers, to_category, to_text
from stream_cluster.files.columns.names import quoted
from stream_cluster.files.columns.selection import Selection
from stream_cluster.files.dates import days_of
from stream_cluster.files.numbers import is_number, to_lists, to_numbers, unpacked
from stream_cluster.files.readers.table import Block

_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_WHOLE_WITH_POINT = r"^(-?(?:0|[1-9][0-9]*))\.0+$"  # As pandas saves whole numbers beside an empty cell.


@dataclass(slots=True)
class Rows:
    """A block, read."""

    block: Block
    values: NDArray[np.float64]  # (n, dimensions). A rejected row's are meaningless.
    usable: NDArray[np.bool_]
    # A rejected row's cause, as a kind for counting and with its cell for the `error` column.
    rejections: dict[int, tuple[str, str]] = field(default_factory=dict)
    categories: dict[str, pl.Series] = field(default_factory=dict)  # By field, as text; null where missing.
    plain: set[str] = field(default_factory=set)  # The columns in which every cell is a finite number.
    texts: list[str] = field(default_factory=list)  # If there is a column of text; empty where missing.

    def __len__(self) -> int:
        return len(self.usable)

    def usable_values(self) -> NDArray[np.float64]:
        return self.values[self.usable] if self.rejections else self.values

    def usable_texts(self) -> list[str]:
        return list(compress(self.texts, self.usable))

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
    if selection.text:
        rows.texts = [to_text(cell, features.markers) for cell in as_text(block.cells[selection.text]).to_list()]
        if selection.needs_text:
            rows.reject(np.array([not text for text in rows.texts], np.bool_), f"{selection.text} has no text")
    if selection.vector:
        _read_vectors(rows, block.cells[selection.vector], features, may_lack)
    else:
        _read_columns(rows, selection, may_lack)
    for position, (name, column) in enumerate(zip(features.coded, selection.coded, strict=True)):
        rows.categories[name] = texts = _categories(block.cells[column], selection.from_csv, features.markers)
        if not may_lack:
            rows.reject(texts.is_null().to_numpy(), f"{column} is missing")
        distinct = texts.drop_nulls().unique()
        codes = pl.Series([code_of(name, text) for text in distinct], dtype=pl.Float64)
        rows.values[:, features.numeric + position] = _mapped(texts, distinct, codes).to_numpy()
    if may_lack and not selection.needs_text:
        rows.reject(
            np.logical_and.reduce(np.isnan(rows.values[:, : features.ungrouped.dimensions]), axis=1),
            "it has none of the features",
        )
    return rows


def complete_values(rows: Rows, features: FeatureSpec) -> NDArray[np.float64]:
    """The usable rows, with their texts embedded if the features ask for that."""
    values = rows.usable_values()
    if features.embedder:
        values[:, : features.numeric] = embed(rows.usable_texts(), features)
    return values


def note_names(rows: Rows, features: FeatureSpec) -> None:
    """Add the block's categories to the vocabulary of the features, for a fit."""
    for column, name in enumerate(features.categorical, features.numeric):
        codes = np.where(rows.usable, rows.values[:, column], np.nan)
        features.vocabulary.note(name, codes, rows.categories[name].item)
    if features.group:
        codes = np.where(rows.usable, rows.values[:, -1], np.nan)
        features.vocabulary.note_groups(codes, rows.categories[features.group].item)


def _read_columns(rows: Rows, selection: Selection, may_lack: bool) -> None:
    """Columns of one kind are converted end to end in one call, which is what keeps a wide table quick."""
    count, by_name = len(rows), rows.block.cells.to_dict()
    kinds: dict[tuple[pl.DataType, str | None], dict[int, pl.Series]] = {}
    markers, dated = selection.features.markers, {}
    for position, name in enumerate(selection.numeric):
        cells = _without_marked(by_name[name], markers)
        if name in selection.dates:
            dated[position] = cells
            continue
        cells = cells if (dtype := cells.dtype).is_numeric() or dtype in (pl.String, pl.Boolean) else as_text(cells)
        kinds.setdefault((cells.dtype, selection.decimals[name]), {})[position] = cells
    flawed = {}
    for position, cells in dated.items():
        numbers = days_of(cells, selection.dates[cells.name])
        if numbers.has_nulls():
            numbers = numbers.fill_null(to_numbers(as_text(cells).set(numbers.is_not_null(), None), "."))
        rows.values[:, position], flawed[position] = numbers.to_numpy(), (cells, numbers)
    for (_, decimal), columns in kinds.items():
        numbers = to_numbers(pl.concat(columns.values(), rechunk=False), decimal)
        if markers.numbers:
            numbers = numbers.set(numbers.is_in(list(markers.numbers)).fill_null(False), np.nan)
        values = numbers.to_numpy().reshape(len(columns), count)
        rows.values[:, list(columns) if len(kinds) > 1 or dated else slice(len(columns))] = values.T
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


def _read_vectors(rows: Rows, cells: pl.Series, features: FeatureSpec, may_lack: bool) -> None:
    name, lists, length = cells.name, to_lists(unpacked(cells, features.dtype)), features.numeric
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
    _reject_unusable(rows, without_markers(rows.values, features)[:, :length], name, "has a missing number", may_lack)


def _without_marked(cells: pl.Series, markers: Markers) -> pl.Series:
    if cells.dtype != pl.String or not markers.texts:
        return cells
    return cells.set(cells.str.strip_chars().is_in(list(markers.texts)).fill_null(False), None)


def _categories(cells: pl.Series, from_csv: bool, markers: Markers) -> pl.Series:
    """Each cell's text, as a topic's event with that value would have it."""
    if from_csv:
        text = cells.str.strip_chars().replace(_BOOLEANS).str.replace(_WHOLE_WITH_POINT, "${1}")
        return _without_marked(text.set(text == "", None), markers)
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date, pl.Datetime)):
        return _without_marked(as_text(cells), markers)
    distinct = cells.drop_nulls().unique()
    return _mapped(cells, distinct, pl.Series([to_category(cell, "", markers) for cell in distinct], dtype=pl.String))


def _mapped(cells: pl.Series, distinct: pl.Series, results: pl.Series) -> pl.Series:
    if distinct.is_empty():
        return results.extend_constant(None, len(cells))
    return cells.replace_strict(distinct, results, default=None, return_dtype=results.dtype)


def as_text(cells: pl.Series) -> pl.Series:
    """Any cell as a CSV file can hold it: lists as JSON, bytes in hexadecimal."""
    if cells.dtype.is_nested():
        wrapped = cells.rename("v").to_frame().to_struct().struct.json_encode()
        text = wrapped.str.strip_prefix('{"v":').str.strip_suffix("}").rename(cells.name)
        return text.set(cells.is_null(), None)
    if cells.dtype == pl.Binary:
        return cells.bin.encode("hex")
    return cells.dt.to_string() if cells.dtype == pl.Duration else cells.cast(pl.String)
