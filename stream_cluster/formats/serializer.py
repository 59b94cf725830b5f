"""The output formats. Each takes a block of labels from the kernel as msgpack, or one label as plain objects."""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, Self

import msgspec
import numpy as np
from msgspec import UNSET

from stream_cluster.config import Config
from stream_cluster.formats.blocks import join_present
from stream_cluster.formats.events import Events, Rejected, Rejection, pack
from stream_cluster.kernels.memory import Bytes, Integers


class Label(msgspec.Struct, gc=False):
    id: Any
    cluster: int
    distance: float
    outlier: bool
    model: int
    partition: int
    offset: int
    probability: float | msgspec.UnsetType = UNSET
    event: Any = UNSET


# What the libraries raise for a value that their format has no place for.
_UNWRITABLE = (TypeError, ValueError, OverflowError, msgspec.MsgspecError)

_unpack_label = msgspec.msgpack.Decoder(Label).decode
_unpack_labels = msgspec.msgpack.Decoder(list[Label]).decode


class Serializer(ABC):
    name: str

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls()

    async def prepare(self) -> None:  # noqa: B027
        """Do whatever must be done before a label is written."""

    async def close(self) -> None:  # noqa: B027
        """Let go of connections."""

    @abstractmethod
    def from_msgpack(self, packed: Bytes, spans: Integers, events: Events) -> Bytes:
        """Rewrite an array of labels and their `spans`, rejecting the events whose labels this format can't hold."""

    def write(self, label: Label) -> bytes:
        """One label, or `Rejected`."""
        try:
            return self._write(label)
        except _UNWRITABLE as error:
            raise Rejected(*self._refusal(error)) from None

    @abstractmethod
    def _write(self, label: Label) -> bytes: ...

    def _refusal(self, error: Exception) -> Rejection:
        return Rejection("unwritable", f"{self.name} can't hold the label's id or event: {str(error)[:200]}")


def pack_label(label: Label) -> bytes:
    return pack({key: value for key, value in msgspec.structs.asdict(label).items() if value is not UNSET})


class TranscodedSerializer(Serializer):
    @abstractmethod
    def _write_plain(self, label: Label) -> bytes:
        """Write a label as msgspec unpacks it."""

    def from_msgpack(self, packed: Bytes, spans: Integers, events: Events) -> Bytes:
        labelled = np.flatnonzero(spans[:, 0] >= 0)
        try:
            out, spans[labelled] = self._write_all(_unpack_labels(packed.data))
        except _UNWRITABLE:
            values, refused = [], []
            for index, (start, end) in zip(labelled.tolist(), spans[labelled].tolist(), strict=True):
                try:
                    values.append(self._write_plain(_unpack_label(packed.data[start:end])))
                except _UNWRITABLE as error:
                    values.append(b"")
                    refused.append(index)
                    events.reject(index, self._refusal(error))
            out, spans[labelled] = join_present(values)
            spans[refused] = -1
        return out

    def _write_all(self, labels: list[Label]) -> tuple[Bytes, Integers]:
        return join_present(list(map(self._write_plain, labels)))

    def _write(self, label: Label) -> bytes:
        # By way of msgpack, like the kernel's labels, unless it holds one of JSON's huge integers.
        with suppress(OverflowError):
            label = _unpack_label(pack_label(label))
        return self._write_plain(label)
