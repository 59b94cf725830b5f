"""Where the window keeps its rows: numbered slots, in float64 for narrow rows and in float32 for wide ones."""

from copy import copy
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers

WIDE = 64  # Past this many features, halving the memory is worth the work.
ROWS_AT_ONCE = 2048
FIRST_CALIBRATION = 256
STEP_RESOLUTION = 256  # Rounding stays this many times below the small differences between a feature's values.
UNSEEN_STEP = 1e-3  # Assumed for a feature that has not varied yet.


class PlainRows:
    """Rows as they came."""

    def __init__(self, dimensions: int, dtype: type[np.floating] = np.float64) -> None:
        self._values = np.empty((0, dimensions), dtype)

    def __len__(self) -> int:
        return len(self._values)

    def resize(self, slots: int) -> None:
        # In place, so that growing never holds two copies. No view of the array leaves this class.
        self._values.resize((slots, self._values.shape[1]), refcheck=False)

    def write(self, slots: Integers, rows: Floats) -> None:
        self._values[slots] = rows

    def read(self, slots: Integers) -> Floats:
        return self._values[slots].astype(np.float64, copy=False)

    def subset(self, slots: Integers) -> Self:
        """A copy with only these rows, in slots from 0."""
        part = copy(self)
        part._values = self._values[slots]
        return part


class CompactRows(PlainRows):
    """Rows as float32 offsets from the median row. A row that this would blur or overflow is kept whole beside them."""

    def __init__(self, dimensions: int) -> None:
        super().__init__(dimensions, np.float32)
        self._origin = np.zeros(dimensions)
        self._tolerance = np.zeros(dimensions)  # The rounding that each feature can bear.
        self._whole: dict[int, Floats] = {}
        self._calibrate_at = FIRST_CALIBRATION

    def resize(self, slots: int) -> None:
        super().resize(slots)
        self._whole = {slot: row for slot, row in self._whole.items() if slot < slots}

    def write(self, slots: Integers, rows: Floats) -> None:
        self._write(slots, rows)
        if len(self._whole) >= self._calibrate_at:
            self._calibrate()

    def read(self, slots: Integers) -> Floats:
        rows: Floats = self._values[slots] + self._origin
        for row, slot in self._whole_among(slots):
            rows[row] = self._whole[slot]
        return rows

    def subset(self, slots: Integers) -> Self:
        part = super().subset(slots)
        part._whole = {row: self._whole[slot] for row, slot in self._whole_among(slots)}
        return part

    def _whole_among(self, slots: Integers) -> list[tuple[int, int]]:
        if not self._whole:
            return []
        return [(row, slot) for row, slot in enumerate(slots.tolist()) if slot in self._whole]

    def _write(self, slots: Integers, rows: Floats) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = (rows - self._origin).astype(np.float32)
            blurred = (np.abs(offsets + self._origin - rows) > self._tolerance).any(axis=1)
        self._values[slots] = offsets
        for _, slot in self._whole_among(slots):
            del self._whole[slot]
        self._whole.update((int(slots[row]), rows[row].copy()) for row in np.flatnonzero(blurred))

    def _calibrate(self) -> None:
        """Move the origin to the rows that it fails, unless they are a minority, as wild rows are."""
        if self._tolerance.any() and 2 * len(self._whole) < len(self):
            self._calibrate_at = len(self) // 2 + 1
            return
        before = copy(self)
        before._whole = dict(self._whole)
        sample = np.stack(list(self._whole.values())[-FIRST_CALIBRATION:])
        with np.errstate(over="ignore", invalid="ignore"):
            steps = np.abs(np.diff(sample, axis=0))
        self._origin = _quantiles(sample, 0.5, default=0)
        self._tolerance = _quantiles(np.where(steps > 0, steps, np.nan), 0.1, default=UNSEEN_STEP) / STEP_RESOLUTION
        for first in range(0, len(self), ROWS_AT_ONCE):
            slots = np.arange(first, min(first + ROWS_AT_ONCE, len(self)))
            self._write(slots, before.read(slots))
        self._calibrate_at = max(FIRST_CALIBRATION, 2 * len(self._whole))


class SplitRows(PlainRows):
    """Compact rows that end in category codes, which no rounding may touch."""

    def __init__(self, dimensions: int, codes: int) -> None:
        super().__init__(codes)
        self._numeric, self._numbers = dimensions - codes, CompactRows(dimensions - codes)

    def resize(self, slots: int) -> None:
        super().resize(slots)
        self._numbers.resize(slots)

    def write(self, slots: Integers, rows: Floats) -> None:
        super().write(slots, rows[:, self._numeric :])
        self._numbers.write(slots, rows[:, : self._numeric])

    def read(self, slots: Integers) -> Floats:
        return np.hstack([self._numbers.read(slots), super().read(slots)])

    def subset(self, slots: Integers) -> Self:
        part = super().subset(slots)
        part._numbers = self._numbers.subset(slots)
        return part


def _quantiles(rows: Floats, share: float, default: float) -> Floats:
    """Of each column's values but NaN. It takes one of them, where an interpolation could overflow."""
    ranks = (share * np.count_nonzero(~np.isnan(rows), axis=0)).astype(np.int64)
    values = np.sort(rows, axis=0)[ranks, np.arange(rows.shape[1])]
    return np.where(np.isfinite(values), values, default)


def storage_for(dimensions: int, codes: int = 0) -> PlainRows:
    """For rows whose last `codes` columns are category codes."""
    if dimensions - codes <= WIDE:
        return PlainRows(dimensions)
    return SplitRows(dimensions, codes) if codes else CompactRows(dimensions)
