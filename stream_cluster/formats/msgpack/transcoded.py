"""Reads another format by way of msgpack, with no kernel of its own."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import msgspec

from stream_cluster.formats.blocks import Fragments, Splitter, each_or_empty, join_present
from stream_cluster.formats.deserializer import MAX_PARSED_BYTES, Decoded, Deserializer, Output
from stream_cluster.formats.msgpack.decoder import decode_block
from stream_cluster.formats.rows.plan import Plan
from stream_cluster.kernels.memory import Bytes, Integers

_pack = msgspec.msgpack.Encoder().encode


class TranscodedDeserializer(Deserializer):
    """Each value is parsed alone, so that no event, however it is crafted, can reach into its neighbour."""

    def __init__(self) -> None:
        self._split = Splitter(MAX_PARSED_BYTES)

    @abstractmethod
    def _parse_each(self, values: list[bytes]) -> Iterator[Any]:
        """A `map` like that of `parse`, but free to fail, in any way, on what is unusual."""

    def decode(self, data: Bytes, values: Integers, plan: Plan, out: Output) -> Decoded:
        packed, spans = join_present(each_or_empty(map(_pack, self._parse_each(self._split(data, values)))))
        spans[values[:, 0] < 0] = -1
        passed_on = decode_block(packed, spans, plan, *out)
        return Decoded(Fragments("msgpack", packed, out.id_spans), Fragments("msgpack", packed, spans), passed_on)
