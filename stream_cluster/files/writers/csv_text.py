"""Cells as CSV that is safe to open in a spreadsheet."""

import gzip
import io
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from stream_cluster.files.columns.extraction import Rows, as_text
from stream_cluster.files.numbers import is_number
from stream_cluster.files.readers.table import unique_names

_FORMULA_START = r"^[=+\-@\t\r]"


def header_line(written: Sequence[str], added: Sequence[str]) -> bytes:
    """A column of the file that has a label's name gives way, so that a reader by name finds the label."""
    renamed = unique_names([*added, *written])[len(added) :]
    names = [new if old in added else old for old, new in zip(written, renamed, strict=True)]
    cells = inert(pl.Series([*names, *added]).replace("", None))
    return to_csv([cells.slice(position, 1) for position in range(len(cells))])


def cells_of(rows: Rows) -> list[pl.Series]:
    return [
        column if column.name in rows.plain or column.dtype.is_numeric() else inert(as_text(column))
        for column in rows.block.cells
    ]


def inert(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers keep their sign."""
    suspect = text.str.contains(_FORMULA_START).fill_null(False)
    if not suspect.any():
        return text
    unsure = (suspect & ~text.cast(pl.Float64, strict=False).is_finite().fill_null(False)).arg_true()
    cells = text.gather(unsure)
    formulas = ~(is_number(cells) & cells.str.contains("[0-9]")).fill_null(False)
    return text.clone().scatter(unsure.filter(formulas), "'" + cells.filter(formulas)) if formulas.any() else text


def to_csv(columns: Sequence[pl.Series]) -> bytes:
    text = io.BytesIO()
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    frame.write_csv(text, include_header=False)
    return text.getvalue()


def compressed(lines: Iterable[bytes]) -> Iterator[bytes]:
    return (gzip.compress(block, compresslevel=1, mtime=0) for block in lines)
