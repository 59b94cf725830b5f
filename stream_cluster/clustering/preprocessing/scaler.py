"""From the input's units to the space that distances are measured in, and back."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Floats, Metric
from stream_cluster.clustering.distances.simd import scale_row, squared_length
from stream_cluster.clustering.preprocessing.columns import Columns
from stream_cluster.clustering.rows import as_rows
from stream_cluster.config import ModelConfig
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.kernels.jit import kernel
from stream_cluster.runtime.threads import in_chunks, row_work

_LIMITS = np.finfo(np.float64)


@dataclass(frozen=True, eq=False)
class Scaler:
    """A signed log1p of the first `logged` columns, then `(value - centre) / spread`, then, if `unit`, length 1."""

    centre: Floats
    spread: Floats
    fill: Floats | None = None  # What stands in for NaN, after the log. Without it, NaN is an error.
    logged: int = 0
    unit: bool = False

    @classmethod
    def of(cls, columns: Columns, options: ModelConfig, features: FeatureSpec) -> Self:
        """The scaler that `options` ask for. Hash buckets and constant columns keep a spread of 1."""
        centre, spread = np.zeros(features.dimensions), np.ones(features.dimensions)
        if options.scale != "none":
            mean, deviation = columns.mean[: features.numeric], columns.deviation[: features.numeric]
            varies = deviation > np.maximum(2 * _LIMITS.eps * np.abs(mean), _LIMITS.tiny)
            centre[: features.numeric] = mean
            spread[: features.numeric] = np.where(varies, deviation, 1)
        return cls(
            centre, spread, columns.mean, features.numeric * (options.scale == "log"), options.metric == "cosine"
        )

    def check(self, dimensions: int) -> None:
        """Raise ValueError unless this can scale rows of that width."""
        if any(array is not None and array.shape != (dimensions,) for array in (self.centre, self.spread, self.fill)):
            raise ValueError("the scaler does not match the features")
        if not 0 <= self.logged <= dimensions or self.spread.min() < _LIMITS.tiny:
            raise ValueError("the scaler is out of range")

    def transform(self, rows: Floats) -> Floats:
        """Scale (n, d) rows. Values past 1e150 are clipped, so that distances stay finite."""
        rows = as_rows(rows, len(self.centre))
        points = np.empty_like(rows)

        def scale_range(start: int, stop: int) -> None:
            scale_rows(with_logs(rows[start:stop], self.logged), self.table, points[start:stop])
            if self.unit:
                normalise(points[start:stop])

        in_chunks(scale_range, len(rows), row_work(rows.shape[1]))
        return points

    def inverse(self, points: Floats) -> Floats:
        """Scaled points in the input's units. Under cosine only their direction can be restored."""
        with np.errstate(over="ignore"):
            rows = points * self.spread + self.centre
            logs = rows[..., : self.logged]
            np.copysign(np.expm1(np.abs(logs)), logs, out=logs)
        return np.clip(rows, _LIMITS.min, _LIMITS.max, out=rows)

    @cached_property
    def table(self) -> Floats:
        """What `scale_rows` reads."""
        fill = np.full_like(self.centre, np.nan) if self.fill is None else self.fill
        return np.array([self.centre, 1 / self.spread, fill])


def with_logs(rows: Floats, logged: int) -> Floats:
    """The rows with a signed log1p taken of their first `logged` columns."""
    if not logged:
        return rows
    logs = np.abs(rows)
    np.copysign(np.log1p(logs, out=logs), rows, out=logs)
    logs[:, logged:] = rows[:, logged:]
    return logs


def on_sphere(points: Floats, metric: Metric) -> Floats:
    """Under cosine, a copy of the points at length 1; else the points."""
    if metric == "cosine":
        normalise(points := points.copy())
    return points


@kernel
def scale_rows(rows: Floats, table: Floats, points: Floats) -> None:
    """Overwrite `points`, of the same shape. A value that is neither finite nor filled in comes out as NaN."""
    for row in range(len(rows)):
        scale_row(rows, row, table, points, row)


@kernel
def normalise(points: Floats) -> Floats:
    """Bring each point to length 1, in place, and return the lengths, where not tiny. A point of zeros stays so."""
    lengths = np.empty(len(points))
    for point in range(len(points)):
        length = squared_length(points, point)
        if length < 1e-200:  # The squares may have underflowed.
            for feature in range(points.shape[1]):
                points[point, feature] *= 1e200
            length = squared_length(points, point)
        lengths[point] = length
    for point in range(len(points)):
        lengths[point] = math.sqrt(lengths[point])
    for point in range(len(points)):
        factor = 1 / max(lengths[point], 1e-150)
        for feature in range(points.shape[1]):
            points[point, feature] *= factor
    return lengths
