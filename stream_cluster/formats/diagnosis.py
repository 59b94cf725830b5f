"""The likely cause when no event decodes, as the setting to change."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from stream_cluster.config import InputConfig
from stream_cluster.formats.deserializer import PREFIX_SIZE, Deserializer, MsgpackDeserializer
from stream_cluster.formats.events import Rejected, Rejection
from stream_cluster.formats.fields import ABSENT, find, find_root
from stream_cluster.formats.json.serde import JsonDeserializer
from stream_cluster.formats.registry.wire import GLUE_ADVICE, is_glue

_LOOKED_AT = 50
_SUGGESTED_FIELDS = 8


def diagnose(
    settings: InputConfig, source: Deserializer, values: Sequence[bytes | None], rejections: dict[int, Rejection]
) -> str:
    """The commonest rejection, after the advice that fits most of the values that met it."""
    kind = Counter(rejection.kind for rejection in rejections.values()).most_common(1)[0][0]
    alike = [index for index, rejection in rejections.items() if rejection.kind == kind]
    cause = Counter(rejections[index].message for index in alike).most_common(1)[0][0]
    hint = Counter(_hint(settings, source, values[index] or b"") for index in alike[:_LOOKED_AT]).most_common(1)[0][0]
    return f"{hint} ({cause})" if hint else cause


def _hint(settings: InputConfig, source: Deserializer, value: bytes) -> str | None:
    try:
        return _field_hint(settings, find_root(source.parse(value), settings.root))
    except Rejected as rejected:
        return _format_hint(settings, value) if rejected.rejection.kind == "malformed" else None


def _format_hint(source: InputConfig, value: bytes) -> str | None:
    if source.format != "json" and _parses(JsonDeserializer(has_registry=False), value):
        return 'these look like JSON: set input.format = "json"'
    if source.format != "msgpack" and _parses(MsgpackDeserializer(), value):
        return 'these look like msgpack: set input.format = "msgpack"'
    if source.format in ("msgpack", "json") and is_glue(value):
        return GLUE_ADVICE
    if len(value) > PREFIX_SIZE and value[0] == 0:
        if _parses(JsonDeserializer(has_registry=True), value):
            return 'these look like JSON from a registry: set input.format = "json" and input.schema_registry.url'
        if source.format in ("msgpack", "json"):
            return (
                "these look like Avro or Protobuf from a Schema Registry: "
                "set input.format and input.schema_registry.url"
            )
    return None


def _parses(source: Deserializer, value: bytes) -> bool:
    try:
        return isinstance(source.parse(value), dict | list)
    except Rejected:
        return False


def _field_hint(source: InputConfig, holder: Any) -> str | None:
    wanted = (source.features,) if isinstance(source.features, str) else source.features
    if not isinstance(holder, dict) or any(find(holder, name) is not ABSENT for name in wanted):
        return None
    above = f"{source.root}." if source.root else ""
    # A change event holds the row twice, and it is the newer one that counts.
    paths = sorted(_leaves(holder), key=lambda leaf: "before" in leaf[0].split("."))
    for path, _ in paths:
        for name in wanted:
            if path.endswith(f".{name}"):
                root = above + path.removesuffix(f".{name}")
                return f"the fields seem to be further in: set input.root = {json.dumps(root)}"
    for envelope in ("after", "payload.after"):
        if isinstance(find(holder, envelope), dict):
            return f'these look like Debezium\'s events: set input.root = "{above}{envelope}", and input.features'
    for path, value in paths:
        if isinstance(value, list) and value and all(type(item) in (int, float) for item in value):
            return f"there is a vector in another field: set input.features = {json.dumps(path)}"
    numbers = [path for path, value in paths if type(value) in (int, float) and path != source.id]
    return (
        f"name the fields to use, such as input.features = {json.dumps(numbers[:_SUGGESTED_FIELDS])}"
        if numbers
        else None
    )


def _leaves(holder: dict[Any, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in holder.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{above}{key}.")
        else:
            yield f"{above}{key}", value
