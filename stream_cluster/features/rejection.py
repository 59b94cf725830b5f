"""The reasons for which an event can be turned down."""

from decimal import Decimal
from itertools import islice
from typing import Any, Literal, NamedTuple

from stream_cluster.limits import MAX_NESTING

_SHOWN_CHARACTERS, _SHOWN_KEYS = 40, 8

Kind = Literal[
    "malformed", "too_deep", "too_large", "schema", "missing", "wrong_type", "wrong_length", "not_finite", "unwritable"
]


class Rejection(NamedTuple):
    """Why an event has no label. `kind` is for counting, and `message` for people."""

    kind: Kind
    message: str


class Rejected(Exception):
    """Raised with a `Rejection` by the code that reads or writes one event."""

    @property
    def rejection(self) -> Rejection:
        return Rejection(*self.args)


TOO_DEEP = Rejection("too_deep", f"the event is nested past the limit of {MAX_NESTING} levels")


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
    if type(value) in (float, int, Decimal):
        return "a number"
    return "null" if value is None else f"a value of type {type(value).__name__}"


def _shorten(value: Any) -> str:
    if type(value) not in (str, bytes):
        return describe(value)
    return repr(value) if len(value) <= _SHOWN_CHARACTERS else f"{value[:_SHOWN_CHARACTERS]!r}..."
