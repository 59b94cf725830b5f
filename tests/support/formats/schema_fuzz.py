"""Seeded Avro and Protobuf schemas, configs and events, on which the kernels must agree with the libraries.

`python -m tests.support.formats.schema_fuzz FORMAT COUNT` checks that many mutations.
"""

import asyncio
import sys
from collections.abc import Callable, Iterator
from random import Random
from typing import Any
from unittest import mock

import numpy as np

from stream_cluster.features.events import find_id, find_root, read_row
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.binary.steps import NO_STEP
from stream_cluster.formats.blocks import join, join_present
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE, Rejected, pack, unpack
from tests.support.formats.codecs import config_of, decode
from tests.support.formats.mutations import each_alone, is_same_row, mutations
from tests.support.formats.registry import FakeRegistry, fake_registry
from tests.support.formats.schema_shapes import KEYS, LENGTH, Shape, random_record
from tests.support.formats.schema_writers import AvroWriter, ProtobufWriter

WRITERS = {"avro": AvroWriter, "protobuf": ProtobufWriter}
_TELLING = [bytes([byte]) for byte in (*range(20), 0x1A, 0x7F, 0x80, 0x81, 0xC3, 0xED, 0xF0, 0xFE, 0xFF)]
_TELLING += [b"\xff" * 9 + b"\1", b"\xfe" + b"\xff" * 8 + b"\1", b"\x80" * 5, b"\xff\xff\xff\xff\x0f", b"\xf0\x7f"]


def places(shape: Shape, path: str = "") -> Iterator[tuple[str, str]]:
    """Each path, and the kind of what is there."""
    if shape.kind == "nullable":
        yield from places(shape.inner[""], path)
        return
    yield path, shape.kind
    keys = {"array": ["0", "1"], "map": KEYS[:2], "record": shape.inner}.get(shape.kind, ())
    for key in keys:
        yield from places(shape.inner[key if shape.kind == "record" else ""], f"{path}.{key}".lstrip("."))


def random_source(random: Random, shape: Shape, slips: float) -> dict[str, Any] | None:
    """Settings that read such events, if the shape has anything to read. At the rate of `slips` a field is unfit."""
    roots = [path for path, kind in places(shape) if random.random() < (0.3 if kind == "record" else slips / 4)]
    root = random.choice(["", *roots])
    above = f"{root}." if root else ""
    inside = [(path.removeprefix(above), kind) for path, kind in places(shape) if path.startswith(above) and path]
    random.shuffle(inside)

    def some(most: int, is_fit: Callable[[str], bool]) -> list[str]:
        return [path for path, kind in inside if is_fit(kind) or random.random() < slips][: random.randint(1, most)]

    vectors = some(1, lambda kind: kind in ("vector", "blob"))
    numbers = some(5, lambda kind: kind in ("integer", "float", "boolean", "decimal", "numeral"))
    ids = some(1, lambda kind: kind not in ("record", "array", "map", "vector", "recursive"))
    source: dict[str, Any] = {"root": root or None, "id": (*ids, "absent")[0]}
    source |= random.choice([{}, {"missing": "mean"}, {"missing": "mean", "missing_values": [-1, "x"]}])
    if not inside:
        source |= {"dimensions": LENGTH, "dtype": "float32"}
    elif vectors and random.random() < 0.6:
        source |= {"features": vectors[0], "dimensions": LENGTH, "dtype": "float32"}
    elif numbers:
        source["features"] = numbers
    else:
        return None
    categories = some(3, lambda kind: kind in ("text", "enum", "boolean", "decimal", "small"))
    return source | {"categorical": [path for path in categories[1:] if path not in numbers + vectors]}


class Trial:
    """One config, and two versions of a schema that it reads."""

    def __init__(self, format: str, random: Random, registry: FakeRegistry, slips: float = 0) -> None:
        while not (source := random_source(random, shape := random_record(random, 3), slips)):
            pass
        self.random, self.source = random, source
        self.writers = [WRITERS[format](random, shape, registry) for _ in range(2)]
        config = config_of(format=format, schema_registry={"url": registry.url}, **source)
        self.features = FeatureSpec.of_input(config.input)
        self.codec = Codec(config, self.features)

    async def __aenter__(self) -> "Trial":
        await self.codec.prepare(*join([writer.event() for writer in self.writers]))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.codec.close()

    def events(self, count: int) -> list[bytes]:
        return [self.random.choice(self.writers).event() for _ in range(count)]

    def check(self, values: list[bytes]) -> int:
        """Hold the kernel to the library on a block, and return how many events it accepted."""
        events, passed_on = self.codec._decode_known(*join_present(values))
        assert not events.rows[events.status != OK].any()
        for index in np.flatnonzero(events.status != REJECTED).tolist():
            context = self.source, values[index]
            try:
                event = self.codec._source.parse(values[index])
            except Rejected as rejected:
                raise AssertionError(context) from rejected
            holder = find_root(event, self.features.root)
            assert (holder is None) == (events.status[index] == TOMBSTONE), context
            if holder is not None:
                assert is_same_row(events.rows[index], read_row(event, self.features)), context
                assert repr(events.id(index)) == repr(unpack(pack(find_id(holder, self.source["id"])))), context
        return len(values) - passed_on

    def decode_each_alone(self, values: list[bytes]) -> None:
        """Alone, a read past the event's end is one past the array's end, which a bounds check catches."""
        with mock.patch.object(self.codec._source, "_kernel", wraps=self.codec._source._kernel) as kernel:
            self.codec._decode_known(*join_present(values))
        data, spans, groups, entries, *others = kernel.call_args.args
        for group in np.argwhere(entries[:, 0] != NO_STEP).copy():
            each_alone(self.codec._source._kernel, data, spans[groups == group], (group, entries, *others))
        for value in sorted(values, key=len)[:100]:  # For the kernel that reads prefixes.
            self.codec._decode_known(*join_present([value]))

    def left_to_the_library(self, values: list[bytes]) -> int:
        """How many good events the kernel passed on."""
        return len(decode(self.codec, *values).parsed)


async def fuzz(format: str, count: int, seed: int = 0) -> int:
    """Return how many mutations the kernel accepted."""
    random, accepted, each = Random(seed), 0, max(200, count // 2000)
    async with fake_registry() as registry:
        while count > 0:
            async with Trial(format, random, registry, random.choice([0, 0.2])) as trial:
                originals = trial.events(20)
                values = mutations(random, originals, min(count, each), _TELLING, kept=random.choice([4, 5, 6]))
                accepted += trial.check(values)
                trial.decode_each_alone(values)
                count -= len(values)
    return accepted


if __name__ == "__main__":
    print(asyncio.run(fuzz(sys.argv[1], *map(int, sys.argv[2:]))))
