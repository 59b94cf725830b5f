"""Tells the columns that name rows from those that measure them."""

import re

import polars as pl

from stream_cluster.files.columns.names import folded
from stream_cluster.files.numbers import to_numbers

_SAVED_INDEX = re.compile(r"|unnamed: ?\d+(\.\d+)?|__index_level_\d+__", re.IGNORECASE)
_ID_WORDS = {"id", "uid", "uuid", "guid"}
_CODE_WORDS = {"no", "nr", "zip", "zipcode", "postcode", "sku", "ssn", "isbn"}
# These also end the names of measures, such as has_phone and children_number.
_CODE_ENDING = re.compile(r".*(no|nr|num|number|code|key|phone|zip|sku)|index|idx|row")
_ENGLISH_ENDING_IN_ID = re.compile(
    r"aid|bid|kid|lid|mid|void|.*(paid|acid|covid|fluid|grid|humid|hybrid|lipid|liquid|madrid|rapid|roid|solid|valid)"
)


def is_saved_index(written_name: str) -> bool:
    return bool(_SAVED_INDEX.fullmatch(written_name))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def is_named_as_id(name: str) -> bool:
    """`id`, `user_id`, `CustomerID`, `itemid`, `InvoiceNo` or `zip`, but not `paid` or the gas `NO`."""
    first, last = (words := _words(name))[0], words[-1]
    runs_on = last.endswith("id") and not _ENGLISH_ENDING_IN_ID.fullmatch(last)
    return runs_on or first in _ID_WORDS or (last in _CODE_WORDS and words != ["no"])


def may_be_named_as_id(name: str) -> bool:
    return is_named_as_id(name) or bool(_CODE_ENDING.fullmatch(folded(name)))


def is_distinct(cells: pl.Series) -> bool:
    return cells.drop_nulls().n_unique() == cells.count() > 0


def why_identifier(name: str, cells: pl.Series, decimal: str | None) -> str | None:
    """Why a column of numbers plainly names its rows and does not measure them, if so."""
    values = to_numbers(cells, decimal).drop_nulls().drop_nans()
    if cells.dtype == pl.Boolean or not (values == values.floor()).all():
        return None
    is_flag = values.is_in([0.0, 1.0]).all() and not _ID_WORDS & set(_words(name))
    if (is_named_as_id(name) and not is_flag) or (may_be_named_as_id(name) and _look_like_codes(values)):
        return "an identifier"
    if cells.dtype == pl.String and cells.str.contains(r"^\s*0[0-9]{3,}\s*$").any():
        return "a code with leading zeros"
    if _is_too_long_to_measure(cells):
        return "an identifier"
    if len(values) >= 10 and values[0] in (0, 1) and (values.diff().drop_nulls() == 1).all():
        return "a row counter"
    return None


def _look_like_codes(values: pl.Series) -> bool:
    """A count has small values, and repeats them in no order."""
    is_serial = len(values) >= 20 and values.n_unique() > 2 and (is_distinct(values) or values.is_sorted())
    return is_serial or bool((values >= 100).all())


def _is_too_long_to_measure(cells: pl.Series) -> bool:
    """Whether the cells differ and nearly all have more digits than a float holds, as Snowflake ids and hashes do."""
    if cells.dtype != pl.String and not cells.dtype.is_integer():
        return False
    digits = cells.drop_nulls().cast(pl.String).str.contains(r"^\s*-?[0-9]{18,}\s*$")
    return digits.sum() > 0.9 * len(digits) and is_distinct(cells)
