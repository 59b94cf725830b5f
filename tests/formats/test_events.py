"""What an event may look like, and what is said of one that is wrong. Most cases run in msgpack and in JSON."""

import base64
import json
import math
import tracemalloc

import msgpack
import numpy as np
import pytest

from stream_cluster.features.codes import bucket_of, code_of
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE
from tests.support.formats.codecs import codec_of, config_of, decode

NAN = math.nan
GOOD = {"id": "good", "features": [1.5, 2]}


@pytest.fixture(params=["msgpack", "json"])
def read(request):
    write = msgpack.packb if request.param == "msgpack" else lambda event: json.dumps(event).encode()

    def read(*events, length=2, **source):
        return decode(codec_of(length, format=request.param, **source), *map(write, events))

    return read


def nested(depth, inner=1):
    return inner if depth == 0 else [nested(depth - 1, inner)]


def test_a_vector_in_a_map_or_bare(read):
    events = read({"x": {"y": [1]}, "features": [0.1, -2], "id": 7}, [1.7e9 + 0.25, 2**64 - 1], {"features": [0, 0]})
    assert events.rows.tolist() == [[0.1, -2], [1.7e9 + 0.25, 2.0**64], [0, 0]]
    assert [events.id(index) for index in range(3)] == [7, None, None]
    assert not events.parsed


def test_named_fields_may_be_nested_dotted_booleans_or_text(read):
    events = read(
        {"u": {"age": 41, "key": "k"}, "vip": True, "sum": "12.50"},
        {"sum": "-1e3", "vip": False, "u.age": 0.5},
        features=["u.age", "vip", "sum"],
        id="u.key",
    )
    assert events.rows.tolist() == [[41, 1, 12.5], [0.5, 0, -1000]]
    assert (events.id(0), events.id(1), events.parsed) == ("k", None, {})


def test_a_field_and_another_that_extends_its_name(read):
    assert read({"x": 1, "x.1": 2}, features=["x", "x.1"]).rows.tolist() == [[1, 2]]


def test_as_many_named_fields_as_the_limit_allows(read):
    names = [f"sensor_value_{index:04}_normalised" for index in range(4096)]
    events = read({name: index for index, name in reversed(list(enumerate(names)))}, features=names)
    assert (events.rows[0].tolist(), events.parsed) == (list(range(4096)), {})


def test_the_model_gives_the_order_and_the_config_the_shape():
    from_file = FeatureSpec(2, names=("b", "a"))
    named = decode(Codec(config_of(features=["a", "b"]), from_file), msgpack.packb({"a": 1, "b": 2}))
    vector = decode(Codec(config_of(), from_file), msgpack.packb({"features": [1, 2]}))
    unnamed = decode(Codec(config_of(features=["b", "a"]), FeatureSpec(2)), msgpack.packb({"a": 1, "b": 2}))
    assert [events.rows.tolist() for events in (named, vector, unnamed)] == [[[2, 1]], [[1, 2]], [[2, 1]]]


def test_debezium_creates_and_deletes(read):
    row = {"id": 5, "a": 1, "b": 2}
    events = read(
        {"schema": {"type": "struct"}, "payload": {"before": None, "after": row, "op": "c"}},
        {"schema": {"type": "struct"}, "payload": {"before": row, "after": None, "op": "d"}},
        {"schema": None, "payload": None},
        {"payload": {"op": "t"}},
        root="payload.after",
        features=["a", "b"],
    )
    assert events.status.tolist() == [OK, TOMBSTONE, TOMBSTONE, REJECTED]
    assert events.rows.tolist() == [[1, 2], [0, 0], [0, 0], [0, 0]]
    assert events.id(0) == 5
    assert "'payload.after' (input.root)" in events.rejections[3].message


@pytest.mark.parametrize("price", ["B9A=", "AeJA"])
def test_a_base64_decimal_names_the_connectors_setting(read, price):
    assert "decimal.handling.mode" in read({"price": price}, features=["price"]).rejections[0].message


