"""The likely cause when no event decodes, as the setting to change."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from stream_cluster.config import InputConfig
from stream_cluster.features.events import find_root
from stream_cluster.features.paths import ABSENT, find
from stream_cluster.formats.deserializer import PREFIX_SIZE, Deserializer
from stream_cluster.formats.events import Rejected, Rejection
from stream_cluster.formats.json.serde import JsonDeserializer
from stream_cluster.formats.msgpack.serde import MsgpackDeserializer
from stream_cluster.formats.registry.wire import GLUE_ADVICE, is_glue

_LOOKED_AT = 50
_SUGGESTED_FIELDS = 8
_MOST_PATHS = 10_000
_SENTENCE_SPACES = 2
# What change feeds and APIs put around their data. It often has the data's own field names.
_METADATA = re.compile(
    r"before|old|schema|source|transaction|(my)?sqltypes?|usage|_?meta(data)?|headers?", re.IGNORECASE
)
_NO_MEASURE = re.compile(r"(^|[._])(id|key|index|offset|partition|version|ts|es|time(stamp)?|ts_.s|at)$|[a-z]I[dD]$")


def diagnose(
    source: InputConfig, deserializer: Deserializer, values: Sequence[bytes | None], rejections: dict[int, Rejection]
) -> str:
    """The commonest rejection, after the advice that fits most of the values that met it."""
    kind = Counter(rejection.kind for rejection in rejections.values()).most_common(1)[0][0]
    alike = [index for index, rejection in rejections.items() if rejection.kind == kind]
    cause = Counter(rejections[index].message for index in alike).most_common(1)[0][0]
    hints = Counter(_hint(source, deserializer, values[index] or b"") for index in alike[:_LOOKED_AT])
    hint = hints.most_common(1)[0][0]
    return f"{hint} ({cause})" if hint else cause


def _hint(source: InputConfig, deserializer: Deserializer, value: bytes) -> str | None:
    try:
        return _field_hint(source, find_root(deserializer.parse(value), source.root))
    except Rejected as rejected:
        return _format_hint(source, value) if rejected.rejection.kind == "malformed" else None


def _format_hint(source: InputConfig, value: bytes) -> str | None:
    if source.format != "json" and _parses(JsonDeserializer(InputConfig()), value):
        return 'these look like JSON: set input.format = "json"'
    if source.format != "msgpack" and _parses(MsgpackDeserializer(source), value):
        return 'these look like msgpack: set input.format = "msgpack"'
    if source.format in ("msgpack", "json") and is_glue(value):
        return GLUE_ADVICE
    if len(value) > PREFIX_SIZE and value[0] == 0:
        if _parses(JsonDeserializer(InputConfig()), value[PREFIX_SIZE:]):
            return 'these look like JSON from a registry: set input.format = "json" and input.schema_registry.url'
        if source.format in ("msgpack", "json"):
            return (
                "these look like Avro or Protobuf from a Schema Registry: "
                "set input.format and input.schema_registry.url"
            )
    return None


def _parses(deserializer: Deserializer, value: bytes) -> bool:
    try:
        return isinstance(deserializer.parse(value), dict | list)
    except Rejected:
        return False


def wanted_fields(source: InputConfig) -> tuple[str, ...]:
    features = (source.features,) if isinstance(source.features, str) else source.features
    return (*features, *source.coded, *([source.text] if source.text else ()))


def spelling_hint(source: InputConfig, holder: Any, absent: Sequence[str]) -> str | None:
    """The field that one of the `absent` names seems to be a slip for."""
    wanted = wanted_fields(source)
    others = {path.lower(): path for path in _paths(holder) if path not in wanted}
    for name in absent:
        siblings = [path for path in others if path.count(".") == name.count(".")]
        if near := difflib.get_close_matches(name.lower(), siblings, n=1, cutoff=0.75):
            settings = {each: key for key in ("text", "group") if (each := getattr(source, key))}
            setting = "categorical" if name in source.categorical else settings.get(name, "features")
            return f"input.{setting} names {name!r}, which the events lack: did you mean {others[near[0]]}?"
    return None


def _field_hint(source: InputConfig, holder: Any) -> str | None:
    wanted = wanted_fields(source)
    absent = [name for name in wanted if find(holder, name) is ABSENT]
    if not isinstance(holder, dict) or not absent:
        return None
    above, paths = f"{source.root}." if source.root else "", _paths(holder)
    roots = [path for path, inner in paths.items() if all(find(inner, name) not in (None, ABSENT) for name in wanted)]
    if roots:
        choices = " or ".join(json.dumps(above + root) for root in roots[:_SUGGESTED_FIELDS])
        return f"the fields seem to be further in: set input.root = {choices}{_first_item_note(roots[0])}"
    if hint := spelling_hint(source, holder, absent):
        return hint
    if len(absent) < len(wanted):
        return None
    for envelope in ("after", "payload.after"):
        if isinstance(find(holder, envelope), dict):
            return f'these look like Debezium\'s events: set input.root = "{above}{envelope}", and input.features'
    if isinstance(source.features, str):
        for path, value in paths.items():
            if isinstance(value, list) and value and all(type(item) in (int, float) for item in value):
                setting = f"input.features = {json.dumps(path)}{_first_item_note(path)}"
                return f"there is a vector in another field: set {setting}"
    for path, value in paths.items():
        if isinstance(value, dict) and path.endswith(".0"):
            return f'the data may be in an array: set input.root = "{above}{path}"{_first_item_note(path)}'
    texts = [path for path, value in paths.items() if type(value) is str and value.count(" ") >= _SENTENCE_SPACES]
    advice = f"to cluster on the text, set input.text = {json.dumps(texts[0])}" if texts else None
    if source.embeds:
        return advice
    numbers = [path for path, value in paths.items() if type(value) in (int, float) and path != source.id]
    if measures := [path for path in numbers if not _NO_MEASURE.search(path)]:
        hint = f"name the fields to use, such as input.features = {json.dumps(measures[:_SUGGESTED_FIELDS])}"
        return f"{hint}; or, {advice}" if advice else hint
    return advice


def _first_item_note(path: str) -> str:
    return ", if each event holds one item there" if "0" in path.split(".") else ""


def _paths(holder: Any) -> dict[str, Any]:
    """What an event holds besides metadata, by path. Of an array of maps, only the first is looked into."""

    def below(value: Any, above: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = {"0": value[0]}
        for key, inner in value.items() if isinstance(value, dict) else ():
            if not (isinstance(inner, dict | list) and _METADATA.fullmatch(str(key))):
                yield f"{above}{key}", inner
                yield from below(inner, f"{above}{key}.")

    return dict(islice(below(holder, ""), _MOST_PATHS))
