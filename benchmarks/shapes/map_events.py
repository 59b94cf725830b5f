"""Events that are maps with their keys written out, as in msgpack and JSON alike."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import attrgetter
from random import Random
from typing import Any

import numpy as np

from benchmarks.shapes.case import (
    BUCKETS,
    NAMES,
    OTHERS,
    TEXT,
    Case,
    by_name,
    events,
    gatherer,
    half_bad,
    named,
    parser,
    struct,
    vector,
    with_categories,
)


def map_cases(plain: Case, library: Any, write: Callable[[Any], bytes]) -> Iterator[Case]:
    """`plain` has a vector. `library` is msgspec's module for its format."""
    written, parse, random = partial(events, write=write), partial(parser, library), Random(0)
    floats = dict.fromkeys(NAMES, float)

    def case(kind: str, shape: Callable, parse: Callable, gather: Callable, **source: Any) -> Case:
        return Case(kind, written(shape), parse, gather, None, plain.source | source)

    yield replace(plain, kind="`include_event`", include_event=True)
    yield replace(
        plain, kind="escapes and non-ASCII text", values=written(lambda row: vector(row) | {"title": TEXT * 2})
    )
    yield case(
        "nested and nullable fields",
        lambda row: {"user": by_name(None if random.random() < 0.1 else value for value in row)},
        parse(user=struct(**dict.fromkeys(NAMES, float | None))),
        lambda parsed: np.nan_to_num(named([event.user for event in parsed])),
        features=[f"user.{name}" for name in NAMES],
        missing="mean",
    )
    yield case(
        "5 of 50 fields",
        lambda row: by_name(round(value, 3) for value in row) | OTHERS,
        parse(**dict.fromkeys(NAMES[:5], float)),
        gatherer(attrgetter(*NAMES[:5])),
        features=NAMES[:5],
    )

    def dated(row: list[float]) -> dict[str, Any]:
        seen = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=row[0])
        return by_name([seen.isoformat(), *row[1:]]) | {"country": f"c{int(row[1])}", "plan": "premium"}

    others = attrgetter(*NAMES[1:])
    yield case(
        "categories and dates",
        dated,
        parse(**floats | {NAMES[0]: datetime}, country=str, plan=str),
        partial(
            with_categories, numbers=gatherer(lambda event: (event.feature_0.timestamp() / 86_400, *others(event)))
        ),
        features=NAMES,
        categorical=["country", "plan"],
        hash_buckets=BUCKETS,
    )
    yield case(
        "keys in changing order",
        lambda row: dict(random.sample(list(by_name(row).items()), len(row))),
        parse(**floats),
        named,
        features=NAMES,
    )
    versions = written(lambda row: dict.fromkeys("abc"[: random.randrange(4)], 7) | vector(row))
    yield replace(plain, kind="four schema versions", values=versions)
    yield replace(plain, kind="half of them cut short", values=half_bad(plain.values))
