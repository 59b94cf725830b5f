"""The `group` of each label. A row holds only its code, so the value is read from the first event that has it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stream_cluster.features.code_index import UNKNOWN, CodeIndex, group_codes
from stream_cluster.features.values import Markers, to_category
from stream_cluster.formats.blocks import Fragments, Syntax, join_present
from stream_cluster.formats.events import OK, Events
from stream_cluster.formats.labels.conversion import WRITERS
from stream_cluster.limits import MAX_GROUPS, MIB

_MOST_BYTES = 16 * MIB


class GroupValues:
    """When it is full, it starts again."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._write = WRITERS[syntax]
        self._clear(0)

    def __call__(self, events: Events, value_at: Callable[[int], Any]) -> Fragments:
        found = self._index.find(events.rows)
        if len(found) and found.min() == UNKNOWN:
            codes = np.where(events.status == OK, group_codes(events.rows), UNKNOWN)
            if len(self._index) + len(found) > self._index.room or len(self._data) > _MOST_BYTES:
                self._clear(len(found))
                found[:] = UNKNOWN
            if len(new := np.flatnonzero((found == UNKNOWN) & (codes != UNKNOWN))):
                distinct, firsts = np.unique(codes[new], return_index=True)
                self._add(distinct.tolist(), [self._write(plain_group(value_at(row))) for row in new[firsts].tolist()])
                found = self._index.find(events.rows)
        return Fragments(self._syntax, self._data, self._spans.take(found, axis=0))

    def _clear(self, block: int) -> None:
        self._index = CodeIndex(max(6 * MAX_GROUPS, 2 * block))
        # The last span stays empty, which is null, for an event without a group.
        self._data, self._spans = np.zeros(1, np.uint8), np.zeros((self._index.room + 1, 2), np.int64)

    def _add(self, codes: list[int], values: list[bytes]) -> None:
        data, spans = join_present(values)
        self._spans[len(self._index) :][: len(spans)] = spans + len(self._data)
        self._data = np.concatenate([self._data, data])
        self._index.add(codes)


def plain_group(value: Any) -> str | int | None:
    """A whole number stays one. Anything else is the text that tells the groups apart."""
    if type(value) is bool or (type(value) is int and -(2**63) <= value < 2**63):
        return value
    text = to_category(value, "", Markers())
    return text and text.encode(errors="replace").decode()
