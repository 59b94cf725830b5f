"""Decoding events and encoding their labels, beside the fastest plain Python that does the same.

The peer decodes each event into a typed struct, gathers the rows with NumPy and encodes a struct for each label.
Neither side pays for Kafka or for finding the cluster. Arguments choose the cases whose names hold them.
"""

import asyncio
import math
import sys
import time
from collections.abc import Callable, Iterator
from itertools import chain
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np

from benchmarks.shapes.case import EVENTS, Case
from benchmarks.shapes.json_events import json_cases
from benchmarks.shapes.msgpack_events import msgpack_cases
from benchmarks.shapes.schema_events import schema_cases
from stream_cluster.formats.blocks import join
from tests.support.formats.codecs import codec_of
from tests.support.formats.registry import FakeRegistry, fake_registry

LAPS = 15


class Label(msgspec.Struct, gc=False, omit_defaults=True):
    id: str
    cluster: int
    distance: float
    outlier: bool
    model: int
    partition: int
    offset: int
    event: Any = None


def cases(registry: FakeRegistry) -> Iterator[Case]:
    return chain(msgpack_cases(registry.url), json_cases(registry.url), schema_cases(registry))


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
    codec, block = (
        codec_of(case.length, {"include_event": case.include_event, "format": case.output_format}, **case.source),
        join(case.values),
    )
    await codec.prepare(*block)
    await codec.close()
    events = codec.decode(*block)
    assert len(events.rejections) == (EVENTS // 2 if "half" in case.name else 0)
    write = case.write_label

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
            if any(part in case.name for part in sys.argv[1:] or [""]):
                print(await measure(case), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
