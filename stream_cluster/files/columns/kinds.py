"""What a column holds, judged from a file's first rows."""

from typing import cast

import polars as pl

from stream_cluster.files.columns.names import quoted
from stream_cluster.files.numbers import is_list, is_number, to_lists, to_numbers

_DATE = r"^\s*([0-9]{1,4}[-/.][0-9A-Za-z]{1,3}[-/.][0-9]{1,4}|[0-9]{1,2}:[0-9]{2})"


def why_not_numeric(cells: pl.Series) -> str | None:
    """None for a column of numbers, even with a few stray cells: those cost their rows, not the column."""
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return None if to_numbers(cells, ".").is_not_nan().any() else "empty"
    if cells.dtype.is_temporal():
        return "dates"
    if cells.dtype != pl.String:
        return "empty" if cells.dtype == pl.Null else "lists" if is_list(cells.dtype) else "not numbers"
    unsure = cells.filter(~cells.cast(pl.Float64, strict=False).is_finite().fill_null(False))
    if unsure.is_empty():
        return None
    kinds = is_number(unsure)
    words = unsure.filter(~kinds)
    values = len(cells) - kinds.null_count()
    if not values:
        return "empty"
    if len(words) < values / 2 and len(words) <= max(2, values / 10):
        return None
    if words.str.contains(_DATE).all():
        return "dates"
    if vector_length(cells):
        return "lists"
    # Where it looks like numbers, show what is in the way.
    looks_numeric = len(words) < values or words.head(20).str.contains("[0-9]").all()
    return f"text, such as {quoted(words[0])}" if looks_numeric else "text"


def has_dates(cells: pl.Series) -> bool:
    return cells.dtype.is_temporal() or (cells.dtype == pl.String and bool(cells.str.contains(_DATE).any()))


def vector_length(cells: pl.Series) -> int | None:
    """The commonest length, if the column holds lists of numbers."""
    if cells.dtype != pl.String and not is_list(cells.dtype):
        return None
    lists = to_lists(cells).drop_nulls()
    if lists.is_empty() or len(lists) < cells.count() / 2:
        return None
    length = cast("int", lists.list.len().mode().max())
    items = lists.filter(lists.list.len() == length).head(20).explode()
    if items.dtype == pl.String:
        items = items.str.strip_chars('" ').cast(pl.Float64, strict=False)
    return length if items.dtype.is_numeric() and items.count() else None
