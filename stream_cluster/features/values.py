"""What one value is as a number, a category or a vector."""

import base64
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, Self

import msgpack
import numpy as np

from stream_cluster.features import decimals
from stream_cluster.features.parsers import MICROSECONDS_PER_DAY
from stream_cluster.features.paths import ABSENT
from stream_cluster.features.rejection import Rejected, describe
from stream_cluster.text.documents import clipped

_NUMBERS = frozenset({float, int, Decimal})
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[Tt ][0-9].*)?")
_LOCAL_DATE = re.compile(r"[0-9]{1,2}([-./])[0-9]{1,2}\1(?:19|20)[0-9]{2}|[0-9]{1,4}/[0-9]{1,2}/[0-9]{2}\b")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_BRACKETS = ("[]", "{}")


@dataclass(frozen=True, slots=True)
class Markers:
    """The values that mean "missing". A number and the text that spells it are one marker."""

    numbers: frozenset[float] = frozenset()
    texts: frozenset[str] = frozenset()

    @classmethod
    def of(cls, values: Iterable[float | str]) -> Self:
        texts = {_as_text(value) for value in values}
        numbers = {number for text in texts if (number := _spelt(text)) is not None and math.isfinite(number)}
        texts |= set(map(_as_text, numbers))
        # A producer that writes float32 rounds its markers too.
        rounded = {float(np.float32(number)) for number in numbers if 1e-38 < abs(number) < 3e38}
        return cls(frozenset(numbers | rounded), frozenset(texts))


def to_number(value: Any, name: str, markers: Markers, *, is_item: bool = False) -> float:
    """NaN if it is missing, or `Rejected`. A named field may hold more kinds than an item of a vector."""
    if value is None or value is ABSENT or (type(value) is str and value in markers.texts):
        return math.nan
    number = None
    if type(value) in _NUMBERS or (type(value) is bool and not is_item):
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
    elif not is_item:
        number = value / timedelta(days=1) if isinstance(value, timedelta) else to_days(value)
        if number is None and type(value) is str:
            number = _spelt(value)
    if number is None:
        hint = " or a date in ISO 8601, such as 2024-05-31" if is_local_date(value) and not is_item else ""
        if not hint and decimals.looks_encoded(value):
            raise Rejected(*decimals.undecoded(name, value))
        raise Rejected("wrong_type", f"{name} is {describe(value)}, not a number{hint}")
    if math.isinf(number):
        raise Rejected("not_finite", f"{name} is infinite, or too large for a float64")
    return math.nan if number in markers.numbers else number


def to_days(value: Any) -> float | None:
    """A date or a time, or its ISO 8601 text, as days since 1970. A time without a zone is in UTC."""
    with suppress(ValueError, OverflowError):
        if type(value) is str and _ISO_DATE.fullmatch(value):
            value = datetime.fromisoformat(value.upper())
        elif type(value) is msgpack.Timestamp:
            value = value.to_datetime()
    if not isinstance(value, date):
        return None
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day, tzinfo=UTC)
    return float((moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND) / MICROSECONDS_PER_DAY


def is_local_date(value: Any) -> bool:
    """Whether it is a text such as 04/09/2012, which does not say by itself which day it is."""
    return type(value) is str and _LOCAL_DATE.match(value) is not None


def to_category(value: Any, name: str, markers: Markers) -> str | None:
    """The category's text, None if it is missing, or `Rejected`."""
    if value is None or value is ABSENT or (type(value) is float and math.isnan(value)):
        return None
    if type(value) not in _NUMBERS and type(value) not in (str, bool) and not isinstance(value, date):
        raise Rejected("wrong_type", f"{name} is {describe(value)}, not a category's text")
    text = _as_text(value)
    return None if text in markers.texts else text


def to_text(value: Any, markers: Markers) -> str:
    """As much of a text as is read. Empty if it is missing, or is no text."""
    text = clipped(value) if type(value) is str else ""
    return "" if text in markers.texts else text


def to_items(value: Any, name: str, dtype: str | None) -> list[Any]:
    """A vector's items, not yet checked. It is an array, bytes, their base64, or text such as `[1, 2]`."""
    if type(value) is list:
        return value
    if type(value) is str:
        if (text := value.strip())[:1] + text[-1:] in _BRACKETS:
            return [_item(word) for word in (text[1:-1].split(",") if "," in text else text[1:-1].split())]
        if dtype is not None:
            with suppress(ValueError):
                value = base64.b64decode(value, validate=True)
    if type(value) is not bytes:
        hint = ": if it is base64, set input.dtype" if type(value) is str and decimals.is_base64(value) else ""
        raise Rejected("missing" if value is None else "wrong_type", f"{name} is {describe(value)}, not an array{hint}")
    if dtype is None:
        raise Rejected("wrong_type", f"{name} is {describe(value)}: set input.dtype to read a binary vector")
    item = np.dtype(dtype).newbyteorder("<")
    if len(value) % item.itemsize:
        raise Rejected("wrong_length", f"{name} is {describe(value)}, which is no whole number of {dtype}")
    items: list[float] = np.frombuffer(value, item).tolist()
    return items


def _item(word: str) -> float | str | None:
    if (number := _spelt(word)) is not None:
        return number
    return None if word.strip().lower() == "null" else word.strip()


def _spelt(text: str) -> float | None:
    try:
        return float(text) if text.isascii() and "_" not in text else None
    except ValueError:
        return None


def _as_text(value: object) -> str:
    if type(value) is bool:
        return "true" if value else "false"
    if isinstance(value, date):
        return value.isoformat()
    return str(int(value) if type(value) is float and value.is_integer() else value)
