"""From a block of a table's records to the labels, tombstones and moves that it calls for."""

import time
from dataclasses import dataclass

import numpy as np

from stream_cluster.clustering.arrays import Flags
from stream_cluster.config import Config
from stream_cluster.formats.deletions import DeletedIds
from stream_cluster.formats.events import OK, TOMBSTONE, Rejection
from stream_cluster.formats.labels.moves import NO_CLUSTER, Moves, MoveSerializer
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.records.columns import NO_HEADERS, NULL, START, Column, Records
from stream_cluster.kernels.key_index import hash_keys
from stream_cluster.worker.event_values import event_values
from stream_cluster.worker.labeller.pipeline import LabelledBlock, Pipeline, too_large_for
from stream_cluster.worker.table.states import OLD, WRONG, KeyStates

NO_KEY = Rejection("unwritable", "it has no key, which each row of a table needs")


@dataclass(frozen=True, slots=True)
class Written:
    block: LabelledBlock
    moves: Moves


class TableWriter:
    def __init__(self, client: KafkaClient, config: Config, pipeline: Pipeline) -> None:
        self.states, self.deleted_ids = KeyStates(), DeletedIds(config.input)
        self._client, self._pipeline, self._source = client, pipeline, config.input
        self._keeps_timestamps = config.output.timestamp == "event"
        self._serializer = MoveSerializer(config) if config.output.moves_topic else None

    async def aclose(self) -> None:
        await self.deleted_ids.close()
        if self._serializer:
            await self._serializer.close()

    def has_labelled(self, records: Records) -> Flags:
        return self.states.is_claimed(hash_keys(*records.keys), records.offsets)

    async def write(
        self, records: Records, labels: BatchBuilder, moves: BatchBuilder | None, *, is_sweep: bool = False
    ) -> Written:
        """Add what readers must be told. In a sweep the rows are not new, so that is only what differs."""
        keeps_timestamps = self._keeps_timestamps and not is_sweep
        if self._serializer:
            await self._client.retry(self._serializer.prepare)
        block, values = await self._pipeline.encode(records, labels.topic, keeps_timestamps)
        assert self._pipeline.model
        version, headers = self._pipeline.model.version, self._pipeline.inherited_headers(records)
        has_key = records.keys.spans[:, START] != NULL
        block.reject(~has_key, NO_KEY)
        block.reject(
            records.keys.sizes + values.sizes + headers.sizes > labels.room_for_one, too_large_for(labels.topic)
        )

        after = np.where(block.written & (block.events.status == OK), block.labels.cluster, NO_CLUSTER)
        before, versions = after.copy(), np.full(len(after), version)
        keyed = slice(None) if has_key.all() else has_key
        keys = hash_keys(*records.keys)[keyed]
        before[keyed], versions[keyed] = self.states.replace(keys, records.offsets[keyed], after[keyed], version)
        is_news = (before != after) | (versions == WRONG)
        wanted = is_news if is_sweep else is_news | block.written

        timestamps = records.timestamps if keeps_timestamps else None
        if block.rejections:  # A key whose latest row is a dead letter loses its label, by a bare tombstone.
            values.spans[~block.written] = NULL
            headers = headers.with_item(NO_HEADERS, ~block.written)
            timestamps = (
                None if timestamps is None else np.where(block.written, timestamps, time.time_ns() // 1_000_000)
            )
        labels.add(records.keys, values, headers, records.partitions, wanted, timestamps)
        by_model = np.zeros(len(after), np.bool_)
        if is_sweep:  # Any other move that it finds is an event's, which had gone untold.
            by_model = (versions >= OLD) & (before != NO_CLUSTER) & (block.events.status != TOMBSTONE)
        change = Moves(before, after, by_model)
        if moves:
            await self._add_moves(records, block, change, version, moves)
        return Written(block, change)

    async def _add_moves(
        self, records: Records, block: LabelledBlock, moves: Moves, version: int, to: BatchBuilder
    ) -> None:
        assert self._serializer
        moved, events = moves.before != moves.after, block.events
        if not moved.any():
            return
        if moves.after[example := int(moves.after.argmax())] != NO_CLUSTER:
            self.deleted_ids.learn(records.keys.items([example])[0] or b"", events.id(example))
        ids = {}
        if gone := np.flatnonzero(moved & (events.status != OK)).tolist():
            deleted = records.keys.items(gone), event_values(self._source, records.at(gone)).items()
            ids = dict(zip(gone, await self._client.retry(lambda: self.deleted_ids.of(*deleted)), strict=True))
        values = Column(*self._serializer.encode(moves, version, events, ids))
        if to.add(records.keys, values, Column.repeated(NO_HEADERS, len(records)), records.partitions, moved):
            raise to.too_small()
