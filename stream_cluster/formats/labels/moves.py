"""The records that say that a key has changed its cluster, in the labels' format."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_cluster.config import Config
from stream_cluster.formats.blocks import Fragments, Syntax, join, join_present
from stream_cluster.formats.events import OK, REJECTED, Events, Rejection
from stream_cluster.formats.labels.conversion import Converter
from stream_cluster.formats.serializer import Tails
from stream_cluster.kernels.memory import Bytes, Integers

NO_CLUSTER = -(2**31)  # Of a key that has no label. Noise, -1, is a cluster like any other.

_OPENINGS = {"msgpack": (b"\x85\xa2id", b"\xc0"), "json": (b'{"id":', b"null")}  # Each with its null.


class Moves(NamedTuple):
    """For each event of a block. Where `before` and `after` are the same, there is no move."""

    before: Integers
    after: Integers
    by_model: NDArray[np.bool_]

    def kinds(self) -> tuple[list[tuple[int | None, int | None, bool]], Integers]:
        """The distinct moves, and which of them each move is."""
        moved = self.before != self.after
        (sources, source), (targets, target) = (np.unique(each[moved], return_inverse=True) for each in self[:2])
        codes, kind = np.unique((source * len(targets) + target) * 2 + self.by_model[moved], return_inverse=True)
        pairs = zip(
            sources[codes // 2 // len(targets)].tolist(), targets[codes // 2 % len(targets)].tolist(), strict=True
        )
        plain = [[None if cluster == NO_CLUSTER else cluster for cluster in pair] for pair in pairs]
        return [(*pair, bool(code % 2)) for pair, code in zip(plain, codes.tolist(), strict=True)], kind  # type: ignore[misc]


class MoveSerializer:
    def __init__(self, config: Config) -> None:
        self._syntax: Syntax = "json" if config.labels_format == "json" else "msgpack"
        self._ids = Converter(self._syntax, lambda error: Rejection("unwritable", str(error)))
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
        moved, (kinds, kind) = moves.before != moves.after, moves.kinds()
        parsed = {row: event.id for row, event in events.parsed.items() if moved[row]}
        ids = self._ids(events.ids, parsed | other_ids, events)
        tails, tail_spans = join_present([self._tail(*each, version) for each in kinds])
        of_event = np.zeros((len(moved), 2), np.int64)
        of_event[moved] = tail_spans[kind]
        status = np.where(moved, OK, REJECTED).astype(np.uint8)
        opening, null = _OPENINGS[self._syntax]
        data, spans = self._join(status, [(opening, ids), (b"", Fragments(self._syntax, tails, of_event))], null)
        if self._avro:
            return join(
                [self._avro.encode(data.data[start:end]) if start < end else None for start, end in spans.tolist()]
            )
        return data, spans

    def _tail(self, before: int | None, after: int | None, by_model: bool, version: int) -> bytes:
        rest = {"from": before, "to": after, "cause": "model" if by_model else "event", "model": version}
        return b"," + msgspec.json.encode(rest)[1:] if self._syntax == "json" else msgspec.msgpack.encode(rest)[1:]
