"""Events in Avro and Protobuf, each from one description of their fields."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from functools import partial
from random import Random
from typing import Any

from benchmarks.shapes.case import (
    BUCKETS,
    NAMES,
    PLAIN,
    TEXT,
    Case,
    by_name,
    draw,
    events,
    vector,
    with_categories,
    with_other_labels,
)
from benchmarks.shapes.json_events import SOURCE
from benchmarks.shapes.schema_formats import PLANS, Avro, Fields, Protobuf, Write
from tests.support.formats.registry import FakeRegistry

VECTOR = {"features": ["double"]}
OTHERS = [("string", "a short text"), ("long", 1234567), ("double", 0.5), ("boolean", True), ("string?", None)]


def vector_writers(registry: FakeRegistry) -> dict[Avro | Protobuf, Write]:
    """They come first, so that their schemas have the same ids in every new registry."""
    return {format: format.writer({"id": "string"} | VECTOR) for format in (Avro(registry), Protobuf(registry))}


def schema_cases(registry: FakeRegistry) -> Iterator[Case]:
    for format, write in vector_writers(registry).items():
        yield from cases_in(format, write)


def cases_in(format: Avro | Protobuf, write_vector: Write) -> Iterator[Case]:
    random, doubles = Random(0), dict.fromkeys(NAMES, "double")
    source = {"format": format.name.lower(), "schema_registry": {"url": format.registry.url}}
    vectors, named = format.gatherer(["features"]), format.gatherer(NAMES)

    def case(name: str, fields: Fields, shape: Callable, gather: Callable, width: int = 16, **settings: Any) -> Case:
        values = events(shape, draw(width), format.writer({"id": "string"} | fields))
        length = None if "features" in settings else width
        return Case(name, values, format.parser(), gather, length, source | settings)

    plain = Case(PLAIN, events(vector, write=write_vector), format.parser(), vectors, 16, source)
    yield from with_other_labels(plain, format.registry.url)
    yield case("1,536 numbers", {"features": ["float"]}, vector, vectors, 1536)
    yield case(
        "escapes and non-ASCII text",
        VECTOR | {"title": "string"},
        lambda row: vector(row) | {"title": TEXT * 2},
        vectors,
    )
    nested = [f"user.{name}" for name in NAMES]
    yield case(
        "nested and nullable fields",
        {"user": dict.fromkeys(NAMES, "double?")},
        lambda row: {"user": by_name(None if random.random() < 0.1 else value for value in row)},
        format.gatherer(NAMES, under="user"),
        features=nested,
        missing="mean",
    )
    others = {f"other_{at}": OTHERS[at % len(OTHERS)] for at in range(33)}
    yield case(
        "5 of 50 fields",
        doubles | {name: kind for name, (kind, _) in others.items()},
        lambda row: by_name(row) | {name: value for name, (_, value) in others.items()},
        format.gatherer(NAMES[:5]),
        features=NAMES[:5],
    )
    yield case(
        "decimals",
        dict.fromkeys(NAMES, "decimal"),
        lambda row: by_name(Decimal(f"{value:.2f}") for value in row),
        format.gatherer(NAMES, of_decimals=True),
        features=NAMES,
    )

    def dated(row: list[float]) -> dict[str, Any]:
        categories = {"country": f"c{int(row[1])}", "plan": random.choice(PLANS)}
        return by_name([20_000 + int(row[0]), *row[1:]]) | categories

    yield case(
        "categories and dates",
        doubles | {NAMES[0]: "date", "country": "string", "plan": "plan"},
        dated,
        partial(with_categories, numbers=named, getters=format.category_getters),
        features=NAMES,
        categorical=["country", "plan"],
        hash_buckets=BUCKETS,
    )
    versions = [format.writer({"id": "string"} | dict.fromkeys("abc"[:at], "long?") | VECTOR) for at in range(4)]
    mixed = events(vector, write=lambda event: random.choice(versions)(event))
    yield replace(plain, kind="four schema versions", values=mixed, parse=format.parser())

    table = {"id": "string"} | dict.fromkeys(NAMES, "double?")
    about = {name: "string?" if isinstance(value, str) else "long?" for name, value in SOURCE.items()}
    write = format.writer({"before": table, "after": table, "source": about, "op": "string", "ts_ms": "long?"})
    envelope = {"source": SOURCE, "op": "u", "ts_ms": 1798761600123}
    updates = events(by_name, write=lambda row: write({"before": row, "after": row} | envelope))
    settings = source | {"root": "after", "features": NAMES}
    yield Case("Debezium", updates, format.parser("after"), named, None, settings)
