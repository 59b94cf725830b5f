"""Which paths of an event are wanted, and as what: the tables by which a decoding kernel finds them.

The paths of all fields form a graph. A node is a path or the start of one, and an edge is a map's key or an array's
index. A key may hold dots itself, so `a.b` is reached both by the key "a.b" and by "a" and then "b".
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cluster.features.codes import GOLDEN, code_of, field_state
from stream_cluster.features.decimals import MAX_BYTES, PAYLOAD
from stream_cluster.features.events import may_be_bare
from stream_cluster.features.paths import index_of
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, Integers, load_i64_le
from stream_cluster.kernels.text import word_at
from stream_cluster.limits import MAX_NESTING

EVENT, NO_NODE = 0, -1
FOUND_VECTOR = 1 << 16  # What a vector adds to a tally of the fields found, where any other adds 1.
_NEVER = 1 << 62

# Columns of the nodes. _SEEN is the last event that had the node.
ROLES, COLUMN, _SEEN, HASH_STATE, FALSE_CODE, TRUE_CODE = range(6)
# INDEXED: some of its items are wanted, if it is an array. ENVELOPED: a schema in the event may call its text base64.
ID, NUMBER, VECTOR, CATEGORY, PARENT, INDEXED, ROOT, TOWARDS_ROOT, ENVELOPED = (1 << bit for bit in range(9))

# Columns of the edges, a hash table with linear probing.
_CHILD, _PARENT_AND_LENGTH, _FIRST_WORD, _LAST_WORD, _KEY_START = range(5)
_EDGE_BITS = 40
_NO_KEY = 0xFFFFFFFF  # The length on an index's edge.


class Plan(NamedTuple):
    """It belongs to one thread, since kernels write to it."""

    nodes: Integers
    edges: Integers
    keys: Bytes  # What the edges point into.
    numeric: int
    has_vector: bool
    whole_tally: int  # That of an event with every field, if nothing more need be checked then.
    item_size: int  # Of a binary vector, or 0.
    may_lack: bool
    missing_numbers: NDArray[np.float64]
    missing_codes: Integers
    stack: Integers  # (2 * MAX_NESTING,), for the kernel.
    scratch: Bytes  # For `cells`.
    features: int  # The columns of a row, less that of its group.


@inlined
def start_block(plan: Plan) -> None:
    for node in range(len(plan.nodes)):
        plan.nodes[node, _SEEN] = -1


@inlined
def was_seen(plan: Plan, node: int, event: int) -> bool:
    was: bool = plan.nodes[np.uint64(node), _SEEN] == event
    return was


@inlined
def see(plan: Plan, node: int, event: int) -> bool:
    """Note that the event has the node, and say whether it has had it before."""
    was = was_seen(plan, node, event)
    plan.nodes[np.uint64(node), _SEEN] = event
    return was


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
def child_of(plan: Plan, parent: int, data: Bytes, start: int, end: int) -> int:
    """The node to which the key between `start` and `end` leads, or NO_NODE."""
    edges, keys = plan.edges, plan.keys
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


@inlined
def _index_fingerprint(parent: int, index: int) -> tuple[int, int, int, int]:
    return (parent << 32 | index) * GOLDEN >> _EDGE_BITS, parent << 32 | _NO_KEY, index, 0


@inlined
def item_of(plan: Plan, parent: int, index: int) -> int:
    """The node of an array's item, or NO_NODE."""
    slot, sized, first, _ = _index_fingerprint(parent, index)
    while True:
        edge = plan.edges[np.uint64(slot & (len(plan.edges) - 1))]
        child: int = edge[_CHILD]
        if child == NO_NODE or (edge[_PARENT_AND_LENGTH] == sized and edge[_FIRST_WORD] == first):
            return child
        slot += 1


@entry
def _add_edge(parent: int, child: int, index: int, keys: Bytes, start: int, end: int, edges: Integers) -> None:
    """An edge for the index, or for the key if that is negative."""
    if index < 0:
        slot, sized, first, last = _fingerprint(parent, keys, start, end)
    else:
        slot, sized, first, last = _index_fingerprint(parent, index)
    while edges[slot % len(edges), _CHILD] != NO_NODE:
        slot += 1
    edge = edges[slot % len(edges)]
    edge[_CHILD], edge[_KEY_START] = child, start
    edge[_PARENT_AND_LENGTH], edge[_FIRST_WORD], edge[_LAST_WORD] = sized, first, last