def test_missing_features_become_nan_when_they_are_to_be_filled(read):
    named = read({"a": None, "b": {"c": 2}}, {"a": NAN}, {"a": "NaN", "b": None}, features=["a", "b.c"], missing="mean")
    np.testing.assert_array_equal(named.rows, [[NAN, 2], [0, 0], [0, 0]])
    assert ["none of the features" in rejection.message for rejection in named.rejections.values()] == [True] * 2
    vector = read([None, 1], [2, NAN], [1, math.inf], {"id": 1}, missing="mean")
    np.testing.assert_array_equal(vector.rows, [[NAN, 1], [2, NAN], [0, 0], [0, 0]])
    assert vector.status.tolist() == [OK, OK, REJECTED, REJECTED]


def test_a_category_is_the_code_of_its_text(read):
    values, cells = ["red", "é", 7, -12, 7.0, 0.5, True, 2**64 - 1], ["red", "é", "7", "-12", "7", "0.5", "true"]
    events = read(*({"a": 9, "c": value, "d": "x"} for value in values), features=["a"], categorical=["c", "d"])
    for row, cell in zip(events.rows, [*cells, str(2**64 - 1)], strict=True):
        assert row.tolist() == [9, code_of("c", cell), code_of("d", "x")]


def test_a_missing_category_is_rejected_or_left_to_be_filled(read):
    assert read({"a": 1}, features=["a"], categorical=["c"]).rejections[0].kind == "missing"
    filled = read({"a": 1, "c": None}, features=["a"], categorical=["c"], missing="mean")
    np.testing.assert_array_equal(filled.rows, [[1, NAN]])


def test_dates_and_times_are_days_since_1970(read):
    texts = ["1970-01-02", "1969-12-31T18:00Z", "2000-03-01 06:00:00.000-06:00", "2000-03-01T14:00+0200", "2023-02-29"]
    events = read(*({"a": text} for text in texts), features=["a"])
    assert events.rows[:4, 0].tolist() == [1, -0.25, 11017.5, 11017.5]
    assert (list(events.parsed), list(events.rejections)) == ([3], [4])


def test_missing_values_are_missing_however_they_are_written(read):
    events = [{"a": value, "b": 1, "c": value} for value in (-200, -200.0, "-200", "n/a")]
    source = {"features": ["a", "b"], "categorical": ["c"], "missing_values": [-200, "n/a"]}
    filled = read(*events, missing="mean", **source)
    np.testing.assert_array_equal(filled.rows, [[NAN, 1, NAN]] * 4)
    assert not filled.parsed
    assert {message for _, message in read(*events, **source).rejections.values()} == {
        "'a' is one of input.missing_values; input.missing = \"mean\" would fill it in"
    }
    np.testing.assert_array_equal(read([-200, 3], missing="mean", missing_values=["-200"]).rows, [[NAN, 3]])


def test_a_whole_number_in_a_path_indexes_an_array(read):
    events = read(
        {"data": [{"v": [1, 2]}, {"v": [3, 4], "id": "b"}]}, {"data": [0]}, features="data.1.v", id="data.1.id"
    )
    assert (events.rows[0].tolist(), events.id(0), events.parsed) == ([3, 4], "b", {})
    assert events.rejections[1].kind == "missing"


def test_a_vector_may_be_text_or_base64(read):
    encoded = base64.b64encode(np.array([1.5, -2], "<f4").tobytes()).decode()
    texts = ["[1.5, -2]", "{1.5,-2e0}", encoded, "[ 1.5 -2. ]", "[1.5, x]", "[1.5]"]
    events = read(*({"features": text} for text in texts), dtype="float32")
    assert (events.rows[:4].tolist(), list(events.parsed)) == ([[1.5, -2]] * 4, [3])
    assert [rejection.kind for rejection in events.rejections.values()] == ["wrong_type", "wrong_length"]
    assert "input.dtype" in read({"features": encoded}).rejections[0].message


