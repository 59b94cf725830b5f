"""Reads the fields of one parsed event. This is what the decoding kernel is held to, and where errors are worded."""

import math
import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np

from stream_cluster.features.hashes import bucket_of
from stream_cluster.formats.events import TOO_DEEP, Rejected, Rejection
from stream_cluster.formats.layout import Layout
from stream_cluster.limits import MAX_FEATURES, MAX_NESTING

ABSENT: Any = object()

_CONTAINERS = frozenset({dict, list})
_NUMBERS = frozenset({float, int, Decimal})
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,7}[A-Za-z0-9+/]{2}(?:==|[A-Za-z0-9+/]=|[A-Za-z0-9+/]{2})")
_DECIMAL_HINT = "; if it is a decimal from Debezium, set the connector's decimal.handling.mode to double or string"
_FILL_HINT = '; input.missing = "mean" would fill it in'
_SHOWN_CHARACTERS, _SHOWN_KEYS = 40, 8


def find(holder: Any, path: str) -> Any:
    """The value at a dotted path, whose keys may hold dots themselves. None if it, or a map on the way, is null."""
    if type(holder) is not dict:
        return None if holder is None else ABSENT
    value, cut = holder.get(path, ABSENT), len(path)
    while (value is ABSENT or value is None) and (cut := path.rfind(".", 0, cut)) >= 0:
        inner = find(holder.get(path[:cut], ABSENT), path[cut + 1 :])
        value = value if inner is ABSENT else inner
    return value


def find_root(event: Any, root: str | None) -> Any:
    """Where the fields are; None for a tombstone."""
    if type(event) in _CONTAINERS:
        _check_nesting(event, 1)
    holder = event if root is None else find(event, root)
    if holder is ABSENT:
        raise Rejected("missing", f"the event has no {root!r} (input.root): it is {describe(event)}")
    return holder


def find_id(holder: Any, path: str) -> Any:
    value = find(holder, path)
    return None if value is ABSENT else value


def find_vector(holder: Any, path: str, dtype: str | None) -> list[Any]:
    """The items of the vector, not yet checked."""
    vector = find(holder, path) if type(holder) is dict else holder
    if type(vector) is list:
        return vector
    if vector is ABSENT:
        raise Rejected("missing", f"the event has no {path!r} (input.features): it is {describe(holder)}")
    name = repr(path) if type(holder) is dict else "the event"
    if type(vector) is not bytes:
        raise Rejected("missing" if vector is None else "wrong_type", f"{name} is {describe(vector)}, not an array")
    if dtype is None:
        raise Rejected("wrong_type", f"{name} is {describe(vector)}: set input.dtype to read a binary vector")
    item = np.dtype(dtype).newbyteorder("<")
    if len(vector) % item.itemsize:
        raise Rejected("wrong_length", f"{name} is {describe(vector)}, which is no whole number of {dtype}")
    items: list[float] = np.frombuffer(vector, item).tolist()
    return items


def read_row(holder: Any, layout: Layout) -> list[float]:
    """The event's row, or `Rejected`."""
    features = layout.features
    if layout.vector is not None:
        vector = find_vector(holder, layout.vector, layout.dtype)
        if len(vector) != features.numeric:
            raise Rejected(*wrong_length(layout, len(vector)))
        row = _vector_numbers(vector, layout.vector, layout.may_lack)
    elif type(holder) is dict:
        row = [_named_number(find(holder, name), name, layout.may_lack) for name in layout.names]
    else:
        raise Rejected("wrong_type", f"the event is {describe(holder)}, not a map with the fields in input.features")
    row += [0.0] * features.hash_buckets
    for name in features.categorical:
        value = find(holder, name)
        if value is None or value is ABSENT or (type(value) is float and math.isnan(value)):
            _lacking(value, repr(name), layout.may_lack)
        elif type(value) in _NUMBERS or type(value) in (str, bool):
            row[features.numeric + bucket_of(name, value, features.hash_buckets)] += 1
        else:
            raise Rejected("wrong_type", f"{name!r} is {describe(value)}, not a category's text")
    return row


def wrong_length(layout: Layout, length: int) -> Rejection:
    limit = f" (the limit is {MAX_FEATURES:,})" if length > MAX_FEATURES else ""
    return Rejection(
        "wrong_length", f"{layout.vector!r} has a length of {length}, not {layout.features.numeric}{limit}"
    )


def describe(value: Any) -> str:
    """A value in a few words, however large it is."""
    if type(value) is dict:
        keys = ", ".join(map(_shorten, islice(value, _SHOWN_KEYS)))
        return f"a map of {keys}{', ...' * (len(value) > _SHOWN_KEYS)}" if value else "an empty map"
    if type(value) is list:
        return f"an array of {len(value)}"
    if type(value) is bytes:
        return f"{len(value)} bytes"
    if type(value) is str:
        return f"the text {_shorten(value)}"
    if type(value) is bool:
        return "a boolean"
    if type(value) in _NUMBERS:
        return "a number"
    return "null" if value is None else f"a value of type {type(value).__name__}"


def _shorten(value: Any) -> str:
    if type(value) not in (str, bytes):
        return describe(value)
    return repr(value) if len(value) <= _SHOWN_CHARACTERS else f"{value[:_SHOWN_CHARACTERS]!r}..."


def _check_nesting(container: Any, depth: int) -> None:
    if depth > MAX_NESTING:
        raise Rejected(*TOO_DEEP)
    items: Collection[Any] = container.values() if type(container) is dict else container
    if type(container) is dict or not _CONTAINERS.isdisjoint(map(type, items)):
        for item in items:
            if type(item) in _CONTAINERS:
                _check_nesting(item, depth + 1)


def _vector_numbers(vector: Sequence[Any], name: str, may_lack: bool) -> list[float]:
    row = list(vector)
    for index in [index for index, item in enumerate(row) if type(item) is not float or item - item]:
        row[index] = _number(row[index], f"'{name}'[{index}]", may_lack)
    return row


def _named_number(value: Any, name: str, may_lack: bool) -> float:
    if type(value) is float and not value - value:
        return value
    if type(value) is bool:
        return float(value)
    if type(value) is str and value.isascii() and "_" not in value:
        try:
            return _number(float(value), repr(name), may_lack)
        except ValueError:
            pass
    return _number(value, repr(name), may_lack)


def _number(value: Any, name: str, may_lack: bool) -> float:
    if value is None or value is ABSENT:
        return _lacking(value, name, may_lack)
    if type(value) not in _NUMBERS:
        hint = _DECIMAL_HINT if _may_be_decimal(value) else ""
        raise Rejected("wrong_type", f"{name} is {describe(value)}, not a number{hint}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if math.isinf(number):
        raise Rejected("not_finite", f"{name} is infinite, or too large for a float64")
    return _lacking(number, name, may_lack) if math.isnan(number) else number


def _lacking(value: Any, name: str, may_lack: bool) -> float:
    if may_lack:
        return math.nan
    if value is None or value is ABSENT:
        raise Rejected("missing", f"{name} is {'null' if value is None else 'absent'}{_FILL_HINT}")
    raise Rejected("not_finite", f"{name} is NaN{_FILL_HINT}")


def _may_be_decimal(value: Any) -> bool:
    """Debezium's default writes a decimal as its bytes, in JSON as base64, and beside its scale if that varies."""
    if type(value) is str:
        return _BASE64.fullmatch(value) is not None
    return type(value) is bytes or (type(value) is dict and value.keys() >= {"scale", "value"})
