"""SQL's NULL in Debezium's Protobuf. By default the converter writes it just as it writes 0: not at all."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from stream_cluster.formats.events import Rejected
from stream_cluster.formats.protobuf.well_known import WRAPPERS

_ENVELOPE = {"before", "after", "op"}
_ADDED_TO_A_ROW = {"__deleted", "__op"}  # By the transform that takes a row out of its envelope.
_ROW_NAME = re.compile(r"(\w+\.){3,}Value")  # After the topic's prefix, the schema or database, and the table.


def unsure_paths(event: Descriptor, features: Iterable[str]) -> list[list[str]]:
    """The features whose zero may be either, if the schema is of that kind."""
    names = set(event.fields_by_name)
    if not (names >= _ENVELOPE or names & _ADDED_TO_A_ROW or _ROW_NAME.fullmatch(event.full_name)) or _marks_nulls(
        event
    ):
        return []
    return [path.split(".") for path in features if _lacks_presence(event, path)]


def refusing_unsure_zeros(convert: Callable[[Any], Any], unsure: list[list[str]]) -> Callable[[Any], Any]:
    """`convert`, made to reject an event with a zero at one of these paths."""

    def checked(message: Any) -> Any:
        plain = convert(message)
        for steps in unsure:
            value = plain
            for step in steps:
                value = value and value[step]
            if value is not None and not value:
                raise Rejected(
                    "missing",
                    f"{'.'.join(steps)!r} is 0 or NULL, which this schema writes alike: set the connector's "
                    "value.converter.optional.for.nullables=true, or input.schema_registry.trust_zeros "
                    "if no feature can be NULL",
                )
        return plain

    return checked if unsure else convert


def _marks_nulls(event: Descriptor) -> bool:
    """Debezium's own fields include nullable ones, so a converter that marks them leaves a trace wherever they are."""
    inner = [field for outer in event.fields if outer.message_type for field in outer.message_type.fields]
    return any(map(_is_nullable_scalar, [*event.fields, *inner]))


def _is_nullable_scalar(field: FieldDescriptor) -> bool:
    return bool(field.message_type.file.name == WRAPPERS if field.message_type else field.has_presence)


def _lacks_presence(message: Descriptor | None, path: str) -> bool:
    for step in path.split("."):
        if message is None or (field := message.fields_by_name.get(step)) is None or field.is_repeated:
            return False
        message = field.message_type
    return field is not None and not field.has_presence
