"""Writers' schemas, joined with the plan, as one table that a kernel follows.

A step says how to read one value and which of the plan's nodes it is. What the value holds, such as its fields, are the
SIZE steps from FIRST on. A kernel that comes to an UNKNOWN step passes the event on to the library.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from stream_cluster.formats.rows.plan import INDEXED, NO_NODE, PARENT, ROOT, TOWARDS_ROOT, VECTOR, Plan, children_of
from stream_cluster.formats.rows.plan import ROLES as NODE_ROLES
from stream_cluster.kernels.decorators import inlined
from stream_cluster.kernels.memory import Bytes, Integers
from stream_cluster.limits import MAX_NESTING

# The columns that all formats have, and the kinds of step. Each format adds its own.
KIND, NODE, ROLES, FIRST, SIZE, KEY, OWN_COLUMNS = range(7)
UNKNOWN, NULL, BOOLEAN, INTEGER, UNSIGNED, FLOAT, TEXT, BYTES, SYMBOL, DECIMAL, OWN_KINDS = range(11)

NO_STEP = 0  # An UNKNOWN one.
ITEM = 1 << 40  # The role of a vector's item, which has no node.
SCRATCH_SIZE = 64

_OTHER_KEYS = -(1 << 63)
_ON_THE_WAY = PARENT | INDEXED | ROOT | TOWARDS_ROOT

Step = dict[int, int]  # By column. The others are 0.


class Program(NamedTuple):
    """It belongs to one thread, since kernels write to it."""

    steps: Integers
    texts: Bytes  # SCRATCH_SIZE bytes for the kernel, and then the symbols of enums.
    stack: Integers  # (MAX_NESTING, 3), for the kernel.


@inlined
def find_step(steps: Integers, owner: int, key: int) -> int:
    """Among the steps that `ProgramBuilder.keyed` laid out for the owner."""
    first, mask, slot = steps[np.uint64(owner), FIRST], steps[np.uint64(owner), SIZE] - 1, key
    while True:
        step: int = first + (slot & mask)
        if steps[np.uint64(step), KEY] == key or steps[np.uint64(step), KEY] == _OTHER_KEYS:
            return step
        slot += 1


class ProgramBuilder:
    def __init__(self, plan: Plan, columns: int) -> None:
        self.plan, self._children, self._columns = plan, children_of(plan), columns
        self.steps: list[Step] = [{KIND: UNKNOWN}]
        self._texts = bytearray(SCRATCH_SIZE)
        self._built = Program(np.empty((0, columns), np.int64), np.empty(0, np.uint8), np.empty((MAX_NESTING, 3), int))

    def program(self) -> Program:
        if added := self.steps[len(self._built.steps) :]:
            rows = [[step.get(column, 0) for column in range(self._columns)] for step in added]
            steps = np.concatenate([self._built.steps, np.array(rows, np.int64)])
            self._built = Program(steps, np.array(self._texts, np.uint8), self._built.stack)
        return self._built

    def children(self, node: int) -> dict[str, int]:
        return self._children.get(node, {})

    def place(self, node: int) -> Step:
        """The columns that tie a step to a node."""
        return {NODE: node, ROLES: 0 if node == NO_NODE else int(self.plan.nodes[node, NODE_ROLES])}

    def listed(self, steps: Iterable[Step]) -> Step:
        """Lay the steps out in order, and return the columns that point to them. They may still be filled in."""
        added = list(steps)
        self.steps += added
        return {FIRST: len(self.steps) - len(added), SIZE: len(added)}

    def keyed(self, steps: Mapping[int, Step], other: Step) -> Step:
        """As `listed`, for a hash table with linear probing in which every other key finds `other`."""
        vacant = other | {KEY: _OTHER_KEYS}
        slots = [vacant] * (1 << len(steps).bit_length())
        for key, step in steps.items():
            slot = step[KEY] = key
            while slots[slot % len(slots)] is not vacant:
                slot += 1
            slots[slot % len(slots)] = step
        return self.listed(slots)

    def symbols(self, names: Mapping[int, str]) -> Step:
        """An enum's names by their numbers, each a step whose FIRST and SIZE are in `texts`."""
        steps = {}
        for number, name in names.items():
            steps[number] = {KIND: SYMBOL, FIRST: len(self._texts), SIZE: len(name.encode())}
            self._texts += name.encode()
        return self.keyed(steps, {KIND: UNKNOWN})


def may_be_map(roles: int) -> bool:
    """Whether a kernel can go into a record, a message or a map that has these roles."""
    return not roles or bool(roles & PARENT and not roles & ~(_ON_THE_WAY | VECTOR))


def may_be_list(roles: int) -> bool:
    """Likewise for an array, of which only some items are wanted, or none."""
    return not roles or bool(roles & INDEXED and not roles & ~_ON_THE_WAY)


def is_vector(roles: int) -> bool:
    return roles & ~(PARENT | ROOT | TOWARDS_ROOT) == VECTOR
