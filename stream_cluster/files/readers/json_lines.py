"""JSON lines: an event on each line, as on a topic. Nested fields become columns with dots in their names."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from types import NoneType
from typing import Any

import msgspec
import polars as pl

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.decimals import decoded
from stream_cluster.features.paths import ABSENT, find, has_index
from stream_cluster.files.readers import table
from stream_cluster.files.readers.table import Block, Piece, Table, check_width, unique_names
from stream_cluster.files.readers.text import Text
from stream_cluster.limits import MAX_NESTING

Event = dict[str, Any]
Shape = dict[str, "Shape"]  # An event's keys; empty under a key that holds a value.

_DTYPES: dict[frozenset[type], type[pl.DataType]] = {
    frozenset(): pl.String,
    frozenset({str}): pl.String,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
}
TOMBSTONE = "a tombstone"
_DECODER = msgspec.json.Decoder()


def read_json_lines(text: Text, source: InputConfig, *, keeps_cells: bool, again: Text | None) -> Table:
    """The columns are the first block's fields or, if the command `keeps_cells`, all that a pass over `again` finds.

    `input.root` applies if the events have it.
    """
    lines = "".join(text.first_lines(at_least=1, chars=table.BLOCK_CHARS))
    if re.match(r"\s*(\[\s*[\[{]|[\[{][ \t]*\n)", lines):
        raise UsageError("it is one JSON document, not an event on each line: convert it with jq -c '.[]'")
    if re.fullmatch(r'\s*\{"[^"]*":\s*\{"0":.*\s*', lines):
        raise UsageError("it holds a data frame by columns: save that with to_json(orient='records', lines=True)")
    if source.root and not any(source.root.partition(".")[0] in event for event in _events(lines, InputConfig())[0]):
        source = source.model_copy(update={"root": None})
    events, faults, _ = _events(lines, source)
    shape = _shape_of(events, {})
    while keeps_cells and again and not again.is_at_end:
        shape = _shape_of(_events(again.block(1), source)[0], shape)
    names = _names(shape)
    if not names:
        raise UsageError(f"no line holds an event with fields: {next(iter(faults.values()), 'the objects are empty')}")

    def parse(lines: str, progress: float | None) -> Block:
        events, faults, blank_lines = _events(lines, source)
        if keeps_cells and not again and (late := set(_names(_shape_of(events, shape))) - set(names)):
            raise UsageError(
                f"the field {min(late)!r} first appears after the columns were settled, "
                "and a pipe can't be read twice: save the events to a file"
            )
        columns = (_to_cells(values) for _, values in _columns(events, shape))
        return Block(pl.DataFrame(dict(zip(unique_names(names), columns, strict=True))), faults, blank_lines, progress)

    def pieces() -> Iterator[Piece]:
        while lines := text.block(len(names)):
            yield partial(parse, lines, text.progress())

    return Table(names, pieces())


def _events(lines: str, source: InputConfig) -> tuple[list[Event], dict[int, str], int]:
    """An event for each line that is not blank (empty where it has a fault), the faults, and the count of blanks."""
    every_line = lines.removesuffix("\n").split("\n")
    events: list[Event] = []
    faults = {}
    root, named = source.root, () if isinstance(source.features, str) else source.features
    vector = source.features if isinstance(source.features, str) else "features"
    indexed = [path for path in (source.id, vector, *named, *source.coded, source.text or "") if has_index(path)]
    for line in filter(str.strip, every_line):
        try:
            event = _decode(line.removeprefix("\N{BYTE ORDER MARK}"))  # As where files were joined.
        except (ValueError, RecursionError) as error:
            event, faults[len(events)] = {}, f"not JSON: {error}"
        else:
            whole, event = event, find(event, root) if root else event
            if isinstance(event, list | dict):
                event = _with_items(event, indexed, vector)
                if named and '"scale"' in line:  # In the decimal itself, or in the envelope's schema.
                    _decode_decimals(event, whole, named, root)
            else:
                event, faults[len(events)] = {}, TOMBSTONE if event is None else _no_fields(root)
                event = _deleted_key(whole, source) if source.mode == "table" else event
        events.append(event)
    return events, faults, len(every_line) - len(events)


def _deleted_key(whole: Any, source: InputConfig) -> Event:
    """In a change that has nothing `after` it, the key is in the row `before`."""
    before = source.root_before and find(whole, source.root_before)
    names = source.id, source.id.partition(".")[0]
    return {name: before[name] for name in names if name in before} if isinstance(before, dict) else {}


def _with_items(holder: Any, indexed: list[str], vector: str) -> Event:
    """An array is one cell, so each wanted item of one gets a column of its own."""
    event: Event = holder if isinstance(holder, dict) else {vector: holder}
    for path in indexed:
        if (value := find(holder, path)) is not ABSENT and _crosses_array(holder, path):
            event[path] = value
    return event


def _crosses_array(holder: Any, path: str) -> bool:
    above = [path[:at] for at, character in enumerate(path) if character == "."]
    return isinstance(holder, list) or any(isinstance(find(holder, each), list) for each in above)


def _decode_decimals(event: Event, whole: Any, named: tuple[str, ...], root: str | None) -> None:
    for name in named:
        above, _, key = ("", "", name) if name in event else name.rpartition(".")
        parent = find(event, above) if above else event
        if (
            type(parent) is dict
            and type(value := decoded(parent.get(key), whole, f"{root}.{name}" if root else name)) is Decimal
        ):
            parent[key] = float(value)


def _no_fields(root: str | None) -> str:
    return f"the event has no object at {root}" if root else "the event is neither an object nor an array"


def _decode(line: str) -> Any:
    # Python writes NaN for a missing number, which is not JSON, and which only its own parser reads.
    if "NaN" in line or "Infinity" in line:
        return json.loads(line)
    return _DECODER.decode(line)


def _shape_of(events: list[Event], known: Shape, depth: int = 1) -> Shape:
    """`known`, and the fields that `events` add to it."""
    open_keys = {key for key in set().union(*events) if known.get(key) != {}}
    by_key: dict[str, list[Any]] = {}
    for event in events if open_keys else ():
        for key, value in event.items():
            if key in open_keys:
                by_key.setdefault(key, []).append(value)
    shape = dict(known)
    for key, values in by_key.items():
        maps = [value for value in values if isinstance(value, dict)]
        is_nested = key in known or (depth < MAX_NESTING and 2 * len(maps) > len(values) - values.count(None))
        shape[key] = _shape_of(maps, known.get(key, {}), depth + 1) if is_nested else {}
    check_width(len(_names(shape)))
    return shape


def _names(shape: Shape) -> list[str]:
    return [name for name, _ in _columns([], shape)]


def _columns(events: list[Event], shape: Shape, prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, inner in shape.items():
        values = [event.get(key) for event in events]
        if inner:
            yield from _columns(
                [value if isinstance(value, dict) else {} for value in values], inner, f"{prefix}{key}."
            )
        else:
            yield prefix + key, values


def _to_cells(values: list[Any]) -> pl.Series:
    """Values of one type keep it. Lists, and values of mixed types, become their JSON text."""
    kinds = frozenset(map(type, values)) - {NoneType}
    dtype = _DTYPES.get(kinds)
    if dtype and not (int in kinds and max(map(abs, filter(None, values)), default=0) >= 2**63):
        return pl.Series(values, dtype=dtype, strict=False)
    if kinds == {int} and all(0 <= value < 2**64 for value in filter(None, values)):
        return pl.Series(values, dtype=pl.UInt64)
    texts = [value if value is None or isinstance(value, str) else _to_text(value) for value in values]
    return pl.Series(texts, dtype=pl.String)


def _to_text(value: Any) -> str:
    text = msgspec.json.encode(value).decode()
    return json.dumps(value, separators=(",", ":")) if "null" in text else text  # Keeps NaN and Infinity apart.
