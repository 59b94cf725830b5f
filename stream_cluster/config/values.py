"""The kinds of value that settings take, as people write them in TOML, a variable or `--set`."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, PlainValidator

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)", re.IGNORECASE)


class Section(BaseModel):
    """A table of the config file."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )


class Contradiction(ValueError):
    """Options that can't hold together. `key`, within the section that raises it, is the one to change."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of a stream: so many events, or so many seconds."""

    events: int | None = None
    seconds: float | None = None

    def written(self) -> int | str:
        """As it would stand in a config file."""
        return self.events or format_duration(self.seconds or 0)


def format_duration(seconds: float) -> str:
    unit = next((unit for unit in "dhm" if seconds % _UNIT_SECONDS[unit] == 0), "s")
    number = Decimal(str(seconds / _UNIT_SECONDS[unit])).normalize()  # All of its digits, and no exponent.
    return f"{number:f}{unit}"


def _seconds(value: object) -> float | None:
    match = _DURATION.fullmatch(value.strip()) if isinstance(value, str) else None
    return float(match[1]) * _UNIT_SECONDS[match[2].lower()] if match else None


def _duration(value: object) -> float:
    if seconds := _seconds(value):
        return seconds
    raise ValueError('should be a duration above zero, such as "500ms", "10s" or "5m"')


def _span(value: object) -> Span:
    if isinstance(value, Span):
        return value
    if seconds := _seconds(value):
        return Span(seconds=seconds)
    if str(value).isdecimal() and int(str(value)) > 0:
        return Span(events=int(str(value)))
    raise ValueError('should be a number of events above zero, or a duration such as "30s", "15m", "1h" or "7d"')


def _span_or_never(value: object) -> Span | str:
    if lower_case(value) == "never":
        return "never"
    try:
        return _span(value)
    except ValueError as error:
        raise ValueError(f'{error}, or "never"') from None


def lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def split_list(value: Any) -> Any:
    """Take a list as `["a", "b"]`, `[a, b]` (which is what a shell leaves of that) or `a,b`."""
    if not isinstance(value, str):
        return value
    try:
        parsed = json.loads(value)
    except ValueError:
        parsed = None
    if isinstance(parsed, list):
        return parsed
    items = value.strip().removeprefix("[").removesuffix("]").split(",")
    return [item.strip().strip("'\"") for item in items if item.strip()]


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _write_span(span: Span | str) -> int | str:
    return span if isinstance(span, str) else span.written()


AnyCase = BeforeValidator(lower_case)
UpperCase = BeforeValidator(lambda value: value.strip().upper() if isinstance(value, str) else value)
Whole = Annotated[int, Field(lt=2**63), BeforeValidator(_no_boolean)]
Real = Annotated[float, BeforeValidator(_no_boolean)]
Names = Annotated[tuple[str, ...], BeforeValidator(split_list)]
Seconds = Annotated[float, PlainValidator(_duration), PlainSerializer(format_duration)]
SpanValue = Annotated[Span, PlainValidator(_span), PlainSerializer(_write_span)]
OrNever = (PlainValidator(_span_or_never), PlainSerializer(_write_span))


def _topic_name(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", value):
        raise ValueError("should be 1 to 249 letters, digits, dots, dashes or underscores, as Kafka requires")
    return value


TopicName = Annotated[str, BeforeValidator(_topic_name)]
