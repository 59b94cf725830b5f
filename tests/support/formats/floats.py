"""Floats on which parsing and printing go wrong, if anywhere."""

import math

import numpy as np


def awkward_floats(count: int) -> list[float]:
    """All finite: the powers of two and of ten with their neighbours, and `count` of each of three random kinds."""
    random = np.random.default_rng(0)
    edges = [0.0, *(2.0**power for power in range(-1074, 1024)), *(float(f"1e{power}") for power in range(-323, 309))]
    edges += [math.nextafter(edge, towards) for edge in edges for towards in (-math.inf, math.inf)]
    any_bits = np.frombuffer(random.bytes(8 * count)).tolist()
    ordinary = (random.normal(size=count) * 10.0 ** random.integers(-7, 18, count)).tolist()
    short = [float(f"{value:.{at % 16}e}") for at, value in enumerate(ordinary)]
    return list(filter(math.isfinite, [*edges, -0.0, math.nextafter(math.inf, 0), *any_bits, *ordinary, *short]))
