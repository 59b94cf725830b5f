"""Whether a file's numbers have decimal points or decimal commas."""

import re
from collections.abc import Sequence

import polars as pl

from stream_cluster.errors import UsageError
from stream_cluster.files.columns.names import quoted
from stream_cluster.files.numbers import fits, tidied


def decimal_marks(columns: Sequence[pl.Series], separator: str | None) -> dict[str, str | None]:
    """Each column's decimal mark: as its own numbers show, else as the other columns' do, else the separator's usual.

    Raises where a number could be read in two ways and nothing in the file says which.
    """
    shown: dict[str, str] = {}
    two_ways: list[tuple[pl.Series, pl.Series]] = []
    for cells in columns:
        marked = cells.filter(cells.str.contains_any([".", ","]))
        # Numbers with a point and no comma are by far the commonest, and a few of them decide it.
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
