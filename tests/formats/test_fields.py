"""`output.fields`: each format writes what Python gives."""

import json

import numpy as np
import pytest

from stream_cluster import fit
from stream_cluster.formats.blocks import join
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.labels.reader import LabelReader
from tests.support.formats.codecs import config_of
from tests.support.watching import customers, successor

ODD = '=1+1 <img onerror="x"> \\ é\n' + "long " * 30


async def written_by(model, given, config):
    codec, reader = Codec(config, model.features.under(config.input)), LabelReader(config)
    block = join([None, *(json.dumps(event).encode() for event in given)])
    await codec.prepare(*block)
    events = codec.decode(*block)
    zeros = np.zeros(len(events), np.int64)
    data, spans = codec.encode(events, model.label(events.rows, config.output.fields), 1, zeros, zeros)
    values = [data[start:end].tobytes() for start, end in spans[1:]]
    written = [await reader.read(value) for value in values]
    await codec.close()
    await reader.close()
    return written


@pytest.mark.parametrize("fields", [["why", "score", "name"], ["score"], ["why"]], ids=str)
@pytest.mark.parametrize("sink", ["msgpack", "json", "avro"])
async def test_labels_hold_the_fields_that_were_asked_for(registry, sink, fields):
    model = successor(fit(customers(free=ODD, spend="spent €"), k=2, missing="mean"), names=((1, ODD),))
    given = [*customers(free=ODD, spend="spent €"), {"spent €": None, "plan": "pro", "joined": "2024-06-01T10:00:00Z"}]
    given += [{"spent €": 1e300, "plan": "new", "joined": 1e300}]
    source = {"features": ["spent €", "joined"], "categorical": ["plan"], "missing": "mean"}
    if sink == "avro":
        source["schema_registry"] = {"url": registry.url}
    config = config_of({"format": sink, "fields": fields}, format="json", **source)
    written = await written_by(model, given, config)

    expected = model.predict(given, fields)
    assert {tuple(label)[7:] for label in written} == {tuple(sorted(fields))}
    for field in fields:
        assert [label[field] for label in written] == list(getattr(expected, field))


async def test_avro_labels_hold_a_group_of_any_type_and_its_own_models_reasons(registry):
    values = ["é" * 70, -(2**63), 64, True]
    given = [
        event | {"shop": values[row // 2 % 4], "spend": event["spend"] + row // 2 % 4}
        for row, event in enumerate(customers())
    ]
    model = fit([{"shop": event["shop"], "spend": event["spend"]} for event in given], k=2, group="shop")
    source = {"features": ["spend"], "group": "shop", "schema_registry": {"url": registry.url}}
    written = await written_by(model, given, config_of({"format": "avro", "fields": ["why"]}, format="json", **source))
    assert repr([label["group"] for label in written]) == repr([event["shop"] for event in given])
    for label, event in zip(written[:8], given, strict=False):
        assert [label["why"]] == model.group(event["shop"]).predict([event], ["why"]).why
