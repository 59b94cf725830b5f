"""The Avro and Protobuf kernels against fastavro and Google's library."""

import json
import math
import os
import sys
from io import BytesIO
from random import Random

import fastavro
import msgpack
import pytest

from stream_cluster.formats.avro.labels import LABEL_SCHEMA
from stream_cluster.formats.events import OK, REJECTED
from tests.support.formats.codecs import encode, fetch_and_decode, label
from tests.support.formats.mutations import run_with_bounds_checks
from tests.support.formats.schema_fuzz import WRITERS, Trial
from tests.support.formats.schema_shapes import integer, unscaled
from tests.support.formats.schema_writers import zigzag


def record(**fields):
    return json.dumps({"type": "record", "name": "E", "fields": [{"name": n, "type": t} for n, t in fields.items()]})


@pytest.mark.parametrize("format", WRITERS)
async def test_the_kernel_itself_reads_every_ordinary_event_as_the_library_does(format, registry):
    random, accepted = Random(1), 0
    for _ in range(120):
        async with Trial(format, random, registry) as trial:
            values = trial.events(25)
            accepted += trial.check(values)
            assert trial.left_to_the_library(values) == 0, trial.source
    assert accepted > 1500


@pytest.mark.parametrize("format", WRITERS)
async def test_events_cut_short_or_run_together_are_read_as_the_library_does(format, registry):
    random = Random(2)
    for _ in range(30):
        async with Trial(format, random, registry) as trial:
            event, *others = trial.events(20)
            trial.check([event[:end] for end in range(len(event))] + [event + other[6:] for other in others])


@pytest.mark.parametrize("format", WRITERS)
async def test_a_config_that_names_unfit_fields_gets_the_librarys_verdict(format, registry):
    random, accepted = Random(5), 0
    for _ in range(250):
        async with Trial(format, random, registry, slips=0.3) as trial:
            accepted += trial.check(trial.events(12))
    assert 300 < accepted < 2500


async def test_decimals_are_rounded_and_spelt_as_python_does(registry, connect):
    random = Random(3)
    decimal = {"type": "record", "name": "VariableScaleDecimal", "namespace": "io.debezium.data"}
    decimal["fields"] = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
    prefix = registry.add(record(id=decimal))
    scales = [*range(7)] * 6 + [*range(-2, 41)]
    stored = [(random.choice(scales), unscaled(random, random.randint(1, 17))) for _ in range(3000)]
    values = [prefix + zigzag(scale) + zigzag(len(digits)) + digits for scale, digits in stored]
    quick, whole = (connect("avro", None, {"include_event": flag}, features=["id"]) for flag in (False, True))
    events, expected = await fetch_and_decode(quick, *values), await fetch_and_decode(whole, *values)
    assert events.rows.tolist() == expected.rows.tolist()
    assert list(map(events.id, range(3000))) == list(map(expected.id, range(3000)))
    assert len(events.parsed) < 1500  # Those that Python spells with an exponent, and the largest.


async def test_long_ids_and_many_schemas_share_a_block(registry, connect):
    prefixes = [registry.add(record(id="string", a="int")) for _ in range(70)]
    ids = ["x" * (1000 * (at % 70)) for at in range(140)]
    values = [prefixes[at % 70] + zigzag(len(id)) + id.encode() + zigzag(at) for at, id in enumerate(ids)]
    events = await fetch_and_decode(connect("avro", features=["a"]), *values)
    assert (events.rows[:, 0].tolist(), list(map(events.id, range(140)))) == (list(range(140)), ids)
    assert not events.parsed


@pytest.mark.parametrize("include_event", [False, True])
async def test_labels_have_the_bytes_that_fastavro_writes(registry, connect, include_event):
    random = Random(4)
    ids = [None, True, False, 0.1, "", "naïve", "y" * 70_000, b"", b"\xff" * 300]
    ids += [integer(random, 64) for _ in range(300)]
    given = [{"id": id, "features": [1.5]} for id in [*ids, 2**63, [1], {}]]
    codec = connect("msgpack", 1, {"format": "avro", "include_event": include_event})
    events = await fetch_and_decode(codec, *map(msgpack.packb, given))
    columns = {
        "cluster": [integer(random, 64) for _ in given],
        "distance": [random.choice([math.inf, random.random()]) for _ in given],
        "outlier": [random.random() < 0.5 for _ in given],
        "offset": [abs(integer(random, 63)) for _ in given],
    } | ({"probability": [random.random() for _ in given]} if include_event else {})
    written = encode(codec, events, 2**40, **columns)
    assert (events.status.tolist(), written[-3:]) == ([OK] * len(ids) + [REJECTED] * 3, [None] * 3)
    for at, id in enumerate(ids):
        expected = label(id, model=2**40) | {key: column[at] for key, column in columns.items()}
        expected["distance"] = min(expected["distance"], sys.float_info.max)
        if include_event:
            expected["event"] = fastavro.schemaless_reader(BytesIO(written[at][5:]), LABEL_SCHEMA)["event"]
            assert json.loads(expected["event"])["features"] == [1.5]
        if type(id) is bool:
            expected["id"] = "boolean", id
        fastavro.schemaless_writer(stream := BytesIO(), LABEL_SCHEMA, expected)
        assert written[at] == (1).to_bytes(5) + stream.getvalue()


@pytest.mark.fuzz
@pytest.mark.timeout(0)
@pytest.mark.parametrize("format", WRITERS)
def test_mutated_events_never_lead_the_kernels_out_of_bounds_or_astray(format, tmp_path):
    count = int(os.environ.get("STREAM_CLUSTER_FUZZ", 10_000))
    assert run_with_bounds_checks(tmp_path, "schema_fuzz", format, count) > count / 50
