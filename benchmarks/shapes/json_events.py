"""Events in JSON."""

import json
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import attrgetter
from random import Random
from typing import Any

import msgspec
import numpy as np

from benchmarks.shapes.case import (
    BUCKETS,
    EXTRAS,
    NAMES,
    Case,
    by_name,
    draw,
    events,
    gatherer,
    half_bad,
    named,
    parser,
    struct,
    vector,
    vectors,
    with_categories,
)

DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
SOURCE = {"version": "3.1.0.Final", "connector": "postgresql", "name": "shop", "ts_ms": 1798761600000, "lsn": 24023184}
SOURCE |= {"snapshot": "false", "db": "shop", "sequence": '["24023128","24023184"]', "table": "orders", "xmin": None}
TEXT = 'Café "Zum Löwen"\nC:\\menu 東京 \U0001f600 '

json_parser = partial(parser, msgspec.json)


def dumps(event: Any, **options: Any) -> bytes:
    return json.dumps(event, **options).encode()


def case(name: str, values: list[bytes], parse: Any, gather: Any, length: int | None = 16, **source: Any) -> Case:
    return Case(f"JSON, {name}", values, parse, gather, length, {"format": "json", **source})


def json_cases() -> Iterator[Case]:
    written, random = partial(events, write=dumps), Random(0)
    parse, floats = json_parser(features=list[float]), dict.fromkeys(NAMES, float)
    plain = Case("JSON", written(vector), parse, vectors, 16, {"format": "json"})
    yield plain
    yield replace(plain, name="JSON, `include_event`", include_event=True)
    yield replace(plain, name="JSON, msgpack labels", output_format="msgpack")
    yield case("ten extra fields", written(lambda row: vector(row) | EXTRAS), parse, vectors)
    yield case("half of them cut short", half_bad(plain.values), parse, vectors)
    yield case("pretty-printed", events(vector, write=partial(dumps, indent=2)), parse, vectors)
    texts = events(
        lambda row: vector(row) | {"title": TEXT * 2},
        write=lambda event: dumps(event, ensure_ascii=random.random() < 0.5),
    )
    yield case("escapes and non-ASCII text", texts, parse, vectors)
    shuffled = written(lambda row: dict(random.sample(list(by_name(row).items()), len(row))))
    yield case("keys in changing order", shuffled, json_parser(**floats), named, None, features=NAMES)
    yield case(
        "nested and nullable fields",
        written(lambda row: {"user": by_name(None if random.random() < 0.1 else value for value in row)}),
        json_parser(user=struct(**dict.fromkeys(NAMES, float | None))),
        lambda parsed: np.nan_to_num(named([event.user for event in parsed])),
        None,
        features=[f"user.{name}" for name in NAMES],
        missing="mean",
    )
    others = {f"other_{at}": value for at, value in enumerate(([*EXTRAS.values()] * 4)[:33])}
    yield case(
        "5 of 50 fields",
        written(lambda row: by_name(round(value, 3) for value in row) | others),
        json_parser(**dict.fromkeys(NAMES[:5], float)),
        gatherer(attrgetter(*NAMES[:5])),
        None,
        features=NAMES[:5],
    )
    yield categories_and_dates()
    yield debezium("Debezium", has_schema=False, has_decimals=False)
    yield debezium("Debezium with its schema", has_schema=True, has_decimals=False)
    yield debezium("Debezium's decimals", has_schema=True, has_decimals=True)
    yield case("1,536 numbers", written(vector, (draw(1536) / 400).round(9)), parse, vectors, 1536)


def categories_and_dates() -> Case:
    def shape(row: list[float]) -> dict[str, Any]:
        seen = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=row[0])
        return by_name([seen.isoformat(), *row[1:]]) | {"country": f"c{int(row[1])}", "plan": "premium"}

    others = attrgetter(*NAMES[1:])
    numbers = gatherer(lambda event: (event.feature_0.timestamp() / 86_400, *others(event)))
    return case(
        "categories and dates",
        events(shape, write=dumps),
        json_parser(**dict.fromkeys(NAMES, float) | {NAMES[0]: datetime}, country=str, plan=str),
        partial(with_categories, numbers=numbers),
        None,
        features=NAMES,
        categorical=["country", "plan"],
        hash_buckets=BUCKETS,
    )


def debezium(name: str, *, has_schema: bool, has_decimals: bool) -> Case:
    """Updates to a table of 16 amounts."""

    def amount(value: float) -> Any:
        return b64encode(round(100 * value).to_bytes(2, signed=True)).decode() if has_decimals else round(value, 2)

    def fields_of(names: Any, kind: dict[str, Any]) -> list[dict[str, Any]]:
        return [{**kind, "optional": True, "field": name} for name in names]

    columns = fields_of(["id"], {"type": "string"}) + fields_of(NAMES, DECIMAL if has_decimals else {"type": "double"})
    fields = fields_of(["before", "after"], {"type": "struct", "fields": columns})
    fields += fields_of(["source"], {"type": "struct", "fields": fields_of(SOURCE, {"type": "string"})})

    def write(row: dict[str, Any]) -> bytes:
        event = {"before": row, "after": row, "source": SOURCE, "op": "u", "ts_ms": 1798761600123}
        envelope = {"schema": {"type": "struct", "fields": fields}, "payload": event}
        return dumps(envelope if has_schema else event, separators=(",", ":"))

    payload = struct(after=struct(id=str, **dict.fromkeys(NAMES, bytes if has_decimals else float)))
    root = "payload.after" if has_schema else "after"
    decode, get_row = msgspec.json.Decoder(struct(payload=payload) if has_schema else payload).decode, attrgetter(root)
    get_all, as_integer = attrgetter(*NAMES), partial(int.from_bytes, signed=True)
    unscaled = gatherer(lambda row: map(as_integer, get_all(row)))
    return case(
        name,
        events(lambda row: by_name(map(amount, row)), write=write),
        lambda value: get_row(decode(value)),
        (lambda rows: unscaled(rows) / 100) if has_decimals else named,
        None,
        root=root,
        features=NAMES,
    )
