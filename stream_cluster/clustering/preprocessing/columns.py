"""Each column's mean and deviation, and the wild rows that would wreck them.

A value is *far* when it lies several times the width of its column's bulk outside that bulk, and beyond where a long
tail would reach. Its row is *wild*, and left out of the fit, unless the value has company: a small cluster has many
values that lie close together and differ, whereas a sentinel repeats and junk is scattered.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.rows import as_rows, refuse_non_finite
from stream_cluster.clustering.samples import resample
from stream_cluster.kernels.jit import kernel
from stream_cluster.runtime.threads import in_chunks, row_work

_SAMPLE_ROWS = 2048
_SORTED_VALUES = 1 << 17  # A millisecond or two of sorting.
_TAIL = 0.02  # The share of rows on each side that is not bulk.
_FAR_WIDTHS = 5
ABSURD = 9e18  # From int64's limit up, a value among ordinary ones is a sentinel however often it comes.
_ABSURD_RATIO = 1e9
_LARGEST = float(np.finfo(np.float64).max)

LOW, HIGH, MEDIAN, GAIN = range(4)  # Rows of `fences`.
AMOUNT = 3  # With the first three, a row of `bulk`: the median size of the values that are not zero.
MASS, SUM, SQUARES, MISSING = range(4)  # Rows of `moments`.


@dataclass(frozen=True, slots=True)
class Columns:
    """Measures of the rows that are not wild."""

    mean: Floats
    deviation: Floats
    sample: Floats  # Each column's quantiles, by weight. Its rows are not those of the data.
    wild: Integers  # Row numbers.

    @classmethod
    def of(cls, rows: Floats, weights: Floats, rng: np.random.Generator, *, is_scaled: Flags, fills_nan: bool) -> Self:
        """Measure the rows. A column that will not be scaled is judged by the width of the widest such."""
        drawn = np.arange(len(rows)) if len(rows) <= _SAMPLE_ROWS else rng.integers(len(rows), size=_SAMPLE_ROWS)
        with np.errstate(all="ignore"):
            fences = _fences(as_rows(rows[drawn]), is_scaled)
            is_far = np.empty(len(rows), np.bool_)

            def measure_range(start: int, stop: int) -> Floats:
                moments = np.zeros((4, rows.shape[1]))
                part = slice(start, stop)
                _add_moments(as_rows(rows[part]), weights[part], fences, is_far[part], moments)
                return moments

            moments = np.sum(in_chunks(measure_range, len(rows), row_work(rows.shape[1])), axis=0)
            far = is_far.nonzero()[0]
            far_rows = as_rows(rows[far])
            if np.isinf(far_rows).any() or (not fills_nan and moments[MISSING].any()):
                refuse_non_finite(rows, nan_is_filled=fills_nan)
            is_wild = _lack_company(far_rows, fences, len(rows)) if len(far) else is_far[:0]
            if not is_wild.all():
                fences[LOW], fences[HIGH] = -np.inf, np.inf
                _add_moments(far_rows[~is_wild], weights[far[~is_wild]], fences, is_far, moments)
            shift, square = moments[SUM : SQUARES + 1] / np.maximum(moments[MASS], 1e-300)
            deviation = np.sqrt(np.maximum(square - shift * shift, 0)) / fences[GAIN]
            mean = (fences[MEDIAN] + shift / fences[GAIN]).clip(-_LARGEST, _LARGEST)
        wild = far[is_wild]
        odds = weights.copy()
        odds[wild] = 0
        sample = _quantiles(rows, odds if odds.any() else weights) if is_scaled.any() else far_rows[:0]
        return cls(mean, np.minimum(deviation, _LARGEST), sample, wild)


def _quantiles(rows: Floats, weights: Floats) -> Floats:
    """Evenly spaced values of each column. A sample of as many rows would make the scaler depend on their order."""
    columns = rows.take(resample(weights, max(_SORTED_VALUES // rows.shape[1], _SAMPLE_ROWS)), axis=0).T.copy()
    columns.sort()
    return as_rows(columns[:, resample(np.ones(columns.shape[1]), _SAMPLE_ROWS)].T)


def _fences(sample: Floats, is_scaled: Flags) -> Floats:
    bulk = np.empty((4, sample.shape[1]))
    columns = sample.T.copy()
    columns.sort()
    _find_bulk(columns, bulk)
    width = bulk[HIGH] - bulk[LOW]
    width[~is_scaled] = width[~is_scaled].max(initial=0)
    # Where the bulk is one value, as in a rare flag, nothing tells how large the other values may be.
    margin = np.where(width > 0, _FAR_WIDTHS * width, _ABSURD_RATIO * np.maximum(np.abs(bulk[MEDIAN]), 1))
    margin = margin.clip(1e-300, _LARGEST)
    # Amounts that grow by some factor from the median to the bulk's end may grow by it twice more: six deviations of
    # a log-normal.
    low, high = bulk[:MEDIAN] * np.nan_to_num((bulk[:MEDIAN] / bulk[AMOUNT]) ** 2, nan=1, posinf=1)
    low = np.minimum(bulk[LOW] - margin, np.where(is_scaled & (low < 0), low, np.inf))
    high = np.maximum(bulk[HIGH] + margin, np.where(is_scaled & (high > 0), high, -np.inf))
    limit = _ABSURD_RATIO * margin
    fences = [np.maximum(low, bulk[LOW] - limit), np.minimum(high, bulk[HIGH] + limit), bulk[MEDIAN], 1 / margin]
    return np.array(fences).clip(-_LARGEST, _LARGEST)


@kernel
def _find_bulk(columns: Floats, bulk: Floats) -> None:
    """Write each column's `bulk` (4, d). `columns` is (d, n), each sorted, with NaN last."""
    for column in range(len(columns)):
        start, stop = 0, columns.shape[1]
        while stop > 0 and not columns[column, stop - 1] <= _LARGEST:
            stop -= 1
        while start < stop and columns[column, start] < -_LARGEST:
            start += 1
        low = high = median = amount = 0.0
        if start < stop:
            median = columns[column, (start + stop - 1) // 2]
            absurd = max(ABSURD, _ABSURD_RATIO * abs(median))
            while abs(columns[column, start]) > absurd and start < columns.shape[1] // 4:
                start += 1
            while abs(columns[column, stop - 1]) > absurd and stop > 3 * columns.shape[1] // 4 + 1:
                stop -= 1
            count = stop - start
            tail = 0 if count < 20 else max(min(count // 10, 5), int(count * _TAIL))
            low, high = columns[column, start + tail], columns[column, stop - 1 - tail]
            # From the largest size inward, halfway through those that are not zero.
            sizes = 0
            for rank in range(start, stop):
                sizes += columns[column, rank] != 0
            for _ in range((sizes + 1) // 2):
                amount = max(-columns[column, start], columns[column, stop - 1])
                start, stop = (start + 1, stop) if amount == -columns[column, start] else (start, stop - 1)
        bulk[LOW, column], bulk[HIGH, column], bulk[MEDIAN, column], bulk[AMOUNT, column] = low, high, median, amount


@kernel
def _add_moments(rows: Floats, weights: Floats, fences: Floats, is_far: Flags, moments: Floats) -> None:
    """Flag the far rows, and add the others to `moments` (4, d), about the median and in units that can't overflow."""
    for row in range(len(rows)):
        far = False
        for column in range(rows.shape[1]):
            far |= (rows[row, column] < fences[LOW, column]) | (rows[row, column] > fences[HIGH, column])
        is_far[row] = far
        row_weight = 0.0 if far else weights[row]
        for column in range(rows.shape[1]):
            value = rows[row, column]
            is_missing = value != value
            weight = 0.0 if is_missing else row_weight
            offset = (
                0.0 if is_missing | far else (0.5 * value - 0.5 * fences[MEDIAN, column]) * fences[GAIN, column] * 2
            )
            moments[MASS, column] += weight
            moments[SUM, column] += weight * offset
            moments[SQUARES, column] += weight * offset * offset
            moments[MISSING, column] += is_missing


def _lack_company(far_rows: Floats, fences: Floats, rows: int) -> Flags:
    """Which of these rows have a far value that no small cluster accounts for."""
    smallest_cluster = max(3, min(rows // 100, 5), min(rows // 1000, 50))
    is_far = (far_rows < fences[LOW]) | (far_rows > fences[HIGH])
    is_wild = np.zeros(len(far_rows), np.bool_)
    for column in is_far.any(axis=0).nonzero()[0]:
        holders = is_far[:, column].nonzero()[0]
        values = far_rows[holders, column]
        margin = 1 / fences[GAIN, column]
        distance = np.abs(values - fences[MEDIAN, column])
        near = np.maximum(margin / _FAR_WIDTHS, distance / 10)
        company, variety = (
            np.searchsorted(ordered, values + near, "right") - np.searchsorted(ordered, values - near)
            for ordered in (np.sort(values), np.unique(values))
        )
        is_wild[holders] |= (company < smallest_cluster) | (variety < 3) | (distance > _ABSURD_RATIO * margin)
    return is_wild
