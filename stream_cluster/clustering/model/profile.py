"""What a model keeps so that people can tell its clusters apart: their means, and typical events."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.kernels.jit import kernel
from stream_cluster.text.documents import id_of

Example = str | int | float
EventIds = Sequence[Any] | NDArray[Any]

MOST_MEANS = 64  # For each cluster, so that the profile of a wide model is small beside its centres.

_SPARE_ROWS = 256  # Looked at beyond the first few, where ids repeat or are missing.
_LONGEST_EXAMPLE = 120
_PROFILE_VALUES = 1 << 17


@dataclass(frozen=True, eq=False)
class Profile:
    """Means in the input's units, whatever the scale and the metric. That of a category is its share."""

    means: Floats  # (k, d), or (k, MOST_MEANS) of the `features`.
    deviations: Floats  # Like `means`: the model's when those were taken. Its centres may have been moved since.
    overall: Floats  # (d,)
    features: Integers | None = None  # Where there are too many: those that set each cluster apart most.

    @classmethod
    def of(cls, blocks: Iterable[Floats], cluster: Integers, weights: Floats, deviations: Floats) -> Self:
        """From the members' features, which come in blocks. Missing values are left out, and noise counts overall."""
        k, dimensions = deviations.shape
        sums, masses = np.zeros((2, k + 1, dimensions))
        weights = np.ldexp(weights, -math.frexp(weights.sum())[1] - 1)  # Exact, and then no sum overflows.
        first = 0
        for block in blocks:
            rows = slice(first, first := first + len(block))
            _add_up(block, cluster[rows], weights[rows], sums, masses)
        overall = _quotients(sums.sum(axis=0), masses.sum(axis=0), 0)
        means = _quotients(sums[1:], masses[1:], overall)
        if dimensions <= MOST_MEANS:
            return cls(means, deviations, overall)
        features = np.argsort(-np.abs(deviations), axis=1, kind="stable")[:, :MOST_MEANS].copy()
        means, deviations = (np.take_along_axis(each, features, axis=1) for each in (means, deviations))
        return cls(means, deviations, overall, features)

    def features_of(self, position: int) -> Integers:
        """The features that one cluster's `means` are of."""
        return np.arange(len(self.overall)) if self.features is None else self.features[position]

    def subset(self, positions: Integers) -> "Profile":
        features = None if self.features is None else self.features[positions]
        return Profile(self.means[positions], self.deviations[positions], self.overall, features)

    def joined(self, other: "Profile") -> "Profile":
        features = None if self.features is None or other.features is None else [self.features, other.features]
        means, deviations = np.vstack([self.means, other.means]), np.vstack([self.deviations, other.deviations])
        return Profile(means, deviations, self.overall, np.vstack(features) if features else None)

    def check(self, clusters: int, dimensions: int) -> None:
        """Raise ValueError unless this fits a model of that size."""
        features, shape = self.features, (clusters, min(dimensions, MOST_MEANS))
        if features is None:
            has_features = dimensions <= MOST_MEANS
        else:
            has_features = features.shape == shape and 0 <= features.min() <= features.max() < dimensions
        if (
            not has_features
            or {self.means.shape, self.deviations.shape} != {shape}
            or self.overall.shape != (dimensions,)
        ):
            raise ValueError("the profile does not match the clusters")


@kernel
def _add_up(values: Floats, cluster: Integers, weights: Floats, sums: Floats, masses: Floats) -> None:
    """Add `values` (n, d) to `sums` and their weights to `masses`, both (k + 1, d) with noise first. Skips NaN."""
    for row in range(len(values)):
        own, weight = cluster[row] + 1, weights[row]
        for feature in range(values.shape[1]):
            value = values[row, feature]
            is_present = not math.isnan(value)
            sums[own, feature] += weight * value if is_present else 0.0
            masses[own, feature] += weight if is_present else 0.0


def _quotients(sums: Floats, masses: Floats, otherwise: Floats | float) -> Floats:
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.where(masses > 0, sums / masses, otherwise))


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
        if (event_id := row if event_ids is None else id_of(event_ids[row])) is not None:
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
    sample = rng.integers(len(points), size=size) if len(points) > size else np.arange(len(points))
    offsets, shares, first = points.take(sample, axis=0), weights[sample] / weights[sample].sum(), points[sample[0]]
    offsets -= first
    shift = np.einsum("i,ij->j", shares, offsets)
    offsets -= shift
    return first + shift, np.sqrt(np.einsum("i,ij,ij->j", shares, offsets, offsets))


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
