"""The JSON kernels against msgspec."""

import json
import math
from decimal import Context, Decimal
from itertools import product
from random import Random

import msgpack
import msgspec
import numpy as np
import pytest

from stream_cluster.formats.events import OK, REJECTED
from stream_cluster.limits import MAX_NESTING
from tests.support.cpus import lesser_cpus, pass_on
from tests.support.formats.codecs import codec_of, decode, encode, label
from tests.support.formats.floats import awkward_floats
from tests.support.formats.json_fuzz import SHAPES, Maker, decimal_field
from tests.support.formats.mutations import decode_by_kernel


def read_by_kernel(events):
    return [index for index in np.flatnonzero(events.status == OK).tolist() if index not in events.parsed]


def is_json(value):
    try:
        msgspec.json.decode(value)
    except (msgspec.DecodeError, UnicodeError):
        return False
    return True


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_kernel_itself_reads_every_ordinary_event_as_the_library_does(shape):
    maker = Maker(Random(1), shape)
    values = [maker.event() for _ in range(200)]
    for codec in (maker.codec, maker.copying, maker.packing):
        decode(codec, *values[::-1])  # It meets an envelope's schemas a few at a time.
        assert maker.check(values, codec) >= len(values) - 2  # A number of 20 digits may be too close to a tie.


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_what_the_kernel_accepts_of_damaged_events_the_library_reads_alike(shape):
    maker = Maker(Random(2), shape)
    originals = [maker.event() for _ in range(20)]
    maker.check(originals)
    assert maker.check(originals + maker.mutations(originals, 1000)) > 30


@pytest.mark.parametrize(
    ("pieces", "longest"),
    [
        ([b"{", b"}", b"[", b"]", b",", b":", b'"k"', b"1", b" "], 5),
        ([b'{"k":', b"}", b"[", b"]", b",", b'"k":', b'"k"', b"null"], 5),
        ([b"-", b"0", b"1", b".", b"e", b"+"], 5),
        ([b'"', b"\\", b"\\ud83d", b"\\ude00", b"n", b"\xc3", b"\xa9", b"\n"], 5),
    ],
    ids=["tokens", "members", "numbers", "strings"],
)
def test_the_grammar_is_the_librarys_wherever_a_chunk_ends(pieces, longest):
    random, codec = Random(3), codec_of(format="json", features=["a"])
    texts = [b"".join(parts) for count in range(longest + 1) for parts in product(pieces, repeat=count)]
    values = [b'{"a":1,%b"other":%b}' % (b" " * random.randint(38, 50), text) for text in texts]
    valid = [index for index, value in enumerate(values) if is_json(value)]
    assert read_by_kernel(decode(codec, *values)) == valid
    assert len(valid) > 20


@pytest.mark.parametrize(
    "pieces",
    [
        [b"-", b"0", b"1", b".", b"e", b"/", b"null", b"false"],
        [b'"', b"\\", b"\\ud83d", b"\\ude00", b"\xc3", b"\xa9", b"\n"],
    ],
    ids=["scalars", "strings"],
)
@pytest.mark.parametrize("spaces", [0, 48, 49, 50])
def test_a_template_takes_just_the_leaves_that_the_library_takes(pieces, spaces):
    texts = [b"".join(parts) for count in range(6) for parts in product(pieces, repeat=count)]
    values = [b'{"a":1,%b"other":%b}' % (b" " * spaces, text) for text in [b"0", *texts]]
    events = decode_by_kernel(codec_of(format="json", features=["a"]), *values)
    assert read_by_kernel(events) == [index for index, value in enumerate(values) if is_json(value)]


@pytest.mark.parametrize("first", [b"[0, 0]", b"[]"], ids=["by a template", "by a scan"])
def test_a_vector_takes_just_the_items_that_the_library_takes(first):
    pieces = [b"1", b"-0.5e1", b"0", b"null", b",", b" ", b"\f", b"[", b"]"]
    texts = [b"".join(parts) for count in range(6) for parts in product(pieces, repeat=count)]
    values = [first, *(b"[%b]" % text for text in texts)]
    events = decode_by_kernel(codec_of(2, format="json", missing="mean"), *values)
    parsed = {index: json.loads(value) for index, value in enumerate(values) if is_json(value)}
    pairs = {index: items for index, items in parsed.items() if len(items) == 2 and list not in map(type, items)}
    usable = {index: items for index, items in pairs.items() if items != [None, None]}
    assert read_by_kernel(events) == list(usable)
    np.testing.assert_array_equal(events.rows[list(usable)], np.array(list(usable.values()), float))


