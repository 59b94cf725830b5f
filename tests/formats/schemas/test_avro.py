import json
from decimal import Decimal
from io import BytesIO
from random import Random

import avro.io
import avro.schema
import fastavro
import msgpack
import pytest

from stream_cluster.errors import StreamClusterError
from stream_cluster.formats.blocks import join
from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE
from stream_cluster.formats.labels.reader import LabelReader
from tests.support.formats.codecs import config_of, encode, fetch_and_decode, label

UUID = "12345678-1234-5678-1234-567812345678"


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def writer(registry, schema, references=None, named=None):
    prefix, parsed = registry.add(json.dumps(schema), None, references), fastavro.parse_schema(schema, named)

    def write(event):
        stream = BytesIO()
        fastavro.schemaless_writer(stream, parsed, event)
        return prefix + stream.getvalue()

    return write


async def test_each_event_is_read_with_the_schema_that_wrote_it(registry, connect):
    old = writer(registry, record("E", id="string", a="float", b="int"))
    new = writer(registry, record("E", b=["null", "long"], note="string", a="double", id="long"))
    events = await fetch_and_decode(
        connect("avro", features=["a", "b"]),
        old({"id": "x", "a": 0.5, "b": 2}),
        new({"id": 9, "a": 0.1, "b": 2**40, "note": ""}),
        new({"id": 9, "a": 0.1, "b": None, "note": ""}),
    )
    assert events.rows.tolist() == [[0.5, 2], [0.1, 2**40], [0, 0]]
    assert (events.id(0), events.id(1), events.rejections[2].kind) == ("x", 9, "missing")


async def test_debezium_with_decimals_times_and_deletes(registry, connect):
    row = record(
        "Value",
        id={"type": "string", "logicalType": "uuid"},
        price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        at={"type": "long", "logicalType": "timestamp-millis"},
        weight=record("VariableScaleDecimal", scale="int", value="bytes"),
    )
    write = writer(registry, record("Envelope", before=["null", row], after=["null", "Value"]))
    value = {"id": UUID, "price": Decimal("-12.34"), "at": 2**62, "weight": {"scale": 1, "value": b"\5"}}
    values = write({"before": None, "after": value}), write({"before": value, "after": None})
    events = await fetch_and_decode(connect("avro", root="after", features=["price", "at"]), *values)
    assert (events.status.tolist(), events.rows[0].tolist(), events.id(0)) == ([OK, TOMBSTONE], [-12.34, 2**62], UUID)
    events = await fetch_and_decode(connect("avro", root="after", features=["weight"]), *values)
    assert events.rows[0].tolist() == [0.5]


async def test_references_and_a_union_of_event_types(registry, connect):
    point, visit, named = record("geo.Point", x="double"), record("shop.Visit", at="geo.Point"), {}
    inner = registry.add(json.dumps(point))
    outer = registry.add(json.dumps(visit), None, {"geo.Point": inner})
    fastavro.parse_schema([point, visit], named)
    prefix = registry.add('["geo.Point", "shop.Visit"]', None, {"shop.Visit": outer, "geo.Point": inner})
    events = await fetch_and_decode(connect("avro", features=["at.x"]), prefix + b"\2" + bytes(6) + b"\xf8\x3f")
    assert events.rows.tolist() == [[1.5]]


async def test_damaged_events_are_rejected_one_by_one(registry, connect):
    write = writer(registry, record("E", id="string", features={"type": "array", "items": "float"}, next=["null", "E"]))
    good, random = write({"id": "a", "features": [1, 2], "next": None}), Random(0)
    deep = good[:5] + b"\0\0\2" * 100_000
    noise = [good[:5] + random.randbytes(random.randrange(20)) for _ in range(2000)]
    events = await fetch_and_decode(connect("avro", 2), good[:-3], good + b"\0", deep, *noise, good)
    assert events.status.tolist() == [REJECTED] * 2003 + [OK]
    for index, words in enumerate(["cut short", "1 trailing bytes", "limit of 32"]):
        assert words in events.rejections[index].message


async def test_a_decimal_of_endless_digits_is_refused(registry, connect):
    prefix = registry.add(json.dumps(record("E", a={"type": "bytes", "logicalType": "decimal", "precision": 9})))
    events = await fetch_and_decode(
        connect("avro", features=["a"]), prefix + b"\2\7", prefix + b"\x80\x10" + bytes(1024)
    )
    assert events.rows[0].tolist() == [7]
    assert "limit of 512 bytes" in events.rejections[1].message


@pytest.mark.parametrize("items", ["null", record("Nothing", a="null"), {"type": "null"}])
async def test_a_few_bytes_cannot_claim_billions_of_items(registry, connect, items):
    prefix = registry.add(json.dumps(record("E", a=["null", {"type": "array", "items": items}])))
    events = await fetch_and_decode(connect("avro", 2), prefix + b"\2\x80\x80\1\0")
    assert "items hold nothing" in events.rejections[0].message


@pytest.mark.parametrize("sink", ["msgpack", "json", "avro"])
async def test_labels_include_the_event(registry, connect, sink):
    output, event = {"format": sink, "include_event": True}, {"id": "a", "x": 1.5}
    codec = connect("avro", output=output, features=["x"])
    events = await fetch_and_decode(codec, writer(registry, record("E", id="string", x="double"))(event))
    reader = LabelReader(config_of(output, schema_registry={"url": registry.url}))
    assert await reader.read(encode(codec, events)[0]) == label("a", event=event)
    await reader.close()


@pytest.mark.parametrize("source", ["msgpack", "json"])
async def test_apaches_own_library_reads_the_labels(registry, connect, source):
    write = msgpack.packb if source == "msgpack" else lambda event: json.dumps(event).encode()
    codec, ids = connect(source, 1, {"format": "avro"}), ["é", -5, 0.5, True, None, [1], 2**63]
    for _ in range(2):
        events = await fetch_and_decode(codec, *(write({"id": id, "features": [1]}) for id in ids))
    written = encode(codec, events, probability=[0.75] * len(ids))
    assert [request.path for request in registry.requests] == ["/subjects/events.clusters.labels-value/versions"]
    reader = avro.io.DatumReader(avro.schema.parse(registry.schemas[0]["schema"]))
    for index, id in enumerate(ids[:5]):
        assert written[index][:5] == b"\0\0\0\0\1"
        found = reader.read(avro.io.BinaryDecoder(BytesIO(written[index][5:])))
        unset = dict.fromkeys(["event", "name", "score", "why", "group"])
        assert repr(found) == repr(label(id, index, probability=0.75, **unset))
    assert (written[5:], list(events.rejections)) == ([None, None], [5, 6])


async def test_a_subject_that_holds_another_schema_is_fatal(registry, connect):
    registry.failure = 409
    with pytest.raises(StreamClusterError, match=r"output\.topic"):
        await connect("msgpack", 1, {"format": "avro"}).prepare(*join([]))
