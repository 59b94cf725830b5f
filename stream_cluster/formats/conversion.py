"""Brings what a label copies, such as its id, into the syntax that the output format wants."""

import json
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from stream_cluster.formats.blocks import Fragments, Splitter, Syntax, each_or_empty, join_present
from stream_cluster.formats.deserializer import MAX_PARSED_BYTES
from stream_cluster.formats.events import OK, Events, Rejection, pack

# What the libraries raise for a value that their format has no place for.
_UNWRITABLE = (TypeError, ValueError, OverflowError, msgspec.MsgspecError)

_READ: dict[Syntax, Callable[[bytes], Any]] = {"msgpack": msgspec.msgpack.decode, "json": msgspec.json.decode}
_WRITE: dict[Syntax, Callable[[Any], bytes]] = {"msgpack": msgspec.msgpack.encode, "json": msgspec.json.encode}


class Converter:
    """For one key of the labels. What it returns holds until it is called again."""

    def __init__(self, syntax: Syntax, refusal: Callable[[Exception], Rejection]) -> None:
        self._syntax, self._refusal = syntax, refusal
        self._split = Splitter(MAX_PARSED_BYTES)

    def __call__(self, given: Fragments, objects: dict[int, Any], events: Events) -> Fragments:
        """`objects` take the place of some fragments. An event whose value has no form in this syntax is rejected."""
        if given.syntax == self._syntax and not objects:
            return given
        data, spans = given.data, given.spans.copy()
        spans[events.status != OK] = spans[list(objects)] = 0
        written = {index: self._or_reject(self._of_object, value, index, events) for index, value in objects.items()}
        if given.syntax != self._syntax:
            data, left = data[:0], np.flatnonzero(spans[:, 1] > spans[:, 0])
            values = each_or_empty(
                map(_WRITE[self._syntax], map(_READ[given.syntax], self._split(given.data, spans[left])))
            )
            written.update(zip(left.tolist(), values, strict=True))
            for index in () if all(values) else [index for index in left.tolist() if not written[index]]:
                value = given.data[spans[index, 0] : spans[index, 1]].tobytes()
                written[index] = self._or_reject(self._of_fragment, value, index, events)
        if written:
            more, more_spans = join_present(list(written.values()))
            spans[list(written)] = more_spans + len(data)
            data = np.concatenate([data, more])
        return Fragments(self._syntax, data, spans)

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
