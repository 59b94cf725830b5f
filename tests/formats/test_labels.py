import json
import math
import sys

import msgpack
import numpy as np
import pytest

from stream_cluster.errors import UsageError
from stream_cluster.formats.events import OK, REJECTED
from stream_cluster.formats.labels.reader import LabelReader
from tests.support.formats.codecs import codec_of, config_of, decode, encode, label

WRITERS = {"msgpack": msgpack.packb, "json": lambda event: json.dumps(event).encode()}
READERS = {"msgpack": msgpack.unpackb, "json": lambda value: json.loads(value, parse_constant=pytest.fail)}
IDS = ["a1", 'quote" \\ \n é \U0001f600', "x" * 47, "y" * 300, 0, -(2**63), 2**64 - 1, 1.5, True, None, {"k": [1, "b"]}]

pairs = pytest.mark.parametrize(("source", "sink"), [(source, sink) for source in WRITERS for sink in READERS])


@pairs
@pytest.mark.parametrize("spelling", ["1", " 1 "], ids=["kernel", "library"])
def test_labels_copy_the_id_and_the_event(source, sink, spelling):
    codec = codec_of(output={"format": sink, "include_event": True}, format=source, root="r", features=["a"])
    given = [{"r": {"id": id, "a": spelling}, "more": [None, 0.1]} for id in IDS]
    written = encode(codec, decode(codec, *map(WRITERS[source], given)), probability=[0.25] * len(IDS))
    expected = [label(id, index, probability=0.25, event=given[index]) for index, id in enumerate(IDS)]
    assert repr([READERS[sink](value) for value in written]) == repr(expected)


@pairs
def test_only_readable_events_get_labels_and_distances_stay_finite(source, sink):
    codec, write = codec_of(output={"format": sink}, format=source, features=["a"]), WRITERS[source]
    events = decode(codec, write({"a": 1}), None, b"?!", write({"a": " 2"}), write({"a": 3}), write({"a": " 4"}))
    written = encode(codec, events, distance=[math.inf, 0, 0, math.inf, math.nan, math.nan], outlier=[True] * 6)
    assert written[1:3] == [None, None]
    for index in (0, 3, 4, 5):
        assert READERS[sink](written[index]) == label(None, index, distance=sys.float_info.max, outlier=True)


@pairs
@pytest.mark.parametrize("values", [[], [None], [b""]])
def test_a_block_with_no_label(source, sink, values):
    codec = codec_of(1, {"format": sink}, format=source)
    assert encode(codec, decode(codec, *values)) == [None] * len(values)


def test_msgpack_labels_are_byte_for_byte_the_librarys():
    numbers = [-1, 0, 127, 128, 255, 256, 65535, 65536, 2**32 - 1, 2**32, 2**63 - 1]
    ids = [b"\0\xff", msgpack.ExtType(3, b"abc"), msgpack.Timestamp(5, 6), *IDS[:8]]
    codec = codec_of(1)
    events = decode(codec, *(msgpack.packb({"features": [1], "id": id}) for id in ids))
    expected = [label(id, cluster=number, model=300, offset=number) for id, number in zip(ids, numbers, strict=True)]
    assert encode(codec, events, 300, cluster=numbers, offset=numbers) == list(map(msgpack.packb, expected))


@pytest.mark.parametrize("sink", READERS)
def test_buffers_follow_blocks_of_any_size(sink):
    codec, random = codec_of(1, {"format": sink, "include_event": True}), np.random.default_rng(0)
    for count, longest in [(1, 5), (3000, 60), (2, 500_000), (50, 5)]:
        given = [{"id": "i" * size, "features": [size]} for size in random.integers(longest, size=count).tolist()]
        written = encode(codec, decode(codec, *map(msgpack.packb, given)))
        expected = [label(event["id"], index, event=event) for index, event in enumerate(given)]
        assert list(map(READERS[sink], written)) == expected


@pytest.mark.parametrize("spelling", ["1", " 1 "], ids=["kernel", "library"])
def test_what_json_makes_of_ids_that_it_has_no_type_for(spelling):
    ids = [b"\0\xff", msgpack.ExtType(3, b"a"), msgpack.Timestamp(0), {None: 1}, msgpack.Timestamp(2**62), "last"]
    codec = codec_of(output={"format": "json"}, features=["a"])
    events = decode(codec, *(msgpack.packb({"id": id, "a": spelling}) for id in ids))
    written = encode(codec, events)
    assert [value and json.loads(value)["id"] for value in written] == [
        *("AP8=", None, "1970-01-01T00:00:00Z", None, None, "last")
    ]
    assert events.status.tolist() == [OK, REJECTED, OK, REJECTED, REJECTED, OK]
    assert {rejection.kind for rejection in events.rejections.values()} == {"unwritable"}


def test_a_huge_integer_id_stays_exact_in_json_and_is_refused_in_msgpack():
    values = b'{"id": 123456789012345678901234567890, "features": [1]}', b"[2]"
    as_json, as_msgpack = codec_of(1, format="json"), codec_of(1, {"format": "msgpack"}, format="json")
    assert json.loads(encode(as_json, decode(as_json, *values))[0]) == label(123456789012345678901234567890)
    events = decode(as_msgpack, *values)
    assert encode(as_msgpack, events) == [None, msgpack.packb(label(None, 1))]
    assert "64 bits" in events.rejections[0].message


def test_columns_of_another_length_never_reach_the_kernel():
    codec = codec_of(1)
    with pytest.raises(ValueError, match="2 events"):
        encode(codec, decode(codec, b"\x91\1", b"\x91\2"), cluster=[1])


@pytest.mark.parametrize("sink", WRITERS)
async def test_labels_are_read_back(sink):
    reader = LabelReader(config_of({"format": sink}))
    assert await reader.read(WRITERS[sink](label("a"))) == label("a")
    for foreign in (b"\xc1", WRITERS[sink]([1])):
        with pytest.raises(UsageError, match=f"not a label in {sink}"):
            await reader.read(foreign)
    await reader.close()
