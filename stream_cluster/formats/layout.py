"""Where an event's fields are, and the tables by which the decoding kernel finds them.

The paths of all fields form a graph. A node is a path or the start of one, and an edge is a map's key. A key may hold
dots itself, so `a.b` is reached both by the key "a.b" and by "a" and then "b".
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cluster.config import InputConfig
from stream_cluster.features.hashes import GOLDEN, bucket_of, field_state
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.msgpack.scanner import word_at
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_i64_le

EVENT, NO_NODE = 0, -1

# Columns of the nodes. SEEN is the kernel's own: the last event that had the node.
ROLES, COLUMN, HASH_STATE, FALSE_BUCKET, TRUE_BUCKET, SEEN = range(6)
ID, NUMBER, VECTOR, CATEGORY, PARENT, ROOT, TOWARDS_ROOT = (1 << bit for bit in range(7))

# Columns of the edges, a hash table with linear probing.
_CHILD, _PARENT_AND_LENGTH, _FIRST_WORD, _LAST_WORD, _KEY_START = range(5)
_EDGE_BITS = 40


@dataclass(frozen=True, slots=True)
class Layout:
    """The config gives the events' shape, and the model's features their order and number."""

    root: str | None
    id: str
    vector: str | None  # None for named fields.
    names: tuple[str, ...]
    dtype: str | None
    may_lack: bool
    features: FeatureSpec

    @classmethod
    def of(cls, source: InputConfig, features: FeatureSpec) -> Self:
        if isinstance(source.features, str):
            vector, names = source.features, ()
            return cls(source.root, source.id, vector, names, source.dtype, source.missing == "mean", features)
        ordered = features.names or source.features
        return cls(source.root, source.id, None, ordered, None, source.missing == "mean", features)

    @property
    def item_size(self) -> int:
        return np.dtype(self.dtype).itemsize if self.dtype else 0


@inlined
def _fingerprint(parent: int, data: Bytes, start: int, end: int) -> tuple[int, int, int, int]:
    """A key's first slot, and then what an edge holds of it, which is all of a key of up to 16 bytes."""
    first = word_at(data, start, end)
    last = load_i64_le(data, end - 8) if end - start > 8 else 0
    state, at = (first + parent) * GOLDEN + last, start + 8
    while at < end - 8:
        state, at = (state ^ state >> 32) * GOLDEN + load_i64_le(data, at), at + 8
    return (state ^ state >> 32) * GOLDEN >> _EDGE_BITS, parent << 32 | end - start, first, last


@inlined
def child_of(parent: int, data: Bytes, start: int, end: int, edges: Integers, keys: Bytes) -> int:
    """The node to which the key between `start` and `end` leads, or NO_NODE."""
    slot, sized, first, last = _fingerprint(parent, data, start, end)
    while True:
        edge = edges[np.uint64(slot & (len(edges) - 1))]
        child: int = edge[_CHILD]
        if edge[_PARENT_AND_LENGTH] == sized and edge[_FIRST_WORD] == first and edge[_LAST_WORD] == last:
            at = start + 8
            while at < end - 8 and load_i64_le(data, at) == load_i64_le(keys, edge[_KEY_START] + at - start):
                at += 8
            if at >= end - 8:
                return child
        elif child == NO_NODE:
            return child
        slot += 1


@entry
def _add_edge(parent: int, child: int, keys: Bytes, start: int, end: int, edges: Integers) -> None:
    slot, sized, first, last = _fingerprint(parent, keys, start, end)
    while edges[slot % len(edges), _CHILD] != NO_NODE:
        slot += 1
    edge = edges[slot % len(edges)]
    edge[_CHILD], edge[_KEY_START] = child, start
    edge[_PARENT_AND_LENGTH], edge[_FIRST_WORD], edge[_LAST_WORD] = sized, first, last


class Graph:
    """The kernel's view of a layout: `nodes`, `edges`, and the `keys` that the edges point into."""

    def __init__(self, layout: Layout) -> None:
        self._numbers: dict[tuple[str, ...], int] = {(): EVENT}
        self._nodes = [[0] * (SEEN + 1)]
        self._edges: dict[tuple[int, bytes], int] = {}
        root = tuple(layout.root.split(".")) if layout.root else ()
        self._add((), root, TOWARDS_ROOT)[ROLES] |= ROOT | (VECTOR if layout.vector else 0)
        for node in self._nodes:
            node[ROLES] |= TOWARDS_ROOT
        self._add(root, tuple(layout.id.split(".")), ID)
        if layout.vector:
            self._add(root, tuple(layout.vector.split(".")), VECTOR)
        for column, name in enumerate(layout.names):
            self._add(root, tuple(name.split(".")), NUMBER)[COLUMN] = column
        for name in layout.features.categorical:
            node = self._add(root, tuple(name.split(".")), CATEGORY)
            node[HASH_STATE] = field_state(name)
            node[FALSE_BUCKET] = bucket_of(name, False, layout.features.hash_buckets)
            node[TRUE_BUCKET] = bucket_of(name, True, layout.features.hash_buckets)
        self.nodes = np.array(self._nodes, np.int64)
        self.keys = np.frombuffer(bytearray().join(key for _, key in self._edges), np.uint8)
        self.edges = self._hash_table()

    def _add(self, base: tuple[str, ...], steps: tuple[str, ...], role: int) -> list[int]:
        path = base + steps
        for stop in range(len(base) + 1, len(path) + 1):
            if self._numbers.setdefault(path[:stop], len(self._nodes)) == len(self._nodes):
                self._nodes.append([0] * (SEEN + 1))
            for start in range(len(base), stop):
                parent = self._numbers[path[:start]]
                self._nodes[parent][ROLES] |= PARENT
                self._edges[parent, ".".join(path[start:stop]).encode()] = self._numbers[path[:stop]]
        node = self._nodes[self._numbers[path]]
        node[ROLES] |= role
        return node

    def _hash_table(self) -> Integers:
        # Mostly empty, so that an unwanted key is told at the first probe.
        table = np.full((8 << len(self._edges).bit_length(), _KEY_START + 1), NO_NODE, np.int64)
        start = 0
        for (parent, key), child in self._edges.items():
            _add_edge(parent, child, self.keys, start, start + len(key), table)
            start += len(key)
        return table
