"""A file of a table's changes with their labels, as CSV. After each new model come the rows that it moved."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from stream_cluster.config import Config
from stream_cluster.errors import UsageError
from stream_cluster.files.columns.extraction import Rows, as_text, complete_values
from stream_cluster.files.columns.row_ids import ids_for_fit, table_keys
from stream_cluster.files.reader import Reader
from stream_cluster.files.readers.json_lines import TOMBSTONE
from stream_cluster.files.writers.csv_text import cells_of, header_line, inert, to_csv
from stream_cluster.files.writers.labels import added_columns, label_frame, spread
from stream_cluster.formats.blocks import join
from stream_cluster.kernels.key_index import hash_keys
from stream_cluster.training.table.replay import Changes, Relabelled, TableReplay


def replayed_table(reader: Reader, replay: TableReplay, config: Config) -> Iterator[bytes]:
    if (key := reader.selection.id) is None:
        raise UsageError(f"a table needs a key, but {reader.path} has no column {config.input.id!r}: set input.id")
    added = [*added_columns(config.model), *config.output.fields]
    yield header_line(reader.header, [*added, "model", "from", "cause"])
    for rows, _ in reader.read(lambda rows: None):
        yield from (_lines(each, added) for each in replay.feed(_changes(reader, rows, key)))
    reader.require_usable_rows()
    yield from (_lines(each, added) for each in replay.finish())


def _changes(reader: Reader, rows: Rows, key: str) -> Changes:
    """A row that can't be labelled deletes its key. Its source is its cells as text, and then its error."""
    names = table_keys(rows, key)
    values, ids = np.zeros_like(rows.values), np.empty(len(rows), object)
    values[rows.usable] = complete_values(rows, reader.selection.features)
    ids[rows.usable] = ids_for_fit(rows, reader.selection, reader.tally.rows)
    errors = pl.Series([rows.rejections.get(row, (None, None))[1] for row in range(len(rows))], dtype=pl.String)
    for row in [row for row, (cause, _) in rows.rejections.items() if cause == TOMBSTONE]:
        del rows.rejections[row]  # A deletion is no fault, so it is not counted as one.
    columns = [as_text(column).to_list() for column in (*cells_of(rows), inert(errors))]
    sources = np.fromiter(zip(*columns, strict=True), object, len(rows))
    return Changes(hash_keys(*join(names.cast(pl.Binary).to_list())), values, rows.usable, ids, sources)


def _lines(rows: Relabelled, added: list[str]) -> bytes:
    *cells, errors = (pl.Series(column, dtype=pl.String) for column in zip(*rows.sources, strict=True))
    labels, before = spread(label_frame(rows.labels), rows.is_alive), pl.Series(rows.before, dtype=pl.Int64)
    causes = pl.repeat("model" if rows.by_model else "event", len(before), eager=True)
    moves = [before, causes.set(labels["cluster"].eq_missing(before), None)]
    version = pl.repeat(rows.version, len(before), eager=True)
    return to_csv([*cells, *(errors if name == "error" else labels[name] for name in added), version, *moves])
