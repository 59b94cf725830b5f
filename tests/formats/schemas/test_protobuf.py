"""Events are spelt out in Protobuf's wire format, so that nothing of the reader's is used to write them."""

import struct
from base64 import b64encode

import pytest
from google.protobuf import api_pb2

from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE
from stream_cluster.formats.labels.reader import LabelReader
from tests.support.formats.codecs import config_of, encode, fetch_and_decode, label

FIRST = b"\0"
EVENTS = """
syntax = "proto3";
import "confluent/meta.proto";
import "google/protobuf/wrappers.proto";
import "google/type/latlng.proto";
import "shop/plan.proto";
message Event {
  string id = 1;
  repeated float features = 2;
  int64 visits = 3 [(confluent.field_meta) = {doc: "This year's"}];
  optional double spent = 4;
  google.protobuf.DoubleValue score = 5;
  shop.Plan plan = 6;
  map<string, double> rates = 7;
  google.type.LatLng place = 8;
  repeated Event related = 9;
}
message Changes {
  repeated LabelsEntry labels = 1;
  message LabelsEntry { option map_entry = true; string key = 1; string value = 2; }
  message Envelope { Event before = 1; Event after = 2; }
}
"""
PLAN = 'syntax = "proto3"; package shop; enum Plan { FREE = 0; PAID = 1; }'


def nested(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def double(number, value):
    return bytes([number << 3 | 1]) + struct.pack("<d", value)


@pytest.fixture
def prefix(registry):
    return registry.add(EVENTS, "PROTOBUF", {"shop/plan.proto": registry.add(PLAN, "PROTOBUF")})


async def test_a_vector_and_damaged_neighbours(prefix, connect):
    body = nested(1, b"a1") + nested(2, struct.pack("<2f", 0.5, -2))
    damaged = [FIRST + body[:-1], b"", b"\2\x08" + body, b"\1" + body, b"\xff" * 99, FIRST + nested(1, b"\xff")]
    damaged.append(FIRST + nested(2, bytes(9)))  # Two floats, and a part of one.
    events = await fetch_and_decode(
        connect("protobuf", 2), *(prefix + value for value in [FIRST + body, b"\2\0" + body, *damaged])
    )
    assert (events.rows[:2].tolist(), events.id(1)) == ([[0.5, -2]] * 2, "a1")
    assert [rejection.kind for rejection in events.rejections.values()] == ["malformed"] * len(damaged)


async def test_a_plain_zero_is_present_and_an_unset_optional_is_missing(prefix, connect):
    codec = connect("protobuf", features=["visits", "spent", "score"], categorical=["plan"])
    spent, score = double(4, 0), nested(5, b"")
    events = await fetch_and_decode(codec, *(prefix + FIRST + body for body in (spent + score, spent, score)))
    assert (events.status.tolist(), events.rows[0, :3].tolist()) == ([OK, REJECTED, REJECTED], [0, 0, 0])
    assert "'score' is null" in events.rejections[1].message
    assert "'spent' is null" in events.rejections[2].message


async def test_a_nested_message_type_as_debeziums_envelope(prefix, connect):
    row = nested(7, nested(1, b"eur") + double(2, 1.25)) + nested(8, double(1, 59.5))
    codec, envelope = connect("protobuf", root="after", features=["rates.eur", "place.latitude"]), prefix + b"\4\2\2"
    events = await fetch_and_decode(codec, envelope + nested(2, row), envelope + nested(1, row))
    assert (events.status.tolist(), events.rows[0].tolist()) == ([OK, TOMBSTONE], [1.25, 59.5])


@pytest.mark.parametrize("sink", ["msgpack", "json", "avro"])
async def test_labels_include_the_whole_event(registry, prefix, connect, sink):
    output = {"format": sink, "include_event": True}
    codec = connect("protobuf", output=output, features=["visits"])
    events = await fetch_and_decode(codec, prefix + FIRST + nested(1, b"a") + b"\x18\5\x30\1" + nested(9, b""))
    empty = dict.fromkeys(["spent", "score", "place"]) | {"features": [], "rates": {}, "related": []}
    related = empty | {"id": "", "visits": 0, "plan": "FREE"}
    reader = LabelReader(config_of(output, schema_registry={"url": registry.url}))
    event = empty | {"id": "a", "visits": 5, "plan": "PAID", "related": [related]}
    assert await reader.read(encode(codec, events)[0]) == label("a", event=event)
    await reader.close()


async def test_a_compiled_schema_with_compiled_references(registry, connect):
    def add(file):
        references = {needed.name: add(needed) for needed in file.dependencies}
        return registry.add(b64encode(file.serialized_pb).decode(), "PROTOBUF", references)

    method = api_pb2.Method(name="get", request_streaming=True).SerializeToString()
    codec = connect("protobuf", features=["request_streaming", "response_streaming"], id="name")
    events = await fetch_and_decode(codec, add(api_pb2.DESCRIPTOR) + b"\2\2" + method)
    assert (events.rows.tolist(), events.id(0)) == ([[1, 0]], "get")


@pytest.mark.parametrize(
    ("text", "reference", "words"),
    [
        ('syntax = "proto3"; message A { Nothing a = 1; }', "b.proto", '"Nothing" is not defined'),
        ('syntax = "proto3"; import "c.proto"; message A {}', "b.proto", "c.proto"),
        ('syntax = "proto3"; message A {}', "../b.proto", "not a plain relative path"),
    ],
)
async def test_a_schema_that_does_not_compile_is_explained(registry, connect, text, reference, words):
    prefix = registry.add(text, "PROTOBUF", {reference: registry.add(PLAN, "PROTOBUF")})
    rejection = (await fetch_and_decode(connect("protobuf", 2), prefix + FIRST)).rejections[0]
    assert rejection.kind == "schema"
    assert words in rejection.message


async def test_an_index_does_not_count_the_items_that_a_closed_enum_lacks(registry, connect):
    text = 'syntax = "proto2"; enum E { A = 1; B = 2; } message M { repeated E tags = 1; optional double x = 2; }'
    value = registry.add(text, "PROTOBUF") + FIRST + nested(1, bytes([9, 1, 2])) + double(2, 0.5)
    events = await fetch_and_decode(connect("protobuf", id="tags.1", features=["x"]), value)
    assert events.id(0) == "B"


async def test_a_users_script_in_the_working_folder_is_not_run_with_protoc(prefix, connect, tmp_path, monkeypatch):
    (tmp_path / "random.py").write_text("raise SystemExit('a script of the same name')")
    monkeypatch.chdir(tmp_path)
    events = await fetch_and_decode(connect("protobuf", features=["spent"]), prefix + FIRST + double(4, 1.5))
    assert (events.rejections, events.rows.tolist()) == ({}, [[1.5]])
