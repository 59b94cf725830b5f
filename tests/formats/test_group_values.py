"""From an event's `input.group` to its row's last column and its label's `group`."""

import io
import json

import fastavro
import msgpack
import pytest

from stream_cluster.features.codes import code_of
from stream_cluster.formats import group_values
from tests.support.formats.codecs import codec_of, decode, encode, fetch_and_decode
from tests.support.formats.registry import fake_registry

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


async def test_an_avro_event_has_the_same_group():
    fields = [{"name": "site", "type": ["null", "string", "long"]}, {"name": "x", "type": "double"}]
    schema, sites, values = {"type": "record", "name": "Reading", "fields": fields}, ["a", 17], []
    async with fake_registry() as registry:
        for site in sites:
            fastavro.schemaless_writer(stream := io.BytesIO(), schema, {"site": site, "x": 2.0})
            values.append(registry.add(json.dumps(schema)) + stream.getvalue())
        codec = codec_of(format="avro", features=["x"], group="site", schema_registry={"url": registry.url})
        events = await fetch_and_decode(codec, *values)
        await codec.close()
    assert events.rows.tolist() == [[2, code_of("site", str(site))] for site in sites]
    assert [msgpack.unpackb(label)["group"] for label in encode(codec, events)] == sites
