"""Avro events and labels, through fastavro."""

import json
import sys
from decimal import Decimal
from io import BytesIO
from operator import itemgetter
from typing import Any, Self

import fastavro
import numpy as np
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException

from stream_cluster.config import Config, RegistryConfig
from stream_cluster.features.decimals import scaled
from stream_cluster.formats.blocks import Fragments, Syntax, join
from stream_cluster.formats.events import OK, Events, unpack
from stream_cluster.formats.registry.client import Registry, Schema
from stream_cluster.formats.registry.schemas import Reader, SchemaDeserializer
from stream_cluster.formats.registry.wire import prefix_of
from stream_cluster.formats.serializer import LabelColumns, Serializer
from stream_cluster.kernels.memory import Bytes, Integers

_ID_BRANCHES = {type(None): "null", str: "string", int: "long", float: "double", bytes: "bytes", bool: "boolean"}

# One schema whatever the options, so that changing them never makes the registry refuse it.
LABEL_SCHEMA = {
    "type": "record",
    "name": "Label",
    "namespace": "stream_cluster",
    "fields": [
        {"name": "id", "type": list(_ID_BRANCHES.values()), "default": None},
        {"name": "cluster", "type": "long"},
        {"name": "distance", "type": "double"},
        {"name": "outlier", "type": "boolean"},
        {"name": "model", "type": "long"},
        {"name": "partition", "type": "int"},
        {"name": "offset", "type": "long"},
        {"name": "probability", "type": ["null", "double"], "default": None},
        {"name": "event", "type": ["null", "string"], "default": None, "doc": "The whole event, as JSON."},
    ],
}
_PARSED_LABEL_SCHEMA = fastavro.parse_schema(LABEL_SCHEMA)
_NULL = ("null", None)

_DECIMAL = "stream-cluster-decimal"  # A logical type of its own leaves other users of the library as they were.
_CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_VARIABLE_SCALE = "io.debezium.data.VariableScaleDecimal"


class AvroDeserializer(SchemaDeserializer):
    name = "Avro"

    async def _reader_for(self, schema: Schema, start: int, message: str | bytes | None) -> Reader:
        named: dict[str, Any] = {}
        try:
            for text in schema.references.values():
                fastavro.parse_schema(_load(text), named)
            if (event := _load(schema.text)) in ("bytes", {"type": "bytes"}):
                return itemgetter(slice(start, None))  # Confluent's serializers write these without their length.
            # In a record, whose bytes are just its field's, even a union carries the types that it names.
            envelope = {"type": "record", "name": "_StreamClusterWrapper"}
            parsed = fastavro.parse_schema(envelope | {"fields": [{"name": "event", "type": event}]}, named)
        except (SchemaParseException, LookupError, TypeError, AttributeError) as error:
            raise ValueError(error) from None
        for definition in named.values():
            for field in definition.get("fields", []):
                _refuse_endless_arrays(field["type"], named)

        def read(value: bytes) -> Any:
            stream = BytesIO(value)
            stream.seek(start)
            record: Any = fastavro.schemaless_reader(stream, parsed)
            if stream.tell() < len(value):
                raise ValueError(f"it has {len(value) - stream.tell()} trailing bytes")
            return record["event"]

        return read


def _load(text: str) -> Any:
    """A schema whose dates, times and UUIDs stay the numbers and texts that they are stored as."""

    def plain(part: dict[str, Any]) -> dict[str, Any]:
        part.pop("default", None)  # Reading never uses one, and registries accept many that the library refuses.
        if part.pop("logicalType", None) == "decimal":
            part["logicalType"] = _DECIMAL
        elif part.get("connect.name") == _CONNECT_DECIMAL:
            part |= {"logicalType": _DECIMAL, "scale": int(part["connect.parameters"]["scale"])}
        elif _VARIABLE_SCALE in (
            part.get("name"),
            f"{part.get('namespace')}.{part.get('name')}",
            part.get("connect.name"),
        ):
            part["logicalType"] = _DECIMAL
        return part

    return json.loads(text, object_hook=plain)


def _read_decimal(stored: Any, schema: Any, _: object) -> Decimal:
    if isinstance(stored, dict):
        return scaled(stored["value"], stored["scale"])
    return scaled(stored, schema.get("scale", 0))


LOGICAL_READERS.update({f"{kind}-{_DECIMAL}": _read_decimal for kind in ("bytes", "fixed", "record")})


def _refuse_endless_arrays(part: Any, named: dict[str, Any]) -> None:
    """Where items take no bytes, an event of ten bytes could claim billions of them."""
    if isinstance(part, list):
        for branch in part:
            _refuse_endless_arrays(branch, named)
    elif isinstance(part, dict):
        if part["type"] == "array" and _takes_no_bytes(part["items"], named):
            raise ValueError("it has an array whose items hold nothing")
        _refuse_endless_arrays(part.get("items") or part.get("values"), named)


def _takes_no_bytes(part: Any, named: dict[str, Any]) -> bool:
    if isinstance(part, str):
        return _takes_no_bytes(named[part], named) if part in named else part == "null"
    if isinstance(part, list):
        return False
    if part["type"] in ("record", "error"):
        return all(_takes_no_bytes(field["type"], named) for field in part["fields"])
    return bool(part["type"] == "null")


class AvroSerializer(Serializer):
    name = "Avro"

    def __init__(self, settings: RegistryConfig, subject: str) -> None:
        self._registry = Registry(settings, subject)
        self._prefix = b""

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
        values: list[bytes | None] = [None] * len(events)
        for index in np.flatnonzero(labels.status == OK).tolist():
            try:
                values[index] = self._write(labels, optional, index)
            except ValueError as error:
                events.reject(index, self.refusal(error))
        out, spans[:] = join(values)
        return out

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
            record[key] = ("string", value.decode()) if syntax == "json" else ("double", unpack(value))
        stream = BytesIO()
        stream.write(self._prefix)
        fastavro.schemaless_writer(stream, _PARSED_LABEL_SCHEMA, record)
        return stream.getvalue()
