"""Dotted paths into a parsed event."""

import re
from typing import Any

ABSENT: Any = object()

_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")


def index_of(step: str) -> int | None:
    """The position in an array that a step of a path stands for, if it is a whole number."""
    return int(step) if _INDEX.fullmatch(step) else None


def has_index(path: str) -> bool:
    return any(index_of(step) is not None for step in path.split("."))


def find(holder: Any, path: str) -> Any:
    """The value at a dotted path, whose keys may hold dots themselves. None if it, or a map on the way, is null."""
    if type(holder) is list:
        step, dot, rest = path.partition(".")
        if (index := index_of(step)) is None or index >= len(holder):
            return ABSENT
        return find(holder[index], rest) if dot else holder[index]
    if type(holder) is not dict:
        return None if holder is None else ABSENT
    value, cut = holder.get(path, ABSENT), len(path)
    while (value is ABSENT or value is None) and (cut := path.rfind(".", 0, cut)) >= 0:
        inner = find(holder.get(path[:cut], ABSENT), path[cut + 1 :])
        value = value if inner is ABSENT else inner
    return value
