"""What a block's rows are known by: their ids and, in a table, their keys."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_cluster.files.columns.extraction import Rows, as_text
from stream_cluster.files.columns.selection import Selection
from stream_cluster.text.documents import documents


def event_ids(rows: Rows, selection: Selection, rows_before: int) -> NDArray[Any]:
    """The usable rows' ids, as objects: the id column's cells, or else the rows' numbers, from 1."""
    if selection.id is None:
        return (np.flatnonzero(rows.usable) + rows_before + 1).astype(object)
    cells = rows.block.cells[selection.id].filter(rows.usable)
    if selection.from_csv:
        cells = cells.str.strip_chars()
        numbers = cells.cast(pl.Int64, strict=False)
        # 17 was a number before the file was saved, and 0017 was text.
        was_text = (numbers.cast(pl.String) != cells).fill_null(True)
        ids = numbers.fill_null(0).to_numpy().astype(object)
        ids[was_text.to_numpy()] = cells.filter(was_text).to_numpy()
        return ids
    is_plain = cells.dtype.is_integer() or cells.dtype.is_float()
    return np.array((cells if is_plain else as_text(cells)).to_list(), dtype=object)


def ids_for_fit(rows: Rows, selection: Selection, rows_before: int) -> NDArray[Any]:
    """As `event_ids`, but as documents where there is text."""
    ids = event_ids(rows, selection, rows_before)
    return documents(ids, rows.usable_texts()) if selection.text else ids


def table_keys(rows: Rows, column: str) -> pl.Series:
    """Each row's key, as text. This rejects the rows that have none."""
    keys = as_text(rows.block.cells[column]).str.strip_chars().fill_null("")
    rows.reject((keys == "").to_numpy(), f"{column} is missing")
    return keys
