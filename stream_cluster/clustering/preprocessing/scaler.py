"""From the input's units to the space that distances are measured in, and back."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Metric
from stream_cluster.clustering.distances.simd import LARGEST, scale_row, squared_length
from stream_cluster.clustering.preprocessing.column_plan import ColumnPlan
from stream_cluster.clustering.preprocessing.columns import Columns
from stream_cluster.clustering.preprocessing.tails import Tails, bounded_moments
from stream_cluster.clustering.rows import as_rows, as_table
from stream_cluster.kernels.aligned import aligned_copy
from stream_cluster.kernels.decorators import entry
from stream_cluster.kernels.jit import kernel
from stream_cluster.runtime.threads import in_chunks, row_work

_LIMITS = np.finfo(np.float64)
_COMPARED_ROWS = 2048
_MATERIAL_TURN = 0.3  # The sine of the angle between two scalings; what doubling one of two to eight columns gives.
_MATERIAL_FACTOR = 2


@dataclass(frozen=True, eq=False)
class Scaler:
    """In turn: a signed log1p of the `logged` columns, `(value - centre) / spread`, `tails` and, if `unit`, length 1.

    `differs_from` tells whether a freshly fitted one is worth changing to.
    """

    centre: Floats
    spread: Floats
    fill: Floats | None = None  # What stands in for NaN, after the log. Without it, NaN is an error.
    logged: tuple[int, ...] = ()
    unit: bool = False
    tails: Tails | None = None

    @classmethod
    def of(cls, columns: Columns, plan: ColumnPlan, *, unit: bool) -> Self:
        """The scaler that `plan` asks for. A constant column keeps its unit."""
        varies = columns.deviation > np.maximum(2 * _LIMITS.eps * np.abs(columns.mean), _LIMITS.tiny)
        centre = np.where(plan.is_scaled, columns.mean, 0)
        scaler = cls(centre, np.where(plan.is_scaled & varies, columns.deviation, 1))
        if plan.is_auto.any():
            scaler = scaler._with_tails(np.where(varies, columns.sample, columns.mean), plan.is_auto)
        scaler = scaler._rescaled(np.zeros_like(centre), 1 / plan.weights)
        return replace(scaler, fill=columns.mean, logged=plan.logged, unit=unit)

    def _with_tails(self, sample: Floats, is_auto: Flags) -> Self:
        tails = Tails.of(self.transform(sample), self.transform(np.zeros((1, len(is_auto))))[0])
        low, high = np.where(is_auto, tails.low, -LARGEST), np.where(is_auto, tails.high, LARGEST)
        scaler = replace(self, tails=Tails(low, high, tails.step))
        mean, deviation = bounded_moments(scaler.transform(sample))
        is_measured = is_auto & (sample != sample[0]).any(axis=0) & ~np.isnan(sample).all(axis=0)
        scaler = scaler._rescaled(np.where(is_measured, mean, 0), np.where(is_measured, deviation, 1))
        scaler = replace(scaler, tails=scaler.tails and scaler.tails.bounded(is_measured))
        return replace(scaler, tails=scaler.tails and scaler.tails.flattened(scaler.transform(sample)))

    @np.errstate(over="ignore")
    def _rescaled(self, centre: Floats, spread: Floats) -> Self:
        """The scaler that gives `(points - centre) / spread`."""
        return replace(
            self,
            centre=(self.centre + centre * self.spread).clip(_LIMITS.min, _LIMITS.max),
            spread=(self.spread * spread).clip(_LIMITS.tiny, _LIMITS.max),
            tails=self.tails and self.tails.rescaled(centre, spread),
        )

    def differs_from(self, other: "Scaler", rows: Floats) -> bool:
        """Whether the two measure these (n, d) features materially otherwise, as two samples of one stream do not.

        That is so if they weigh the columns in other proportions, or if one gives twice the distances of the other.
        A shift changes no distance, and a few far rows have no say.
        """
        sample = np.ascontiguousarray(rows[:: -(-len(rows) // _COMPARED_ROWS)])
        own, theirs = (scaler._offsets(sample) for scaler in (self, other))
        lengths = float(np.linalg.norm(own)), float(np.linalg.norm(theirs))
        if min(lengths) == 0:
            return max(lengths) > 0
        cosine = float(np.vdot(own / lengths[0], theirs / lengths[1]))
        is_resized = not self.unit and max(lengths) > _MATERIAL_FACTOR * min(lengths)
        return is_resized or 1 - cosine**2 > _MATERIAL_TURN**2

    def _offsets(self, rows: Floats) -> Floats:
        points = np.nan_to_num(self.transform(rows))
        points = points.clip(*np.quantile(points, [0.02, 0.98], axis=0, method="nearest"))
        points -= points[0]
        offsets: Floats = points - points.mean(axis=0)
        return offsets

    def check(self, dimensions: int) -> None:
        """Raise ValueError unless this can scale rows of that width."""
        tails = self.tails
        arrays = (self.centre, self.spread, self.fill, *((tails.low, tails.high, tails.step) if tails else ()))
        if any(array is not None and array.shape != (dimensions,) for array in arrays):
            raise ValueError("the scaler does not match the features")
        if not all(0 <= column < dimensions for column in self.logged) or self.spread.min() < _LIMITS.tiny:
            raise ValueError("the scaler is out of range")
        if tails and ((tails.low > tails.high).any() or not 1 / LARGEST < tails.step.min() <= tails.step.max() < 1e100):
            raise ValueError("the scaler's tails are out of range")

    def transform(self, rows: Floats) -> Floats:
        """Scale (n, d) rows. Values past 1e150 are clipped, so that distances stay finite."""
        rows = as_table(rows, len(self.centre))
        points = np.empty(rows.shape)

        def scale_range(start: int, stop: int) -> None:
            scale_rows(with_logs(as_rows(rows[start:stop]), self.logged), self.table, points[start:stop])
            if self.unit:
                normalise(points[start:stop])

        in_chunks(scale_range, len(rows), row_work(rows.shape[1]))
        return points

    def inverse(self, points: Floats) -> Floats:
        """Scaled points in the input's units. Under cosine only their direction can be restored."""
        with np.errstate(over="ignore"):
            rows = (self.tails.expanded(points) if self.tails else points) * self.spread + self.centre
            logs = rows[..., self.logged]
            rows[..., self.logged] = np.copysign(np.expm1(np.abs(logs)), logs)
        return np.clip(rows, _LIMITS.min, _LIMITS.max, out=rows)

    @cached_property
    def table(self) -> Floats:
        """What `scale_rows` reads."""
        fill = np.full_like(self.centre, np.nan) if self.fill is None else self.fill
        table = [self.centre, 1 / self.spread, fill]
        if tails := self.tails:
            table += np.maximum(tails.low, -LARGEST), np.minimum(tails.high, LARGEST), tails.step, 1 / tails.step
        return aligned_copy(np.array(table))


def with_logs(rows: Floats, logged: tuple[int, ...]) -> Floats:
    """The rows with a signed log1p taken of those columns."""
    if not logged:
        return rows
    logs = np.abs(rows, dtype=np.float64, order="C")
    np.copysign(np.log1p(logs, out=logs), rows, out=logs)
    if len(logged) < rows.shape[1]:
        np.copyto(logs, rows, where=~np.isin(np.arange(rows.shape[1]), logged))
    return logs


def on_sphere(points: Floats, metric: Metric) -> Floats:
    """Under cosine, a copy of the points at length 1; else the points."""
    if metric == "cosine":
        normalise(points := points.copy())
    return points


@entry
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
