"""Decimals as Avro, Protobuf and Debezium store them: a whole number's bytes, in JSON as base64, and a scale."""

import base64
import re
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

from stream_cluster.features.paths import find
from stream_cluster.features.rejection import Rejection, describe

_HINT = "; if it is a decimal from Debezium, set the connector's decimal.handling.mode to double or string"
PAYLOAD = "payload."  # Where an envelope holds what its `schema` describes.

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(?:==|[A-Za-z0-9+/]=|[A-Za-z0-9+/]{2})")
_SCALE = re.compile(r"-?[0-9]{1,5}")
_MOST_LEAD = 100  # So few events after the connector is put right, all its numbers are believed again.
MAX_BYTES = 512  # A megabyte of digits would take minutes to convert.


def undecoded(name: str, value: Any) -> Rejection:
    return Rejection("wrong_type", f"{name} is {describe(value)}, not a number{_HINT}")


class Undecoded:
    """The fields in which most recent events had a decimal without its scale.

    One in a thousand of those also spells a number, such as "9012", and only its neighbours show that it is none.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._names = {repr(name): name for name in names}
        self._lead: Counter[str] = Counter()  # Of the events with such a value over all the others.

    def count(self, rejections: Collection[Rejection], events: int) -> bool:
        """Take note of a block, and say whether there is such a field."""
        if rejections or self._lead:
            causes = Counter(message for _, message in rejections if message.endswith(_HINT))
            for cause, count in causes.items():
                self._lead.update({name: 2 * count for quoted, name in self._names.items() if cause.startswith(quoted)})
            self._lead = +Counter({name: min(lead - events, _MOST_LEAD) for name, lead in self._lead.items()})
        return bool(self._lead)

    def rejection(self, holder: Any) -> Rejection | None:
        """For an event that seemed sound."""
        values = ((name, find(holder, name)) for name in self._lead)
        return next((undecoded(repr(name), value) for name, value in values if may_be_encoded(value)), None)


def is_base64(text: str) -> bool:
    return _BASE64.fullmatch(text) is not None


def may_be_encoded(value: Any) -> bool:
    return type(value) in (str, bytes) and len(value) <= MAX_BYTES and (type(value) is bytes or is_base64(value))


def looks_encoded(value: Any) -> bool:
    """A word such as "none" or "Oslo" is base64 too, but is no sign of decimals."""
    is_word = type(value) is str and value.isalpha() and value in (value.lower(), value.title(), value.upper())
    return may_be_encoded(value) and not is_word


def decoded(value: Any, event: Any, path: str) -> Any:
    """The value at `path`, as a decimal if it comes with its scale, or if the event's schema says that it is one."""
    if type(value) is dict and value.keys() == {"scale", "value"}:
        encoded, scale = value["value"], _as_scale(value["scale"])
    elif type(value) is str and path.startswith(PAYLOAD) and type(event) is dict:
        encoded, scale = value, scale_in(event.get("schema"), path)
    else:
        return value
    if scale is None or not may_be_encoded(encoded):
        return value
    return scaled(base64.b64decode(encoded) if type(encoded) is str else encoded, scale)


def scale_in(schema: Any, path: str) -> int | None:
    """That of the decimal at a path into the payload, if an envelope's schema has one there."""
    return _as_scale(_scale_at(schema, path.removeprefix(PAYLOAD)))


def _as_scale(value: Any) -> int | None:
    return int(value) if type(value) in (int, str) and _SCALE.fullmatch(str(value)) else None


def scaled(unscaled: bytes, scale: int) -> Decimal:
    """From a big-endian integer in two's complement."""
    if len(unscaled) > MAX_BYTES:
        raise ValueError(f"a decimal is past the limit of {MAX_BYTES} bytes")
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}E{-scale}")


def _scale_at(schema: Any, path: str) -> Any:
    """None unless the schema has a decimal there."""
    if type(schema) is not dict:
        return None
    if not path:
        parameters = schema.get("parameters")
        return parameters.get("scale") if schema.get("name") == _DECIMAL and type(parameters) is dict else None
    if "items" in schema:
        return _scale_at(schema["items"], path.partition(".")[2])
    for field in schema["fields"] if type(schema.get("fields")) is list else ():
        if type(field) is dict and type(name := field.get("field")) is str and f"{path}.".startswith(f"{name}."):
            return _scale_at(field, path[len(name) + 1 :])
    return None
