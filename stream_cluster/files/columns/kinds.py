"""What a column holds, judged from a file's first rows."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from typing import cast

import polars as pl

from stream_cluster.errors import UsageError
from stream_cluster.files.numbers import fits, is_list, is_number, tidied, to_lists, to_numbers

_DATE = r"^\s*([0-9]{1,4}[-/.][0-9A-Za-z]{1,3}[-/.][0-9]{1,4}|[0-9]{1,2}:[0-9]{2})"
_SAVED_INDEX = re.compile(r"|unnamed: ?\d+(\.\d+)?|__index_level_\d+__", re.IGNORECASE)
_ID_WORDS = {"id", "uid", "uuid", "guid"}
_CODE_WORDS = {"no", "nr", "zip", "zipcode", "postcode", "sku", "ssn", "isbn"}
# These also end the names of measures, such as has_phone and children_number.
_CODE_ENDING = re.compile(r".*(no|nr|num|number|code|key|phone|zip|sku)|index|idx|row")
_ENGLISH_ENDING_IN_ID = re.compile(
    r"aid|bid|kid|lid|mid|void|.*(paid|acid|covid|fluid|grid|humid|hybrid|lipid|liquid|madrid|rapid|roid|solid|valid)"
)


def folded(name: str) -> str:
    """A name less its letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold())) or name


class Names:
    """Finds columns by name: exactly, or else however the name is cased and spaced."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = dict.fromkeys(columns)
        self._alike: dict[str, list[str]] = {}
        for column in columns:
            self._alike.setdefault(folded(column), []).append(column)

    def find(self, name: str) -> str | None:
        if name in self._columns:
            return name
        alike = self._alike.get(folded(name), [])
        if len(alike) > 1:
            raise UsageError(f"{name!r} could be the column {alike[0]!r} or {alike[1]!r}: spell it as the header does")
        return alike[0] if alike else None

    def require(self, name: str, wanted_by: str) -> str:
        if (column := self.find(name)) is not None:
            return column
        if near := difflib.get_close_matches(folded(name), self._alike, n=1, cutoff=0.75):
            hint = f"did you mean {self._alike[near[0]][0]!r}?"
        else:
            hint = f"its columns are {listed([repr(column) for column in self._columns])}"
        raise UsageError(f"it has no column {name!r}, which {wanted_by} names; {hint}")


def listed(items: Sequence[str], most: int = 40) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def quoted(cell: object) -> str:
    text = str(cell).strip()
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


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


def decimal_marks(columns: Sequence[pl.Series], separator: str | None) -> dict[str, str | None]:
    """Each column's decimal mark: as its own numbers show, else as the other columns' do, else the separator's usual.

    Raises where a number could be read in two ways and nothing in the file says which.
    """
    shown: dict[str, str] = {}
    two_ways: list[tuple[pl.Series, pl.Series]] = []
    for cells in columns:
        marked = cells.filter(cells.str.contains_any([".", ","]))
        # Numbers with a point and no comma are by far the commonest, and a few of them settle it.
        text = tidied(marked if marked.str.contains(",", literal=True).any() else marked.head(200))
        by_point, by_comma = fits(text, "."), fits(text, ",")
        points, commas = (by_point & ~by_comma).sum(), (by_comma & ~by_point).sum()
        if points or commas:
            shown[cells.name] = "." if points >= commas else ","
        elif (doubtful := text.filter(by_point & by_comma)).len():
            two_ways.append((cells, doubtful))

    if len(marks := set(shown.values())) == 1:
        return dict.fromkeys([cells.name for cells in columns], marks.pop())
    # A spreadsheet separates with semicolons where the comma is taken, and with commas where it is not.
    usual = None if separator == ";" else "."
    for cells, doubtful in two_ways:
        cell = doubtful[0]
        # Whole numbers beside many with three decimals, and none with one or two, suggest thousands.
        has_points_for_thousands = len(doubtful) >= 20 and cells.str.contains(r"^\s*-?[1-9][0-9]{0,2}\s*$").any()
        if usual is None or (separator != "," if "," in cell else has_points_for_thousands):
            raise UsageError(
                f"{quoted(cell)} in column {cells.name!r} could be {re.sub('[.,]', '', cell)} or a fraction, and no "
                "other number shows which: name the decimal mark with --decimal point or --decimal comma"
            )
    return {cells.name: shown.get(cells.name, usual) for cells in columns}
