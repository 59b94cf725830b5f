"""Events in msgpack."""

from collections.abc import Iterator

import msgpack
import numpy as np

from benchmarks.shapes.case import (
    BUCKETS,
    EXTRAS,
    NAMES,
    Case,
    by_name,
    draw,
    events,
    half_bad,
    named,
    parser,
    struct,
    vector,
    vectors,
    with_categories,
)


def msgpack_cases() -> Iterator[Case]:
    rows, wide = draw(), (draw(384) / 10).astype("<f4")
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
    yield Case("ten extra fields", events(lambda row: vector(row) | EXTRAS), parse, vectors)
    yield Case(
        "two categorical fields",
        events(lambda row: {"features": row, "country": f"c{int(row[0])}", "plan": "premium"}),
        parser(features=list[float], country=str, plan=str),
        *(with_categories, 16, {"categorical": ["country", "plan"], "hash_buckets": BUCKETS}),
    )
    yield Case("`include_event`", events(vector), parse, vectors, include_event=True)
    yield Case("half of them cut short", half_bad(events(vector)), parse, vectors)
    too_short = events(lambda row: vector(row[:-1]))
    mixed = [pair[index % 2] for index, pair in enumerate(zip(events(vector), too_short, strict=True))]
    parse_16 = parser(features=tuple[(float,) * 16])
    yield Case("half of them of the wrong length", mixed, parse_16, vectors)
    yield Case("JSON labels", events(vector), parse, vectors, output_format="json")
