"""Events in msgpack."""

from collections.abc import Iterator

import msgpack
import msgspec
import numpy as np

from benchmarks.shapes.case import (
    NAMES,
    PLAIN,
    Case,
    by_name,
    draw,
    events,
    named,
    parser,
    vector,
    vectors,
    with_other_labels,
)
from benchmarks.shapes.map_events import map_cases


def msgpack_cases(registry_url: str) -> Iterator[Case]:
    wide, parse = (draw(1536) / 10).astype("<f4"), parser(features=list[float])
    plain = Case(PLAIN, events(vector), parse, vectors)
    yield from with_other_labels(plain, registry_url)
    yield from map_cases(plain, msgspec.msgpack, msgpack.packb)
    too_short = events(lambda row: vector(row[:-1]))
    mixed = [pair[index % 2] for index, pair in enumerate(zip(plain.values, too_short, strict=True))]
    yield Case("half of them of the wrong length", mixed, parser(features=tuple[(float,) * 16]), vectors)
    yield Case("1,536 numbers", events(vector, wide, msgpack.Packer(use_single_float=True).pack), parse, vectors, 1536)
    yield Case(
        "384 float32 as bytes",
        events(lambda row: {"features": np.array(row, "<f4").tobytes()}, wide[:, :384]),
        parser(features=bytes),
        lambda parsed: np.frombuffer(b"".join([event.features for event in parsed]), "<f4").astype(float),
        *(384, {"dtype": "float32"}),
    )
    yield Case("16 integers", events(vector, (draw() * 30).astype(int)), parse, vectors)
    as_text = events(lambda row: by_name(f"{value:.2f}" for value in row))
    yield Case(
        "decimals", as_text, parser(strict=False, **dict.fromkeys(NAMES, float)), named, None, {"features": NAMES}
    )
