"""The conversions between floats and decimals, against Python's own."""

import math
import sys
from decimal import Decimal
from random import Random

import numpy as np
import pytest

from stream_cluster.features.decimals import scaled
from stream_cluster.features.parsers import parse_unscaled
from stream_cluster.kernels.floats import nearest_float, shortest_decimal
from stream_cluster.kernels.jit import kernel
from tests.support.formats.floats import awkward_floats


@pytest.fixture(scope="module")
def read():
    return kernel(cache=False)(lambda digits, power: nearest_float(digits, power))


def test_a_decimal_becomes_the_nearest_float(read):
    random = Random(0)
    cases = [(random.getrandbits(random.randint(1, 64)), random.randint(-345, 310)) for _ in range(50_000)]
    for _ in range(20_000):  # Half way between two floats, and next to that.
        places = random.randint(-4, 10)
        tie = (random.getrandbits(53) | 1 << 52) * 2 + 1
        digits, power = (tie << places, 0) if places >= 0 else (tie * 5**-places, places)
        cases += [(digits + step, power) for step in (-1, 0, 1)]
    cases += [(0, 0), (1, 23), (17976931348623157, 292), (17976931348623159, 292), (22250738585072014, -324)]
    for digits, power in cases:
        expected, found = float(f"{digits}e{power}"), read(digits - (digits >> 63 << 64), power)
        assert found == expected or (found == math.inf and expected < sys.float_info.min), (digits, power)


def test_a_float_becomes_its_shortest_decimal():
    write = kernel(cache=False)(lambda value: shortest_decimal(value))
    for value in filter(None, map(abs, awkward_floats(20_000))):
        digits, power = write(value)
        assert Decimal(f"{digits}e{power}") == Decimal(repr(value))


def test_the_bytes_of_a_decimal_become_the_nearest_float():
    random, parse = Random(1), kernel(cache=False)(lambda data, scale: parse_unscaled(data, 0, len(data), scale))
    values = [random.randbytes(random.randint(1, 16)) for _ in range(20_000)]
    values += [
        bytes([first, *[rest] * size]) for first in (0, 0x7F, 0x80, 0xFF) for rest in (0, 0xFF) for size in range(16)
    ]
    unsure = 0
    for value in values:
        found = parse(np.frombuffer(bytearray(value), np.uint8), scale := random.randint(-5, 30))
        unsure += math.isinf(found)
        assert math.isinf(found) or repr(found) == repr(float(scaled(value, scale)))
    assert unsure < len(values) / 500
