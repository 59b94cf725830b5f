"""A file's rows with their labels, as CSV: by one model, or by the models that a worker would have had."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_cluster.clustering.model.model import Labels, Model
from stream_cluster.clustering.predictors.reasons import Reasons
from stream_cluster.config import ModelConfig
from stream_cluster.files.columns.extraction import Rows, complete_values
from stream_cluster.files.columns.row_ids import ids_for_fit
from stream_cluster.files.reader import Reader
from stream_cluster.files.writers.csv_text import cells_of, header_line, inert, to_csv
from stream_cluster.formats.blocks import Splitter
from stream_cluster.formats.labels.fields import ReasonWriter

if TYPE_CHECKING:
    from stream_cluster.training.replay import Replay

_SCHEMA = {
    "cluster": pl.Int64,
    "distance": pl.Float64,
    "outlier": pl.Boolean,
    "error": pl.String,
    "probability": pl.Float64,
    "name": pl.String,
    "score": pl.Float64,
    "why": pl.String,
    "model": pl.Int64,
}


def predicted(reader: Reader, model: Model, fields: Sequence[str] = ()) -> Iterator[bytes]:
    model = model.reading(reader.selection.features)  # They may differ in `missing`.
    added = [*added_columns(model.options), *fields]
    yield header_line(reader.header, added)
    for _, lines in reader.read(
        lambda rows: _lines(rows, label_frame(model.label(complete_values(rows, model.features), fields)), added)
    ):
        yield lines
    reader.require_usable_rows()


def replayed(reader: Reader, replay: "Replay", options: ModelConfig, fields: Sequence[str] = ()) -> Iterator[bytes]:
    """Blocks wait here until `replay` has labelled all of their rows."""
    added = [*added_columns(options), *fields, "model"]
    waiting: deque[Rows] = deque()
    labelled = pl.DataFrame(schema={name: _SCHEMA[name] for name in added if name != "error"})

    def finished_blocks(results: Iterable[tuple[Labels, int]]) -> Iterator[bytes]:
        nonlocal labelled
        if runs := list(results):
            labels, versions = zip(*runs, strict=True)
            models = np.repeat(versions, [len(run.cluster) for run in labels])
            labelled = labelled.vstack(label_frame(*labels).with_columns(model=pl.Series(models, dtype=pl.Int64)))
        while waiting and (count := int(waiting[0].usable.sum())) <= labelled.height:
            yield _lines(waiting.popleft(), labelled.head(count), added)
            labelled = labelled.slice(count)

    yield header_line(reader.header, added)
    for rows, values in reader.read(lambda rows: complete_values(rows, reader.selection.features)):
        waiting.append(rows)
        ids = ids_for_fit(rows, reader.selection, reader.tally.rows)
        yield from finished_blocks(replay.feed(values, ids) if len(values) else [])
    reader.require_usable_rows()
    yield from finished_blocks(replay.finish())


def added_columns(options: ModelConfig) -> list[str]:
    return ["cluster", "distance", "outlier", "error", *(["probability"] if options.traits.has_probability else [])]


def label_frame(*runs: Labels) -> pl.DataFrame:
    numeric = [name for name, kind in _SCHEMA.items() if kind != pl.String and getattr(runs[0], name, None) is not None]
    columns = {name: pl.Series(np.concatenate([getattr(run, name) for run in runs])) for name in numeric}
    if runs[0].names is not None:
        columns["name"] = inert(pl.Series([name for run in runs for name in run.name or ()], dtype=pl.String))
    if runs[0].reasons is not None:
        columns["why"] = pl.concat([_as_json(run.reasons) for run in runs if run.reasons])
    return pl.DataFrame({name: columns[name] for name in _SCHEMA if name in columns})


def _as_json(reasons: Reasons) -> pl.Series:
    _, data, spans = ReasonWriter("json")(reasons)
    return pl.Series(Splitter(len(data))(data, spans), dtype=pl.Binary).cast(pl.String)


def _lines(rows: Rows, labels: pl.DataFrame, added: Sequence[str]) -> bytes:
    """`labels` has a row for each usable row."""
    errors = pl.repeat(None, len(rows), dtype=pl.String, eager=True)
    if rows.rejections:
        labels = spread(labels, rows.usable)
        rejected = sorted(rows.rejections)
        errors = inert(errors.scatter(rejected, [rows.rejections[row][1] for row in rejected]))
    return to_csv([*cells_of(rows), *(errors if name == "error" else labels[name] for name in added)])


def spread(labels: pl.DataFrame, usable: NDArray[np.bool_]) -> pl.DataFrame:
    """With an empty row for each that is not usable."""
    return labels.select(pl.all().gather(pl.Series(np.cumsum(usable) - 1).set(pl.Series(~usable), None)))