def test_debeziums_decimals_are_decoded_by_the_schema_in_the_envelope(read):
    price = {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    schema = {"fields": [{"field": "after", "fields": [price, {"field": "text", "type": "string"}]}]}
    prices = ["B9A=", "9012", {"scale": 1, "value": "B9A="}]
    events = ({"schema": schema, "payload": {"after": {"price": each, "text": "9012"}}} for each in prices)
    rows = read(*events, root="payload.after", features=["price", "text"]).rows
    assert rows.tolist() == [[20, 9012], [-5699.94, 9012], [200, 9012]]


def test_base64_that_spells_a_number_is_none_among_other_base64():
    codec = codec_of(features=["price"])

    def statuses(*prices):
        return decode(codec, *(msgpack.packb({"price": price}) for price in prices)).status.tolist()

    assert statuses("9012", "none", "none") == [OK, REJECTED, REJECTED]
    assert statuses("B9A=", "9012", "AeJA", "B9E=", "AeJB") == [REJECTED] * 5
    assert statuses("9012") == [REJECTED]
    assert statuses("1.5", "2.5", "9012") == [OK] * 3


def test_json_may_begin_with_a_byte_order_mark():
    events = decode(codec_of(2, format="json"), b"\xef\xbb\xbf[1,2]", b'\xef\xbb\xbf{"features":[3,4],"x":NaN}')
    assert (events.rows.tolist(), list(events.parsed)) == ([[1, 2], [3, 4]], [])


def test_buckets_are_fixed_for_good_and_evenly_used():
    assert [bucket_of(code_of("colour", value), 4096) for value in ("red", "green", "")] == [2350, 2655, 1456]
    counts = np.bincount([bucket_of(code_of("user", str(value)), 32) for value in range(6400)])
    assert 150 < counts.min() <= counts.max() < 250


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_binary_vectors(dtype):
    vectors = [np.array(vector, dtype).tobytes() for vector in ([1.5, -2], [1], [1, NAN])]
    events = decode(codec_of(2, dtype=dtype), *map(msgpack.packb, [{"features": vectors[0]}, *vectors, b"abc"]))
    assert events.rows[:2].tolist() == [[1.5, -2]] * 2
    assert [rejection.kind for rejection in events.rejections.values()] == [
        "wrong_length",
        "not_finite",
        "wrong_length",
    ]
    assert "input.dtype" in decode(codec_of(2), msgpack.packb(vectors[0])).rejections[0].message


@pytest.mark.parametrize(
    ("event", "kind", "words"),
    [
        ({"features": [1, 2, 3]}, "wrong_length", "length of 3, not 2"),
        ({"features": [0] * 5000}, "wrong_length", "4,096"),
        ({"features": [1, NAN]}, "not_finite", "'features'[1] is NaN"),
        ({"features": [-math.inf, 1]}, "not_finite", "'features'[0] is infinite"),
        ({"features": [1, None]}, "missing", "is null"),
        ({"features": [1, "2"]}, "wrong_type", "the text '2'"),
        ({"features": [1, True]}, "wrong_type", "a boolean"),
        ({"features": [1, [2]]}, "wrong_type", "an array of 1"),
        ({"features": "x" * 9000}, "wrong_type", "not an array"),
        ({"vector": [1, 2]}, "missing", "no 'features' (input.features): it is a map of 'vector'"),
        ("hello", "wrong_type", "the text 'hello'"),
        (GOOD | {"extra": nested(32)}, "too_deep", "32"),
        (GOOD | {"id": nested(31, {})}, "too_deep", "32"),
        (nested(200), "too_deep", "32"),
    ],
)
def test_a_wrong_event_is_explained_and_its_neighbours_are_read(read, event, kind, words):
    events = read(GOOD, event, GOOD)
    assert events.status.tolist() == [OK, REJECTED, OK]
    assert events.rows.tolist() == [[1.5, 2], [0, 0], [1.5, 2]]
    assert events.rejections[1].kind == kind
    assert words in events.rejections[1].message
    assert len(events.rejections[1].message) < 250


@pytest.mark.parametrize("text", ["", "1,5", "1_000", "٣", "0x10", "inf", "1e999", "-", ".", "1e", "1e+", "1.2.3"])
def test_text_that_spells_no_finite_number(read, text):
    assert read({"a": text}, features=["a"]).status.tolist() == [REJECTED]


def test_nesting_up_to_the_limit_is_read(read):
    events = read(GOOD | {"extra": nested(31)})
    assert (events.status.tolist(), events.parsed) == ([OK], {})


def test_the_last_of_two_equal_keys_counts():
    value = b"\x83" + b"".join(map(msgpack.packb, ["a", {"b": 1}, "id", 3, "a", {"b": 2}]))
    events = decode(codec_of(features=["a.b"]), value)
    assert (events.rows.tolist(), events.id(0)) == ([[2]], 3)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (b"", "empty"),
        (msgpack.packb(GOOD)[:-1], "cut short"),
        (msgpack.packb(GOOD) + b"\0\0", "2 trailing bytes"),
        (b"\xdd\xff\xff\xff\xff\x01", "a length in it is wrong"),
        (b"\xc1", "does not use"),
        (msgpack.packb(GOOD).replace(b"good", b"g\xffod"), "UTF-8"),
        (b"\x81\x90\x01", "key"),
        (b"\x91" * 100_000 + b"\1", "limit of 32"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_damaged_msgpack(value, words):
    events = decode(codec_of(2), value, None, msgpack.packb(GOOD))
    assert events.status.tolist() == [REJECTED, TOMBSTONE, OK]
    assert words in events.rejections[0].message


def test_lengths_that_lie_and_huge_events_take_little_memory():
    codec = codec_of(2)
    codec.warm_up()
    lying = (b"\xdd" + (500_000).to_bytes(4)) * 500 + bytes(500_000)
    huge = b"\xdd" + (5 << 20).to_bytes(4) + b"\x80" * (5 << 20)
    tracemalloc.start()
    events = decode(codec, lying, huge)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert events.rejections[0].kind == "malformed"
    assert "limit of 4 MiB" in events.rejections[1].message
    assert peak < 20 << 20


@pytest.mark.parametrize(
    "values",
    [
        [b'{"features":[1,2]} {"features":[3,4]}', b" "],
        [b'{"features":[1,2]},{"features":[3,4]}', b""],
        [b'{"features":[1,2]}\n{"features":[3,4]}', b"\n"],
        [b'{"features":[1', b"2]}"],
        [b'{"id":"', b'","features":[1,2]}'],
        [b'{"id":"\xff","features":[1,2]}', b'{"x":"\xc3","features":[1,2]}'],
        [b'{"id":"\\ud800","features":[1,2]}', b'{"id":"\\ud800 NaN","features":[1,2]}'],
        [b"[" * 100_000, b"[NaN," + b"[" * 100_000],
        [b"[1,1e999]", b"[1,1" + b"0" * 400 + b"]"],
        [b"[1," + b"9" * 5000 + b"]", b"[1,2,]"],
        [b'{"features":[1,2],"pad":"' + b" " * (4 << 20) + b'"}', b"\0\0\0\0\1[1,2]"],
    ],
    ids=lambda values: repr(values[0][:24]),
)
def test_bad_json_never_reaches_into_its_neighbours(values):
    events = decode(codec_of(2, format="json"), b"[5,6]", *values, None, b'{\n "id": "z",\n "features": [7, 8]\n}\n')
    assert events.status.tolist() == [OK, REJECTED, REJECTED, TOMBSTONE, OK]
    assert (events.rows[0].tolist(), events.rows[4].tolist(), events.id(4)) == ([5, 6], [7, 8], "z")


def test_json_with_huge_integers_or_nan_where_it_does_no_harm():
    events = decode(
        codec_of(2, format="json"),
        b'{"id": 123456789012345678901234567890, "features": [100000000000000000000000, 1]}',
        b'{"id": "a", "score": NaN, "far": 1e999, "features": [1, 2]}',
    )
    assert events.rows.tolist() == [[1e23, 1], [1, 2]]
    assert (events.id(0), events.id(1)) == ("123456789012345678901234567890", "a")


def test_brackets_in_json_text_are_not_nesting():
    text = '"\\' + "[{" * 40 + "\\"
    shallow, deep = (json.dumps({"a": text, "b": nested(depth), "c": "]" * 40, **GOOD}).encode() for depth in (31, 32))
    events = decode(codec_of(2, format="json"), shallow, deep)
    assert (events.status.tolist(), events.parsed) == ([OK, REJECTED], {})


def test_field_names_that_json_must_escape(read):
    assert read({'a"b': 1, "é": {"\\": 2}}, features=['a"b', "é.\\"]).rows.tolist() == [[1, 2]]


def test_json_from_a_registry_has_a_prefix():
    codec = codec_of(2, format="json", schema_registry={"url": "http://127.0.0.1:1"})
    events = decode(codec, b"\0\0\0\0\7[1,2]", b"[3,4]", b"\0\0\0\0\7[5,NaN]", b"\0\0", b"\0\0\0\0\7", None)
    assert events.rows[:2].tolist() == [[1, 2], [3, 4]]
    assert [rejection.kind for rejection in events.rejections.values()] == ["not_finite", "malformed", "malformed"]
