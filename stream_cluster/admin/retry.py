"""Labels the dead letters that now decode, from the input where the letter alone will not do."""

import logging
from collections.abc import Collection
from contextlib import aclosing, suppress
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cluster.admin.dead_letters import Cause, Tally, open_letters, place_of, retried_blueprint
from stream_cluster.admin.models import find_model
from stream_cluster.admin.originals import Key, Originals, Position
from stream_cluster.config import Config
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.admin.topics import Topic
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.producer.idempotent import Producer
from stream_cluster.kafka.producer.transactional import TransactionalProducer
from stream_cluster.kafka.records.columns import Column, Records, pack_headers
from stream_cluster.worker import blueprints
from stream_cluster.worker.labeller.dead_letters import DeadLetter
from stream_cluster.worker.labeller.labeller import open_producer
from stream_cluster.worker.labeller.pipeline import LabelledBlock, Pipeline, block_records
from stream_cluster.worker.table.changelog import Changelog
from stream_cluster.worker.table.mode import with_mode
from stream_cluster.worker.table.rivals import Overtaken, Rivals
from stream_cluster.worker.table.writer import TableWriter

log = logging.getLogger(__name__)

_MOST_ROUNDS = 10  # A key that changes in every round will soon get a newer label from the worker.


class _Sought(NamedTuple):
    letter: DeadLetter
    written_ms: int


async def retry_dead_letters(client: KafkaClient, config: Config) -> tuple[int, list[Cause]]:
    """Return how many were labelled, and why the others were not."""
    model = await find_model(client, config, None)
    config, _ = await with_mode(client, config)
    outputs = await blueprints.provide_outputs(client, config)
    receipts = await blueprints.provide(client, config, retried_blueprint(config))
    step, is_table, labelled = block_records(config, model.features), config.input.mode == "table", 0
    while True:
        async with (
            open_producer(client, config, "retry") as producer,
            aclosing(Pipeline(client, config)) as pipeline,
            aclosing(TableWriter(client, config, pipeline)) as table,
        ):
            await pipeline.adopt(model)
            retry = _Retry(client, config, pipeline, table if is_table else None, producer, (receipts, *outputs), step)
            with suppress(Overtaken):
                await retry.run()
                return labelled + retry.labelled, retry.tally.causes()
            labelled += retry.labelled


