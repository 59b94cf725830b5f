"""What every format's reader gives: cells, in blocks."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import polars as pl

from stream_cluster.errors import UsageError
from stream_cluster.limits import MAX_FEATURES, MIB

BLOCK_CHARS = 2 << 20
BLOCK_CELLS = 1 << 19
MAX_COLUMNS = 4 * MAX_FEATURES
MAX_ROW_CHARS = 8 * MIB


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """What the user says about a file. What is None is worked out from the file."""

    ignore: tuple[str, ...] = ()
    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None  # Counts from 1; 0 says that there is no header.
    sheet: str | None = None
    keeps_cells: bool = False  # The command writes the rows out again, so it needs every column.
    makes_vector: bool = False  # `input.features` says where the vector goes, and need not name a column.
    text_column: str | None = None  # Where words fill the rows, only its name tells the header from them.


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive rows of a file."""

    cells: pl.DataFrame
    faults: dict[int, str] = field(default_factory=dict)  # Rows that are no use whatever the features, with the cause.
    empty_rows: int = 0  # How many were dropped.
    progress: float | None = None  # The share of the file read so far.


# Reading a piece off the file is quick and sequential. Calling it parses it, on any thread.
Piece = Callable[[], Block]


@dataclass(frozen=True, slots=True)
class Table:
    """An open file. Its blocks' columns are the header's names, made unique."""

    header: list[str] | None  # As written. None where the columns have only their positions.
    pieces: Iterator[Piece]
    separator: str | None = None  # None for the formats whose cells have types.
    decimal: str | None = None  # The decimal mark, where the format fixes it.
    is_matrix: bool = False  # Every column is a feature.
    notes: tuple[str, ...] = ()


def block_rows(width: int) -> int:
    return max(BLOCK_CELLS // max(width, 1), 1)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UsageError(f"its columns are past the limit of {MAX_COLUMNS:,}, with {MAX_FEATURES:,} features at most")


def unique_names(names: Iterable[str]) -> list[str]:
    """Name the nameless by position, and number the repeats."""
    unique: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, written in enumerate(names, 1):
        is_pattern = written == "*" or (written.startswith("^") and written.endswith("$"))  # As polars would take it.
        name = base = written if written and not is_pattern else f"column_{position}"
        while name in unique:
            repeats[base] += 1
            name = f"{base}_{repeats[base] + 1}"
        unique[name] = None
    return list(unique)