def test_the_space_between_items_may_change_anywhere():
    commas = [b",", b", ", b",  ", b" ,", b",\r\n\t", b"," + b" " * 70, b",,", b", \f", b" "]
    values = [b"[1%b2%b3%b4]" % between for between in product(commas, repeat=3)]
    events = decode_by_kernel(codec_of(4, format="json"), *values)
    valid = [index for index, value in enumerate(values) if is_json(value)]
    assert read_by_kernel(events) == valid
    assert events.rows[valid].tolist() == [[1, 2, 3, 4]] * 6**3


def test_the_kernel_reads_items_that_are_spelt_out_in_full():
    items = [1e-7, -0.0003]
    value = f"[{','.join(f'{Decimal(item):f}' for item in items)}]".encode()
    assert decode_by_kernel(codec_of(2, format="json"), value, value).rows.tolist() == [items] * 2


def test_a_nan_among_items_is_missing_and_never_copied_into_a_label():
    values = b'{"features":[1,2]}', b'{"features":[1,NaN]}'
    events = decode_by_kernel(codec_of(2, format="json", missing="mean"), *values)
    np.testing.assert_array_equal(events.rows, [[1, 2], [1, math.nan]])
    codec = codec_of(2, {"include_event": True}, format="json", missing="mean")
    assert json.loads(encode(codec, decode(codec, *values))[1])["event"] == {"features": [1, None]}


def test_leaves_that_repeated_so_far_may_change_or_go_wrong_in_any_event():
    codec, leaves = codec_of(format="json", features=["a"]), [b"12", b'"v"', b"null", b"true"] * 5
    others = [b"", b"1", b"123", b"12.", b"12.5", b"012", b'"v', b'"v""', b'"vv"', b"nul", b"nulll", b"[12]", b"{}"]

    def event(a, leaves):
        return b'{"b":[%b],"a":%d,"c":%b}' % (b",".join(leaves[:-1]), a, leaves[-1])

    for place, other in product(range(len(leaves)), others):
        changed = event(2, [*leaves[:place], other, *leaves[place + 1 :]])
        events = decode_by_kernel(codec, event(0, leaves), event(1, leaves), changed, event(3, leaves))
        valid = [0, 1, 2, 3] if is_json(changed) else [0, 1, 3]
        assert read_by_kernel(events) == valid == events.rows[valid, 0].tolist(), changed


def test_a_nan_that_repeats_is_never_copied_into_a_label():
    codec = codec_of(output={"include_event": True}, format="json", features=["a"])
    labels = encode(codec, decode(codec, *[b'{"b":NaN,"c":0,"a":1}'] * 9))
    assert [json.loads(each)["event"] for each in labels] == [{"b": None, "c": 0, "a": 1}] * 9


def test_events_whose_templates_begin_alike_keep_their_own_fields():
    texts = ['{"a":%d,"b":0}', '{"a":%d,"c":7,"b":0}', '{"c":{"a":7},"a":%d,"b":0}', '{"c":null,"a":%d,"b":0}']
    texts += ['{"a":7,"b":0,"a":%d}', '{"a":"%d","b":false}', '{"b":0,"a":%d}']
    events = decode(codec_of(format="json", features=["a", "b"]), *((texts[at % 7] % at).encode() for at in range(70)))
    assert events.rows.tolist() == [[at, 0] for at in range(70)]


def test_an_event_that_is_cut_short_is_rejected_as_such():
    whole = b'{"id": "a", "features": [1, 2], "x": {"y": "z"}}'
    events = decode(codec_of(2, format="json"), whole, *(whole[:end] for end in range(1, len(whole))))
    assert events.status.tolist() == [OK] + [REJECTED] * (len(whole) - 1)
    assert set(events.rejections.values()) == {("malformed", "the event is not valid JSON: it is cut short")}


def test_numbers_are_rounded_as_the_library_rounds_them():
    floats = [value for value in awkward_floats(5000) if abs(value) > 3e-308]
    texts = [*map(repr, floats), *(f"{value:.25f}" for value in floats if abs(value) < 1e30)]
    texts += [f"{2**53 + step}{tail}" for step in range(8) for tail in ("", ".0", ".01", ".99")]
    texts += ["-0", "-0.0", "0", "-0e0", "9" * 19, "1" + "0" * 19, str(2**64 + 1), "0." + "0" * 29 + "1", "1E+5"]
    random, long = Random(4), []
    # Half way between two floats, and next to that. The vectors round up to 24 digits.
    for power, digits in [*product(range(43, 63), [19]), *product(range(43, 82), [23, 24, 25])]:
        ties = (Decimal(2**power) + random.randrange(1, 2**20, 2) * Decimal(2) ** (power - 53) for _ in range(20))
        steps = Context(digits).next_plus, Context(digits).next_minus, Decimal
        (texts if digits == 19 else long).extend(f"{step(tie):f}" for tie in ties for step in steps)
    events = decode(codec_of(1, format="json"), *(f"[{text}]".encode() for text in texts + long))
    assert repr(events.rows[:, 0].tolist()) == repr([float(msgspec.json.decode(text)) for text in texts + long])
    assert sum(index < len(texts) for index in events.parsed) < len(texts) / 50


