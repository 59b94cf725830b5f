"""The msgpack kernels against their library and Python's own `float`, and the long run of mutations."""

import math
import os
from random import Random

import msgpack
import numpy as np
import pytest

from tests.support.formats.codecs import codec_of, decode
from tests.support.formats.msgpack_fuzz import SHAPES, Maker
from tests.support.formats.mutations import run_with_bounds_checks


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_kernel_itself_reads_every_ordinary_event_as_the_library_does(shape):
    maker = Maker(Random(1), shape)
    assert maker.check([maker.event() for _ in range(600)]) == 600


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_event_cut_short_is_rejected(shape):
    maker = Maker(Random(2), shape)
    for event in [maker.event() for _ in range(5)]:
        events = maker.codec.decode(
            np.frombuffer(bytearray(event), np.uint8), np.array([[0, end] for end in range(len(event))])
        )
        assert [rejection.kind for rejection in events.rejections.values()] == ["malformed"] * len(event)


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("odd", [2**63, 2**31, -(2**31), math.nan, math.inf])
def test_one_other_number_is_seen_at_every_place_in_a_vector_of_floats(single, odd):
    rows = [[odd if column == place else column / 4 for column in range(19)] for place in range(19)]
    events = decode(codec_of(19), *(msgpack.packb(row, use_single_float=single) for row in rows))
    if math.isfinite(odd):
        assert events.rows.tolist() == rows and not events.parsed
    else:
        assert len(events.rejections) == len(rows)


def test_numbers_in_text_are_rounded_as_python_rounds_them():
    random = Random(3)
    texts = [repr(random.uniform(0.001, 10) * 10 ** random.randint(0, 9)) for _ in range(20_000)]
    texts += [f"{random.randrange(10**18)}e-{random.randrange(23)}" for _ in range(20_000)]
    ordinary = len(texts)
    # Just at, under and over half way between two floats; and forms that the kernel leaves to the library.
    texts += [f"{2**53 + step}{tail}" for step in range(8) for tail in ("", ".0", ".01", ".99")]
    texts += ["-0", "0e999", "1e23", "4.9e-324", " 1 ", "0." + "3" * 40, "1" * 30, "+.5", "5.", "1E+5"]
    events = decode(codec_of(features=["a"]), *(msgpack.packb({"a": text}) for text in texts))
    assert repr(events.rows[:, 0].tolist()) == repr([float(text) for text in texts])
    assert sum(index < ordinary for index in events.parsed) < ordinary / 100


def test_every_half_float_has_its_value():
    halves = np.arange(1 << 16, dtype="<u2").view("<f2")
    rows = np.resize(halves[~np.isinf(halves)], (16, 4096))
    events = decode(codec_of(4096, dtype="float16", missing="mean"), *(msgpack.packb(row.tobytes()) for row in rows))
    assert not events.parsed
    np.testing.assert_array_equal(events.rows, rows)


def test_strings_are_utf8_just_where_python_says_so():
    edges = [0, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0]
    texts = [
        bytes([lead, second, *rest])
        for lead in range(0x80, 0x100)
        for second in edges
        for rest in ([], [0x80], [0xBF, 0xBF], [0x80, 0x41], [0xC0])
    ]
    start = msgpack.packb({"features": [1], "id": ""})[:-1]
    events = decode(codec_of(1), *(start + bytes([0xA0 + len(text)]) + text for text in texts))
    invalid = {index for index, text in enumerate(texts) if text.decode(errors="ignore").encode() != text}
    assert events.rejections.keys() == invalid
    assert not events.parsed


@pytest.mark.fuzz
@pytest.mark.timeout(0)
@pytest.mark.parametrize("format", ["msgpack", "json"])
def test_mutated_events_never_lead_the_kernels_out_of_bounds_or_astray(tmp_path, format):
    count = int(os.environ.get("STREAM_CLUSTER_FUZZ", 20_000))
    assert run_with_bounds_checks(tmp_path, f"{format}_fuzz", count) > count / 20
