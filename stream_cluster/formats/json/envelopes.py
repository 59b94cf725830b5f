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
_MOST_KNOWN, _TRIES_IN_A_BLOCK, _LONGEST_PREFIX = 32, 4, 1 << 18

_parse_start = json.JSONDecoder().raw_decode


class KnownSchemas(NamedTuple):
    """A schema's prefix is an event's bytes as far as the comma after the schema."""

    of_event: Integers  # (n,): which schema each event has, or UNKNOWN. Empty if none has one.
    spans: Integers  # (schemas, 2): of their prefixes.
    scales: Integers  # (schemas, nodes): that of a decimal at each of the plan's nodes, or NO_SCALE.


_NO_SCHEMAS = KnownSchemas(np.empty(0, np.int64), np.empty((0, 2), np.int64), np.empty((0, 0), np.int64))


class Envelopes:
    """Remembers the last few schemas. It serves one plan."""

    def __init__(self, source: InputConfig) -> None:
        tops = {path.partition(".")[0] for path in wanted_paths(source)}
        self._is_in_use = "payload" in tops and "schema" not in tops
        self._root, self._names = source.root, () if isinstance(source.features, str) else source.features
        self._known: dict[bytes, Integers] = {}
        self._tabulate()

    def schemas(self, data: Bytes, values: Integers, plan: Plan) -> KnownSchemas:
        if not self._is_in_use:
            return _NO_SCHEMAS
        of_event = np.empty(len(values), np.int64)
        _recognise(data, values, self._data, self._spans, of_event)
        unknown = np.flatnonzero((of_event == UNKNOWN) & (values[:, 0] >= 0))
        tried = values[unknown[:: len(unknown) // _TRIES_IN_A_BLOCK + 1]].tolist()
        if sum(self._learn(data[start:end][:_LONGEST_PREFIX].tobytes(), plan) for start, end in tried):
            self._tabulate()
            _recognise(data, values, self._data, self._spans, of_event)
        return KnownSchemas(of_event, self._spans, self._scales)

    def _learn(self, value: bytes, plan: Plan) -> bool:
        text = value.decode("latin-1")  # So that positions are those of the bytes.
        with suppress(ValueError, RecursionError, msgspec.DecodeError, Rejected):
            if (opening := _OPENING.match(text)) and (
                comma := _COMMA.match(text, _parse_start(text, opening.end())[1])
            ):
                prefix = value[: comma.end()]
                self._known[prefix] = self._scales_in(find_root(msgspec.json.decode(prefix + b'"":0}'), "schema"), plan)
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
def _recognise(data: Bytes, values: Integers, prefixes: Bytes, spans: Integers, of_event: Integers) -> None:
    """Overwrite `of_event`, (n,). No prefix is shorter than eight bytes."""
    for event in range(len(values)):
        start, end, of_event[event] = values[event, 0], values[event, 1], UNKNOWN
        for prefix in range(len(spans) if 0 <= start <= end <= len(data) else 0):
            first, size = spans[prefix, 0], spans[prefix, 1] - spans[prefix, 0]
            if size <= end - start and load_i64_le(data, start + size - 8) == load_i64_le(prefixes, first + size - 8):
                differences = 0
                for word in range(size >> 3):
                    differences |= load_i64_le(data, start + 8 * word) ^ load_i64_le(prefixes, first + 8 * word)
                if not differences:
                    of_event[event] = prefix
                    break
