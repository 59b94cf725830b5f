"""Seeded msgpack events, whole and mutated, on which the kernels must agree with the library.

`python -m tests.support.formats.msgpack_fuzz COUNT` checks that many mutations.
"""

import base64
import math
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from random import Random
from typing import Any

import msgpack
import numpy as np

from stream_cluster.features.events import find_id, find_root, read_row
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.blocks import join_present
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE, Events, unpack
from stream_cluster.formats.msgpack.decoder import decode_block
from tests.support.formats.codecs import config_of, decode, encode
from tests.support.formats.mutations import decode_by_kernel, each_alone, is_same_row, mutations

NAMES = ["a", "b.c", "b.d.e", "a_name_of_more_than_sixteen_bytes", "größe", "exactly8"]
SHAPES: list[dict[str, Any]] = [
    {"dimensions": 3},
    {"dimensions": 9, "missing": "mean"},
    {"dimensions": 17, "root": "payload.after", "features": "x.v", "id": "x.key"},
    {"dimensions": 5, "dtype": "float16", "missing": "mean"},
    {"dimensions": 4, "dtype": "float32", "root": "r"},
    {"dimensions": 2, "dtype": "float64", "categorical": ["kind"]},
    {"features": NAMES},
    {"features": NAMES, "id": "b", "missing": "mean", "root": "payload.after"},
    {"features": ["a", "id"], "categorical": ["kind", "b.c"], "hash_buckets": 7},
    {"features": ["a"], "categorical": ["id", "kind"], "missing": "mean"},
    {"dimensions": 3, "features": "data.0.embedding", "id": "data.1.id"},
    {"features": ["0.a", "2", "1.0"], "categorical": ["0.kind"], "root": "rows.1"},
    {"features": NAMES, "categorical": ["kind"], "missing": "mean", "missing_values": [-7, "x", 1]},
]
_TEXTS = ["", "x", "id", "features", "naïve", "日本語", "\U0001f600", "\u0800\uffff", "long " * 9, "y" * 260]
_INTEGERS = ["B", "H", "I", "Q", "b", "h", "i", "q"]
_TELLING_BYTES = bytes([0, 0x7F, 0x80, 0x81, 0x90, 0x91, 0xA0, 0xA1, 0xED, 0xF4, 0xFF, *range(0xC0, 0xE1), *b".-e09"])
_PIECES = [bytes([byte]) for byte in _TELLING_BYTES] + [b"\xff" * 4, b"\x7f\xf0\0\0", b"\x91" * 33, b"\xa1a\x01"] * 3


class Packed(bytes):
    """Already msgpack."""


