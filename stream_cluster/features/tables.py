"""Rows from what a Python program holds: events in the topic's shape, or a pandas or polars frame."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cluster.errors import UsageError
from stream_cluster.features.codes import code_of
from stream_cluster.features.events import NO_FEATURES, find_root, find_text, read_row
from stream_cluster.features.parsers import MICROSECONDS_PER_DAY
from stream_cluster.features.paths import ABSENT, find
from stream_cluster.features.rejection import Rejected, Rejection
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.features.values import Markers, is_local_date, to_category, to_days, to_number, to_text
from stream_cluster.features.vocabulary import Vocabulary
from stream_cluster.limits import MAX_NESTING
from stream_cluster.text.embedder import embedder_of

Floats = NDArray[np.float64]

_USUAL_VECTOR = "features"
_DELETED = Rejection("missing", "the event is a tombstone: it is null, or has null at input.root")
_SCALARS = frozenset({float, int, str, bool, bytes, type(None)})
_JUDGED_CELLS = 1000


def read_events(events: Sequence[Any], features: FeatureSpec) -> tuple[Floats, dict[int, Rejection]]:
    """A row for each event, by the rules of a topic. One that has none gets zeros, and its cause under its index."""
    if features.names is None and features.vector_field is None and not features.embedder:
        features = replace(features, vector_field=_USUAL_VECTOR)
    rows, rejections, texts = np.zeros((len(events), features.dimensions)), {}, {}
    for index, event in enumerate(events):
        try:
            if (row := read_row(event := _plain(event), features)) is None:
                raise Rejected(*_DELETED)
            rows[index] = row
            if features.embedder:
                texts[index] = find_text(find_root(event, features.root), features)
        except Rejected as rejected:
            rejections[index] = rejected.rejection
    if texts:
        rows[list(texts), : features.numeric] = embed(list(texts.values()), features)
    return rows, rejections


def embed(
    texts: Sequence[str], features: FeatureSpec, on_progress: Callable[[int], None] | None = None
) -> NDArray[np.float32]:
    """The texts' vectors, by the embedder of the features. This takes a millisecond or more for each."""
    assert features.embedder
    return embedder_of(features.embedder).embed(texts, on_progress)


def texts_in(column: Any, features: FeatureSpec) -> list[str]:
    return [to_text(cell, features.markers) for cell in _cells(column)]


def is_texts(table: Any) -> bool:
    """Whether this is a list, an array or a series of texts."""
    is_column = isinstance(table, list | tuple) or len(getattr(table, "shape", ())) == 1
    return is_column and type(_first_value(table)) is str


def note_names(vocabulary: Vocabulary, features: FeatureSpec, rows: Floats, holder_at: Callable[[int], Any]) -> None:
    """Note the categories and dates of rows. `holder_at` gives a row's event under its root, and is seldom asked."""
    holder_at = lru_cache(64)(holder_at)
    for column, name in enumerate(features.categorical, features.numeric):
        vocabulary.note(name, rows[:, column], _text_reader(holder_at, name))
    if features.group:
        vocabulary.note_groups(rows[:, -1], _text_reader(holder_at, features.group))
    if len(rows) and features.vector_field is None:
        vocabulary.dates |= {name for name in features.names or () if to_days(find(holder_at(0), name)) is not None}


def _text_reader(holder_at: Callable[[int], Any], name: str) -> Callable[[int], str]:
    return lambda row: to_category(find(holder_at(row), name), name, Markers()) or ""


def _column_names(table: object) -> tuple[str, ...] | None:
    """A frame's column names, if each is a text of its own."""
    names = tuple(getattr(table, "columns", ()))
    return names if names and all(type(name) is str for name in names) and len(set(names)) == len(names) else None


def columns_of(table: Any, root: str | None = None) -> dict[str, Any] | None:
    """The columns of a frame or of a list of dicts, by name. None for a table that goes by position."""
    if _is_events(table):
        flat = [dict(_leaves(find(event, root) if root else event)) for event in map(_plain, table)]
        return {name: [event.get(name) for event in flat] for name in dict.fromkeys(key for e in flat for key in e)}
    names = _column_names(table)
    return None if names is None else {name: table[name] for name in names}


def read_table(table: Any, features: FeatureSpec) -> Any:
    """The rows of a frame, of one event or of a list of them. Anything else goes by position, and is not checked."""
    if isinstance(table, Mapping) or _is_events(table) or (isinstance(table, list | tuple) and not table):
        rows, rejections = read_events([table] if isinstance(table, Mapping) else table, features)
        for index, rejection in rejections.items():
            raise UsageError(f"event {index:,} can't be labelled: {rejection.message}")
        return rows
    if features.embedder and (isinstance(table, str) or is_texts(table)):
        return read_columns({features.text or "": [table] if isinstance(table, str) else table}, features)
    columns, is_named = columns_of(table), features.names or features.coded or features.embedder
    if columns and (is_named or (features.vector_field or _USUAL_VECTOR) in columns):
        return read_columns(columns, features)
    if features.missing_values:
        with suppress(TypeError, ValueError):
            table = without_markers(np.array(table, np.float64), features)
    return table


