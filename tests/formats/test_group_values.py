"""From an event's `input.group` to its row's last column and its label's `group`."""

import io
import json
import struct

import fastavro
import msgpack
import pytest

from stream_cluster.formats.labels import group_values
from stream_cluster.formats.labels.reader import LabelReader
from tests.support.formats.codecs import codec_of, config_of, decode, encode, fetch_and_decode

WRITE = {"msgpack": msgpack.packb, "json": lambda event: json.dumps(event).encode()}
READ = {"msgpack": msgpack.unpackb, "json": json.loads}


@pytest.mark.parametrize("labels", READ)
@pytest.mark.parametrize("events", WRITE)
def test_a_label_has_its_events_group_as_it_was_given(events, labels):
    codec = codec_of(None, {"format": labels}, format=events, features=["x"], group="at.site", missing="mean")
    sites = ["a", 17, 'é"\n', True, None, "x" * 500, "a"]
    given = [*({"x": 1, "at": {"site": site}} for site in sites), {"at": {"site": "a"}}, {"x": 1, "at": {"site": []}}]
    decoded = decode(codec, *map(WRITE[events], given), None)
    assert [rejection.kind for rejection in decoded.rejections.values()] == ["missing", "wrong_type"]
    assert repr([READ[labels](label)["group"] for label in encode(codec, decoded) if label]) == repr(sites)


def test_the_values_stay_right_when_there_are_more_than_are_kept(monkeypatch):
    monkeypatch.setattr(group_values, "MAX_GROUPS", 2)
    codec = codec_of(features=["x"], group="id")
    for first in range(0, 60, 3):
        values = [0, *range(first, first + 5)]
        labels = encode(codec, decode(codec, *(msgpack.packb({"x": 1, "id": value}) for value in values)))
        assert [(label["id"], label["group"]) for label in map(msgpack.unpackb, labels)] == [(v, v) for v in values]


async def groups_of(registry, connect, format, values, sink):
    """The events' rows, and the `group` of each label as a reader of `sink` finds it."""
    codec = connect(format, output={"format": sink}, features=["x"], group="site")
    events = await fetch_and_decode(codec, *values)
    reader = LabelReader(config_of({"format": sink}, schema_registry={"url": registry.url}))
    groups = [(await reader.read(label))["group"] for label in encode(codec, events)]
    await reader.close()
    return events.rows.tolist(), groups


@pytest.mark.parametrize("sink", ["msgpack", "json", "avro"])
async def test_an_avro_event_has_the_same_group(registry, connect, sink):
    fields = [{"name": "site", "type": ["null", "string", "long", "boolean"]}, {"name": "x", "type": "double"}]
    schema, sites, values = {"type": "record", "name": "Reading", "fields": fields}, ["é", 17, True, "é"], []
    for site in sites:
        fastavro.schemaless_writer(stream := io.BytesIO(), schema, {"site": site, "x": 2.0})
        values.append(registry.add(json.dumps(schema)) + stream.getvalue())
    assert await groups_of(registry, connect, "avro", values, sink) == (rows_of(sites), sites)


@pytest.mark.parametrize(
    ("kind", "fields", "sites"),
    [
        ("string", [b"\n\1a", b"\n\2bc"], ["a", "bc"]),
        ("sint64", [b"\x08\3", b""], [-2, 0]),
        ("Site", [b"\x08\1", b""], ["ROOF", "YARD"]),
    ],
)
async def test_a_protobuf_event_has_the_same_group(registry, connect, kind, fields, sites):
    schema = f'syntax = "proto3"; message R {{ {kind} site = 1; double x = 2; }} enum Site {{ YARD = 0; ROOF = 1; }}'
    values = [registry.add(schema, "PROTOBUF") + b"\0" + field + b"\x11" + struct.pack("<d", 2) for field in fields]
    assert await groups_of(registry, connect, "protobuf", values, "avro") == (rows_of(sites), sites)


def rows_of(sites):
    events = (msgpack.packb({"x": 2, "site": site}) for site in sites)
    return decode(codec_of(features=["x"], group="site"), *events).rows.tolist()
