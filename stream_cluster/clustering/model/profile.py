"""What a model keeps so that people can tell its clusters apart: typical events, and the whole to compare with."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.kernels.jit import kernel

Example = str | int | float
EventIds = Sequence[Any] | NDArray[Any]

_SPARE_ROWS = 256  # Looked at beyond the first few, where ids repeat or are missing.
_LONGEST_EXAMPLE = 120
_PROFILE_VALUES = 1 << 17


def typical_examples(
    cluster: Integers, order: Integers, k: int, count: int, row_numbers: Integers | None, event_ids: EventIds | None
) -> tuple[tuple[Example, ...], ...]:
    """The first `count` distinct event ids, or else row numbers, of each cluster's points in `order`."""
    firsts = np.zeros((k, count + (0 if event_ids is None else _SPARE_ROWS)), np.int64)
    found = np.zeros(k, np.int64)
    _take_first(cluster, order, firsts, found)
    rows = firsts if row_numbers is None else row_numbers[firsts]
    return tuple(_distinct(own[:held], event_ids, count) for own, held in zip(rows, found, strict=True))


def _distinct(rows: Integers, event_ids: EventIds | None, count: int) -> tuple[Example, ...]:
    examples: dict[Example, None] = {}
    for row in rows.tolist():
        if len(examples) == count:
            break
        if (event_id := row if event_ids is None else event_ids[row]) is not None:
            examples[_example(event_id)] = None
    return tuple(examples)


@kernel
def _take_first(cluster: Integers, order: Integers, rows: Integers, found: Integers) -> None:
    wanted = rows.size
    for row in order:
        own = cluster[row]
        if own >= 0 and found[own] < rows.shape[1]:
            rows[own, found[own]] = row
            found[own] += 1
            wanted -= 1
            if wanted == 0:
                break


def overall_moments(points: Floats, weights: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The mean and deviation that clusters are compared with. A sample is enough for that."""
    size = max(_PROFILE_VALUES // points.shape[1], 4096)
    if len(points) > size:
        sample = rng.integers(len(points), size=size)
        points, weights = points.take(sample, axis=0), weights[sample]
    offsets, shares = points - points[0], weights / weights.sum()
    shift = np.einsum("i,ij->j", shares, offsets)
    offsets -= shift
    return points[0] + shift, np.sqrt(np.einsum("i,ij,ij->j", shares, offsets, offsets))


def _example(event_id: object) -> Example:
    """An event's id in a form that both msgpack and JSON hold, and of bounded size."""
    if isinstance(event_id, np.generic):
        event_id = event_id.item()
    if type(event_id) is int and -(2**63) <= event_id < 2**64:
        return event_id
    if type(event_id) is float and math.isfinite(event_id):
        return event_id
    text = event_id.hex() if isinstance(event_id, bytes) else str(event_id)
    return text[:_LONGEST_EXAMPLE].encode(errors="replace").decode()
