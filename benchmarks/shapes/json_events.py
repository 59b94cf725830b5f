"""Events in JSON."""

import json
from base64 import b64encode
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from random import Random
from typing import Any

import msgspec

from benchmarks.shapes.case import (
    NAMES,
    PLAIN,
    Case,
    by_name,
    draw,
    events,
    gatherer,
    named,
    parser,
    struct,
    vector,
    vectors,
    with_other_labels,
)
from benchmarks.shapes.map_events import map_cases

DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
SOURCE = {"version": "3.1.0.Final", "connector": "postgresql", "name": "shop", "ts_ms": 1798761600000, "lsn": 24023184}
SOURCE |= {"snapshot": "false", "db": "shop", "sequence": '["24023128","24023184"]', "table": "orders", "xmin": None}


def dumps(event: Any, **options: Any) -> bytes:
    return json.dumps(event, **options).encode()


def case(name: str, values: Sequence[bytes], parse: Any, gather: Any, length: int | None = 16, **source: Any) -> Case:
    return Case(name, values, parse, gather, length, {"format": "json", **source})


def json_cases(registry_url: str) -> Iterator[Case]:
    random, parse = Random(0), parser(msgspec.json, features=list[float])
    plain = case(PLAIN, events(vector, write=dumps), parse, vectors)
    yield from with_other_labels(plain, registry_url)
    yield from map_cases(plain, msgspec.json, lambda event: dumps(event, ensure_ascii=random.random() < 0.5))
    yield case("1,536 numbers", events(vector, (draw(1536) / 400).round(9), dumps), parse, vectors, 1536)
    yield case("pretty-printed", events(vector, write=partial(dumps, indent=2)), parse, vectors)
    yield debezium("Debezium", has_schema=False, has_decimals=False)
    yield debezium("Debezium with its schema", has_schema=True, has_decimals=False)
    yield debezium("decimals", has_schema=True, has_decimals=True)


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
