"""Kafka Connect's envelope, `{"schema": ..., "payload": ...}`, whose schema is the same from one event to the next.

The library reads each schema once. After that its bytes need only be recognised, and they tell the decimals' scales.
"""

import json
import re
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cluster.config import InputConfig
from stream_cluster.features.decimals import PAYLOAD, scale_in
from stream_cluster.features.events import find_root
from stream_cluster.formats.blocks import join_present
from stream_cluster.formats.events import Rejected
from stream_cluster.formats.paths import wanted_paths
from stream_cluster.formats.rows.plan import EVENT, Plan, children_of
from stream_cluster.kernels.decorators import entry
from stream_cluster.kernels.memory import Bytes, Integers, load_i64_le

UNKNOWN, NO_SCALE = -1, 1 << 32

_OPENING, _COMMA = re.compile(r'\s*\{\s*"schema"\s*:\s*'), re.compile(r"\s*,")
_MOST_KNOWN, _TRIES_IN_A_BLOCK, _LONGEST_HEAD = 32, 4, 1 << 18

_parse_start = json.JSONDecoder().raw_decode


class Heads(NamedTuple):
    """A head is an event's bytes as far as the comma after its schema."""

    of_event: Integers  # (n,): which head each event has, or UNKNOWN. Empty if none has one.
    spans: Integers  # (heads, 2)
    scales: Integers  # (heads, nodes): that of a decimal at each of the plan's nodes, or NO_SCALE.


_NO_HEADS = Heads(np.empty(0, np.int64), np.empty((0, 2), np.int64), np.empty((0, 0), np.int64))


class Envelopes:
    """Remembers the last few schemas. It serves one plan."""

    def __init__(self, source: InputConfig) -> None:
        tops = {path.partition(".")[0] for path in wanted_paths(source)}
        self._is_in_use = "payload" in tops and "schema" not in tops
        self._root, self._names = source.root, () if isinstance(source.features, str) else source.features
        self._known: dict[bytes, Integers] = {}
        self._tabulate()

    def heads(self, data: Bytes, values: Integers, plan: Plan) -> Heads:
        if not self._is_in_use:
            return _NO_HEADS
        of_event = np.empty(len(values), np.int64)
        _recognise(data, values, self._data, self._spans, of_event)
        unknown = np.flatnonzero((of_event == UNKNOWN) & (values[:, 0] >= 0))
        tried = values[unknown[:: len(unknown) // _TRIES_IN_A_BLOCK + 1]].tolist()
        if sum(self._learn(data[start:end][:_LONGEST_HEAD].tobytes(), plan) for start, end in tried):
            self._tabulate()
            _recognise(data, values, self._data, self._spans, of_event)
        return Heads(of_event, self._spans, self._scales)

    def _learn(self, value: bytes, plan: Plan) -> bool:
        text = value.decode("latin-1")  # So that positions are those of the bytes.
        with suppress(ValueError, RecursionError, msgspec.DecodeError, Rejected):
            if (opening := _OPENING.match(text)) and (
                comma := _COMMA.match(text, _parse_start(text, opening.end())[1])
            ):
                head = value[: comma.end()]
                self._known[head] = self._scales_in(find_root(msgspec.json.decode(head + b'"":0}'), "schema"), plan)
                return True
        return False

    def _scales_in(self, schema: object, plan: Plan) -> Integers:
        children, scales = children_of(plan), np.full(len(plan.nodes), NO_SCALE)
        root, above = (children[EVENT][self._root], f"{self._root}.") if self._root else (EVENT, "")
        for name in self._names:
            scale = scale_in(schema, above + name) if (above + name).startswith(PAYLOAD) else None
            if scale is not None:
                scales[children[root][name]] = scale
        return scales

    def _tabulate(self) -> None:
        self._known = dict(list(self._known.items())[-_MOST_KNOWN:])
        self._data, self._spans = join_present(list(self._known))
        self._scales = np.array(list(self._known.values()), np.int64, ndmin=2)


@entry
def _recognise(data: Bytes, values: Integers, heads: Bytes, head_spans: Integers, of_event: Integers) -> None:
    """Overwrite `of_event`, (n,). No head is shorter than eight bytes."""
    for event in range(len(values)):
        start, end, of_event[event] = values[event, 0], values[event, 1], UNKNOWN
        for head in range(len(head_spans) if 0 <= start <= end <= len(data) else 0):
            first, size = head_spans[head, 0], head_spans[head, 1] - head_spans[head, 0]
            if size <= end - start and load_i64_le(data, start + size - 8) == load_i64_le(heads, first + size - 8):
                differences = 0
                for word in range(size >> 3):
                    differences |= load_i64_le(data, start + 8 * word) ^ load_i64_le(heads, first + 8 * word)
                if not differences:
                    of_event[event] = head
                    break