@lesser_cpus
def test_numbers_are_rounded_alike_on_a_cpu_without_wide_vectors(cpu, tmp_path):
    pass_on(cpu, tmp_path, f"{__file__}::test_numbers_are_rounded_as_the_library_rounds_them")


def test_labels_are_byte_for_byte_the_librarys():
    distances = awkward_floats(5000)
    integers = [sign * (10**power + step) for power in range(19) for step in (-1, 0) for sign in (1, -1)]
    numbers = np.resize([*integers, 2**63 - 1, -(2**63)], len(distances)).tolist()
    chances = [math.nan, *distances[:0:-1]]
    codec = codec_of(1, format="json")
    events = decode(codec, *[b'{"id":"a","features":[1]}'] * len(distances))
    written = encode(codec, events, cluster=numbers, offset=numbers, distance=distances, probability=chances)
    for value, number, distance, chance in zip(written, numbers, distances, chances, strict=True):
        expected = label("a", cluster=number, offset=number, distance=distance, probability=chance)
        assert value == msgspec.json.encode(expected)


def test_ids_from_msgpack_are_byte_for_byte_the_librarys():
    ids = ["", "é" * 200, 'a"', "\\", "\x1f", "\x7f", 0, -33, 2**63, 2**64 - 1, -(2**63), 0.1, math.inf, None, False]
    codec = codec_of(1, {"format": "json"})
    written = encode(codec, decode(codec, *(msgpack.packb({"id": id, "features": [1]}) for id in ids)))
    assert written == [msgspec.json.encode(label(id, index)) for index, id in enumerate(ids)]


@pytest.mark.parametrize("include_event", [False, True])
def test_nan_is_read_as_python_writes_it_but_never_copied_into_a_label(include_event):
    codec = codec_of(output={"include_event": include_event}, format="json", features=["a", "b"], missing="mean")
    given = [{"a": 1, "b": math.nan}, {"a": 1, "other": [math.nan]}, {"a": 1, "id": [math.nan]}]
    events = decode(codec, *(json.dumps(event).encode() for event in given))
    assert read_by_kernel(events) == ([] if include_event else [0, 1])
    assert [msgspec.json.decode(value)["id"] for value in encode(codec, events)] == [None, None, [None]]


def test_nesting_is_read_up_to_its_limit():
    values = [b'{"features":[1],"x":%b%b}' % (b"[" * depth, b"]" * depth) for depth in (MAX_NESTING - 1, MAX_NESTING)]
    events = decode(codec_of(1, format="json"), *values)
    assert (read_by_kernel(events), events.status[1]) == ([0], REJECTED)


def envelope(scale, price='"MDk="', more=""):
    schema = json.dumps({"fields": [{"field": "after", "fields": [decimal_field("price", scale)]}]})
    return f'{{"schema": {schema}, "payload": {{"after": {{"price": {price}}}}}{more}}}'.encode()


def test_each_event_gets_the_scale_of_its_own_schema_however_many_there_are():
    codec = codec_of(format="json", root="payload.after", features=["price"])
    for first in range(0, 60, 3):
        scales = [first, first + 1, first + 2, 0]
        events = decode(codec, *map(envelope, scales), None)
        assert events.rows[:4, 0].tolist() == [float(f"12345e-{scale}") for scale in scales]
    assert read_by_kernel(decode(codec, *map(envelope, scales))) == [0, 1, 2, 3]


def test_what_follows_a_schema_is_no_event_by_itself():
    whole = envelope(2)
    events = decode(
        codec_of(format="json", root="payload.after", features=["price"]), whole, whole[whole.index(b', "pay') :], whole
    )
    assert events.status.tolist() == [OK, REJECTED, OK]


def test_a_known_schema_gives_way_to_a_second_one():
    codec = codec_of(format="json", root="payload.after", features=["price"])
    events = decode(codec, envelope(2, '"1234"'), envelope(2, '"1234"', ', "schema": null'))
    assert events.rows[:, 0].tolist() == [-26588.24, 1234]


@pytest.mark.parametrize("spelling", ['"a"', '"\\u00e9\\n é😀"', '"\\ud83d\\ude00"', "7", "-1.5e3", '""'])
def test_an_id_is_read_back_whatever_space_is_around_it(spelling):
    event = f'{{\n  "id" :\t {spelling} \r\n, "features": [1, 2]\n}}'.encode()
    events = decode(codec_of(2, format="json"), event)
    assert (events.id(0), events.parsed) == (json.loads(spelling), {})
