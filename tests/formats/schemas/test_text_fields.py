"""`input.text` in the formats of a Schema Registry."""

import json

import pytest

from stream_cluster.formats.blocks import join
from stream_cluster.formats.events import OK, REJECTED
from stream_cluster.text.documents import Document
from stream_cluster.text.embedder import load_embedder

AVRO = {"type": "record", "name": "E", "fields": [{"name": name, "type": "string"} for name in ("id", "body")]}
PROTOBUF = 'syntax = "proto3"; message E { string id = 1; string body = 2; }'


@pytest.mark.parametrize(
    ("format", "schema", "values"),
    [
        ("avro", (json.dumps(AVRO), None), [b"\x02a\x0ahello", b"\x02b\x00"]),
        ("protobuf", (PROTOBUF, "PROTOBUF"), [b"\0\x0a\x01a\x12\x05hello", b"\0\x0a\x01b"]),
    ],
)
async def test_a_text_is_embedded(registry, connect, format, schema, values):
    prefix, codec = registry.add(*schema), connect(format, text="body")
    block = join([prefix + value for value in values])
    await codec.prepare(*block)
    events = codec.decode(*block)
    await codec.embed(*block, events)
    assert events.status.tolist() == [OK, REJECTED]
    assert (events.rows[:1] == load_embedder().embed(["hello"])).all()
    assert list(codec.event_ids(*block, events)) == [Document("a", "hello")]
