"""Avro and Protobuf as plain Python writes and reads them.

Fields go from a name to a type: a name such as "double", with "?" if it is nullable; a list of one, for an array; or
more fields. A parser reads every schema that has had a writer so far.
"""

import json
from base64 import b64encode
from collections.abc import Callable
from decimal import Decimal
from io import BytesIO
from operator import attrgetter
from typing import Any

import fastavro
import msgspec
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from benchmarks.shapes.case import gatherer
from tests.support.formats.registry import FakeRegistry

Fields = dict[str, Any]
Write = Callable[[dict[str, Any]], bytes]
PLANS = ["FREE", "BASIC", "PREMIUM"]


class Record(msgspec.Struct, gc=False):
    id: str
    fields: dict[str, Any]


class Avro:
    name = "Avro"
    category_getters = (lambda event: event.fields["country"], lambda event: event.fields["plan"])

    def __init__(self, registry: FakeRegistry) -> None:
        self.registry, self._schemas = registry, {}

    def writer(self, fields: Fields) -> Write:
        schema = self._type("Event", fields)
        prefix = self.registry.add(json.dumps(schema))
        parsed = self._schemas[prefix] = fastavro.parse_schema(schema)

        def write(event: dict[str, Any]) -> bytes:
            fastavro.schemaless_writer(stream := BytesIO(), parsed, event)
            return prefix + stream.getvalue()

        return write

    def parser(self, root: str | None = None) -> Callable[[bytes], Any]:
        def parse(value: bytes) -> Record:
            event = fastavro.schemaless_reader(BytesIO(value[5:]), self._schemas[value[:5]])
            event = event[root] if root else event
            return Record(event["id"], event)

        return parse

    def gatherer(self, names: list[str], under: str | None = None, *, of_decimals: bool = False) -> Callable:
        if len(names) == 1:
            return gatherer(lambda event: event.fields[names[0]])
        if under:
            return gatherer(lambda event: [value or 0.0 for value in map(event.fields[under].get, names)])
        return gatherer(lambda event: map(event.fields.get, names))

    def _type(self, name: str, kind: Any) -> Any:
        if isinstance(kind, dict):
            fields = [{"name": key, "type": self._type(key.title(), inner)} for key, inner in kind.items()]
            return {"type": "record", "name": name, "fields": fields}
        if isinstance(kind, list):
            return {"type": "array", "items": kind[0]}
        special = {
            "decimal": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
            "date": {"type": "int", "connect.name": "io.debezium.time.Date"},
            "plan": {"type": "enum", "name": name, "symbols": PLANS},
        }
        return ["null", kind[:-1]] if kind.endswith("?") else special.get(kind, kind)


class Protobuf:
    name = "Protobuf"
    category_getters = (attrgetter("country"), lambda event: PLANS[event.plan])

    def __init__(self, registry: FakeRegistry) -> None:
        self.registry, self._parsers = registry, {}

    def writer(self, fields: Fields) -> Write:
        file = descriptor_pb2.FileDescriptorProto(name="event.proto", syntax="proto3")
        self._declare(file, "Event", fields)
        self._declare(file, "VariableScaleDecimal", {"scale": "int32", "value": "bytes"})
        file.enum_type.add(name="Plan", value=[{"name": name, "number": at} for at, name in enumerate(PLANS)])
        descriptor = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
        event_type = message_factory.GetMessageClass(descriptor.message_types_by_name["Event"])
        prefix = self.registry.add(b64encode(file.SerializeToString()).decode(), "PROTOBUF") + b"\0"
        self._parsers[prefix] = event_type.FromString

        def stored(value: Any) -> Any:
            is_decimal = isinstance(value, Decimal)
            return {"scale": 2, "value": int(100 * value).to_bytes(2, signed=True)} if is_decimal else value

        return lambda event: prefix + event_type(**{key: stored(of) for key, of in event.items()}).SerializeToString()

    def parser(self, root: str | None = None) -> Callable[[bytes], Any]:
        parsers = self._parsers
        if root:
            return lambda value: getattr(parsers[value[:6]](value[6:]), root)
        return lambda value: parsers[value[:6]](value[6:])

    def gatherer(self, names: list[str], under: str | None = None, *, of_decimals: bool = False) -> Callable:
        get = attrgetter(*names)
        if len(names) == 1:
            return lambda events: np.array([get(event)[:] for event in events])
        if of_decimals:
            unscaled = gatherer(lambda event: [int.from_bytes(each.value, signed=True) for each in get(event)])
            return lambda events: unscaled(events) / 100
        return gatherer((lambda event: get(getattr(event, under))) if under else get)

    def _declare(self, file: descriptor_pb2.FileDescriptorProto, name: str, fields: Fields) -> None:
        message = file.message_type.add(name=name)
        for number, (key, kind) in enumerate(fields.items(), 1):
            field = message.field.add(name=key, number=number)
            if isinstance(kind, dict):
                self._declare(file, key.title(), kind)
                field.type, field.type_name = field.TYPE_MESSAGE, f".{key.title()}"
            elif kind == "decimal":
                field.type, field.type_name = field.TYPE_MESSAGE, ".VariableScaleDecimal"
            elif kind == "plan":
                field.type, field.type_name = field.TYPE_ENUM, ".Plan"
            else:
                scalar = kind[0] if isinstance(kind, list) else kind.rstrip("?")
                scalar = {"long": "int64", "date": "int32", "boolean": "bool"}.get(scalar, scalar)
                field.type = field.Type.Value(f"TYPE_{scalar.upper()}")
                field.label = field.LABEL_REPEATED if isinstance(kind, list) else field.LABEL_OPTIONAL
                if kind[-1] == "?":
                    field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
                    message.oneof_decl.add(name=f"_{key}")
