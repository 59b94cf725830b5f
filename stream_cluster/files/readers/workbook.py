"""A sheet of an Excel workbook, as the text that it would be saved as: titles, totals and all."""

import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import fastexcel
import polars as pl

from stream_cluster.errors import UsageError
from stream_cluster.files.readers.delimited import read_delimited
from stream_cluster.files.readers.table import ReadOptions, Table
from stream_cluster.files.readers.text import Text
from stream_cluster.limits import MIB

WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_MOST_BYTES = 160 * MIB  # A sheet is held whole, in several times this.
_MOST_CELLS = 16_000_000
_LAST_CELL = re.compile(rb'<dimension ref="(?:[A-Z0-9]+:)?([A-Z]{1,3})([0-9]{1,7})"')


def read_workbook(path: Path, options: ReadOptions) -> Table:
    try:
        if zipfile.is_zipfile(path):
            _check_size(path)
        book = fastexcel.read_excel(path)
        cells = _cells(book, _sheet_name(book, options.sheet))
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise UsageError(
            f"it can't be read as an Excel workbook ({str(error).splitlines()[0]}); if it is an archive, unpack it"
        ) from None
    saved = io.BytesIO()
    cells.write_csv(saved, include_header=False)
    size = saved.tell()
    saved.seek(0)
    text = Text(io.TextIOWrapper(saved, encoding="utf-8"), lambda: saved.tell() / size)
    return replace(read_delimited(text, replace(options, separator=",")), decimal=".")


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
        if sum(part.file_size for part in parts) > _MOST_BYTES:
            raise UsageError(f"unpacked, it is past a workbook's limit of {_MOST_BYTES // MIB} MiB: save it as CSV")
        for part in (part for part in parts if "/worksheets/" in part.filename):
            with archive.open(part) as sheet:
                last = _LAST_CELL.search(sheet.read(4096))
            # Empty cells before the last one take memory too.
            if last and _column_number(last[1]) * int(last[2]) > _MOST_CELLS:
                raise UsageError(
                    f"a sheet reaches to {(last[1] + last[2]).decode()}, past the limit of {_MOST_CELLS:,} cells: "
                    "delete the stray rows and columns, or save it as CSV"
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * int(26**place) for place, letter in enumerate(reversed(letters)))


def _sheet_name(book: fastexcel.ExcelReader, wanted: str | None) -> str:
    names = book.sheet_names
    if wanted is not None:
        names = [name for name in names if name.casefold() == wanted.casefold()]
        if not names:
            raise UsageError(f"it has no sheet {wanted!r}; its sheets are {', '.join(book.sheet_names)}")
    elif len(names) > 1:
        sheets = (book.load_sheet(name, header_row=None) for name in names)
        names = [sheet.name for sheet in sheets if sheet.height and sheet.visible == "visible"] or names[:1]
    if len(names) > 1:
        raise UsageError(f"it has several sheets ({', '.join(names)}): name one with --sheet")
    return names[0]


def _cells(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    if texts.is_empty():
        raise UsageError(f"the sheet {name!r} is empty")
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        # As text, a number is cut to nine decimals.
        is_cut = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        day = text.str.replace(r"^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$", "${1}")
        columns.append(number.cast(pl.String).zip_with(is_cut, day))
    return pl.DataFrame(columns)
