"""Dates in a file: ISO 8601 as on a topic, and a spreadsheet's 31/12/2024 where the column shows its order."""

from typing import Literal

import numpy as np
import polars as pl

from stream_cluster.errors import UsageError
from stream_cluster.features.parsers import MICROSECONDS_PER_DAY
from stream_cluster.features.values import to_days

Order = Literal["ymd", "dmy", "mdy"]

_LOCAL = r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})\b"
_YEAR_FIRST = r"^([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})"
_MONTHS = 12


def date_order(cells: pl.Series) -> Order | None:
    """How a column writes its dates, if it holds any. Raises where no cell shows which number is the month."""
    if cells.dtype != pl.String:
        return "ymd" if cells.dtype in (pl.Date, pl.Datetime) else None
    text = cells.str.strip_chars()
    local = text.filter(text.str.contains(_LOCAL))
    if local.is_empty():
        return "ymd" if text.str.contains(_YEAR_FIRST).any() else None
    day_first, month_first = ((local.str.extract(_LOCAL, part).cast(pl.Int64) > _MONTHS).any() for part in (1, 2))
    # No country puts the month first with dots.
    day_first |= not month_first and local.str.contains(r"^[0-9]+\.").all()
    if day_first == month_first:
        raise UsageError(
            f"the dates in column {cells.name!r}, such as {local[0][:40]!r}, don't show whether the day or the month "
            "comes first: save them as 2024-12-31"
        )
    return "dmy" if day_first else "mdy"


def days_of(cells: pl.Series, order: Order) -> pl.Series:
    """Days since 1970, and null where a cell is no date."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return pl.Series(cells.dt.epoch("us").to_numpy().astype(np.float64) / MICROSECONDS_PER_DAY, nan_to_null=True)
    text = as_iso(cells.cast(pl.String), order)
    distinct = text.unique()
    days = pl.Series(list(map(to_days, distinct.to_list())), dtype=pl.Float64)
    return text.replace_strict(distinct, days, default=None, return_dtype=pl.Float64)


def as_iso(cells: pl.Series, order: Order) -> pl.Series:
    """Text whose dates are written as a topic's events must have them."""
    text = cells.str.strip_chars().str.replace(_YEAR_FIRST, "${1}-${2}-${3}")
    if order != "ymd":
        text = text.str.replace(_LOCAL, "${3}-${2}-${1}" if order == "dmy" else "${3}-${1}-${2}")
    for unpadded in (r"^([0-9]{4}-)([0-9]-)", r"^([0-9-]{8})([0-9](?: |$))", r"^([0-9-]{10} )([0-9]:)"):
        text = text.str.replace(unpadded, "${1}0${2}")
    return text
