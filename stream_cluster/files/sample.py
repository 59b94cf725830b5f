"""The rows that a fit learns from: all of a file's, or a uniform sample where they would not fit in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cluster.files.columns.extraction import Rows, as_text
from stream_cluster.files.columns.row_ids import ids_for_fit
from stream_cluster.files.reader import Reader
from stream_cluster.limits import MAX_TEXT_CHARACTERS, MIB

_MOST_BYTES = 256 * MIB
_ID_BYTES = 48
_DOCUMENT_BYTES = 96  # Of its two objects, beside the characters.


@dataclass(frozen=True, slots=True)
class Sample:
    values: NDArray[np.float64]
    ids: NDArray[Any]


def read_sample(reader: Reader, seed: int, most_rows: int | None = None) -> Sample:
    """Vitter's reservoir. The sample depends on the rows and the seed, and not on the file's format or blocks.

    Texts are not embedded yet, so that only the sample's need be.
    """
    dimensions = reader.selection.features.dimensions
    usual_capacity = _MOST_BYTES // _row_bytes(reader)
    capacity = most_rows or usual_capacity
    # Pages that are never written take no memory.
    values, ids = np.empty((min(capacity, usual_capacity), dimensions)), np.empty(0, object)
    random, seen = np.random.default_rng(seed), 0
    for rows, arriving in reader.read(Rows.usable_values):
        arriving_ids = ids_for_fit(rows, reader.selection, reader.tally.rows)
        room = min(max(capacity - seen, 0), len(arriving))
        if room:
            if seen + room > len(values):
                values.resize((seen + room, dimensions), refcheck=False)
            ids.resize(seen + room, refcheck=False)
            values[seen : seen + room], ids[seen:] = arriving[:room], arriving_ids[:room]
        late = np.arange(room, len(arriving))
        slots = (random.random(len(late)) * (seen + late + 1)).astype(np.int64)
        kept = slots < capacity
        values[slots[kept]], ids[slots[kept]] = arriving[late[kept]], arriving_ids[late[kept]]
        seen += len(arriving)
    reader.require_usable_rows()
    reader.tally.sampled = len(ids) if len(ids) < seen else None
    return Sample(values[: len(ids)], ids)


def _row_bytes(reader: Reader) -> int:
    """About what a row takes in a fit: its features, its id, which may be long, and its text."""
    chosen, first_rows = reader.selection, reader.sample
    id_bytes = int(first_rows[chosen.id].estimated_size()) // len(first_rows) if chosen.id else 0
    size = 8 * chosen.features.widest + max(_ID_BYTES, id_bytes)
    if chosen.text:
        lengths = as_text(first_rows[chosen.text]).str.head(MAX_TEXT_CHARACTERS).str.len_bytes()
        size += _DOCUMENT_BYTES + int(lengths.sum()) // len(first_rows)
    return size
