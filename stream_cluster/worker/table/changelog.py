"""Reads a table's labels and moves back, as they are its only state, and notices when someone else writes there."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping
from contextlib import aclosing

import numpy as np

from stream_cluster.config import Config, InputConfig
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import OK, REJECTED, Events
from stream_cluster.formats.labels.moves import NO_CLUSTER
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.admin.topics import Topic
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer.fetcher import Fetcher
from stream_cluster.kafka.consumer.tail import read_from
from stream_cluster.kafka.errors import StartOver
from stream_cluster.kafka.records.batch_kernels import PRODUCER
from stream_cluster.kafka.records.batch_reader import BatchReader, Fetched
from stream_cluster.kafka.records.columns import NULL, START, Records
from stream_cluster.kernels.key_index import hash_keys
from stream_cluster.worker.table.writer import TableWriter

_LABEL_FIELDS = ("cluster", "partition", "offset", "model")
_MOVE_FIELDS = ("to", "model")
_MOVES_MARGIN_MS = 3_600_000  # A move that lacks its label was written about when the last label was, or later.
_WATCH_S = 0.5


async def read_keyed(
    client: KafkaClient, topic: str, starts: Mapping[int, int], ends: Mapping[int, int], block: int | None = None
) -> AsyncIterator[Records]:
    """The committed records that have a key, between these offsets. Other tasks get a turn after each block."""
    if not (starts := {partition: start for partition, start in starts.items() if start < ends[partition]}):
        return
    limits = np.zeros(max(starts) + 1, np.int64)
    limits[list(starts)] = [ends[partition] for partition in starts]
    reader = BatchReader(block) if block else None
    async with aclosing(read_from(client, topic, starts, ends=ends, reader=reader)) as blocks:
        async for records in blocks:
            wanted = (records.keys.spans[:, START] != NULL) & (records.offsets < limits[records.partitions])
            if wanted.any():
                yield records if wanted.all() else records.at(wanted)
            await asyncio.sleep(0)


class Changelog:
    """The part of the output that belongs to some partitions of the input."""

    def __init__(self, client: KafkaClient, config: Config, labels: Topic, sources: Collection[int]) -> None:
        self._client, self._config, self._labels, self._sources = client, config, labels, list(sources)
        self.positions: dict[int, int] = {}  # In the labels topic. All before them is accounted for.
        others = set(client.known_partitions(config.input.require_topic())) - set(sources)
        self._unshared = self._targets(labels, sources) - self._targets(labels, others)
        self._tail: Fetcher | None = None
        self._turn, self._is_overtaken = asyncio.Lock(), False

    @staticmethod
    def _targets(topic: Topic, sources: Collection[int]) -> set[int]:
        return {source % topic.partitions for source in sources}

    def position_for(self, source: int) -> int:
        return int(self.positions[source % self._labels.partitions])

    async def restore(
        self, writer: TableWriter, moves: Topic | None, trusted: Mapping[int, int] | None = None, since: int = 0
    ) -> None:
        """Fill the writer's states.

        `trusted` has the input partitions that were relabelled for the model `since`, each with the position then.
        """
        limits = np.full(max(self._sources) + 1, -1)
        for partition, position in (trusted or {}).items():
            limits[partition] = position
        # Past any open transaction, as committed labels may lie behind it.
        targets = self._targets(self._labels, self._sources)
        self.positions = await topics.offsets_at(
            self._client, self._labels.name, targets, topics.LATEST, uncommitted=True
        )
        newest_ms = 0
        async for records, events in self._decoded(self._labels, _LABEL_FIELDS, self.positions, topics.EARLIEST):
            is_label = (events.status == OK) & ~np.isnan(events.rows).any(axis=1)
            clusters, partitions, offsets, versions = np.nan_to_num(events.rows).astype(np.int64).T
            is_own = is_label & np.isin(partitions, self._sources)
            limit = limits[np.where(is_own, partitions, 0)]
            is_current = (limit >= 0) & ((records.offsets < limit) | (versions >= since))
            is_bad = (events.status == REJECTED) | ((events.status == OK) & ~is_label)
            keys = hash_keys(*records.keys)
            writer.states.take_labels(keys, offsets, np.where(is_own, clusters, NO_CLUSTER), is_current, is_bad)
            if is_own[0]:
                writer.deleted_ids.learn(records.keys.items([0])[0] or b"", events.id(0))
            newest_ms = max(newest_ms, int(records.timestamps.max()))
        if moves and self._config.output.delivery == "at-least-once":
            await self._restore_moves(writer, moves, min(newest_ms, time.time_ns() // 1_000_000) - _MOVES_MARGIN_MS)

    async def _restore_moves(self, writer: TableWriter, topic: Topic, since_ms: int) -> None:
        """Outside a transaction, a move may have been written and its label not."""
        ends = await topics.offsets_at(self._client, topic.name, self._targets(topic, self._sources), topics.LATEST)
        labelled = writer.states.clusters()
        async for records, events in self._decoded(topic, _MOVE_FIELDS, ends, max(since_ms, 0)):
            is_move = events.status == OK
            clusters = np.nan_to_num(events.rows[is_move, 0], nan=NO_CLUSTER).astype(np.int64)
            writer.states.take_moves(hash_keys(*records.keys)[is_move], clusters, labelled)

    async def _decoded(
        self, topic: Topic, fields: tuple[str, ...], ends: Mapping[int, int], moment: int
    ) -> AsyncIterator[tuple[Records, Events]]:
        """The output is read as an input is, with the wanted fields for features."""
        starts = await topics.offsets_at(self._client, topic.name, ends, moment)
        starts = {partition: start for partition, start in starts.items() if start >= 0}
        codec = output_codec(self._config, topic.name, fields)
        try:
            async for records in read_keyed(self._client, topic.name, starts, ends):
                if self._config.labels_format == "avro":
                    await self._client.retry(lambda: codec.prepare(*records.values, for_labels=False))  # noqa: B023
                yield records, codec.decode(*records.values)
        finally:
            await codec.close()

    async def unshared_labels(self) -> AsyncIterator[Records]:
        """The records of those partitions in which no other worker writes."""
        starts = await topics.offsets_at(self._client, self._labels.name, self._unshared, topics.EARLIEST)
        async for records in read_keyed(self._client, self._labels.name, starts, dict(self.positions)):
            yield records

    async def later_writes(self, partitions: Collection[int] | None = None) -> AsyncGenerator[Fetched, None]:
        """What was written since `restore` or the last call, whether or not it is committed. Moves the `positions`."""
        client, name = self._client, self._labels.name
        starts = {each: self.positions[each] for each in (self.positions if partitions is None else partitions)}
        self._tail = self._tail or Fetcher(client, name, starts, wait_ms=0, uncommitted=True)
        ends = await topics.offsets_at(client, name, starts, topics.LATEST, uncommitted=True)
        while any(self._tail.positions[partition] < end for partition, end in ends.items()):
            yield (fetched := await self._tail.next(ahead=False))
            self.positions |= fetched.next_offsets
            if not fetched.next_offsets:  # The log may have been truncated.
                now = await topics.offsets_at(client, name, starts, topics.LATEST, uncommitted=True)
                ends = {partition: min(end, now[partition]) for partition, end in ends.items()}

    async def require_sole_writer(self, producer_id: int) -> None:
        """Raise if there is a label that the states don't know: that of a retry, or of a worker that was frozen."""
        async with self._turn:
            if self._unshared and not self._is_overtaken:
                async with aclosing(self.later_writes(self._unshared)) as writes:
                    async for fetched in writes:
                        fetched.verify(batches := fetched.data_batches())
                        if (batches[:, PRODUCER] != producer_id).any():
                            self._is_overtaken = True
                            break
            if self._is_overtaken:
                raise StartOver(f"another process wrote to {self._labels.name}, so the labels are checked again")

    async def watch(self, producer_id: int) -> None:
        while True:
            await self.require_sole_writer(producer_id)
            await asyncio.sleep(_WATCH_S)

    async def aclose(self) -> None:
        if self._tail:
            await self._tail.__aexit__()


def output_codec(config: Config, topic: str, fields: tuple[str, ...] = _LABEL_FIELDS) -> Codec:
    registry = config.input.schema_registry.model_copy(update={"subject": None})  # That one is the input's.
    source = InputConfig(
        topic=topic, format=config.labels_format, features=fields, missing="mean", schema_registry=registry
    )
    features = FeatureSpec.of_input(source)
    assert features
    return Codec(Config(name="changelog", input=source), features)
