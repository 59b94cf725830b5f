"""The rows that a fit learns from: all of a file's, or a uniform sample where they would not fit in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cluster.files.columns.extraction import Rows, ids_for_fit
from stream_cluster.files.reader import Reader
from stream_cluster.limits import MIB

_MOST_BYTES = 256 * MIB
_ID_BYTES = 48


@dataclass(frozen=True, slots=True)
class Sample:
    values: NDArray[np.float64]
    ids: NDArray[Any]


def read_sample(reader: Reader, seed: int, most_rows: int | None = None) -> Sample:
    """Vitter's reservoir. The sample depends on the rows and the seed, and not on the file's format or blocks.

    Texts are not embedded yet, so that only the sample's need be.
    """
    dimensions = reader.selection.features.dimensions
    id_column = reader.selection.id
    # An id may be a whole text.
    id_bytes = int(reader.sample[id_column].estimated_size()) // len(reader.sample) if id_column else 0
    usual_capacity = _MOST_BYTES // (8 * reader.selection.features.widest + max(_ID_BYTES, id_bytes))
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
