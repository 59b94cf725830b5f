"""Avro labels."""

import json
from typing import Any, Self

import numpy as np

from stream_cluster.config import Config, RegistryConfig
from stream_cluster.formats.avro.encoder import encode_block
from stream_cluster.formats.blocks import Fragments, Syntax
from stream_cluster.formats.events import OK, Events
from stream_cluster.formats.registry.client import Registry
from stream_cluster.formats.registry.wire import prefix_of
from stream_cluster.formats.serializer import LabelColumns, Serializer, Tails
from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.memory import Bytes, Integers

_SAID = ["null", "string", "double"]
_REASON = {
    "type": "record",
    "name": "Reason",
    "fields": [
        {"name": "feature", "type": "string"},
        {"name": "value", "type": _SAID},
        {"name": "typical", "type": _SAID},
    ],
}

# One schema whatever the options, so that changing them never makes the registry refuse it.
_FIELDS: list[dict[str, Any]] = [
    {"name": "id", "type": ["null", "string", "long", "double", "bytes", "boolean"], "default": None},
    {"name": "cluster", "type": "long"},
    {"name": "distance", "type": "double"},
    {"name": "outlier", "type": "boolean"},
    {"name": "model", "type": "long"},
    {"name": "partition", "type": "int"},
    {"name": "offset", "type": "long"},
    {"name": "probability", "type": ["null", "double"], "default": None},
    {"name": "event", "type": ["null", "string"], "default": None, "doc": "The whole event, as JSON."},
    {"name": "name", "type": ["null", "string"], "default": None},
    {"name": "score", "type": ["null", "double"], "default": None},
    {"name": "why", "type": ["null", {"type": "array", "items": _REASON}], "default": None},
    {"name": "group", "type": ["null", "string", "long", "boolean"], "default": None},
]
LABEL_SCHEMA = {
    "type": "record",
    "name": "Label",
    "namespace": "stream_cluster",
    "fields": _FIELDS,
}

_KEYS = [field["name"] for field in _FIELDS]
_IN_TAIL = _KEYS[_KEYS.index("event") + 1 :]  # These are handed over in Avro already.
_BAD_ID = "an id must be a text, bytes, a boolean or a number of up to 64 bits"
_NO_VALUES = Fragments("msgpack", np.empty(0, np.uint8), np.empty((0, 2), np.int64))


class AvroSerializer(Serializer):
    name = "Avro"

    def __init__(self, settings: RegistryConfig, subject: str) -> None:
        self._registry = Registry(settings, subject)
        self._prefix, self._out, self._tails = b"", Buffer(), Tails()

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(config.input.schema_registry, f"{config.labels_topic}-value")

    async def prepare(self) -> None:
        if not self._prefix:
            self._prefix = prefix_of(await self._registry.register(json.dumps(LABEL_SCHEMA), "output.topic"))

    async def close(self) -> None:
        await self._registry.close()

    def syntax_of(self, key: str) -> Syntax:
        return "json" if key == "event" else "avro" if key in _IN_TAIL else "msgpack"

    def encode(self, labels: LabelColumns, optional: dict[str, Fragments], events: Events, spans: Integers) -> Bytes:
        probability, event = (optional.get(key, _NO_VALUES)[1:] for key in ("probability", "event"))
        columns, nulls = [], 0
        for key in _IN_TAIL:
            if key in optional:
                columns.append((bytes(nulls), optional[key]))
            nulls = 0 if key in optional else nulls + 1
        tails = self._tails(labels.status, columns, b"\0")
        arguments = labels, int.from_bytes(self._prefix), *probability, *event, *tails, nulls
        out = self._out.fill(encode_block, arguments, spans)
        for index in np.flatnonzero((labels.status == OK) & (spans[:, 0] < 0)).tolist():
            events.reject(index, self.refusal(ValueError(_BAD_ID)))
        return out
