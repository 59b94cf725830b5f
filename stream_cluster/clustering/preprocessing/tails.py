"""`scale = "auto"`: z-scores whose tails are compressed, so that no row and no column outweighs the rest.

A column is linear between two knees. Beyond a knee, each doubling of the distance adds the same step: a logarithm, in
straight pieces. The knees lie four typical deviations from the median, so most columns get plain z-scores. In a column
of amounts with a long tail they move in to the typical amount, and larger ones are compared by their ratios.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats

_KNEE = 4  # In typical deviations. A bell curve has one row in 16,000 beyond that.
_STEP = 2
_ROOT_MEAN_OF_NORMAL = 0.676  # The squared mean of sqrt(|z|).
_MOST_ROOT = 8  # In upper quartiles of the roots, so that a sentinel in a few rows of a hundred does not set the unit.
_LEAST_SPREAD = 0.1  # In typical deviations: however rare a flag is, it counts for no more than ten.
_BANDS = 1 - 0.5 ** np.arange(7)  # The lower half of the amounts, the next quarter, the next eighth, and so on.
_BAND_ROWS = 2
# From one band to the next, in typical amounts, a bell curve rises by less than this, and an exponential by twice it.
_SHORT_TAIL = 0.5


@dataclass(frozen=True, eq=False)
class Tails:
    """Each column's knees, and the step that a doubling beyond them adds."""

    low: Floats
    high: Floats
    step: Floats

    @classmethod
    def of(cls, sample: Floats, zero: Floats) -> Self:
        """Measure (n, d) values of moderate size, with NaN where one is missing. `zero` is where each input is 0."""
        median, deviation = _median_and_deviation(sample)
        low, high, step = median - _KNEE * deviation, median + _KNEE * deviation, _STEP * deviation
        length, amount = _tail_length(np.abs(sample - zero))
        # The knees move by degrees, or two samples of a column with a middling tail would be scaled far apart.
        outer = np.maximum(high - zero, zero - low)
        reach = np.where(length > 0, outer * np.minimum(amount / outer, 1) ** length, np.inf)
        step *= np.minimum(amount / step, 1) ** length
        return cls(low.clip(zero - reach, zero + reach), high.clip(zero - reach, zero + reach), step)

    def rescaled(self, centre: Floats, spread: Floats) -> Self:
        """The same tails, for `(values - centre) / spread`."""
        return type(self)((self.low - centre) / spread, (self.high - centre) / spread, self.step / spread)

    def bounded(self, columns: Flags) -> Self:
        """For z-scores. A column that is mostly zeros has a tiny unit, in which a few rows would outweigh the rest."""
        reach = np.where(columns, 1 / _LEAST_SPREAD, np.inf)
        return type(self)(self.low.clip(-reach, reach), self.high.clip(-reach, reach), np.minimum(self.step, _KNEE))

    def flattened(self, points: Floats) -> Self:
        """With smaller steps in a column that is mostly one value, where the tail alone outweighs a z-score."""
        is_sparse = 2 * _mean(np.where(points == points, points == _quantile(points, 0.5), np.nan)) > 1
        excess = _mean(np.square(points - points.clip(self.low, self.high)))
        return type(self)(self.low, self.high, self.step / np.where(is_sparse, excess.clip(min=1), 1))

    def expanded(self, points: Floats) -> Floats:
        """Undo the compression, which `simd.scale_row` does."""
        inner = points.clip(self.low, self.high)
        part, doublings = np.modf(np.abs(points - inner) / self.step)
        excess = np.exp2(doublings) * (1 + part) - 1
        values: Floats = inner + np.copysign(excess * self.step, points - inner)
        return values


def bounded_moments(sample: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and deviation, in which a far value counts as if it lay at the knee."""
    median, deviation = _median_and_deviation(sample)
    near = sample.clip(median - _KNEE * deviation, median + _KNEE * deviation)
    mean = _mean(near)
    return mean, np.maximum(np.sqrt(_mean(np.square(near - mean))), _LEAST_SPREAD * deviation)


def _quantile(sample: Floats, share: float) -> Floats:
    last = np.maximum((sample == sample).sum(axis=0) - 1, 0)
    values: Floats = np.nan_to_num(np.sort(sample, axis=0)[(share * last).astype(np.int64), np.arange(len(last))])
    return values


def _mean(sample: Floats) -> Floats:
    means: Floats = np.nansum(sample, axis=0) / np.maximum((sample == sample).sum(axis=0), 1)
    return means


def _median_and_deviation(sample: Floats) -> tuple[Floats, Floats]:
    """The typical deviation leaves out values at the median, as many columns are mostly zeros.

    It is a mean of square roots: far rows hardly move it and, unlike a quantile, it has no jump where clusters part.
    """
    median = _quantile(sample, 0.5)
    roots = np.sqrt(np.abs(sample - median))
    roots = np.where(roots > 0, roots, np.nan)
    deviation = _mean(np.minimum(roots, _MOST_ROOT * _quantile(roots, 0.75))) ** 2 / _ROOT_MEAN_OF_NORMAL
    return median, np.where(deviation > 1e-100, deviation, 1)


def _tail_length(amounts: Floats) -> tuple[Floats, Floats]:
    """From 0 for a short tail to 1 for a long one, and the typical amount that is not zero.

    A long tail rises steeply from every band to the next. A far cluster makes only one such rise.
    """
    amounts = np.sort(np.where(amounts > 0, amounts, np.nan), axis=0)
    edges = (_BANDS[:, None] * (amounts == amounts).sum(axis=0)).round().astype(np.int64)
    totals = np.vstack([np.zeros(amounts.shape[1]), amounts.cumsum(axis=0)])
    rows = np.diff(edges, axis=0)
    means = np.diff(np.take_along_axis(totals, edges, axis=0), axis=0) / np.maximum(rows, 1)
    typical = np.where(rows[0] > 0, means[:2].mean(axis=0), 1)
    least_rise = np.min(np.diff(means[1:], axis=0), axis=0, where=rows[2:] >= _BAND_ROWS, initial=np.inf)
    length = (least_rise / typical / _SHORT_TAIL - 1).clip(0, 1)
    return np.where(rows[3] >= _BAND_ROWS, length, 0), typical
