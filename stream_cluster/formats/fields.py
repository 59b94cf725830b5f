"""The values of a label's `name` and `why`, for a whole block."""

from collections.abc import Mapping

import numpy as np

from stream_cluster.formats.blocks import Fragments, Syntax, join_present
from stream_cluster.formats.conversion import WRITERS
from stream_cluster.kernels.memory import Integers


class NameWriter:
    """Encodes each name once, and points every event of its cluster there."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._lay_out({})

    def __call__(self, cluster: Integers, names: Mapping[int, str]) -> Fragments:
        if names is not self._names:
            self._lay_out(names)
        found = np.searchsorted(self._ids[:-1], cluster)
        found[self._ids[found] != cluster] = -1
        return Fragments(self._syntax, self._data, self._spans.take(found, axis=0))

    def _lay_out(self, names: Mapping[int, str]) -> None:
        """With a last entry for the clusters that have no name."""
        self._names, ids = names, sorted(names)
        self._ids = np.array([*ids, -1])
        self._data, self._spans = join_present([*(WRITERS[self._syntax](names[id]) for id in ids), b""])
