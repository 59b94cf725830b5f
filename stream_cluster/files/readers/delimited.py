"""CSV, with any separator."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

import polars as pl

from stream_cluster.errors import UsageError
from stream_cluster.files.readers.dialect import Layout, find_layout
from stream_cluster.files.readers.table import MAX_ROW_CHARS, Block, Piece, ReadOptions, Table, unique_names
from stream_cluster.files.readers.text import Text

_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|итого|合计|合計):?", re.IGNORECASE)


def read_delimited(text: Text, options: ReadOptions) -> Table:
    csv.field_size_limit(MAX_ROW_CHARS)
    layout = find_layout(text.first_lines(at_least=20 + (options.header_line or 0)), options)
    for _ in range(layout.lines_before_rows):
        text.line()
    notes = []
    if layout.lines_above:
        notes.append(f"Skipped {layout.lines_above} line{'s' * (layout.lines_above > 1)} above the table.")
    if layout.comment:
        notes.append(f"Lines that begin with {layout.comment} are comments.")
    if layout.header is None:
        notes.append("The file has no header, so its columns go by position (if it has one, pass --header-line).")
    return Table(layout.header, _pieces(text, layout), layout.separator, notes=tuple(notes))


def _pieces(text: Text, layout: Layout) -> Iterator[Piece]:
    columns = unique_names(layout.header or [""] * layout.width)
    while True:
        first_line = text.lines_read + 1
        lines = text.block(layout.padded_width)
        if '"' in lines and lines.count('"') % 2:
            lines += _rest_of_record(lines, first_line, text, layout.separator)
        yield partial(_parse, lines, layout, columns, is_last=text.is_at_end, progress=text.progress())
        if text.is_at_end:
            return


def _records(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rest_of_record(lines: str, first_line: int, text: Text, separator: str) -> str:
    """The further lines of a quoted cell that is open at the end of `lines`. A quote within a cell (5") opens none."""
    own, further, taken, chars = list(io.StringIO(lines)), [], 0, 0

    def each_line() -> Iterator[str]:
        nonlocal taken, chars
        for line in chain(own, iter(text.line, "")):
            taken += 1
            if taken > len(own):
                further.append(line)
                if (chars := chars + len(line)) > MAX_ROW_CHARS:
                    break
            yield line
        raise csv.Error

    record_line = first_line
    with suppress(csv.Error):
        for _ in _records(each_line(), separator):
            if taken >= len(own):
                return "".join(further)
            record_line = first_line + taken
    raise UsageError(f"the row on line {record_line:,} opens a quote that is never closed")


def _parse(lines: str, layout: Layout, columns: list[str], *, is_last: bool, progress: float | None) -> Block:
    if layout.comment:
        lines = re.sub(f"(?m)^{re.escape(layout.comment)}.*\n?", "", lines)
    cells = _regular_cells(lines, layout)
    if cells is None:
        cells = _irregular_cells(lines, layout)
    count = cells.height
    cells = _without_empty_rows(cells)
    faults = {}
    for spare in cells.get_columns()[layout.width :]:
        for row in (spare.str.strip_chars() != "").arg_true():
            faults[row] = f"the row has more cells than the table's {layout.width} columns"
    if is_last and cells.height and _TOTAL.fullmatch(next(filter(None, cells.row(-1))).strip()):
        faults[cells.height - 1] = "a row of totals"
    table = pl.DataFrame(dict(zip(columns, cells.get_columns(), strict=False)))
    return Block(table, faults, count - cells.height, progress)


def _regular_cells(lines: str, layout: Layout) -> pl.DataFrame | None:
    """Parse at full speed, unless the lines stray from RFC 4180. A row's missing last cells are null."""
    separator = layout.separator
    if not separator.isascii() or ('"' in lines and ' "' in lines and f'{separator} "' in lines):
        return None
    if separator == " " and ("  " in lines or "\n " in lines or lines.startswith(" ")):
        return None
    names = [f"c{position}" for position in range(layout.padded_width)]
    source = f"{separator.join(names)}\n{lines}".encode()
    try:
        return pl.read_csv(source, separator=separator, schema=dict.fromkeys(names, pl.String))
    except pl.exceptions.PolarsError:
        return None


def _irregular_cells(lines: str, layout: Layout) -> pl.DataFrame:
    """Parse as a spreadsheet does. One more column gathers the cells that a row has too many."""
    width = layout.width
    rows = [
        [*(cell or None for cell in cells[:width]), *[None] * (width - len(cells)), "".join(cells[width:])]
        for cells in _records(io.StringIO(lines), layout.separator)
    ]
    return pl.DataFrame(rows, schema={f"c{position}": pl.String for position in range(width + 1)}, orient="row")


def _without_empty_rows(cells: pl.DataFrame) -> pl.DataFrame:
    empty = pl.repeat(True, cells.height, eager=True)
    for column in cells:
        empty &= column.str.strip_chars().fill_null("") == ""
        if not empty.any():
            return cells
    return cells.filter(~empty)
