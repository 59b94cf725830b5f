"""Numbers as people and spreadsheets write them."""

import polars as pl

from stream_cluster.features.rejection import Rejected
from stream_cluster.features.values import to_items

MISSING = (
    *("", "-", "--", "?", ".", "\N{EN DASH}", "\N{EM DASH}", "\\n"),
    *("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil", "missing"),
)


def _notation(decimal: str, thousands: str) -> str:
    in_threes = rf"[1-9][0-9]{{0,2}}(?:[{thousands} '\u2019][0-9]{{3}})+"
    in_lakhs = rf"[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"
    fraction = f"(?:[{decimal}][0-9]*)?"
    plain = f"(?:[0-9]+{fraction}|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?"
    return f"^[+-]?(?:{plain}|(?:{in_threes}|{in_lakhs}){fraction})%?$"


_NOTATIONS = {".": _notation(".", ","), ",": _notation(",", ".")}


def tidied(cells: pl.Series) -> pl.Series:
    """Text in lower case and plain characters, less its padding and its currency sign. A missing value becomes null.

    An accountant's `(43.39)` and `43.39-` get their minus sign in front, and `$ -` is zero.
    """
    text = pl.first().str.normalize("NFKC").str.to_lowercase().str.replace("\N{MINUS SIGN}", "-", literal=True)
    text = text.str.strip_chars().str.replace(r"^(\p{Sc}\s*-|-\s*\p{Sc})$", "0")
    text = text.str.replace(r"\s*\p{Sc}\s*", "").str.replace(r"\s+%$", "%")
    text = text.str.replace(r"^(?:\(\s*(.*[0-9]%?)\s*\)|(.*[0-9])-)$", "-${1}${2}")
    plain = cells.to_frame().select(text).to_series()
    return plain.set(plain.is_in(MISSING), None)


def fits(text: pl.Series, decimal: str) -> pl.Series:
    """Whether each `tidied` cell is a number when `decimal` is the decimal mark."""
    return text.str.contains(_NOTATIONS[decimal])


def _read(text: pl.Series, decimal: str) -> pl.Series:
    digits = text.str.replace_all(rf"[^0-9e+\-{decimal}]", "").str.replace(",", ".", literal=True)
    value = digits.cast(pl.Float64, strict=False)
    value = (value / 100).zip_with(text.str.ends_with("%"), value)
    return value.set(~fits(text, decimal), None)


def _spelled_out(cells: pl.Series, decimal: str | None) -> pl.Series:
    text = tidied(cells)
    if decimal:
        value = _read(text, decimal)
    else:
        by_point, by_comma = _read(text, "."), _read(text, ",")
        value = by_point.fill_null(by_comma).set((by_point != by_comma).fill_null(False), None)
    words = {"true": 1.0, "false": 0.0, "inf": float("inf"), "-inf": float("-inf")}
    value = value.fill_null(text.replace_strict(words, default=None, return_dtype=pl.Float64))
    return value.set(text.is_null(), float("nan"))


def to_numbers(cells: pl.Series, decimal: str | None) -> pl.Series:
    """Float64: NaN where a value is missing, and null where a cell holds something that is not a number.

    With `decimal` None either mark is taken, but a cell whose value depends on the mark (1,234) is not a number.
    """
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64).fill_null(float("nan"))
    plain = cells
    if decimal != ".":
        plain = cells.set(cells.str.contains(".", literal=True), None)
    if decimal == ",":
        plain = plain.str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False)
    if values.null_count() > cells.null_count():
        odd = (values.is_null() & cells.is_not_null()).arg_true()
        values = values.scatter(odd, _spelled_out(cells.gather(odd), decimal))
    return values.set(cells.is_null(), float("nan")) if cells.has_nulls() else values


def is_number(cells: pl.Series) -> pl.Series:
    """Whether each cell of text is a number under some decimal mark. Null where its value is missing."""
    text = tidied(cells)
    return fits(text, ".") | fits(text, ",") | text.is_in(["true", "false", "inf", "-inf"], nulls_equal=False)


def is_list(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array)


def unpacked(cells: pl.Series, dtype: str | None) -> pl.Series:
    """Vectors that are bytes or base64 as lists, if `dtype` is given. Null where a cell holds no vector."""
    if dtype is None or cells.dtype not in (pl.String, pl.Binary):
        return cells

    def items(cell: str | bytes | None) -> list[float | None] | None:
        try:
            found = to_items(cell, "", dtype)
        except Rejected:
            return None
        return None if str in map(type, found) else found

    return pl.Series(cells.name, list(map(items, cells)), dtype=pl.List(pl.Float64))


def to_lists(cells: pl.Series) -> pl.Series:
    """Lists as they are, and vectors as Python, NumPy or PostgreSQL print them as a list of text. The rest is null."""
    if is_list(cells.dtype):
        return cells.arr.to_list() if isinstance(cells.dtype, pl.Array) else cells
    text = cells.cast(pl.String).str.strip_chars()
    if text.str.contains("(", literal=True).any():
        text = text.str.replace_all(r"np\.\w+\(([^()]*)\)", "${1}")
        text = text.str.replace(r"^(?:(?:array|tensor)\(\[([^\]]*)\][^\]]*\)|\((.*, .*)\))$", "[${1}${2}]")
    is_bracketed = text.str.starts_with("[") & text.str.ends_with("]")
    is_braced = text.str.starts_with("{") & text.str.ends_with("}")
    items = text.set(~(is_bracketed | is_braced), None).str.slice(1).str.head(-1)
    spaced = (~items.str.contains(",", literal=True)).arg_true()
    if len(spaced):
        items = items.scatter(spaced, items.gather(spaced).str.strip_chars().str.replace_all(r"\s+", ","))
    return items.str.replace_all(", ", ",", literal=True).str.split(",")