def plan_for(features: FeatureSpec, id: str) -> Plan:
    graph, vector = _Graph(), features.vector_field
    root = tuple(features.root.split(".")) if features.root else ()
    graph.add((), root, ROOT | (VECTOR if vector and may_be_bare(vector) else 0))
    for node in graph.nodes:
        node[ROLES] |= TOWARDS_ROOT
    graph.add(root, tuple(id.split(".")), ID)
    if vector:
        graph.add(root, tuple(vector.split(".")), VECTOR)
    for column, name in enumerate(() if vector else features.names or ()):
        roles = NUMBER | (ENVELOPED if features.path_of(name).startswith(PAYLOAD) else 0)
        node = graph.add(root, tuple(name.split(".")), roles)
        node[COLUMN], node[HASH_STATE] = column, field_state("")
    for column, name in enumerate(features.coded, features.numeric):
        node = graph.add(root, tuple(name.split(".")), CATEGORY)
        node[COLUMN], node[HASH_STATE] = column, field_state(name)
        node[FALSE_CODE], node[TRUE_CODE] = code_of(name, "false"), code_of(name, "true")
    markers, item_size = features.markers, np.dtype(features.dtype).itemsize if features.dtype else 0
    fields = len(features.coded) + (FOUND_VECTOR if vector else features.numeric)
    return Plan(
        np.array(graph.nodes, np.int64),
        *graph.hash_table(),
        features.numeric,
        vector is not None,
        _NEVER if features.missing == "mean" or markers.numbers else fields,
        item_size,
        features.missing == "mean",
        np.array(list(markers.numbers), np.float64),
        np.array([code_of(name, text) for name in ("", *features.coded) for text in markers.texts], np.int64),
        np.empty(2 * MAX_NESTING, np.int64),
        np.empty(features.numeric * item_size + MAX_BYTES, np.uint8),
        features.ungrouped.dimensions,
    )


def children_of(plan: Plan) -> dict[int, dict[str, int]]:
    """The edges by parent and key, for a format that knows its keys in advance. An index is there as its text."""
    children: dict[int, dict[str, int]] = {}
    for child, sized, *_, start in plan.edges[plan.edges[:, _CHILD] != NO_NODE].tolist():
        parent, length = divmod(sized, 1 << 32)
        if length != _NO_KEY:
            children.setdefault(parent, {})[plan.keys[start : start + length].tobytes().decode()] = child
    return children


class _Graph:
    def __init__(self) -> None:
        self.nodes = [[0] * (TRUE_CODE + 1)]
        self._numbers: dict[tuple[str, ...], int] = {(): EVENT}
        self._edges: dict[tuple[int, bytes | int], int] = {}

    def add(self, base: tuple[str, ...], steps: tuple[str, ...], roles: int) -> list[int]:
        path = base + steps
        for stop in range(len(base) + 1, len(path) + 1):
            child = self._numbers.setdefault(path[:stop], len(self.nodes))
            if child == len(self.nodes):
                self.nodes.append([0] * (TRUE_CODE + 1))
            for start in range(len(base), stop):
                parent, key = self._numbers[path[:start]], ".".join(path[start:stop])
                self.nodes[parent][ROLES] |= PARENT
                self._edges[parent, key.encode()] = child
                if (index := index_of(key)) is not None:
                    self.nodes[parent][ROLES] |= INDEXED
                    self._edges[parent, index] = child
        node = self.nodes[self._numbers[path]]
        node[ROLES] |= roles
        return node

    def hash_table(self) -> tuple[Integers, Bytes]:
        """The edges, and the keys that they point into."""
        keys = np.frombuffer(bytearray().join(key for _, key in self._edges if isinstance(key, bytes)), np.uint8)
        # Mostly empty, so that an unwanted key is told at the first probe.
        table = np.full((8 << len(self._edges).bit_length(), _KEY_START + 1), NO_NODE, np.int64)
        start = 0
        for (parent, key), child in self._edges.items():
            index, end = (-1, start + len(key)) if isinstance(key, bytes) else (key, start)
            _add_edge(parent, child, index, keys, start, end, table)
            start = end
        return table, keys
