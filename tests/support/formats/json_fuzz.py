"""Seeded JSON events, whole and mutated, on which the kernels must agree with the library.

`python -m tests.support.formats.json_fuzz COUNT` checks that many mutations.
"""

import json
import math
import re
import sys
from base64 import b64encode
from codecs import BOM_UTF8
from collections.abc import Callable
from random import Random
from typing import Any

import msgspec
import numpy as np

from stream_cluster.features.events import find_id, find_root, read_row
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE, Events, pack, unpack
from stream_cluster.formats.json.serde import JsonDeserializer
from tests.support.formats import msgpack_fuzz
from tests.support.formats.codecs import config_of, decode, encode
from tests.support.formats.mutations import decode_by_kernel, is_same_row, mutations

ENVELOPED = {"features": ["price", "tax.rate", "weight"], "root": "payload.after", "categorical": ["kind"]}
SHAPES = [*msgpack_fuzz.SHAPES, ENVELOPED]

_PIECES = [bytes([byte]) for byte in b'{}[]",:\\ \n\t\0\x1f\x7f\x80\xc3\xed\xff-+.0019eEu/'] + [
    *(b"null", b"true", b"false", b"NaN", b"-0", b"1e999", b"1e-320", b"[]", b"{}", b'""', b"\\\\", b'\\"'),
    *(b"\\ud83d", b"\\ude00", b"\\u0061", b"[" * 31, b"1" * 20, b" " * 61, b'"a":1,', b'"schema":null,', b"=="),
]
_TOKEN = rb'"(?:[^"\\]|\\.)*"|[^\s"{}\[\],:]+|.'


def decimal_field(name: str, scale: int) -> dict[str, Any]:
    return {"field": name, "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": str(scale)}}


class Maker(msgpack_fuzz.Maker):
    """The same events as for msgpack, in the many ways in which JSON can spell them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        config = config_of(format="json", **self.shape)
        self.parse = JsonDeserializer(config.input).parse
        self.codec = Codec(config, self.features)
        self.copying = Codec(config_of({"include_event": True}, format="json", **self.shape), self.features)
        self.packing = Codec(config_of({"format": "msgpack"}, format="json", **self.shape), self.features)

    def event(self) -> bytes:
        random = self.random
        self.spaces = random.choice([[""], ["", " "], ["", "\n    ", "\t", "\r\n"]])
        self.escapes = random.choice([0, 0, 0.05, 1])
        if self.shape is ENVELOPED:
            return self._spelt(self._envelope()).encode()
        return BOM_UTF8 * (random.random() < 0.05) + self._spelt(unpack(super().event())).encode()

    def mutations(self, originals: list[bytes], count: int) -> list[bytes]:
        return mutations(self.random, originals, count, _PIECES, _TOKEN)

    def check(self, values: list[bytes], codec: Codec | None = None, decode: Callable[..., Events] = decode) -> int:
        """Hold a codec to the library on a block, and return how many events the kernel accepted itself."""
        codec = codec or self.codec
        events, accepted = decode(codec, *values), 0
        by_kernel = [
            index for index in np.flatnonzero(events.status != REJECTED).tolist() if index not in events.parsed
        ]
        labels = encode(codec, events)
        for index in by_kernel:
            value, accepted = values[index], accepted + 1
            event = self.parse(value)
            holder = find_root(event, self.features.root)
            assert (holder is None) == (events.status[index] == TOMBSTONE), value
            if holder is None:
                continue
            assert is_same_row(events.rows[index], read_row(event, self.features)), value
            id = find_id(holder, self.id)
            if events.status[index] != OK:
                assert codec is self.packing, value
                assert re.search(r"\d{19}", repr(id)), value
            elif codec is self.packing:
                assert labels[index][4:].startswith(pack(id)), value
            else:
                msgspec.json.decode(labels[index], type=msgspec.Raw)  # Stricter than the next.
                label = json.loads(labels[index])
                assert repr((label["id"], label.get("event", event))) == repr((id, event)), value
                assert b"\n" not in labels[index], value
        return accepted

    def _envelope(self) -> dict[str, Any]:
        random = self.random

        def unscaled() -> str:
            return b64encode(random.randbytes(random.randint(1, 7))).decode()

        fields = [decimal_field("price", random.randrange(3)), {"field": "tax", "fields": [decimal_field("rate", -1)]}]
        row = {"id": random.randrange(10**9), "price": unscaled(), "tax": {"rate": unscaled()}, "kind": "naïve"}
        row["weight"] = {"scale": random.randint(-3, 20), "value": unscaled()}
        self.spaces, self.escapes = [""], 0
        return {"schema": {"fields": [{"field": "after", "fields": fields}]}, "payload": {"after": row, "op": "u"}}

    def _spelt(self, value: Any) -> str:
        random = self.random
        if type(value) is dict:
            pairs = (f"{self._spelt(str(key))}:{self._spelt(item)}" for key, item in value.items())
            text = "{" + (",".join(pairs) or random.choice(self.spaces)) + "}"
        elif type(value) is list:
            text = "[" + (",".join(map(self._spelt, value)) or random.choice(self.spaces)) + "]"
        elif type(value) is float and math.isfinite(value):
            exact = value.is_integer()  # It may be a category.
            text = random.choice(["{}", "{}", "{:.17g}", *["{:.2f}", "{:e}", "{:.3E}"] * (not exact)]).format(value)
        elif type(value) in (int, bool):
            text = json.dumps(value)
        elif type(value) is str:
            text = '"' + "".join(map(self._letter, value)) + '"'
        elif type(value) is bytes:
            text = self._spelt(b64encode(value).decode())
        else:
            text = "null" if value is None or type(value) is float else self._spelt('\\"\b\f\n\r\t/\\')
        return random.choice(self.spaces) + text + random.choice(self.spaces)

    def _letter(self, letter: str) -> str:
        if self.random.random() >= self.escapes:
            return json.dumps(letter, ensure_ascii=False)[1:-1]
        return "\\/" if letter == "/" else f"\\u{ord(letter):04X}" if letter.isascii() else json.dumps(letter)[1:-1]


def fuzz(count: int, seed: int = 0) -> int:
    """Return how many mutations the kernel accepted."""
    random = Random(seed)
    makers = [Maker(random, shape) for shape in SHAPES]
    accepted, each = 0, max(500, count // 2000)
    while count > 0:
        maker = random.choice(makers)
        originals = [maker.event() for _ in range(10)]
        values = maker.mutations(originals, min(count, each))
        codec = random.choice([maker.codec, maker.copying, maker.packing])
        maker.check(originals + values[:100], codec)  # With the slow path too.
        for first in range(0, len(values), 500):  # Most blocks start with the events whose templates nearly fit.
            models = random.choice([originals, originals, []])
            accepted += maker.check(models + values[first : first + 500], codec, decode_by_kernel) - len(models)
        for original in originals:  # Right after its template, when all of its leaves have repeated so far.
            for value in maker.mutations([original], len(values) // 100):
                maker.check([original, value, original], codec, decode_by_kernel)
        # A fresh page is no longer than it need be, and a read past a lone event is one past the array's end.
        longest = np.frombuffer(bytearray(max(values, key=len)), np.uint8)
        Codec(config_of(format="json", **maker.shape), maker.features).decode(longest, np.array([[0, len(longest)]]))
        count -= len(values)
    return accepted


if __name__ == "__main__":
    print(fuzz(*map(int, sys.argv[1:])))
