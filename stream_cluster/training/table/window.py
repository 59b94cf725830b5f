"""The present row of each living key of a table, or of a uniform sample of its keys."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.kernels.key_index import ABSENT, Hashes, KeyIndex
from stream_cluster.training.window import Sample

_EVERY_HASH = np.uint64(2**64 - 1)
_SLACK = 8  # Keys are cleared out each time the window has grown by one part in this many.


class KeyWindow:
    """It holds the keys with the lowest hashes, so neither their order nor how busy they are sways the sample."""

    def __init__(self, dimensions: int, most: int, *, has_text: bool = False) -> None:
        self.most, self._has_text = most, has_text
        self._dropped = 0  # Changed keys that were deleted, and are no longer held.
        self._index = KeyIndex(is_alive=np.False_, has_changed=np.False_)
        self._rows, self._ids = np.empty((0, dimensions)), np.empty(0, object)
        self._highest = _EVERY_HASH

    def __len__(self) -> int:
        return min(int(np.count_nonzero(self._index["is_alive"])), self.most)

    @property
    def changed(self) -> int:
        """How many keys were added, altered or deleted since the last sample."""
        return int(np.count_nonzero(self._index["has_changed"])) + self._dropped

    @property
    def is_depleted(self) -> bool:
        """Whether the table has shrunk so far that the keys which were left out are needed."""
        return bool(self._highest < _EVERY_HASH) and 2 * len(self) < self.most

    def wants(self, keys: Hashes) -> Flags:
        return keys <= self._highest

    def put(
        self,
        keys: Hashes,
        rows: Floats,
        is_alive: Flags,
        ids_at: Callable[[Integers], NDArray[Any]],
    ) -> None:
        """Take changes in order. `ids_at` is asked for the ids of some living rows, once the rows have been copied."""
        index = self._index
        chosen = np.flatnonzero(self.wants(keys))
        index.add(keys[chosen[is_alive[chosen]]])
        if len(index) > len(self._ids):
            self._rows.resize((len(index) + len(index) // _SLACK, self._rows.shape[1]), refcheck=False)
            self._ids = np.concatenate([self._ids, np.empty(len(self._rows) - len(self._ids), object)])
        numbers, latest = np.unique(index.find(keys[chosen])[::-1], return_index=True)
        chosen, numbers = chosen[::-1][latest[numbers != ABSENT]], numbers[numbers != ABSENT]
        lives, lived, new = is_alive[chosen], index["is_alive"][numbers], rows[chosen]
        differs = (new.view(np.int64) != self._rows[numbers].view(np.int64)).any(axis=1)  # By bits, because of NaN.
        index["has_changed"][numbers] |= (lives != lived) | (lives & differs)
        index["is_alive"][numbers], self._rows[numbers] = lives, new
        # A key keeps its id, but a document holds the text as well.
        is_named = lives & (~lived | self._has_text)
        if is_named.any():
            self._ids[numbers[is_named]] = ids_at(chosen[is_named])
        if len(index) > self.most + self.most // _SLACK:
            self._clear()

    def sample(self) -> Sample:
        """In the order of the hashes, which is as good as shuffled."""
        self._clear()
        self._index["has_changed"][:], self._dropped = False, 0
        order = np.flatnonzero(self._index["is_alive"])
        order = order[np.argsort(self._index["hash"][order])]
        return Sample(self._rows[order], np.arange(len(order)), np.ones(len(order)), self._ids[order])

    def _clear(self) -> None:
        """Drop the deleted keys, and the highest hashes that are too many."""
        hashes, kept = self._index["hash"], self._index["is_alive"].copy()
        self._dropped += int(np.count_nonzero(self._index["has_changed"] & ~kept))
        if np.count_nonzero(kept) > self.most:
            self._highest = np.partition(hashes[kept], self.most - 1)[self.most - 1]
            kept &= hashes <= self._highest
        if not kept.all():
            self._rows, self._ids = self._rows[: len(kept)][kept], self._ids[: len(kept)][kept]
            self._index.keep(kept)
