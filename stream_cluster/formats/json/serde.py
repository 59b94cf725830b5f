"""JSON events and labels, through msgspec."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_cluster.config import InputConfig
from stream_cluster.formats.deserializer import PREFIX_SIZE, Decoded, prefixed
from stream_cluster.formats.events import Rejected
from stream_cluster.formats.json.encoder import encode_block
from stream_cluster.formats.msgpack.transcoded import TranscodedDeserializer
from stream_cluster.formats.paths import Paths, by_key
from stream_cluster.formats.rows.plan import Plan
from stream_cluster.formats.serializer import MapSerializer
from stream_cluster.kernels.decorators import entry, helper
from stream_cluster.kernels.memory import Bytes, Integers, load_u8
from stream_cluster.kernels.text import text_end, word_at
from stream_cluster.limits import MAX_NESTING

_QUOTE, _BACKSLASH, _OPENER, _CLOSER, _NEWLINE = b'"\\{}\n'
_TO_BRACE = 0x20  # The bit by which a square bracket differs from a curly one.
_MARK, _MARK_SIZE = int.from_bytes(BOM_UTF8, "little"), len(BOM_UTF8)
_ESCAPED_IN_JSON = re.compile(r'["\\\x00-\x1f]')

_parse = msgspec.json.Decoder().decode
_parse_leniently = json.JSONDecoder().decode
_encoder = msgspec.json.Encoder()


class JsonDeserializer(TranscodedDeserializer):
    """With a registry a value may carry its prefix. JSON describes itself, so the schema is never fetched."""

    def __init__(self, source: InputConfig, paths: Paths = None) -> None:
        super().__init__()
        self._has_registry = source.schema_registry.url is not None
        self._parse_wanted = msgspec.json.Decoder(_type_for(paths)).decode

    def decode(
        self,
        data: Bytes,
        values: Integers,
        plan: Plan,
        rows: NDArray[np.float64],
        id_spans: Integers,
        status: NDArray[np.uint8],
    ) -> Decoded:
        values = values.copy()
        if self._has_registry:
            values[prefixed(data, values), 0] += PREFIX_SIZE
        _empty_the_unsound(data, values)
        return super().decode(data, values, plan, rows, id_spans, status)

    def _parse_each(self, values: list[bytes]) -> Iterator[Any]:
        return map(self._parse_wanted, values)

    def _parse(self, value: bytes) -> Any:
        if self._has_registry and value[0] == 0:
            value = value[PREFIX_SIZE:]
        value = value.removeprefix(BOM_UTF8)
        try:
            try:
                return _parse(value)
            except msgspec.DecodeError as error:
                # Python's own encoder writes NaN and Infinity, which are no JSON; and 1e999 is, but is no float.
                if not (isinstance(error, msgspec.ValidationError) or b"NaN" in value or b"Infinity" in value):
                    raise
            event = _parse_leniently(value.decode())
            if b"\\u" in value:
                _encoder.encode(event)  # Refuses half a surrogate pair.
            return event
        except UnicodeError:
            cause = "a string is not UTF-8"
        except (ValueError, msgspec.DecodeError) as error:
            cause = str(error).removeprefix("JSON is malformed: ")
        raise Rejected("malformed", f"the event is not valid JSON: {cause}")


@cache
def _type_for(paths: Paths) -> Any:
    """A type under which msgspec steps over the other keys, several times quicker than it would parse them."""
    if paths is None or any(map(_ESCAPED_IN_JSON.search, paths)):
        return Any
    wanted = dict(sorted(by_key(paths).items()))
    keys = {f"field{at}": key for at, key in enumerate(wanted)}
    fields = [(name, _type_for(wanted[key]), msgspec.UNSET) for name, key in keys.items()]
    return msgspec.defstruct("Wanted", fields, rename=keys, gc=False) | list | None


@helper
def _is_too_deep(data: Bytes, at: int, end: int) -> bool:
    depth, in_text = 0, False
    while at < end and depth <= MAX_NESTING:
        byte = load_u8(data, at)
        in_text ^= byte == _QUOTE
        depth += (not in_text) * ((byte | _TO_BRACE == _OPENER) - (byte | _TO_BRACE == _CLOSER))
        at += 2 if byte == _BACKSLASH else 1
    return depth > MAX_NESTING


@entry
def _empty_the_unsound(data: Bytes, spans: Integers) -> None:
    """Empty the span of a value that is not UTF-8 or is too deep: msgspec checks neither in what it steps over.

    A byte order mark is left out.
    """
    for value in range(len(spans)):
        start, end = spans[value, 0], spans[value, 1]
        if not 0 <= start <= end <= len(data):
            continue
        if word_at(data, start, min(end, start + _MARK_SIZE)) == _MARK:
            spans[value, 0] = start = start + _MARK_SIZE
        openers = 0
        for at in range(start, end):
            openers += load_u8(data, at) | _TO_BRACE == _OPENER
        if text_end(data, start, end - start) < 0 or (openers > MAX_NESTING and _is_too_deep(data, start, end)):
            spans[value, 1] = start


class JsonSerializer(MapSerializer):
    name, syntax = "JSON", "json"
    _kernel = staticmethod(encode_block)

    def _before_value(self, key: str) -> bytes:
        return b",%b:" % _encoder.encode(key)
