"""From one parsed event to its row. This is what the decoding kernels are held to."""

import math
from collections.abc import Collection
from typing import Any

from stream_cluster.features import decimals
from stream_cluster.features.codes import code_of
from stream_cluster.features.paths import ABSENT, find, index_of
from stream_cluster.features.rejection import TOO_DEEP, Rejected, Rejection, describe
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.features.values import to_category, to_items, to_number, to_text
from stream_cluster.limits import MAX_FEATURES, MAX_NESTING

NO_FEATURES = Rejection("missing", "the event has none of the features in input.features")

_CONTAINERS = frozenset({dict, list})
_FILL_HINT = '; input.missing = "mean" would fill it in'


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


def may_be_bare(vector_field: str) -> bool:
    """Whether an event that is no map is the vector itself, and not an array that holds it."""
    return index_of(vector_field.partition(".")[0]) is None


def find_vector(holder: Any, path: str, dtype: str | None) -> list[Any]:
    """The items of the vector, not yet checked."""
    if type(holder) is not dict and may_be_bare(path):
        return to_items(holder, "the event", dtype)
    if (vector := find(holder, path)) is ABSENT:
        raise Rejected("missing", f"the event has no {path!r} (input.features): it is {describe(holder)}")
    return to_items(vector, repr(path), dtype)


def find_text(holder: Any, features: FeatureSpec) -> str:
    """Empty if the event has none. One that is no map may be the text itself."""
    return to_text(holder if type(holder) is str else find(holder, features.text or ""), features.markers)


def _require_text(holder: Any, features: FeatureSpec) -> None:
    if find_text(holder, features):
        return
    name, value = repr(features.text), holder if type(holder) is str else find(holder, features.text or "")
    if value is ABSENT:
        raise Rejected("missing", f"the event has no {name} (input.text): it is {describe(holder)}")
    if type(value) is str:
        raise Rejected("missing", f"{name} is {'one of input.missing_values' if value.strip() else 'empty'}")
    raise Rejected("missing" if value is None else "wrong_type", f"{name} is {describe(value)}, not a text")


def read_row(event: Any, features: FeatureSpec) -> list[float] | None:
    """The event's row, None for a tombstone, or `Rejected`. Zeros stand where a text's vector is to go."""
    if (holder := find_root(event, features.root)) is None:
        return None
    markers = features.markers
    if features.embedder:
        _require_text(holder, features)
        values, row = [0.0] * features.numeric, [0.0] * features.numeric
    elif features.vector_field is not None:
        values = find_vector(holder, features.vector_field, features.dtype)
        if len(values) != features.numeric:
            raise Rejected(*wrong_length(features, len(values)))
        row = _vector_numbers(values, features)
    elif type(holder) in _CONTAINERS:
        names = features.names or ()
        values = [decimals.decoded(find(holder, name), event, features.path_of(name)) for name in names]
        row = [to_number(value, repr(name), markers) for name, value in zip(names, values, strict=True)]
    else:
        raise Rejected("wrong_type", f"the event is {describe(holder)}, not a map with the fields in input.features")
    categories = [find(holder, name) for name in features.coded]
    for name, value in zip(features.coded, categories, strict=True):
        text = to_category(value, repr(name), markers)
        row.append(math.nan if text is None else float(code_of(name, text)))
    if any(map(math.isnan, row)):
        _check_gaps(row, values + categories, features)
    return row


def wrong_length(features: FeatureSpec, length: int) -> Rejection:
    limit = f" (the limit is {MAX_FEATURES:,})" if length > MAX_FEATURES else ""
    return Rejection(
        "wrong_length", f"{features.vector_field!r} has a length of {length}, not {features.numeric}{limit}"
    )


def _vector_numbers(vector: list[Any], features: FeatureSpec) -> list[float]:
    row, markers = list(vector), features.markers
    odd = [at for at, item in enumerate(row) if type(item) is not float or item - item or item in markers.numbers]
    for index in odd:
        row[index] = to_number(row[index], f"'{features.vector_field}'[{index}]", markers, is_item=True)
    return row


def _check_gaps(row: list[float], values: list[Any], features: FeatureSpec) -> None:
    """Refuse missing values, unless means are to fill them in and the event has something of its own."""
    is_empty = all(map(math.isnan, row[:-1] if features.group else row))
    if features.missing == "mean":
        if is_empty:
            raise Rejected(*NO_FEATURES)
        return
    column = next(column for column, number in enumerate(row) if math.isnan(number))
    value, name = values[column], repr(features.column_names[column])
    if features.vector_field is not None and column < features.numeric:
        name = f"'{features.vector_field}'[{column}]"
    if value is ABSENT:  # More often a wrong name than a gap, so filling it in is no advice.
        raise Rejected("missing", f"{name} is absent")
    hint = "" if is_empty else _FILL_HINT
    if value is None:
        raise Rejected("missing", f"{name} is null{hint}")
    if str(value).strip(" +-").lower() == "nan":
        raise Rejected("not_finite", f"{name} is NaN{hint}")
    raise Rejected("missing", f"{name} is one of input.missing_values{hint}")


def _check_nesting(container: Any, depth: int) -> None:
    if depth > MAX_NESTING:
        raise Rejected(*TOO_DEEP)
    items: Collection[Any] = container.values() if type(container) is dict else container
    if type(container) is dict or not _CONTAINERS.isdisjoint(map(type, items)):
        for item in items:
            if type(item) in _CONTAINERS:
                _check_nesting(item, depth + 1)
