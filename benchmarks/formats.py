"""Decoding events and encoding their labels, beside the fastest plain Python that does the same.

The peer decodes each event into a typed struct, gathers the rows with NumPy and encodes a struct for each label.
Neither side pays for Kafka or for finding the cluster.
"""

import asyncio
import json
import math
import time
import zlib
from base64 import b64encode
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from io import BytesIO
from itertools import chain
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import fastavro
import msgpack
import msgspec
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from stream_cluster.formats.blocks import join
from tests.support.codecs import codec_of
from tests.support.registry import FakeRegistry, fake_registry

EVENTS, LAPS, BUCKETS = 2000, 15, 32
NAMES = [f"feature_{column}" for column in range(16)]
IDS = [f"event-{index:010}" for index in range(EVENTS)]


class Label(msgspec.Struct, gc=False, omit_defaults=True):
    id: str
    cluster: int
    distance: float
    outlier: bool
    model: int
    partition: int
    offset: int
    event: Any = None


@dataclass
class Case:
    name: str
    values: list[bytes]
    parse: Callable[[bytes], Any]  # The peer's: gives something with an `id`.
    gather: Callable[[list[Any]], np.ndarray]
    length: int | None = 16
    source: dict[str, Any] = field(default_factory=dict)
    include_event: bool = False


def struct(**fields: Any) -> type:
    return msgspec.defstruct("Event", list(fields.items()), gc=False)


def parser(library: Any = msgspec.msgpack, *, strict: bool = True, **fields: Any) -> Callable[[bytes], Any]:
    return library.Decoder(struct(id=str, **fields), strict=strict).decode


def gatherer(get: Callable[[Any], Any]) -> Callable[[list[Any]], np.ndarray]:
    return lambda events: np.fromiter(chain.from_iterable(map(get, events)), float).reshape(len(events), -1)


vectors, named = gatherer(attrgetter("features")), gatherer(attrgetter(*NAMES))


def with_categories(events: list[Any]) -> np.ndarray:
    counts = np.zeros((len(events), BUCKETS))
    for get in (attrgetter("country"), attrgetter("plan")):
        counts[np.arange(len(events)), [zlib.crc32(get(event).encode()) % BUCKETS for event in events]] += 1
    return np.hstack([vectors(events), counts])


def cases(registry: FakeRegistry) -> Iterator[Case]:
    random = np.random.default_rng(0)
    rows, wide = random.normal(size=(EVENTS, 16)) * 10, random.normal(size=(EVENTS, 384)).astype("<f4")

    def events(shape: Callable[[list[float]], dict[str, Any]], matrix: np.ndarray = rows, write: Any = msgpack.packb):
        return [write({"id": id, **shape(row)}) for id, row in zip(IDS, matrix.tolist(), strict=True)]

    def vector(row: list[float]) -> dict[str, Any]:
        return {"features": row}

    def by_name(row: Any) -> dict[str, Any]:
        return dict(zip(NAMES, row, strict=True))

    floats, parse = dict.fromkeys(NAMES, float), parser(features=list[float])
    yield Case("16 float64", events(vector), parse, vectors)
    yield Case("384 float32", events(vector, wide, msgpack.Packer(use_single_float=True).pack), parse, vectors, 384)
    yield Case("16 integers", events(vector, (rows * 30).astype(int)), parse, vectors)
    yield Case(
        "384 float32 as bytes",
        events(lambda row: {"features": np.array(row, "<f4").tobytes()}, wide),
        parser(features=bytes),
        lambda parsed: np.frombuffer(b"".join([event.features for event in parsed]), "<f4").astype(float),
        *(384, {"dtype": "float32"}),
    )
    yield Case("16 named fields", events(by_name), parser(**floats), named, None, {"features": NAMES})
    yield Case(
        "16 nested fields",
        events(lambda row: {"user": by_name(row)}),
        parser(user=struct(**floats)),
        lambda parsed: named([event.user for event in parsed]),
        *(None, {"features": [f"user.{name}" for name in NAMES]}),
    )
    as_text = events(lambda row: by_name(f"{value:.2f}" for value in row))
    yield Case("16 numeric strings", as_text, parser(strict=False, **floats), named, None, {"features": NAMES})
    extras = {f"extra_{at}": value for at, value in enumerate(["a short text", 1234567, 0.5, True, None] * 2)}
    yield Case("ten extra fields", events(lambda row: vector(row) | extras), parse, vectors)
    yield Case(
        "two categorical fields",
        events(lambda row: {"features": row, "country": f"c{int(row[0])}", "plan": "premium"}),
        parser(features=list[float], country=str, plan=str),
        *(with_categories, 16, {"categorical": ["country", "plan"]}),
    )
    yield Case("`include_event`", events(vector), parse, vectors, include_event=True)
    as_json = events(vector, write=lambda event: json.dumps(event).encode())
    parse_json = parser(msgspec.json, features=list[float])
    yield Case("JSON", as_json, parse_json, vectors, 16, {"format": "json"})
    with_extras = events(lambda row: vector(row) | extras, write=lambda event: json.dumps(event).encode())
    yield Case("JSON, ten extra fields", with_extras, parse_json, vectors, 16, {"format": "json"})

    def half_bad(values: list[bytes]) -> list[bytes]:
        return [value[:-9] if index % 2 else value for index, value in enumerate(values)]

    yield Case("half of them cut short", half_bad(events(vector)), parse, vectors)
    too_short = events(lambda row: vector(row[:-1]))
    mixed = [pair[index % 2] for index, pair in enumerate(zip(events(vector), too_short, strict=True))]
    parse_16 = parser(features=tuple[(float,) * 16])
    yield Case("half of them of the wrong length", mixed, parse_16, vectors)
    yield Case("JSON, half of them cut short", half_bad(as_json), parse_json, vectors, 16, {"format": "json"})
    yield avro_case(registry, events(vector, write=dict))
    yield protobuf_case(registry, events(vector, write=dict))


