import json
import math

import msgpack
import pytest

from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.samples.survey import survey
from tests.support.formats.codecs import config_of

ROW = {"id": 1, "age": 30, "income": 1.5, "city": "x"}


def as_json(event):
    return json.dumps(event).encode()


async def test_the_commonest_length_among_readable_events_wins():
    events = [[1], [1, 2], [3, 4], [], *[[1, 2, math.nan]] * 5]
    found = await survey(config_of(), [*map(msgpack.packb, events), None, b""])
    assert found.features == FeatureSpec(2, vector_field="features")
    assert (found.decoded, found.tombstones, found.diagnosis) == (2, 1, None)
    assert list(found.rejections) == [0, 3, 4, 5, 6, 7, 8, 10]
    assert "length of 1, not 2" in found.rejections[0].message


async def test_a_length_in_the_config_is_not_outvoted():
    found = await survey(config_of(dimensions=1), list(map(msgpack.packb, [[1], [1, 2], [3, 4]])))
    assert (found.features.numeric, found.decoded) == (1, 1)


async def test_a_binary_vectors_length_follows_from_its_dtype():
    assert (await survey(config_of(dtype="float32"), [msgpack.packb(bytes(12))])).features.numeric == 3


@pytest.mark.parametrize("values", [[], [None, None]])
async def test_with_no_events_there_is_nothing_to_diagnose(values):
    found = await survey(config_of(), values)
    assert (found.features, found.tombstones, found.diagnosis) == (None, len(values), None)


@pytest.mark.parametrize(
    ("source", "value", "words"),
    [
        ({}, as_json({"features": [1]}), 'these look like JSON: set input.format = "json"'),
        ({"format": "json"}, msgpack.packb({"features": [1]}), 'input.format = "msgpack"'),
        ({}, b"\0\0\0\0\1\4ab", "Avro or Protobuf"),
        ({"format": "json"}, b"\0\0\0\0\1[1]", "input.schema_registry.url"),
        ({}, msgpack.packb({"features": bytes(8)}), "input.dtype"),
        ({}, msgpack.packb({"doc": {"embedding": [0.5, 1]}}), 'input.features = "doc.embedding"'),
        ({}, msgpack.packb(ROW), 'input.features = ["age", "income"]'),
        ({"features": ["Age"], "missing": "mean"}, msgpack.packb(ROW), "did you mean age?"),
        ({"features": ["age", "incme"]}, msgpack.packb(ROW), "did you mean income?"),
        ({"features": ["age", "incme"], "missing": "mean"}, msgpack.packb(ROW), "did you mean income?"),
        ({"features": ["age"], "categorical": ["cty"]}, msgpack.packb(ROW), "did you mean city?"),
        ({"features": ["age"]}, msgpack.packb({"sqlType": ROW, "data": [ROW]}), 'input.root = "data.0", if'),
        ({}, msgpack.packb({"usage": {"tokens": 5}, "data": [{"v": [1.5]}]}), 'input.features = "data.0.v"'),
        ({"features": ["age"]}, msgpack.packb({"payload": {"before": ROW, "after": ROW}}), 'root = "payload.after"'),
        ({}, msgpack.packb({"before": None, "after": ROW}), 'Debezium\'s events: set input.root = "after"'),
        ({"features": ["age"], "root": "payload.after"}, msgpack.packb({"after": ROW}), "input.root"),
        ({}, msgpack.packb([0] * 4097), "limit of 4,096"),
        ({"dimensions": 3}, msgpack.packb([1, 2]), "length of 2, not 3"),
    ],
    ids=lambda value: repr(value)[:40],
)
async def test_the_likely_cause_is_named(source, value, words):
    found = await survey(config_of(**source), [b"\xc1", value, None, value])
    assert (found.features, found.decoded, len(found.rejections)) == (None, 0, 3)
    assert words in found.diagnosis


@pytest.mark.parametrize(
    ("namings", "names"),
    [
        ([["age", "income"], None], ("age", "income")),
        ([["age", "income"], ["income", "age"]], None),
        ([["age"], ["age", "age"], [1, 2], "ab"], None),
    ],
)
async def test_a_vector_takes_the_names_that_its_events_agree_on(namings, names):
    values = [msgpack.packb({"features": [1, 2], "feature_names": each}) for each in namings]
    assert (await survey(config_of(), values)).features.names == names
