"""Avro events: by a kernel, and by fastavro for what that passes on."""

import json
from decimal import Decimal
from io import BytesIO
from operator import itemgetter
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException

from stream_cluster.features.decimals import scaled
from stream_cluster.formats.avro.decoder import decode_block
from stream_cluster.formats.avro.labels import AvroSerializer
from stream_cluster.formats.avro.steps import COLUMNS, DECIMAL_TYPE, AvroSteps
from stream_cluster.formats.registry.client import Schema
from stream_cluster.formats.registry.schemas import Reader, SchemaDeserializer

__all__ = ["AvroDeserializer", "AvroSerializer"]

_CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_VARIABLE_SCALE = "io.debezium.data.VariableScaleDecimal"


class AvroDeserializer(SchemaDeserializer):
    name, _columns, _kernel = "Avro", COLUMNS, staticmethod(decode_block)

    async def _reader_for(self, schema: Schema, start: int, message: str | bytes | None) -> Reader:
        named: dict[str, Any] = {}
        try:
            for text in schema.references.values():
                fastavro.parse_schema(_load(text), named)
            if (event := _load(schema.text)) in ("bytes", {"type": "bytes"}):
                # Confluent's serializers write these without their length.
                return Reader(itemgetter(slice(start, None)), lambda builder, _: AvroSteps(builder, {}).of_event(None))
            # In a record, whose bytes are just its field's, even a union carries the types that it names.
            envelope = {"type": "record", "name": "_StreamClusterWrapper"}
            parsed: Any = fastavro.parse_schema(envelope | {"fields": [{"name": "event", "type": event}]}, named)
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

        return Reader(read, lambda builder, _: AvroSteps(builder, named).of_event(parsed["fields"][0]["type"]))


def _load(text: str) -> Any:
    """A schema whose dates, times and UUIDs stay the numbers and texts that they are stored as."""

    def plain(part: dict[str, Any]) -> dict[str, Any]:
        part.pop("default", None)  # Reading never uses one, and registries accept many that the library refuses.
        if part.pop("logicalType", None) == "decimal":
            part["logicalType"] = DECIMAL_TYPE
        elif part.get("connect.name") == _CONNECT_DECIMAL:
            part |= {"logicalType": DECIMAL_TYPE, "scale": int(part["connect.parameters"]["scale"])}
        elif _VARIABLE_SCALE in (
            part.get("name"),
            f"{part.get('namespace')}.{part.get('name')}",
            part.get("connect.name"),
        ):
            part["logicalType"] = DECIMAL_TYPE
        return part

    return json.loads(text, object_hook=plain)


def _read_decimal(stored: Any, schema: Any, _: object) -> Decimal:
    if isinstance(stored, dict):
        return scaled(stored["value"], stored["scale"])
    return scaled(stored, schema.get("scale", 0))


LOGICAL_READERS.update({f"{kind}-{DECIMAL_TYPE}": _read_decimal for kind in ("bytes", "fixed", "record")})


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
