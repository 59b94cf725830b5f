"""Rows as the events that a config describes, for `send` and the demo."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import starmap
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError

_Columns = dict[str, Iterable[Any]]


def encode_events(
    source: InputConfig,
    ids: Sequence[Any],
    rows: NDArray[np.float64],
    texts: Mapping[str, Sequence[Any]] | None = None,
    titles: Mapping[str, int] | None = None,
) -> list[bytes]:
    """One event for each row. Columns are in the order of `input.features`, and NaN becomes null.

    `titles` are further fields, each of which repeats a column.
    """
    if source.format not in ("msgpack", "json"):
        raise UsageError(
            f"events can be written as msgpack or JSON, but input.format is {source.format}: "
            "send those with a producer that owns their schema"
        )
    columns: _Columns = {source.id: ids.tolist() if isinstance(ids, np.ndarray) else ids}
    numbers = _lists(rows.T) if titles else []  # The vector shares them, as making floats is most of the work.
    if not isinstance(source.features, str):
        if rows.shape[1] != len(source.features):
            raise UsageError(f"the rows have {rows.shape[1]} features, but input.features names {len(source.features)}")
        columns.update(zip(source.features, _lists(rows.T), strict=True))
    elif source.dtype:
        with np.errstate(over="ignore"):
            narrowed = rows.astype(np.dtype(source.dtype).newbyteorder("<"))
        columns[source.features] = [row.tobytes() for row in narrowed]
    else:
        columns[source.features] = zip(*numbers, strict=True) if titles else _lists(rows)
    columns.update({title: numbers[column] for title, column in (titles or {}).items()})
    columns.update(texts or {})
    events = _records(columns)
    for step in reversed(source.root.split(".") if source.root else []):
        events = _records({step: events})
    encode: Callable[[Any], bytes] = (msgspec.json if source.format == "json" else msgspec.msgpack).Encoder().encode
    try:
        return list(map(encode, events))
    except (TypeError, OverflowError) as error:
        raise UsageError(f"an id or a category can't be written as {source.format}: {error}") from None


def _lists(matrix: NDArray[np.float64]) -> list[list[float | None]]:
    lists: list[list[float | None]] = matrix.tolist()
    for outer, inner in np.argwhere(np.isnan(matrix)).tolist():
        lists[outer][inner] = None
    return lists


def _records(columns: _Columns) -> Iterator[object]:
    """Each row as a map. Dots make nested maps, unless what is before the dot is a field of its own."""
    groups: dict[str, _Columns] = {}
    level: _Columns = {}
    for path, column in columns.items():
        head, dot, rest = path.partition(".")
        if dot and head not in columns:
            groups.setdefault(head, {})[rest] = column
        else:
            level[path] = column
    level.update({head: _records(group) for head, group in groups.items()})
    return starmap(_record_type(tuple(level)), zip(*level.values(), strict=True))


@cache
def _record_type(keys: tuple[str, ...]) -> Callable[..., object]:
    """A struct is made and encoded in half the time of a dict."""
    fields = {f"field{index}": key for index, key in enumerate(keys)}
    try:
        return msgspec.defstruct("Record", list(fields), rename=fields, gc=False)
    except ValueError:  # It takes no key that JSON would have to escape.
        return lambda *values: dict(zip(keys, values, strict=True))
