"""Avro labels: by a kernel, and by fastavro for what that leaves out."""

import json
import sys
from io import BytesIO
from typing import Any, Self

import fastavro
import numpy as np

from stream_cluster.config import Config, RegistryConfig
from stream_cluster.formats.avro.encoder import encode_block
from stream_cluster.formats.blocks import Fragments, Syntax, join
from stream_cluster.formats.events import OK, Events, unpack
from stream_cluster.formats.registry.client import Registry
from stream_cluster.formats.registry.wire import prefix_of
from stream_cluster.formats.serializer import LabelColumns, Serializer
from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.memory import Bytes, Integers

_ID_BRANCHES = {type(None): "null", str: "string", int: "long", float: "double", bytes: "bytes", bool: "boolean"}

# One schema whatever the options, so that changing them never makes the registry refuse it.
_FIELDS: list[dict[str, Any]] = [
    {"name": "id", "type": list(_ID_BRANCHES.values()), "default": None},
    {"name": "cluster", "type": "long"},
    {"name": "distance", "type": "double"},
    {"name": "outlier", "type": "boolean"},
    {"name": "model", "type": "long"},
    {"name": "partition", "type": "int"},
    {"name": "offset", "type": "long"},
    {"name": "probability", "type": ["null", "double"], "default": None},
    {"name": "event", "type": ["null", "string"], "default": None, "doc": "The whole event, as JSON."},
    {"name": "group", "type": ["null", "string", "long", "boolean"], "default": None},
]
LABEL_SCHEMA = {
    "type": "record",
    "name": "Label",
    "namespace": "stream_cluster",
    "fields": _FIELDS,
}
_PARSED_LABEL_SCHEMA = fastavro.parse_schema(LABEL_SCHEMA)
_NULL = ("null", None)

_OPTIONAL = [field["name"] for field in _FIELDS if "default" in field and field["name"] != "id"]
_NO_VALUES = Fragments("msgpack", np.empty(0, np.uint8), np.empty((0, 2), np.int64))


class AvroSerializer(Serializer):
    name = "Avro"

    def __init__(self, settings: RegistryConfig, subject: str) -> None:
        self._registry = Registry(settings, subject)
        self._prefix, self._out = b"", Buffer()

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(config.input.schema_registry, f"{config.labels_topic}-value")

    async def prepare(self) -> None:
        if not self._prefix:
            self._prefix = prefix_of(await self._registry.register(json.dumps(LABEL_SCHEMA)))

    async def close(self) -> None:
        await self._registry.close()

    def syntax_of(self, key: str) -> Syntax:
        return "json" if key == "event" else "msgpack"

    def encode(self, labels: LabelColumns, optional: dict[str, Fragments], events: Events, spans: Integers) -> Bytes:
        if optional.keys() <= {"probability", "event"}:
            probability, event = (optional.get(key, _NO_VALUES)[1:] for key in ("probability", "event"))
            arguments = labels, int.from_bytes(self._prefix), *probability, *event, len(_OPTIONAL) - 2
            out = self._out.fill(encode_block, arguments, spans)
        else:
            out, spans[:] = _NO_VALUES.data, -1
        if not len(left := np.flatnonzero((labels.status == OK) & (spans[:, 0] < 0))):
            return out
        written = {}
        for index in left.tolist():
            try:
                written[index] = self._write(labels, optional, index)
            except ValueError as error:
                events.reject(index, self.refusal(error))
        more, more_spans = join(list(written.values()))
        spans[list(written)] = more_spans + len(out)
        return np.concatenate([out, more])

    def _write(self, labels: LabelColumns, optional: dict[str, Fragments], index: int) -> bytes:
        assert self._prefix, "prepare() comes first"
        id = unpack(labels.id_data[slice(*labels.id_spans[index])].tobytes() or b"\xc0")
        branch = _ID_BRANCHES.get(type(id))
        if branch is None or (branch == "long" and not -(2**63) <= id < 2**63):
            raise ValueError("an id must be a text, bytes, a boolean or a number of up to 64 bits")
        record = {key: getattr(labels, key).item(index) for key in ("cluster", "outlier", "partition", "offset")}
        # Naming each union's branch spares the library from trying them all.
        record |= {"id": (branch, id), "model": labels.model, "probability": _NULL, "event": _NULL}
        record["distance"] = min(sys.float_info.max, labels.distance.item(index))
        for key, (syntax, data, spans) in optional.items():
            value = data[slice(*spans[index])].tobytes()
            plain = value.decode() if syntax == "json" else unpack(value or b"\xc0")
            record[key] = _ID_BRANCHES[type(plain)], plain
        stream = BytesIO()
        stream.write(self._prefix)
        fastavro.schemaless_writer(stream, _PARSED_LABEL_SCHEMA, record)
        return stream.getvalue()
