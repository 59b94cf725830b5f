"""Finds the codes of a whole column among known ones, with no Python for a row."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from stream_cluster.features.codes import CODE_BITS
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Integers

UNKNOWN = -1
_CODE, _POSITION = range(2)


class CodeIndex:
    """Numbers distinct codes from 0, in the order in which they are added. It holds at most `room`."""

    def __init__(self, room: int) -> None:
        self.room, self._count = room, 0
        self.table = np.full((2 << room.bit_length(), 2), UNKNOWN, np.int64)

    def __len__(self) -> int:
        return self._count

    def add(self, codes: Collection[int]) -> None:
        if self._count + len(codes) > self.room:
            raise ValueError("the index has no room for these codes")
        _insert(np.fromiter(codes, np.int64, len(codes)), self._count, self.table)
        self._count += len(codes)

    def find(self, rows: NDArray[np.float64]) -> Integers:
        """The number of the code in each row's last column, or UNKNOWN."""
        found = np.empty(len(rows), np.int64)
        _find(np.ascontiguousarray(rows), self.table, found)
        return found


def split_by_group(keys: NDArray[np.int64]) -> tuple[Integers, list[tuple[int, slice]]]:
    """An order that keeps each key's rows together and in sequence, and each key's part of that order."""
    order = np.argsort(keys, kind="stable")
    ranked = keys[order]
    starts = np.flatnonzero(np.diff(ranked, prepend=ranked[:1] - 1))
    bounds = [*starts.tolist(), len(keys)]
    return order, list(zip(ranked[starts].tolist(), map(slice, bounds, bounds[1:]), strict=False))


def group_codes(rows: NDArray[np.float64]) -> Integers:
    """The last column as whole numbers, with UNKNOWN where it is missing."""
    return np.where(np.isnan(rows[:, -1]), UNKNOWN, rows[:, -1]).astype(np.int64)


@entry
def _insert(codes: Integers, first: int, table: Integers) -> None:
    """`table` is a hash table with linear probing, whose length is a power of two, and which is never full."""
    mask = len(table) - 1
    for at in range(len(codes)):
        slot = codes[at]
        while table[slot & mask, _CODE] != UNKNOWN:
            slot += 1
        table[slot & mask, _CODE], table[slot & mask, _POSITION] = codes[at], first + at


@inlined
def position_of(code: int, table: Integers) -> int:
    """The code's number in an index's table, or UNKNOWN."""
    mask, slot = len(table) - 1, code
    while table[slot & mask, _CODE] != code and table[slot & mask, _CODE] != UNKNOWN:
        slot += 1
    position: int = table[slot & mask, _POSITION]
    return position


@entry
def _find(rows: NDArray[np.float64], table: Integers, found: Integers) -> None:
    for row in range(len(rows)):
        value = rows[row, rows.shape[1] - 1]
        found[row] = position_of(int(value), table) if 0 <= value < 1 << CODE_BITS else UNKNOWN
