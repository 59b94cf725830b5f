import json

import msgpack
import numpy as np
import pytest

from stream_cluster.errors import UsageError
from stream_cluster.features.codes import code_of
from stream_cluster.formats.event_writer import encode_events
from tests.support.formats.codecs import codec_of, config_of, decode

ROWS = np.array([[1.5, -2], [np.nan, 1024]])


@pytest.mark.parametrize(
    "source",
    [
        {},
        {"format": "json", "root": "payload.after", "features": "a.b", "id": "a.key"},
        {"dtype": "float16"},
        {"features": ["x", "x.1"]},
        {"features": ["u.v.w", "u.x"], "format": "json"},
    ],
    ids=str,
)
def test_the_codec_reads_back_what_is_written(source):
    source = source | {"missing": "mean", "categorical": ["u.kind"]}
    values = encode_events(config_of(**source).input, ["a", 2], ROWS, {"u.kind": ["red", None]})
    events = decode(codec_of(2, **source), *values)
    np.testing.assert_array_equal(events.rows[:, :2], ROWS)
    np.testing.assert_array_equal(events.rows[:, 2], [code_of("u.kind", "red"), np.nan])
    assert (events.id(0), events.id(1), events.parsed) == ("a", 2, {})


def test_events_have_the_documented_shape():
    plain = encode_events(config_of().input, np.arange(2), ROWS)
    assert msgpack.unpackb(plain[1]) == {"id": 1, "features": [None, 1024]}
    named = encode_events(config_of(format="json", root="r", features=["u.a", "b"]).input, range(2), ROWS)
    assert json.loads(named[0]) == {"r": {"id": 0, "u": {"a": 1.5}, "b": -2}}


@pytest.mark.parametrize("title", ["b", 'size (")', "two\nlines", "a\\b", "", "field0", "é"])
@pytest.mark.parametrize(("format", "parse"), [("msgpack", msgpack.unpackb), ("json", json.loads)])
def test_a_column_is_repeated_under_any_title(title, format, parse):
    values = encode_events(config_of(format=format).input, [1, 2], ROWS, titles={title: 0})
    assert list(map(parse, values)) == [
        {"id": 1, "features": [1.5, -2], title: 1.5},
        {"id": 2, "features": [None, 1024], title: None},
    ]


def test_formats_with_a_schema_are_refused():
    source = config_of(format="avro", schema_registry={"url": "http://127.0.0.1:1"}).input
    with pytest.raises(UsageError, match="msgpack or JSON"):
        encode_events(source, [1, 2], ROWS)
