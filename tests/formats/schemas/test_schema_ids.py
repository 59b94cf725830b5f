"""Which schema an event is read with: contexts, references, and ids in headers."""

import json
from random import Random
from types import SimpleNamespace
from uuid import UUID

import pytest

from stream_cluster.config import Config
from stream_cluster.errors import StreamClusterError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE, unpack
from stream_cluster.formats.labels.reader import LabelReader
from stream_cluster.formats.registry import wire
from stream_cluster.formats.samples.survey import survey
from stream_cluster.kafka.records.columns import Column, pack_headers
from stream_cluster.worker.event_values import event_values
from tests.support.formats.codecs import config_of, fetch_and_decode

ONE_TWO = b"\2\4"
XY = {"features": ["x", "y"]}
MESSAGES = 'syntax = "proto3"; message A { int32 x = 1; int32 y = 2; } message B { int32 y = 1; int32 x = 2; }'


def record(*names, name="Point"):
    return json.dumps({"type": "record", "name": name, "fields": [{"name": each, "type": "int"} for each in names]})


def guid_header(prefix, indexes=b""):
    return b"__value_schema_id", b"\1" + UUID(int=int.from_bytes(prefix)).bytes + indexes


def with_headers(format, *events):
    records = SimpleNamespace(
        values=Column.of([value for value, *_ in events]),
        headers=Column.of([pack_headers(headers) for _, *headers in events]),
        may_have_headers=True,
    )
    return event_values(config_of(format=format, schema_registry={"url": "http://unused"}).input, records).items()


def test_a_prefix_holds_just_the_headers_that_tell_of_the_schema():
    random, names = Random(0), [*wire.HEADERS, b"", b"trace", b"__value_schema_iD", b"apicurio.value.globalId2"]

    def some_bytes():
        return random.choice([None, b"", random.randbytes(5), random.randbytes(300)])

    events = [(some_bytes(), *((name, some_bytes()) for name in random.choices(names, k=at % 5))) for at in range(500)]
    for (value, *headers), given in zip(events, with_headers("avro", *events), strict=True):
        telling = {name: each for name, each in headers if name in wire.HEADERS and each is not None}
        if value is None or not any(map(wire.HEADERS.get, telling)):
            assert given == value
        else:
            prefix = wire.prefix_in(given)
            assert (unpack(prefix[wire.HEADERS_AT :]), given[len(prefix) :]) == (telling, value)


async def test_an_id_is_looked_up_under_the_topics_subject(registry, connect):
    prefix = registry.add(record("y", "x"))
    registry.by_subject["events-value"] = {"schema": record("x", "y")}
    assert (await fetch_and_decode(connect("avro", **XY), prefix + ONE_TWO)).rows.tolist() == [[1, 2]]


async def test_only_a_subject_without_a_context_may_be_left_out(registry, connect):
    value = registry.add(record("x", "y")) + ONE_TWO
    registry.by_subject = {"events-value": None, ":.eu:events-value": None}
    assert (await fetch_and_decode(connect("avro", **XY), value)).status.tolist() == [OK]
    in_context = connect("avro", registry_options={"subject": ":.eu:events-value"}, **XY)
    assert (await fetch_and_decode(in_context, value)).status.tolist() == [REJECTED]


async def test_a_reference_is_in_its_schemas_context_and_may_be_deleted(registry, connect):
    prefix = registry.add('"Point"', references={"Point": registry.add(record("y", "x"))})
    registry.schemas[-1]["subject"] = ":.eu:events-value"
    registry.by_subject[":.eu:by/Point"] = {"schema": record("x", "y")}
    assert (await fetch_and_decode(connect("avro", **XY), prefix + ONE_TWO)).rows.tolist() == [[1, 2]]
    assert registry.requests[-1].query["deleted"] == "true"


