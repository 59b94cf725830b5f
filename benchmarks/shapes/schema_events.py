"""Events in Avro and Protobuf."""

import json
from base64 import b64encode
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from benchmarks.shapes.case import Case, events, gatherer, struct, vector, vectors
from tests.support.registry import FakeRegistry


def schema_cases(registry: FakeRegistry) -> Iterator[Case]:
    yield avro_case(registry, events(vector, write=dict))
    yield protobuf_case(registry, events(vector, write=dict))


def avro_case(registry: FakeRegistry, events: list[dict[str, Any]]) -> Case:
    fields = [{"name": "id", "type": "string"}, {"name": "features", "type": {"type": "array", "items": "double"}}]
    schema = {"type": "record", "name": "Event", "fields": fields}
    prefix, parsed, event_type = (
        registry.add(json.dumps(schema)),
        fastavro.parse_schema(schema),
        struct(id=str, features=list),
    )

    def write(event: dict[str, Any]) -> bytes:
        fastavro.schemaless_writer(stream := BytesIO(), parsed, event)
        return prefix + stream.getvalue()

    def parse(value: bytes) -> Any:
        return event_type(**fastavro.schemaless_reader(BytesIO(value[5:]), parsed))

    source = {"format": "avro", "schema_registry": {"url": registry.url}}
    return Case("Avro", list(map(write, events)), parse, vectors, 16, source)


def protobuf_case(registry: FakeRegistry, events: list[dict[str, Any]]) -> Case:
    file = descriptor_pb2.FileDescriptorProto(name="event.proto", syntax="proto3")
    message = file.message_type.add(name="Event")
    message.field.add(name="id", number=1, type="TYPE_STRING", label="LABEL_OPTIONAL")
    message.field.add(name="features", number=2, type="TYPE_DOUBLE", label="LABEL_REPEATED")
    descriptor = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    event_type = message_factory.GetMessageClass(descriptor.message_types_by_name["Event"])
    prefix = registry.add(b64encode(file.SerializeToString()).decode(), "PROTOBUF") + b"\0"
    values = [prefix + event_type(**event).SerializeToString() for event in events]
    source = {"format": "protobuf", "schema_registry": {"url": registry.url}}
    gather = gatherer(lambda event: event.features[:])
    return Case("Protobuf", values, lambda value: event_type.FromString(value[6:]), gather, 16, source)
