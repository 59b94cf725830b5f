"""The input formats. Each decodes a whole block with a kernel, and parses one value with its library."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

from stream_cluster.formats.blocks import Fragments
from stream_cluster.formats.events import TOO_DEEP, Rejected, Rejection
from stream_cluster.formats.rows.plan import Plan
from stream_cluster.kernels.memory import Bytes, Integers
from stream_cluster.limits import MIB

PREFIX_SIZE = 5  # Confluent's: a zero, and the schema's id in four bytes.

# Parsed, a byte can become an object of 70, so this bounds the memory that one event takes.
MAX_PARSED_BYTES = 4 * MIB


class Output(NamedTuple):
    """What a decoding kernel overwrites, as `rows.cells` describes. Each has a row for each event."""

    rows: NDArray[np.float64]
    id_spans: Integers
    status: NDArray[np.uint8]


class Decoded(NamedTuple):
    ids: Fragments
    whole: Fragments  # Never read if the deserializer was given `paths`.
    passed_on: int  # How many events must go through `parse`.


class Deserializer(ABC):
    cut_short: Rejection  # If its kernel can tell such events.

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
    def decode(self, data: Bytes, values: Integers, plan: Plan, out: Output) -> Decoded:
        """`values` is contiguous."""


def prefixed(data: Bytes, values: Integers) -> Integers:
    """The indexes of the values that begin with Confluent's prefix."""
    starts = values[:, 0]
    long_enough = np.flatnonzero((starts >= 0) & (values[:, 1] - starts >= PREFIX_SIZE))
    return np.compress(data[starts[long_enough]] == 0, long_enough)