async def test_headers_and_prefixes_mix_and_each_schema_is_fetched_once(registry, connect):
    xy, yx = registry.add(record("x", "y")), registry.add(record("y", "x"))
    values = with_headers(
        "avro",
        *[(ONE_TWO, (b"trace", bytes([at])), guid_header(yx)) for at in range(3)],
        (ONE_TWO, guid_header(yx), (b"__value_schema_id", xy)),
        (xy + ONE_TWO, (b"__key_schema_id", yx)),
        (None, guid_header(xy)),
        (ONE_TWO, (b"__value_schema_id", b"\1short")),
        (ONE_TWO, (b"apicurio.value.globalId", (1).to_bytes(8))),
    )
    events = await fetch_and_decode(connect("avro", **XY), *values)
    assert events.status.tolist() == [OK] * 5 + [TOMBSTONE, REJECTED, REJECTED]
    assert events.rows[:5].tolist() == [[2, 1]] * 3 + [[1, 2]] * 2
    assert "/apis/ccompat" in events.rejections[7].message
    assert len(registry.requests) == 3
    assert (await survey(config_of(format="avro", schema_registry={"url": registry.url}, **XY), values)).decoded == 5


async def test_a_header_names_the_protobuf_message(registry, connect):
    prefix, body = registry.add(MESSAGES, "PROTOBUF"), b"\x08\1\x10\2"
    apicurio = (b"apicurio.value.contentId", (1).to_bytes(8)), (b"apicurio.protobuf.type", b"B")
    values = with_headers(
        "protobuf",
        *((body, guid_header(prefix, b"\0")), (body, guid_header(prefix, b"\2\2"))),
        *((body, *apicurio), (b"", guid_header(prefix))),
    )
    events = await fetch_and_decode(connect("protobuf", **XY), *values)
    assert (events.rejections, events.rows.tolist()) == ({}, [[1, 2], [2, 1], [2, 1], [0, 0]])


async def test_other_registries_prefixes_are_named(registry, connect):
    events = await fetch_and_decode(connect("avro", **XY), (7).to_bytes(9) + ONE_TWO, b"\3\0" + bytes(16) + ONE_TWO)
    assert "Apicurio's 8-byte id" in events.rejections[0].message
    assert "AWS Glue" in events.rejections[1].message
    assert "AWS Glue" in (await survey(config_of(), [b"\3\5" + bytes(30)])).diagnosis


async def test_a_denied_id_is_a_rejection_while_the_credentials_have_access(registry, connect):
    good, unknown = registry.add(record("x", "y")) + ONE_TWO, (99).to_bytes(5) + ONE_TWO
    registry.denies_unknown = True
    assert (await fetch_and_decode(connect("avro", **XY), unknown, good)).status.tolist() == [REJECTED, OK]
    with pytest.raises(StreamClusterError, match="denies"):
        await fetch_and_decode(connect("avro", **XY), unknown)
    registry.latest = registry.schemas[0]
    assert "does not have schema 99" in (await fetch_and_decode(connect("avro", **XY), unknown)).rejections[0].message


async def test_a_mounted_token_is_read_again(registry, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAM_CLUSTER_SECRETS_DIR", str(tmp_path))
    (token := tmp_path / "input.schema_registry.token").write_text("first\n")
    settings = ["topic=events", "format=avro", "features=x,y", f"schema_registry.url={registry.url}"]
    config = Config.load(None, [f"input.{setting}" for setting in settings])
    codec = Codec(config, FeatureSpec.of_input(config.input, None))
    for change in (lambda: None, lambda: token.write_text("renewed\n"), token.unlink):
        change()
        await fetch_and_decode(codec, registry.add(record("x", "y")) + ONE_TWO)
    await codec.close()
    assert [each.headers["Authorization"] for each in registry.requests] == ["Bearer first", *["Bearer renewed"] * 2]
    assert "renewed" not in repr(config) + config.input.schema_registry.model_dump_json()


async def test_labels_are_read_under_their_own_subject(registry):
    prefix = registry.add(record("cluster", "model"))
    registry.by_subject[":.eu:events-value"] = {"schema": record("model", "cluster")}
    settings = {"url": registry.url, "subject": ":.eu:events-value"}
    reader = LabelReader(config_of({"format": "avro"}, schema_registry=settings))
    assert await reader.read(prefix + ONE_TWO) == {"cluster": 1, "model": 2}
    await reader.close()
