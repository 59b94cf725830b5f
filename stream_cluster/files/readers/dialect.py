"""Where a CSV file's header and rows are, and what separates its cells, judged from its first lines."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

import polars as pl

from stream_cluster.errors import UsageError
from stream_cluster.files.numbers import is_number
from stream_cluster.files.readers.table import MAX_COLUMNS, ReadOptions, check_width

_USUAL_SEPARATORS = "\t;|,"
_SEPARATORS = _USUAL_SEPARATORS + " :^~\x01\x1f"  # The earlier wins a tie.
_NO_SEPARATOR = "\x1e"  # Stands in for one in a file of one column.
_MOST_RECORDS = 200
# How NumPy, gnuplot, Zeek and W3C logs begin the line of names.
_COMMENT = re.compile(r"#fields:?|#|%|//", re.IGNORECASE)
_VECTOR = r"^\s*[\[{]\s*(-?[0-9]|np\.\w+\()([-+0-9.eE,\s)]|np\.\w+\()*[\]}]\s*$"
# NumPy prints a long vector on many lines, which on their own look like a table with spaces between its cells.
_WRAPPED_VECTOR = re.compile(r'"\[[-+0-9.e ]+\n')


@dataclass(frozen=True, slots=True)
class Layout:
    separator: str
    header: list[str] | None
    width: int  # The columns, less those at the end that have neither a name nor a value.
    padded_width: int  # With those.
    lines_before_rows: int
    lines_above: int  # Above the header, or the first row where there is none.
    comment: str | None = None  # What the header begins with, where it is written as a comment.


@dataclass(frozen=True, slots=True)
class _Record:
    cells: list[str]
    is_quoted: bool  # Its first cell.
    first_line: int  # Counts from 0.
    end_line: int
    numbers: frozenset[int]  # The positions of its numbers.
    words: frozenset[int]  # The positions of its other values.

    @property
    def filled_width(self) -> int:
        return max((position for position, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


def find_layout(lines: list[str], options: ReadOptions) -> Layout:
    """`lines` begin the file, and are not all blank."""
    separator, skipped = options.separator, 0
    if lines[0].lower().startswith("sep=") and len(lines[0].rstrip("\n")) == 5:  # Excel's way of naming it.
        separator, skipped = separator or lines[0][4], 1
    if options.header_line:
        skipped = options.header_line - 1
    text = "".join(lines[skipped:])
    readings = []
    marks = _USUAL_SEPARATORS if _WRAPPED_VECTOR.search(text) else _SEPARATORS
    for mark in [separator] if separator else [mark for mark in marks if mark in text]:
        if records := _split(lines, skipped, mark):
            readings.append(_Reading(records, mark, options))
    if not separator:
        readings = [reading for reading in readings if reading.width > 1]
        if records := _split(lines, skipped, _NO_SEPARATOR):
            readings.append(_Reading(records, _NO_SEPARATOR, options))
    if not readings:
        raise UsageError(f"it has no rows from line {skipped + 1} on")
    return max(readings, key=_Reading.plausibility).layout()


class _Reading:
    """The first lines, as they look with one separator."""

    def __init__(self, records: list[_Record], separator: str, options: ReadOptions) -> None:
        self.records, self.separator, self.is_told = records, separator, options.header_line is not None
        # The later records outvote a title and the details of an export.
        body = self.records[len(self.records) // 2 :]
        widths = Counter(len(record.cells) for record in reversed(body))
        self.width, regular = widths.most_common(1)[0]
        self.regular_share = regular / len(body)
        numbers = Counter(position for record in body for position in record.numbers)
        words = Counter(position for record in body for position in record.words)
        self.numeric = frozenset(position for position, count in numbers.items() if count >= words[position])
        self.filled_width = sorted(record.filled_width for record in body)[len(body) // 2]
        wanted = (options.text_column or "").lower()
        naming = (each for each in records if wanted and wanted in (cell.strip().lower() for cell in each.cells))
        self.naming_text = next(naming, None)
        if options.header_line is None:
            self.header = self.naming_text or self._find_header()
        else:
            self.header = self.records[0] if options.header_line else None

    def plausibility(self) -> tuple[float, bool, bool, bool, float, int]:
        is_whole = self.header is None or len(self.header.cells) >= self.filled_width - self._has_row_names()
        if self.separator == _NO_SEPARATOR:
            is_likely = not any(record.words for record in self.records[1:])
        else:
            # A space, a colon and the like also stand inside names and times, so they must split every row alike.
            is_likely = self.separator in _USUAL_SEPARATORS or (is_whole and self.regular_share > 0.9)
        has_header = self.header is not None and is_whole
        named_at = self.naming_text.first_line if self.naming_text and is_whole else math.inf
        return -named_at, bool(self.numeric), is_likely, has_header, len(self.numeric) / self.filled_width, self.width

    def _is_row(self, record: _Record) -> bool:
        return len(record.cells) >= self.filled_width and bool(record.numbers) and not record.words & self.numeric

    def _first_row(self) -> int:
        """Where the first two rows in a row are, or else the last record."""
        rows = [self._is_row(record) for record in self.records] + [True]
        return next((index for index in range(len(self.records)) if rows[index] and rows[index + 1]), len(rows) - 1)

    def _find_header(self) -> _Record | None:
        first_row = self._first_row()
        above = [record for record in self.records[:first_row] if self._could_be_header(record)]
        if first_row < len(self.records) and self._counts_up(self.records[first_row]):
            above.append(self.records[first_row])
        after_gap = {
            record.first_line
            for before, record in zip(self.records, self.records[1:first_row], strict=False)
            if record.first_line > before.end_line and not self._is_row(before)
        }

        def fitness(record: _Record) -> tuple[int, int, bool]:
            # Group names above the header, and units below it, repeat themselves or leave gaps.
            names = {cell.strip() for cell in record.cells} - {""}
            opens_table = bool(self.numeric) and record.first_line in after_gap
            return min(len(names), self.width), len(record.words & self.numeric), opens_table

        named = [record for record in above if len(record.words) >= 2 or len(record.cells) >= self.filled_width]
        return max(named, key=fitness, default=None)

    def _could_be_header(self, record: _Record) -> bool:
        if not self.numeric:
            return True
        # Any but the first record needs more names than numbers, or a row with one bad cell would pass.
        names = len(record.words & self.numeric)
        return names > len(record.numbers) or (names > 0 and record is self.records[0])

    def _counts_up(self, record: _Record) -> bool:
        """Whether the numbers are names: pandas' 0, 1, 2 for columns that have none, or years."""
        numbers = [record.cells[position].strip() for position in sorted(record.numbers)]
        if len(numbers) < 2 or not all(number.isascii() and number.isdigit() for number in numbers):
            return False
        first = int(numbers[0])
        return (first == 0 or 1900 < first < 2100) and numbers == [str(first + step) for step in range(len(numbers))]

    def _rows_under(self, header: _Record) -> list[_Record]:
        return [record for record in self.records if record.first_line > header.first_line]

    def _has_row_names(self) -> bool:
        """Whether each row begins with a name of its own that the header lacks, in quotes as R writes them."""
        if self.header is None or not self.header.is_quoted:
            return False
        rows, width = self._rows_under(self.header), len(self.header.cells) + 1
        is_shaped = all(row.is_quoted and len(row.cells) == width for row in rows)
        return is_shaped and len({row.cells[0] for row in rows}) == len(rows) > 0 and self.filled_width == width

    def layout(self) -> Layout:
        check_width(self.width)
        if self.header is None:
            first = next(record for record in self.records if record.numbers or len(record.cells) >= self.width)
            width = max(record.filled_width for record in self.records if len(record.cells) == self.width)
            return Layout(self.separator, None, width, self.width, first.first_line, first.first_line)
        check_width(len(self.header.cells))
        names, comment = [""] * self._has_row_names() + [cell.strip() for cell in self.header.cells], None
        rows = self._rows_under(self.header)
        if _COMMENT.fullmatch(names[0]) and (self.separator.isspace() or "fields" in names[0].lower()):
            plain = [row for row in rows if not row.cells[0].startswith(names[0][0])]
            if plain and self._widest(plain) < self.header.filled_width:
                comment, rows = names.pop(0)[0], plain
        named = max((position for position, name in enumerate(names, 1) if name), default=0)
        header = f"the header on line {self.header.first_line + 1} has {len(names)} names, but the rows have"
        if len(names) < (cells := min(self.filled_width, self._widest(rows))):
            raise UsageError(
                f"{header} {cells} cells: name every column, quote cells that hold {self.separator!r}, "
                "or pass --separator or --header-line"
            )
        if rows and named > self._widest(rows) and not self.is_told:
            raise UsageError(
                f"{header} {self._widest(rows)} cells at most, so names may stand over the wrong columns: remove the "
                f"spare ones or, if the last columns are empty, pass --header-line {self.header.first_line + 1}"
            )
        width = min(max(named, self.filled_width), len(names))
        padded_width = max(len(names), self.width)
        before, above = self.header.end_line, self.header.first_line
        return Layout(self.separator, names[:width], width, padded_width, before, above, comment)

    def _widest(self, rows: list[_Record]) -> int:
        """Spaces at the end of a line are padding, where other separators end an empty cell."""
        return max((row.filled_width if self.separator == " " else len(row.cells) for row in rows), default=0)


def _split(lines: list[str], skipped: int, separator: str) -> list[_Record]:
    """The records that hold anything."""
    reader = csv.reader(lines[skipped:], delimiter=separator, skipinitialspace=True)
    found, line = [], skipped
    for cells in islice(reader, _MOST_RECORDS):
        if any(cell.strip() for cell in cells):
            found.append((cells[: MAX_COLUMNS + 1], line, skipped + reader.line_num))
            if len(cells) > MAX_COLUMNS and len(found) > 2:
                break
        line = skipped + reader.line_num
    every_cell = pl.Series([cell for cells, _, _ in found for cell in cells], dtype=pl.String)
    # A vector counts as a number, or the spaces inside it would pass for the separator.
    kinds = iter((is_number(every_cell) | every_cell.str.contains(_VECTOR)).to_list())
    records = []
    for cells, first_line, end_line in found:
        own = list(islice(kinds, len(cells)))
        numbers = frozenset(position for position, kind in enumerate(own) if kind)
        words = frozenset(position for position, kind in enumerate(own) if kind is False)
        records.append(_Record(cells, lines[first_line].startswith('"'), first_line, end_line, numbers, words))
    return records
