"""Random shapes of event and their values, in terms that Avro and Protobuf both have."""

import math
import struct
from random import Random
from typing import NamedTuple

LENGTH = 5  # Of a vector.
KEYS = ["eur", "a_key_of_more_than_sixteen_bytes", "größe", "x"]
SYMBOLS = ["FREE", "PAID", "x", "A_NAME_THAT_IS_LONGER_THAN_THIRTY_TWO_BYTES"]
_TEXTS = ["", "x", "naïve", "日本語", "\U0001f600", "long " * 9, "y" * 260]
_SCALARS = ["integer", "float", "float", "small", "boolean", "decimal", "numeral", "text", "enum", "bytes", "blob"]


class Shape(NamedTuple):
    kind: str
    inner: dict[str, "Shape"]  # A record's fields, or else under "" what it holds.


def random_record(random: Random, depth: int) -> Shape:
    return Shape("record", {f"f{at}": _random_field(random, depth - 1) for at in range(random.randint(1, 7))})


def _random_field(random: Random, depth: int) -> Shape:
    kind = random.choice(["plain"] * 6 + ["nullable"] * 3 + ["array", "map", "vector", "recursive"])
    if kind == "vector":
        return Shape(kind, {"": Shape(random.choice(["float", "float", "integer", "decimal"]), {})})
    is_record = depth > 0 and random.random() < 0.3
    value = random_record(random, depth) if is_record else Shape(random.choice(_SCALARS), {})
    return value if kind == "plain" else Shape(kind, {"": value})


def integer(random: Random, bits: int) -> int:
    """Signed, and of any size up to that."""
    half = 1 << random.choice([1, 6, random.randrange(bits), bits - 1])
    return random.choice([-half, half - 1, random.randrange(-half, half)])


def floating(random: Random) -> float:
    usual = random.gauss(0, 1) * 10 ** random.randint(-9, 9)
    return usual if random.random() < 0.9 else random.choice([0.0, 0.0, -0.0, -1.0, -1.0, math.nan, math.inf])


def unscaled(random: Random, size: int | None = None) -> bytes:
    """Of a decimal."""
    size = size or random.choice([1, 2, 3, 4, 7, 8, 9, 16])
    return integer(random, 8 * size).to_bytes(size, signed=True)


def content(random: Random, kind: str) -> bytes:
    """Of a kind that is text or bytes."""
    if kind == "numeral":
        return random.choice([f"{random.gauss(0, 99):.3f}", "-1", f"20{random.randint(10, 30)}-02-28T10:00Z"]).encode()
    if kind == "blob":
        return struct.pack(f"<{LENGTH}f", *(floating(random) for _ in range(LENGTH)))
    return random.choice(_TEXTS).encode() if kind == "text" else random.randbytes(random.choice([0, 3, 16, 300]))
