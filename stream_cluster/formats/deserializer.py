"""The input formats. Each parses one value with its library, and gives a whole block to the kernel as msgpack."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import msgpack
import msgspec
import numpy as np

from stream_cluster.formats.blocks import Splitter, each_or_empty, join_present
from stream_cluster.formats.events import TOO_DEEP, Rejected
from stream_cluster.kernels.memory import Bytes, Integers
from stream_cluster.limits import MIB

PREFIX_SIZE = 5  # Confluent's: a zero, and the schema's id in four bytes.

# Parsed, a byte can become an object of 70, so this bounds the memory that one event takes.
MAX_PARSED_BYTES = 4 * MIB

_pack = msgspec.msgpack.Encoder().encode


class Deserializer(ABC):
    async def prepare(self, data: Bytes, values: Integers) -> None:  # noqa: B027
        """Fetch whatever these values need before they can be read."""

    async def close(self) -> None:  # noqa: B027
        """Let go of connections."""

    def parse(self, value: bytes) -> Any:
        """The event as plain objects, or `Rejected`."""
        if not value:
            raise Rejected("malformed", "the event is empty")
        if len(value) > MAX_PARSED_BYTES:
            raise Rejected(
                "too_large", f"the event's {len(value):,} bytes are past the limit of {MAX_PARSED_BYTES // MIB} MiB"
            )
        try:
            return self._parse(value)
        except (RecursionError, msgpack.StackError):
            raise Rejected(*TOO_DEEP) from None

    @abstractmethod
    def _parse(self, value: bytes) -> Any: ...

    @abstractmethod
    def as_msgpack(self, data: Bytes, values: Integers) -> tuple[Bytes, Integers]:
        """The same events, in the same order. One that has to go through `parse` may be left empty."""


class TranscodedDeserializer(Deserializer):
    """Each value is parsed alone, so that no event, however it is crafted, can reach into its neighbour."""

    def __init__(self) -> None:
        self._split = Splitter(MAX_PARSED_BYTES)

    @abstractmethod
    def _parse_each(self, values: list[bytes]) -> Iterator[Any]:
        """A `map` like that of `parse`, but free to fail, in any way, on what is unusual."""

    def as_msgpack(self, data: Bytes, values: Integers) -> tuple[Bytes, Integers]:
        packed, spans = join_present(each_or_empty(map(_pack, self._parse_each(self._split(data, values)))))
        spans[values[:, 0] < 0] = -1
        return packed, spans


def prefixed(data: Bytes, values: Integers) -> Integers:
    """The indexes of the values that begin with Confluent's prefix."""
    starts = values[:, 0]
    long_enough = np.flatnonzero((starts >= 0) & (values[:, 1] - starts >= PREFIX_SIZE))
    return np.compress(data[starts[long_enough]] == 0, long_enough)