def avro_case(registry: FakeRegistry, events: list[dict[str, Any]]) -> Case:
    fields = [{"name": "id", "type": "string"}, {"name": "features", "type": {"type": "array", "items": "double"}}]
    schema = {"type": "record", "name": "Event", "fields": fields}
    prefix, parsed, event_type = (
        registry.add(json.dumps(schema)),
        fastavro.parse_schema(schema),
        struct(id=str, features=list),
    )

    def write(event: dict[str, Any]) -> bytes:
        fastavro.schemaless_writer(stream := BytesIO(), parsed, event)
        return prefix + stream.getvalue()

    def parse(value: bytes) -> Any:
        return event_type(**fastavro.schemaless_reader(BytesIO(value[5:]), parsed))

    source = {"format": "avro", "schema_registry": {"url": registry.url}}
    return Case("Avro", list(map(write, events)), parse, vectors, 16, source)


def protobuf_case(registry: FakeRegistry, events: list[dict[str, Any]]) -> Case:
    file = descriptor_pb2.FileDescriptorProto(name="event.proto", syntax="proto3")
    message = file.message_type.add(name="Event")
    message.field.add(name="id", number=1, type="TYPE_STRING", label="LABEL_OPTIONAL")
    message.field.add(name="features", number=2, type="TYPE_DOUBLE", label="LABEL_REPEATED")
    descriptor = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    event_type = message_factory.GetMessageClass(descriptor.message_types_by_name["Event"])
    prefix = registry.add(b64encode(file.SerializeToString()).decode(), "PROTOBUF") + b"\0"
    values = [prefix + event_type(**event).SerializeToString() for event in events]
    source = {"format": "protobuf", "schema_registry": {"url": registry.url}}
    gather = gatherer(lambda event: event.features[:])
    return Case("Protobuf", values, lambda value: event_type.FromString(value[6:]), gather, 16, source)


def nanoseconds_each(job: Callable[[], object]) -> float:
    best = math.inf
    for _ in range(LAPS):
        start = time.thread_time_ns()
        job()
        best = min(best, time.thread_time_ns() - start)
    return best / EVENTS


async def measure(case: Case) -> str:
    random = np.random.default_rng(1)
    cluster, distance, offsets = random.integers(16, size=EVENTS), random.random(EVENTS), np.arange(EVENTS) + 10**6
    labels = SimpleNamespace(cluster=cluster, distance=distance, outlier=np.zeros(EVENTS, bool), probability=None)
    codec, block = codec_of(case.length, {"include_event": case.include_event}, **case.source), join(case.values)
    await codec.prepare(*block)
    await codec.close()
    events = codec.decode(*block)
    assert len(events.rejections) == (EVENTS // 2 if "half" in case.name else 0)
    write = (msgspec.json if case.source.get("format") == "json" else msgspec.msgpack).Encoder().encode

    def plain() -> list[bytes]:
        parsed, causes = [], []
        for value in case.values:
            try:
                parsed.append(case.parse(value))
            except msgspec.DecodeError as error:
                causes.append(str(error))
        case.gather(parsed)
        copies = map(msgspec.Raw, case.values) if case.include_event else [None] * EVENTS
        columns = zip(parsed, cluster.tolist(), distance.tolist(), offsets.tolist(), copies, strict=False)
        return [write(Label(event.id, c, d, False, 1, 0, offset, copy)) for event, c, d, offset, copy in columns]

    decoding = nanoseconds_each(lambda: codec.decode(*block))
    encoding = nanoseconds_each(lambda: codec.encode(events, labels, 1, cluster, offsets))
    peer = nanoseconds_each(plain)
    return f"| {case.name} | {decoding:,.0f} | {encoding:,.0f} | {peer:,.0f} | {peer / (decoding + encoding):.1f}x |"


async def main() -> None:
    print("| events | decode, ns | encode, ns | plain Python for both, ns | ratio |\n|---|--:|--:|--:|--:|")
    async with fake_registry() as registry:
        for case in cases(registry):
            print(await measure(case), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
