"""What a sent event holds beside its id and features: the row's columns, each under its own name."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.files.columns import kinds
from stream_cluster.files.columns.extraction import Rows, as_text
from stream_cluster.files.dates import as_iso, date_order
from stream_cluster.files.numbers import is_list, to_numbers
from stream_cluster.files.reader import Reader
from stream_cluster.formats.samples.survey import NAMES_FIELD

_NOT_SENT = ("--ignore", "a saved index", "no name")


class EventFields:
    """With these, a config that names other columns can read the same topic."""

    def __init__(self, reader: Reader, source: InputConfig) -> None:
        chosen = self._chosen = reader.selection
        vector = source.features if isinstance(source.features, str) else None
        self._taken = {source.id, *([vector] if vector else source.features), *source.coded}
        self._vector_names = chosen.numeric if vector and reader.has_header else ()
        self.titles = {name: column for column, name in enumerate(self._vector_names) if name not in self._taken}
        others = [name for name, why in chosen.left_out.items() if why not in _NOT_SENT and name not in self._taken]
        self._others = others if reader.has_header else []
        self._numeric = {name for name in self._others if kinds.why_not_numeric(reader.sample[name]) is None}
        self._dates = dict(chosen.dates)
        for name in self._others:
            with suppress(UsageError):  # Dates that could be read two ways are passed on as they are.
                if kinds.why_not_numeric(reader.sample[name]) == "dates" and (order := date_order(reader.sample[name])):
                    self._dates[name] = order
        self._text = source.text
        self._named = () if vector else source.features
        marks = set(chosen.decimals.values())
        self._decimal = marks.pop() if len(marks) == 1 else None

    def of(self, rows: Rows) -> dict[str, Sequence[Any]]:
        """Each field's values, for the usable rows. Those in `titles` are the vector's own."""
        fields: dict[str, Sequence[Any]] = {}
        values = rows.usable_values()
        for field, name, days in zip(self._named, self._chosen.numeric, values.T, strict=False):
            if name in self._dates:  # As text, so that the worker knows them for dates.
                dates = self._values(rows.block.cells[name].filter(rows.usable))
                fields[field] = [None if lacks else date for date, lacks in zip(dates, np.isnan(days), strict=True)]
        if self._text and self._chosen.text and self._text not in self._taken:
            fields[self._text] = as_text(rows.block.cells[self._chosen.text]).filter(rows.usable).to_list()
        if self._vector_names:
            fields[NAMES_FIELD] = [self._vector_names] * len(values)
        return {name: self._values(rows.block.cells[name].filter(rows.usable)) for name in self._others} | fields

    def _values(self, cells: pl.Series) -> list[Any]:
        if cells.name in self._dates:
            cells = as_iso(as_text(cells), self._dates[cells.name])
        if not self._chosen.from_csv:
            item = cells.dtype.inner if is_list(cells.dtype) else cells.dtype  # type: ignore[attr-defined]
            is_plain = item.is_integer() or item.is_float() or item in (pl.Boolean, pl.String)
            return (cells if is_plain else as_text(cells)).to_list()
        text = cells.str.strip_chars().replace("", None)
        if cells.name not in self._numeric:
            return text.to_list()
        # Whole numbers keep every digit, and 0017 stays a code.
        numbers, whole = to_numbers(text, self._decimal), text.cast(pl.Int64, strict=False)
        is_text = numbers.is_null() | text.str.contains(r"^(0[0-9]+|[0-9]{19,})$").fill_null(False)
        values = np.array(numbers.fill_nan(None).to_list(), dtype=object)
        for where, replacement in ((whole.is_not_null(), whole), (is_text, text)):
            values[where.to_numpy()] = replacement.filter(where).to_list()
        return list(values)