@dataclass
class Maker:
    """Makes events of one shape, in every encoding that the format allows for a value, not just the shortest."""

    random: Random
    shape: dict[str, Any]

    def __post_init__(self) -> None:
        config = config_of({"include_event": True}, **self.shape)
        self.features, self.id = FeatureSpec.of_input(config.input), config.input.id
        self.codec, self.may_lack = Codec(config, self.features), config.input.missing == "mean"

    def event(self) -> bytes:
        """One that the kernel should accept."""
        random, features, holder = self.random, self.features, {}
        may_lack = self.may_lack
        for at, name in enumerate(features.names or ()):
            if not (at and may_lack and random.random() < 0.2):
                self._place(holder, name, self._named() if at else self._date())
        for name in features.categorical:
            category = random.choice([*_TEXTS, True, False, 0, -7, 8.0, 10**15 + 3, *[None] * may_lack])
            self._place(holder, name, category)
        if features.vector_field:
            self._place(holder, features.vector_field, self._vector())
        if self.id != "b" and self.id not in (*(features.names or ()), *features.categorical):
            self._place(holder, self.id, self._anything(2))
        for extra in range(random.choice([0, 0, 1, 3, 17])):
            holder[random.choice([f"extra{extra}", f"é{extra}", extra + 3, b"a"])] = self._anything(3)
        if features.vector_field and not features.categorical and random.random() < 0.1:
            holder = self._vector()
        if features.root:
            event: dict[Any, Any] = {"op": "u"}
            self._place(event, features.root, None if random.random() < 0.1 else holder)
            holder = event
        return self._pack(holder)

    def check(self, values: list[bytes], decode: Callable[..., Events] = decode) -> int:
        """Hold the codec to the library on a block, and return how many events the kernel accepted itself."""
        events = decode(self.codec, *values)
        labels = encode(self.codec, events)
        assert [written is not None for written in labels] == (events.status == OK).tolist()
        assert not events.rows[events.status == REJECTED].any()
        accepted = [index for index in np.flatnonzero(events.status != REJECTED).tolist() if index not in events.parsed]
        for index in accepted:
            value, written = values[index], labels[index]
            event = unpack(value)
            holder = find_root(event, self.features.root)
            assert (holder is None) == (events.status[index] == TOMBSTONE), value
            if holder is not None:
                assert is_same_row(events.rows[index], read_row(event, self.features)), value
                assert written.endswith(value), value
                expected = msgpack.packb(find_id(holder, self.id))
                assert msgpack.packb(unpack(written)["id"]) == msgpack.packb(events.id(index)) == expected, value
        return len(accepted)

    def _place(self, holder: dict[Any, Any], path: str, value: Any) -> None:
        """Mostly as nested maps, but at times as one key with dots."""
        *above, key = path.split(".") if self.id == "b" or self.random.random() < 0.8 else [path]
        for step in above:
            holder = holder.setdefault(step, {})
        holder[key] = value

    def _number(self, style: str) -> Any:
        random = self.random
        if self.may_lack and random.random() < 0.05:
            return random.choice([None, math.nan])
        value = random.gauss(0, 1) * 10 ** random.randint(-3, 9)
        if style != "integer":
            return value if style == "double" else Packed(struct.pack(">Bf", 0xCA, value))
        if random.random() < 0.3:
            return random.randint(-32, 127)
        width = random.randrange(8)
        return Packed(bytes([0xCC + width]) + random.randbytes(struct.calcsize(f">{_INTEGERS[width]}")))

    def _named(self) -> Any:
        random = self.random
        style = random.choice(["double", "single", "integer", "boolean", "text"])
        if self.features.missing_values and random.random() < 0.2:
            return random.choice([-7, "-7.0", "x"])
        if style == "text":
            return random.choice(["{:.3f}", "{:+.1f}", "{:.6e}", "{:E}", "{:.0f}."]).format(random.gauss(0, 1000))
        return random.random() < 0.5 if style == "boolean" else self._number(style)

    def _date(self) -> str:
        random = self.random
        zone = random.choice([None, UTC, timezone(timedelta(minutes=random.randint(-1439, 1439)))])
        moment = datetime(1, 1, 2, tzinfo=zone) + timedelta(days=random.uniform(0, 3_650_000))
        text = moment.isoformat(random.choice("T "), random.choice(["minutes", "seconds", "milliseconds", "auto"]))
        return text[:10] if random.random() < 0.3 else text.replace("+00:00", "Z")

    def _vector(self) -> Any:
        random, length = self.random, self.features.numeric
        if random.random() < 0.1:
            numbers = [round(random.gauss(0, 100), 4) for _ in range(length)]
            return random.choice([str(numbers), "{" + ",".join(map(str, numbers)) + "}"])
        if self.features.dtype and random.random() < 0.9:
            binary = np.array(
                [random.gauss(0, 1) * 10 ** random.randint(-8, 3) for _ in range(length)], self.features.dtype
            ).tobytes()
            return binary if random.random() < 0.7 else base64.b64encode(binary).decode()
        styles = random.choice([["double"], ["single"], ["integer"], ["double"] * 9 + ["single", "integer"]])
        return [random.random(), *(self._number(random.choice(styles)) for _ in range(length - 1))]

    def _anything(self, depth: int) -> Any:
        random = self.random
        kind = random.randrange(9 if depth else 7)
        if kind < 2:
            return random.choice(_TEXTS)
        if kind == 2:
            return self._number(random.choice(["double", "single", "integer"]))
        if kind == 3:
            return random.choice([None, True, False, math.inf])
        if kind == 4:
            return random.randbytes(random.choice([0, 3, 16]))
        if kind == 5:
            return msgpack.ExtType(random.randrange(128), random.randbytes(random.choice([0, 1, 2, 3, 4, 8, 16])))
        if kind == 6:
            return msgpack.Timestamp(random.choice([5, 2**33, -1]), random.choice([0, 999_999_999]))
        items = [self._anything(depth - 1) for _ in range(random.randrange(4))]
        return items if kind == 7 else {random.choice([f"k{at}", at]): item for at, item in enumerate(items)}

    def _pack(self, value: Any) -> bytes:
        if type(value) is Packed:
            return value
        if (
            type(value) is dict
            and value.keys() & {"0", "1"}
            and "." not in str([*value])
            and self.random.random() < 0.7
        ):
            value = [value.get(str(index)) for index in range(3)]
        if type(value) is dict:
            pairs = self.random.sample(list(value.items()), len(value))
            return self._header(len(pairs), 0x80, 16, {2: 0xDE, 4: 0xDF}) + b"".join(
                self._pack(key) + self._pack(item) for key, item in pairs
            )
        if type(value) is list:
            return self._header(len(value), 0x90, 16, {2: 0xDC, 4: 0xDD}) + b"".join(map(self._pack, value))
        if type(value) is str:
            return self._header(len(value.encode()), 0xA0, 32, {1: 0xD9, 2: 0xDA, 4: 0xDB}) + value.encode()
        if type(value) is bytes:
            return self._header(len(value), 0, 0, {1: 0xC4, 2: 0xC5, 4: 0xC6}) + value
        return msgpack.packb(value)

    def _header(self, length: int, fixed_tag: int, fixed_below: int, tags: dict[int, int]) -> bytes:
        if length < fixed_below and self.random.random() < 0.8:
            return bytes([fixed_tag + length])
        width = self.random.choice([width for width in tags if length < 256**width])
        return bytes([tags[width]]) + length.to_bytes(width)


def fuzz(count: int, seed: int = 0) -> int:
    """Return how many mutations the kernel accepted."""
    random = Random(seed)
    makers = [Maker(random, shape) for shape in SHAPES]
    accepted, each = 0, max(500, count // 2000)
    while count > 0:
        maker = random.choice(makers)
        originals = [maker.event() for _ in range(20)]
        values = mutations(random, originals, min(count, each), _PIECES)
        accepted += maker.check(values, decode_by_kernel)
        maker.check(values[:100])  # With the slow path too.
        plan, id_spans, status = maker.codec._plan, np.empty((1, 2), np.int64), np.empty(1, np.uint8)
        others = plan, np.empty((1, maker.features.dimensions)), id_spans, status
        each_alone(decode_block, *join_present(values), others)
        count -= len(values)
    return accepted


if __name__ == "__main__":
    print(fuzz(*map(int, sys.argv[1:])))
