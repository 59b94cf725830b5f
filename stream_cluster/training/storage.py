"""Where the window keeps its rows: numbered slots, in float64 for narrow rows and in float32 for wide ones."""

from copy import copy
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers

WIDE = 64  # Past this many features, halving the memory is worth the work.
ROWS_AT_ONCE = 2048
FIRST_CALIBRATION = 256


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
        """Move the origin to where the rows are that it fails. Rows that it served stay as precise as they were."""
        before = copy(self)
        before._whole = dict(self._whole)
        sample = np.stack(list(self._whole.values())[-FIRST_CALIBRATION:])
        with np.errstate(over="ignore", invalid="ignore"):
            ordered = np.sort(sample, axis=0)
            origin = np.take_along_axis(ordered, (~np.isnan(sample)).sum(axis=0, keepdims=True) // 2, axis=0)[0]
            steps = np.abs(np.diff(sample, axis=0))
        small_steps = np.sort(np.where(steps > 0, steps, np.inf), axis=0)[len(steps) // 10]
        self._calibrate_at = 2 * len(self._whole)
        # Wild rows, however many there have been, must not take the origin from the bulk.
        if before._tolerance.any() and 2 * len(self._whole) < len(self):
            self._calibrate_at = min(self._calibrate_at, len(self) // 2 + 1)
            return
        self._origin = np.nan_to_num(origin)
        self._tolerance = np.nan_to_num(small_steps, posinf=0) / 256
        for first in range(0, len(self), ROWS_AT_ONCE):
            slots = np.arange(first, min(first + ROWS_AT_ONCE, len(self)))
            self._write(slots, before.read(slots))
        self._calibrate_at = max(FIRST_CALIBRATION, 2 * len(self._whole))


def storage_for(dimensions: int) -> PlainRows:
    return CompactRows(dimensions) if dimensions > WIDE else PlainRows(dimensions)
