"""The records that say that a key has changed its cluster, in the labels' format."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_cluster.config import Config
from stream_cluster.formats.blocks import Fragments, Syntax, join, join_present
from stream_cluster.formats.events import OK, Events, Rejection
from stream_cluster.formats.labels.conversion import Converter
from stream_cluster.formats.serializer import Tails
from stream_cluster.kernels.memory import Bytes, Integers

NO_CLUSTER = -(2**31)  # Of a key that has no label. Noise, -1, is a cluster like any other.

_OPENINGS = {"msgpack": b"\x85\xa2id", "json": b'{"id":'}


class Moves(NamedTuple):
    """For each event of a block. Where `before` and `after` are the same, there is no move."""

    before: Integers
    after: Integers
    by_model: NDArray[np.bool_]


class MoveSerializer:
    def __init__(self, config: Config) -> None:
        self._syntax: Syntax = "json" if config.labels_format == "json" else "msgpack"
        self._ids = Converter(self._syntax, lambda error: Rejection("unwritable", str(error)))
        self._encode = msgspec.json.encode if self._syntax == "json" else msgspec.msgpack.encode
        self._join = Tails()
        self._avro = None
        if config.labels_format == "avro":
            from stream_cluster.formats.avro.moves import AvroMoves

            self._avro = AvroMoves(config)

    async def prepare(self) -> None:
        if self._avro:
            await self._avro.prepare()

    async def close(self) -> None:
        if self._avro:
            await self._avro.close()

    def encode(self, moves: Moves, version: int, events: Events, other_ids: dict[int, Any]) -> tuple[Bytes, Integers]:
        """A value for each move. `other_ids` are those of the events that are not OK."""
        moved = moves.before != moves.after
        parsed = {row: event.id for row, event in events.parsed.items() if moved[row]}
        ids, rows = self._ids(events.ids, parsed | other_ids, events), np.flatnonzero(moved)
        clusters, which = np.unique(np.concatenate([moves.before[rows], moves.after[rows]]), return_inverse=True)
        names = [self._encode(None if cluster == NO_CLUSTER else cluster) for cluster in clusters.tolist()]
        endings = [self._key("cause") + self._encode(cause) + self._ending(version) for cause in ("event", "model")]
        columns = [
            (_OPENINGS[self._syntax], ids._replace(spans=ids.spans[rows])),
            (self._key("from"), self._chosen(names, which[: len(rows)])),
            (self._key("to"), self._chosen(names, which[len(rows) :])),
            (b"", self._chosen(endings, moves.by_model[rows].astype(np.int64))),
        ]
        spans = np.zeros((len(moved), 2), np.int64)
        data, spans[rows] = self._join(np.full(len(rows), OK, np.uint8), columns, self._encode(None))
        if self._avro:
            return join(
                [self._avro.encode(data.data[start:end]) if start < end else None for start, end in spans.tolist()]
            )
        return data, spans

    def _key(self, name: str) -> bytes:
        return b',"%b":' % name.encode() if self._syntax == "json" else self._encode(name)

    def _ending(self, version: int) -> bytes:
        return self._key("model") + self._encode(version) + b"}" * (self._syntax == "json")

    def _chosen(self, values: list[bytes], which: Integers) -> Fragments:
        data, spans = join_present(values)
        return Fragments(self._syntax, data, spans.take(which, axis=0))
