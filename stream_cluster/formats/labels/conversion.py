"""Brings what a label copies, such as its id, into the syntax that the output format wants."""

import json
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from stream_cluster.formats.avro.values import avro_optional
from stream_cluster.formats.blocks import Fragments, Splitter, Syntax, each_or_empty, join_present
from stream_cluster.formats.deserializer import MAX_PARSED_BYTES
from stream_cluster.formats.events import REJECTED, Events, Rejection, pack
from stream_cluster.formats.json.transcoder import LEFT, transcode
from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.memory import Integers

# What the libraries raise for a value that their format has no place for.
_UNWRITABLE = (TypeError, ValueError, OverflowError, msgspec.MsgspecError)

_READ: dict[Syntax, Callable[[bytes], Any]] = {"msgpack": msgspec.msgpack.decode, "json": msgspec.json.decode}
WRITERS: dict[Syntax, Callable[[Any], bytes]] = {
    "msgpack": msgspec.msgpack.encode,
    "json": msgspec.json.encode,
    "avro": avro_optional,
}


class Converter:
    """For one key of the labels. What it returns holds until it is called again."""

    def __init__(self, syntax: Syntax, refusal: Callable[[Exception], Rejection]) -> None:
        self._syntax, self._refusal = syntax, refusal
        self._split, self._out = Splitter(MAX_PARSED_BYTES), Buffer()

    def __call__(self, given: Fragments, objects: dict[int, Any], events: Events) -> Fragments:
        """`objects` take the place of some fragments. An event whose value has no form in this syntax is rejected."""
        if given.syntax == self._syntax and not objects:
            return given
        data, spans, written = given.data, given.spans.copy(), {}
        if given.syntax != self._syntax:
            status = events.status.copy()
            status[list(objects)] = REJECTED
            data = self._out.fill(transcode, (self._syntax == "json", status, data, given.spans), spans)
            written = self._by_library(given, np.flatnonzero(spans[:, 1] == LEFT), events)
        written |= {index: self._or_reject(self._of_object, value, index, events) for index, value in objects.items()}
        if written:
            more, more_spans = join_present(list(written.values()))
            spans[list(written)] = more_spans + len(data)
            data = np.concatenate([data, more])
        return Fragments(self._syntax, data, spans)

    def _by_library(self, given: Fragments, indexes: Integers, events: Events) -> dict[int, bytes]:
        if not len(indexes):
            return {}
        fragments = self._split(given.data, given.spans[indexes])
        values = each_or_empty(map(WRITERS[self._syntax], map(_READ[given.syntax], fragments)))
        written = dict(zip(indexes.tolist(), values, strict=True))
        for index in [index for index, value in written.items() if not value]:
            value = given.data[given.spans[index, 0] : given.spans[index, 1]].tobytes()
            written[index] = self._or_reject(self._of_fragment, value, index, events)
        return written

    def _or_reject(self, write: Callable[[Any], bytes], value: Any, index: int, events: Events) -> bytes:
        try:
            return write(value)
        except _UNWRITABLE as error:
            events.reject(index, self._refusal(error))
            return b""

    def _of_fragment(self, value: bytes) -> bytes:
        if self._syntax == "msgpack":
            return pack(json.loads(value))
        return msgspec.json.encode(msgspec.msgpack.decode(value))

    def _of_object(self, value: Any) -> bytes:
        if self._syntax == "msgpack":
            return pack(value)
        try:
            return self._of_fragment(pack(value))  # So that it comes out as it would have from a kernel.
        except OverflowError:
            return msgspec.json.encode(value)