class _Retry:
    """In a compacted labels topic the last label of a key stands, so only a key's latest event may get one there."""

    def __init__(
        self,
        client: KafkaClient,
        config: Config,
        pipeline: Pipeline,
        table: TableWriter | None,
        producer: Producer,
        outputs: tuple[Topic, ...],
        step: int,
    ) -> None:
        self.labelled, self.tally = 0, Tally()
        self._client, self._config, self._source = client, config, config.input.require_topic()
        self._pipeline, self._producer, self._step = pipeline, producer, step
        self._receipts, self._labels, _, *moves = map(BatchBuilder, outputs)
        self._table, self._moves = table, next(iter(moves), None)
        self._is_compacted = self._labels.topic.is_compacted or table is not None
        self._originals = Originals(client, self._source, step)
        self._rivals: Rivals | None = None

    async def run(self) -> None:
        sought: dict[Position, _Sought] = {}
        async for records, letters in open_letters(self._client, self._config):
            for row in [row for row, letter in letters.items() if letter.is_cut_short or self._is_compacted]:
                letter = letters.pop(row)
                if earlier := sought.get((letter.partition, letter.offset)):  # The input was made anew.
                    self._leave_open(earlier.letter)
                sought[letter.partition, letter.offset] = _Sought(letter, int(records.timestamps[row]))
            rows = list(letters)
            for chosen in (rows[start : start + self._step] for start in range(0, len(rows), self._step)):
                its_letters = [letters[row] for row in chosen]
                await self._label(_as_events(records, chosen, its_letters), its_letters)
        if not (sought := sought and await self._within_input(sought)):
            return None
        if not self._table:
            return await self._label_originals(sought)
        # A worker that starts labels the rows that now decode, and those must not move twice.
        sources = {partition for partition, _ in sought}
        async with aclosing(Changelog(self._client, self._config, self._labels.topic, sources)) as changelog:
            await changelog.restore(self._table, self._moves.topic if self._moves else None)
            self._rivals = Rivals(changelog) if isinstance(self._producer, TransactionalProducer) else None
            await self._label_originals(sought)

    async def _within_input(self, sought: dict[Position, _Sought]) -> dict[Position, _Sought]:
        client, source = self._client, self._source
        partitions = await client.partitions(source)
        starts, ends = [
            await topics.offsets_at(client, source, partitions, at) for at in (topics.EARLIEST, topics.LATEST)
        ]
        for partition, offset in list(sought):
            if not starts.get(partition, 0) <= offset < ends.get(partition, 0):
                self._leave_open(sought.pop((partition, offset)).letter)
        return sought

    async def _label_originals(self, sought: dict[Position, _Sought]) -> None:
        scanned = dict(sorted(sought, reverse=True))  # Each partition's first offset.
        latest = await self._originals.latest(scanned, sought) if self._is_compacted else {}
        superseded: list[DeadLetter] = []
        done: list[DeadLetter] = []
        labelled_keys: set[Key] = set()
        async for records, rows in self._originals.at(set(sought)):
            chosen: dict[int, DeadLetter] = {}
            is_taken = await self._rivals.have_written(records) if self._rivals else np.zeros(len(records), np.bool_)
            is_done = self._table.has_labelled(records) if self._table else np.zeros_like(is_taken)
            for row, key in zip(rows, records.keys.items(rows), strict=True):
                partition, offset = int(records.partitions[row]), int(records.offsets[row])
                letter, written_ms = sought.pop((partition, offset))
                if records.refusal:
                    self.tally.add(letter, "too_large", records.refusal)
                elif letter.timestamp != records.timestamps[row] > written_ms:  # It is a later topic's.
                    self._leave_open(letter)
                elif is_taken[row] or (key is not None and latest.get((partition, key), offset) != offset):
                    superseded.append(letter)
                elif is_done[row]:
                    done.append(letter)
                else:
                    chosen[row] = letter
                    labelled_keys.add((partition, key))
            if chosen:
                await self._label(records.at(list(chosen)), list(chosen.values()))
        superseded += [each.letter for each in sought.values()]  # Compaction took these from the input.
        closed = superseded + done
        for start in range(0, len(closed), self._step):
            await self._write(closed[start : start + self._step])
        self.labelled += len(done)
        if superseded:
            log.info("closed %s dead letters whose keys have newer events or labels", f"{len(superseded):,}")
        if self._is_compacted and not self._rivals:
            await self._relabel_overtaken(scanned, labelled_keys)

    async def _relabel_overtaken(self, scanned: dict[int, int], keys: Collection[Key]) -> None:
        """A worker may have labelled a key's next event between the scan and this command's write."""
        for _ in range(_MOST_ROUNDS):
            if not (newer := await self._originals.latest(scanned, keys=keys)):
                return
            async for records, rows in self._originals.at({(key[0], offset) for key, offset in newer.items()}):
                if rows and not records.refusal:
                    await self._add_labels(records.at(rows))
                    await self._write([])
            keys = newer.keys()

    def _leave_open(self, letter: DeadLetter) -> None:
        why = "it was cut short" if letter.is_cut_short else "its key may have changed or been deleted since"
        self.tally.add(letter, "expired", f"{why}, and the input no longer holds it")

    async def _add_labels(self, events: Records) -> LabelledBlock:
        if self._table:
            return (await self._table.write(events, self._labels, self._moves)).block
        return await self._pipeline.label(events, self._labels)

    async def _label(self, events: Records, letters: list[DeadLetter]) -> None:
        block = await self._add_labels(events)
        for row, rejection in block.rejections.items():
            self.tally.add(letters[row], rejection.kind, rejection.message)
        done = [letters[row] for row in np.flatnonzero(block.written)]
        await self._write(done, events)
        self.labelled += len(done)

    async def _write(self, closed: list[DeadLetter], events: Records | None = None) -> None:
        """Write the labels that have been added, and then the receipt."""
        receipt = msgspec.msgpack.encode(list(map(place_of, closed)))
        if closed and self._receipts.add_values([receipt], 0, self._source.encode()):
            raise self._receipts.too_small()
        for builder in filter(None, (self._moves, self._labels, self._receipts)):
            await self._producer.send(builder)
        if self._rivals and events:
            await self._rivals.require_none(events)
        if isinstance(self._producer, TransactionalProducer):
            await self._producer.commit()


def _as_events(records: Records, chosen: list[int], letters: list[DeadLetter]) -> Records:
    """The dead letters as the events that they were."""
    headers = Column.of([pack_headers(letter.own_headers) for letter in letters])
    partitions, offsets, timestamps = np.array(list(map(place_of, letters))).T.copy()
    letters_read = records.at(chosen)
    return Records(letters_read.keys, letters_read.values, headers, partitions, offsets, timestamps, records.refusal)
