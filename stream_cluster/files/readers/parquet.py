"""Parquet: a file, or a folder of them. It is decoded page by page, since polars would hold whole row groups."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import arro3.io
import polars as pl

from stream_cluster.errors import UsageError
from stream_cluster.files.readers.table import Block, Piece, Table, block_rows, check_width, unique_names

PARQUET = b"PAR1"

_PROBE_ROWS = 16
_MOST_BATCH_ROWS = 4096  # Texts and lists may be much longer than the first ones.
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

Partition = dict[str, str | None]  # The columns that folders named `key=value` stand for.


def read_parquet(path: Path, root: str | None) -> Table:
    """Fields of structs become columns with dots in their names. Where the file has `root`, only its fields count."""
    parts = _parts_of(path) if path.is_dir() else {path: {}}
    scans = {part: pl.scan_parquet(part.absolute(), glob=False, hive_partitioning=False) for part in parts}
    leaves = {part: _leaves_of(scans[part].collect_schema(), parts[part], root) for part in parts}
    first = next(iter(parts))
    names = list(leaves[first])
    check_width(len(names))
    for part, found in leaves.items():
        if odd := set(names) ^ set(found):
            raise UsageError(
                f"only one of {first.relative_to(path)} and {part.relative_to(path)} has the column {min(odd)!r}"
            )
    total = sum(scan.select(pl.len()).collect().item() for scan in scans.values())

    def batches() -> Iterator[pl.DataFrame]:
        for part, found in leaves.items():
            columns = [found[name].alias(unique) for name, unique in zip(names, unique_names(names), strict=True)]
            if (probe := next(_decoded(part, _PROBE_ROWS), None)) is not None:
                rows = min(_rows_in_block(probe), _MOST_BATCH_ROWS)
                yield from (batch.select(columns) for batch in _decoded(part, rows))

    return Table(names, _pieces(batches(), total))


def _parts_of(folder: Path) -> dict[Path, Partition]:
    if (folder / "_delta_log").exists():
        raise UsageError("it is a Delta table, whose files also hold deleted rows: export it as Parquet")
    parts = {}
    for path in folder.rglob("*"):
        steps = path.relative_to(folder).parts
        if path.is_file() and not any(step.startswith((".", "_")) and "=" not in step for step in steps):
            with path.open("rb") as file:
                if file.read(len(PARQUET)) != PARQUET:
                    raise UsageError(f"a folder may hold only Parquet files, and {Path(*steps)} is not one")
            pairs = (step.split("=", 1) for step in steps[:-1] if "=" in step)
            parts[path] = {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}
    if not parts:
        raise UsageError("the folder has no files")
    # So that part-2 comes before part-10.
    return {path: parts[path] for path in sorted(parts, key=lambda path: [(len(step), step) for step in path.parts])}


def _leaves_of(schema: pl.Schema, partition: Partition, root: str | None) -> dict[str, pl.Expr]:
    leaves: dict[str, pl.Expr] = {}
    for index, (name, dtype) in enumerate(schema.items()):
        leaves |= dict(_leaves(name, pl.nth(index), dtype))
    if root and any(name.startswith(f"{root}.") for name in leaves):
        return {name.removeprefix(f"{root}."): leaf for name, leaf in leaves.items() if name.startswith(f"{root}.")}
    return leaves | {key: pl.lit(value, pl.String) for key, value in partition.items() if key not in leaves}


def _leaves(name: str, values: pl.Expr, dtype: pl.DataType) -> Iterator[tuple[str, pl.Expr]]:
    if not isinstance(dtype, pl.Struct):
        yield name, values.cast(pl.String) if isinstance(dtype, pl.Categorical | pl.Enum) else values
        return
    for index, (field, inner) in enumerate(dtype.to_schema().items()):
        yield from _leaves(f"{name}.{field}", values.struct[index], inner)  # type: ignore[arg-type]


def _decoded(path: Path, rows: int) -> Iterator[pl.DataFrame]:
    try:
        for batch in arro3.io.read_parquet(path, batch_size=rows):
            yield pl.DataFrame(batch)
    except (GeneratorExit, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # The decoder's errors have no class that can be imported, and some are panics.
        cause = str(error).partition("\n")[0]
        raise UsageError(f"{path.name} is damaged, or has a type of column that can't be read ({cause})") from None


def _rows_in_block(cells: pl.DataFrame) -> int:
    return block_rows(max(int(cells.estimated_size()) // cells.height // 8, cells.width))


def _pieces(batches: Iterator[pl.DataFrame], total: int) -> Iterator[Piece]:
    """Small batches are joined and large ones cut, so that a block has about the same bytes whatever its rows."""
    held: list[pl.DataFrame] = []
    done, fullness = 0, 0.0
    for batch in batches:
        rows = _rows_in_block(batch)
        for cells in batch.iter_slices(rows):
            held.append(cells)
            done, fullness = done + cells.height, fullness + cells.height / rows
            if fullness > 0.9 or done == total:
                yield partial(Block, pl.concat(held, how="vertical_relaxed", rechunk=True), progress=done / total)
                held, fullness = [], 0.0
    if done != total:
        raise UsageError(f"it is damaged: it should have {total:,} rows, and has {done:,}")
