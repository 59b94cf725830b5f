"""A block of decoded events, and the reasons for which one can be turned down."""

import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

from stream_cluster.features.rejection import TOO_DEEP, Rejected, Rejection
from stream_cluster.formats.blocks import Fragments

__all__ = ["OK", "REJECTED", "TOMBSTONE", "TOO_DEEP", "Events", "Parsed", "Rejected", "Rejection", "pack", "unpack"]

OK, TOMBSTONE, REJECTED = range(3)

_parse_json = json.JSONDecoder().raw_decode


class Parsed(NamedTuple):
    """An event that a library read in the kernel's place."""

    id: Any
    event: Any  # Kept only if the label includes it.


def unpack(value: bytes | memoryview) -> Any:
    return msgpack.unpackb(value, strict_map_key=False)


def pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value, default=_decimal_as_text)
    return packed


def _decimal_as_text(value: object) -> str:
    if isinstance(value, Decimal):
        return str(value)
    raise OverflowError("an integer is past msgpack's 64 bits")


@dataclass(slots=True)
class Events:
    """The arrays belong to the codec, and hold until it decodes again."""

    rows: NDArray[np.float64]  # (n, dimensions), zeros where the status is not OK.
    status: NDArray[np.uint8]
    rejections: dict[int, Rejection]
    ids: Fragments
    whole: Fragments  # The events themselves, if the labels include them.
    parsed: dict[int, Parsed]  # For these events the fragments mean nothing.

    def __len__(self) -> int:
        return len(self.status)

    def id(self, index: int) -> Any:
        """The id of an event whose status is OK, as something that msgpack can hold: a huge integer is text."""
        start, end = self.ids.spans[index].tolist()
        if index in self.parsed:
            value = self.parsed[index].id
        elif start == end:
            return None
        else:
            encoded = self.ids.data.data[start:end]
            value = unpack(encoded) if self.ids.syntax == "msgpack" else _parse_json(str(encoded, "utf-8"))[0]
        try:
            return value if type(value) is str else unpack(pack(value))
        except OverflowError:
            return str(value)

    def reject(self, index: int, rejection: Rejection) -> None:
        self.status[index] = REJECTED
        self.rejections[index] = rejection