def without_markers(rows: Floats, features: FeatureSpec) -> Floats:
    """The same rows, changed in place: NaN for each number that means "missing"."""
    if features.markers.numbers and rows.ndim == 2 and not features.embedder:
        numbers = rows[:, : features.numeric]
        numbers[np.isin(numbers, list(features.markers.numbers))] = np.nan
    return rows


def read_columns(columns: dict[str, Any], features: FeatureSpec, vocabulary: Vocabulary | None = None) -> Floats:
    """The rows of a table's columns. Their categories and dates are noted in `vocabulary`, if a fit will need them."""
    vector = (features.embedder and features.text) or features.vector_field or _USUAL_VECTOR
    has_vector = features.names is None or (vector in columns and not columns.keys() >= set(features.names))
    for name in (*([vector] if has_vector else features.names or ()), *features.coded):
        if name not in columns:
            raise UsageError(f"the rows have no column {name!r}, which the model names; an array goes by position")
    rows = np.empty((len(next(iter(columns.values()))), features.dimensions), order="F")
    try:
        if features.embedder:
            if "" in (contents := texts_in(columns[vector], features)):
                raise UsageError(f"row {contents.index(''):,} has no text in the column {vector!r}")
            rows[:, : features.numeric] = embed(contents, features)
        elif has_vector:
            numeric = replace(features, categorical=(), group=None, hash_buckets=0, root=None, vector_field=vector)
            rows[:, : features.numeric] = read_table([{vector: cell} for cell in _cells(columns[vector])], numeric)
        for position, name in enumerate(() if has_vector else features.names or ()):
            rows[:, position] = _numbers(columns[name], repr(name), features.markers)
            if vocabulary and not _is_plain_numbers(columns[name]) and to_days(_first_value(columns[name])) is not None:
                vocabulary.dates |= {name}
        for position, name in enumerate(features.coded, features.numeric):
            texts = [to_category(cell, repr(name), features.markers) for cell in _cells(columns[name])]
            codes = {text: math.nan if text is None else code_of(name, text) for text in set(texts)}
            rows[:, position] = list(map(codes.__getitem__, texts))
            if vocabulary and name == features.group:
                vocabulary.note_groups(rows[:, position], lambda row: texts[row] or "")  # noqa: B023
            elif vocabulary:
                vocabulary.note(name, rows[:, position], lambda row: texts[row] or "")  # noqa: B023
    except Rejected as rejected:
        raise UsageError(f"the column {rejected.rejection.message}") from None
    gaps = np.isnan(without_markers(rows, features))
    if features.missing == "reject" and gaps.any():
        row, column = np.argwhere(gaps)[0]
        name = features.column_names[column]
        raise UsageError(
            f'row {row:,} has no value (nan) in the column {name!r}; a fit with missing="mean" fills it in'
        )
    if (is_empty := gaps[:, : features.ungrouped.dimensions].all(axis=1)).any():
        raise UsageError(f"row {is_empty.argmax():,} can't be used: {NO_FEATURES.message}")
    return np.ascontiguousarray(rows)


def is_categorical(column: Any) -> bool:
    """Whether a column is declared as categories, or holds mostly text that is neither a number nor a date."""
    if str(getattr(column, "dtype", "")).lower().startswith(("categor", "enum")):
        return True
    if _is_plain_numbers(column):
        return False
    cells, words = _first_values(column), 0
    for cell in cells:
        try:
            to_number(cell, "", Markers())
        except Rejected:
            words += type(cell) is str and not is_local_date(cell)
    return 2 * words > len(cells)


def vector_length(column: Any) -> int | None:
    first = _first_value(column)
    return len(first) if type(first) is list else None


def _numbers(column: Any, name: str, markers: Markers) -> Any:
    if hasattr(column, "to_numpy"):
        values = column.to_numpy()
        if values.dtype.kind in "fiub":
            return values
        if values.dtype.kind in "Mm":  # Dates and durations.
            moments = values.astype(f"{values.dtype.kind}8[us]")
            return np.where(np.isnat(moments), np.nan, moments.astype(np.int64) / MICROSECONDS_PER_DAY)
    return [to_number(cell, name, markers) for cell in _cells(column)]


def _is_plain_numbers(column: Any) -> bool:
    return str(getattr(column, "dtype", "")).lower().startswith(("float", "int", "uint", "bool"))


def _first_values(column: Any) -> list[Any]:
    cells = _cells(column.head(_JUDGED_CELLS) if hasattr(column, "head") else column[:_JUDGED_CELLS])
    return [cell for cell in cells if cell is not None and cell == cell]


def _first_value(column: Any) -> Any:
    return next(iter(_first_values(column)), ABSENT)


def _cells(column: Any) -> list[Any]:
    return list(map(_plain, column.to_list() if hasattr(column, "to_list") else column))


def _is_events(table: Any) -> bool:
    return isinstance(table, list | tuple) and bool(table) and isinstance(table[0], Mapping)


def _leaves(event: Any, above: str = "") -> Any:
    for key, value in event.items() if type(event) is dict else ():
        yield from _leaves(value, f"{above}{key}.") if type(value) is dict else [(f"{above}{key}", value)]


def _plain(value: Any, depth: int = 0) -> Any:
    """As a parser would give it: with the built-in types in place of NumPy's, pandas' and their like."""
    if type(value) in _SCALARS or depth > MAX_NESTING:
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{type(value).__name__}[us]").item()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    return str.__str__(value) if isinstance(value, str) else value
