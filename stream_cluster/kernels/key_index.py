"""A hash table over records' keys, which keeps a 64-bit hash of each in place of the key itself.

Two keys with one hash count as one. The odds that this happens anywhere among ten million keys are 1 in 370,000.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_i64_le, load_u8

Hashes = NDArray[np.uint64]

ABSENT = -1
_SMALLEST = 1024
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def hash_keys(data: Bytes, spans: Integers) -> Hashes:
    """The same in every process. A span that starts below 0 is no key, and its hash means nothing."""
    hashes = np.empty(len(spans), np.uint64)
    _hash(data, np.ascontiguousarray(spans), hashes)
    return hashes


class KeyIndex:
    """Numbers keys in the order in which they are added, and keeps a record of these fields for each.

    It takes up to 25 bytes for a key, and an eighth more than the fields.
    """

    def __init__(self, **defaults: np.generic) -> None:
        self._blank = np.array((0, *defaults.values()), [("hash", "u8"), *((k, v.dtype) for k, v in defaults.items())])
        self._entries = np.full(_SMALLEST, self._blank)
        self._count = 0
        self._rehash(0)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, field: str) -> NDArray[Any]:
        """A field of every key. The view must not be used after the next `add` or `keep`, which may move it."""
        return self._entries[field][: self._count]

    def find(self, hashes: Hashes) -> Integers:
        """Each key's number, or ABSENT."""
        return self._look_up(hashes, may_add=False)

    def add(self, hashes: Hashes) -> Integers:
        """Each key's number. New keys get the next ones."""
        most = self._count + len(hashes)
        if most > (had := len(self._entries)):
            self._entries.resize(most + most // 8, refcheck=False)  # In place, so that there are never two copies.
            self._entries[had:] = self._blank
        if 2 * most > len(self._slots):
            self._rehash(most)
        return self._look_up(hashes, may_add=True)

    def keep(self, kept: NDArray[np.bool_]) -> None:
        """Forget the other keys, and number these anew."""
        remaining = self._entries[: self._count][kept]
        self._count = len(remaining)
        self._entries.resize(max(self._count, _SMALLEST), refcheck=False)
        self._entries[: self._count], self._entries[self._count :] = remaining, self._blank
        self._rehash(self._count)

    def _look_up(self, hashes: Hashes, *, may_add: bool) -> Integers:
        numbers = np.empty(len(hashes), np.int64)
        self._count = _probe(self._slots, self._entries["hash"], self._count, may_add, hashes, numbers)
        return numbers

    def _rehash(self, room: int) -> None:
        self._slots = np.zeros(max(1 << (2 * room).bit_length(), _SMALLEST), np.uint32)
        _fill(self._slots, self._entries["hash"], self._count)


@inlined
def _mixed(word: np.uint64) -> np.uint64:
    """The finalizer of SplitMix64, which is one to one."""
    word = (word ^ (word >> np.uint64(30))) * _MIX_1
    word = (word ^ (word >> np.uint64(27))) * _MIX_2
    return word ^ (word >> np.uint64(31))


@entry
def _hash(data: Bytes, spans: Integers, hashes: Hashes) -> None:
    """Overwrites `hashes`, (n,). The caller checks that `spans`, (n, 2), lie within `data`."""
    for row in range(len(spans)):
        at, end = spans[row, 0], spans[row, 1] if spans[row, 0] >= 0 else spans[row, 0]
        state = _mixed(np.uint64(end - at + 1))
        while end - at >= 8:
            state = _mixed(state ^ np.uint64(load_i64_le(data, at)))
            at += 8
        rest = 0
        for place in range(at, end):
            rest = rest << 8 | load_u8(data, place)
        hashes[row] = _mixed(state ^ np.uint64(rest))


@entry
def _probe(
    slots: NDArray[np.uint32], known: Hashes, count: int, may_add: bool, hashes: Hashes, numbers: Integers
) -> int:
    """Linear probing. A slot holds a key's number plus one, or 0. Overwrites `numbers`, and returns the new count.

    The caller checks that `known` has room for all that may be added, and that `slots` has twice as much.
    """
    mask = len(slots) - 1
    for row in range(len(hashes)):  # In a loop with no branch, the cache misses overlap.
        numbers[row] = slots[np.int64(hashes[row]) & mask]
    for row in range(len(hashes)):
        numbers[row] = numbers[row] - 1 if known[max(numbers[row] - 1, 0)] == hashes[row] else ABSENT
    for row in range(len(hashes)):
        if numbers[row] == ABSENT:
            slot = np.int64(hashes[row]) & mask
            while slots[slot] and known[slots[slot] - 1] != hashes[row]:
                slot = (slot + 1) & mask
            if may_add and not slots[slot]:
                known[count] = hashes[row]
                slots[slot] = count = count + 1
            numbers[row] = np.int64(slots[slot]) - 1
    return count


@entry
def _fill(slots: NDArray[np.uint32], known: Hashes, count: int) -> None:
    """Enter the first `count` of `known`, which are distinct, in empty `slots`."""
    mask = len(slots) - 1
    for number in range(count):
        slot = np.int64(known[number]) & mask
        while slots[slot]:
            slot = (slot + 1) & mask
        slots[slot] = number + 1
