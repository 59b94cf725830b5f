"""JSON events and labels. msgspec reads the events that the kernel passes on."""

import json
from codecs import BOM_UTF8
from typing import Any

import msgspec
import numpy as np

from stream_cluster.config import InputConfig
from stream_cluster.formats.blocks import Fragments
from stream_cluster.formats.deserializer import MAX_PARSED_BYTES, PREFIX_SIZE, Decoded, Deserializer, Output, prefixed
from stream_cluster.formats.events import Rejected, Rejection
from stream_cluster.formats.json.decoder import Scratch, decode_block, scratch_for
from stream_cluster.formats.json.encoder import encode_block
from stream_cluster.formats.json.envelopes import Envelopes
from stream_cluster.formats.json.scanner import page_for
from stream_cluster.formats.paths import Paths
from stream_cluster.formats.rows.plan import Plan
from stream_cluster.formats.serializer import MapSerializer
from stream_cluster.kernels.memory import Bytes, Integers

_parse = msgspec.json.Decoder().decode
_parse_leniently = json.JSONDecoder().decode
_encoder = msgspec.json.Encoder()


class JsonDeserializer(Deserializer):
    """With a registry a value may carry its prefix. JSON describes itself, so the schema is never fetched."""

    cut_short = Rejection("malformed", "the event is not valid JSON: it is cut short")

    def __init__(self, source: InputConfig, paths: Paths = None) -> None:
        self._has_registry = source.schema_registry.url is not None
        self._is_copied, self._envelopes = paths is None, Envelopes(source)
        self._capacity, self._page = 0, page_for(0)
        self._scratch: tuple[Plan, Scratch] | None = None

    def decode(self, data: Bytes, values: Integers, plan: Plan, out: Output) -> Decoded:
        values = values.copy()
        if self._has_registry:
            values[prefixed(data, values), 0] += PREFIX_SIZE
        longest = min(int(np.max(values[:, 1] - values[:, 0], initial=0)), MAX_PARSED_BYTES)
        if longest > self._capacity:
            self._capacity = min(max(longest, 2 * self._capacity), MAX_PARSED_BYTES)
            self._page = page_for(self._capacity)
        schemas, scratch = self._envelopes.schemas(data, values, plan), self._scratch_for(plan)
        passed_on = decode_block(data, values, schemas, self._is_copied, self._page, scratch, plan, *out)
        return Decoded(Fragments("json", data, out.id_spans), Fragments("json", data, values), passed_on)

    def _scratch_for(self, plan: Plan) -> Scratch:
        if self._scratch is None or self._scratch[0] is not plan:
            self._scratch = plan, scratch_for(plan)
        return self._scratch[1]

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
            if "truncated" in str(error):
                raise Rejected(*self.cut_short) from None
            cause = str(error).removeprefix("JSON is malformed: ")
        raise Rejected("malformed", f"the event is not valid JSON: {cause}")


class JsonSerializer(MapSerializer):
    name, syntax = "JSON", "json"
    _kernel = staticmethod(encode_block)

    def _before_value(self, key: str) -> bytes:
        return b",%b:" % _encoder.encode(key)
