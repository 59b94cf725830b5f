"""One run over an assignment, from its committed offsets until it is cancelled or its producer is lost."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_cluster.config import Config
from stream_cluster.errors import StreamClusterError
from stream_cluster.formats.events import OK, Rejection
from stream_cluster.kafka.admin.topics import Topic
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer.fetcher import Fetcher
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.producer.idempotent import Producer
from stream_cluster.kafka.records.batch_reader import BatchReader, Fetched
from stream_cluster.kafka.records.columns import Records
from stream_cluster.limits import MIB
from stream_cluster.runtime.logs import Throttle
from stream_cluster.runtime.tasks import cancel, outlast, task_group
from stream_cluster.telemetry import Telemetry
from stream_cluster.worker.labeller.checkpoints import Checkpoints
from stream_cluster.worker.labeller.dead_letters import add_dead_letters
from stream_cluster.worker.labeller.delivery import AtLeastOnce
from stream_cluster.worker.labeller.gate import Gate
from stream_cluster.worker.labeller.pipeline import LabelledBlock, Pipeline, labelled_at_once
from stream_cluster.worker.labeller.rounds import Rounds
from stream_cluster.worker.models.log import Stamp
from stream_cluster.worker.models.topic import ModelsTopic

log = logging.getLogger(__name__)

_DRAIN_TIMEOUT_S = 10
_ASKED_LATELY_S = 1
_SLICE_RECORDS = 1024
_TURNS_FOR_A_REQUEST = 4  # Of the event loop: to find it, read it, start its handler and answer.
_MOST_LABEL_BYTES = 8 * MIB  # Labels can be larger than their events, above all than compressed ones.
_BEHIND_EVENTS = 10_000


class SessionParts(NamedTuple):
    client: KafkaClient
    config: Config
    telemetry: Telemetry
    models: ModelsTopic
    pipeline: Pipeline
    fetcher: Fetcher
    producer: Producer
    delivery: AtLeastOnce
    checkpoints: Checkpoints
    outputs: tuple[Topic, ...]  # For labels, dead letters and, if there are any, moves.


class Session:
    """Three rounds overlap: one is being fetched, one labelled and one written. That bounds the memory."""

    def __init__(self, parts: SessionParts) -> None:
        self.turned_at = time.monotonic()
        self._config, self._source = parts.config, parts.config.input.require_topic()
        self._telemetry, self._models, self._pipeline = parts.telemetry, parts.models, parts.pipeline
        self._fetcher, self._delivery, self._checkpoints = parts.fetcher, parts.delivery, parts.checkpoints
        self._filling, self._sending = (tuple(map(BatchBuilder, parts.outputs)) for _ in range(2))
        self._writing: asyncio.Future[None] | None = None
        self._newest_ms = -1
        self._warnings = Throttle(log)

    async def run(self) -> None:
        async with task_group() as self._tasks:
            committing = self._tasks.create_task(self._keep_committing())
            self._tasks.create_task(self._checkpoints.keep_saving())
            try:
                await self._pump()
            finally:
                await outlast([asyncio.ensure_future(self._drain(committing))])

    async def _drain(self, committing: asyncio.Future[None]) -> None:
        """Let the write in flight finish, and commit all that is acknowledged."""
        try:
            async with asyncio.timeout(_DRAIN_TIMEOUT_S):
                if self._writing:
                    await asyncio.wait([self._writing])
                await self._commit()
        except (TimeoutError, StreamClusterError) as error:
            why = str(error) or f"no answer in {_DRAIN_TIMEOUT_S} s"
            log.warning("the last events were not committed, and will be read again: %s", why)
        else:
            await self._checkpoints.save()
        finally:
            await cancel(committing, self._writing)

    async def _commit(self) -> None:
        await self._delivery.commit(Stamp.note(self._models.current))

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(self._delivery.commit_interval_s(is_behind=self._unwritten() > _BEHIND_EVENTS))
            await self._commit()

    def _unwritten(self) -> int:
        done = self._delivery.acknowledged
        return sum(max(end - done[partition], 0) for partition, end in self._fetcher.ends.items())

    async def _pump(self) -> None:
        assert self._models.current
        reader = BatchReader(labelled_at_once(self._config, self._models.current.features))
        embeds = self._config.input.embeds
        gate, rounds = Gate(self._models, self._fetcher.positions, embeds=embeds), Rounds()
        while True:
            fetched, count = await self._fetcher.next(), 0
            if not embeds:
                await gate.admit(fetched.next_offsets, self._fetcher.ends)
            for records in reader.blocks(fetched):
                if embeds:  # The trainer takes up to a minute over a whole fetch of texts.
                    await gate.admit(fetched.progress_through(records), self._fetcher.ends)
                for model, run in gate.runs(records):
                    if model is not self._pipeline.model:
                        await self._pipeline.adopt(model)
                    is_asked = time.monotonic() - self._telemetry.asked_at < _ASKED_LATELY_S
                    await (self._label_in_slices(run) if is_asked else self._label(run))
                await self._after_block(fetched, records)
                count += len(records)
            await self._hand_over(fetched.next_offsets)
            self._fetcher.resize(rounds.next_bytes(len(fetched.data), count, time.monotonic()))

    async def _label_in_slices(self, records: Records) -> None:
        """So that a request to `/api/predict` waits for no whole block."""
        for first in range(0, len(records), _SLICE_RECORDS):
            await self._label(records.at(slice(first, first + _SLICE_RECORDS)))
            for _ in range(_TURNS_FOR_A_REQUEST):
                await asyncio.sleep(0)

    async def _after_block(self, fetched: Fetched, records: Records) -> None:
        is_full = sum(builder.size for builder in self._filling) > _MOST_LABEL_BYTES
        if is_full or self._config.input.embeds:  # A round of texts would keep its labels back for minutes.
            await self._hand_over(fetched.progress_through(records))
        await asyncio.sleep(0)  # Heartbeats, the write in flight and the next fetch get their turn.

    async def _add_labels(self, records: Records) -> LabelledBlock:
        return await self._pipeline.label(records, self._filling[0])

    async def _label(self, records: Records) -> None:
        if records.refusal:
            rejections = dict.fromkeys(range(len(records)), Rejection("too_large", records.refusal))
        else:
            block = await self._add_labels(records)
            rejections, has_label = block.rejections, block.written & (block.events.status == OK)
            self._telemetry.labelled(block.events.rows, block.labels, has_label, block.event_id)
            if tombstones := len(records) - len(rejections) - int(np.count_nonzero(has_label)):
                self._telemetry.tombstoned(tombstones)
        if rejections:
            add_dead_letters(self._filling[1], self._source, records, rejections)
            self._report(records, rejections)
        self._newest_ms, self.turned_at = int(records.timestamps[-1]), time.monotonic()

    def _report(self, records: Records, rejections: Mapping[int, Rejection]) -> None:
        example_of = {rejection.kind: row for row, rejection in rejections.items()}
        for kind, count in Counter(rejection.kind for rejection in rejections.values()).items():
            row = example_of[kind]
            where = {"partition": int(records.partitions[row]), "offset": int(records.offsets[row])}
            self._warnings.log(logging.WARNING, kind, f"dead letter: {rejections[row].message}", count, **where)
            self._telemetry.dead_lettered(kind, count)

    async def _hand_over(self, progress: Mapping[int, int]) -> None:
        """Start writing this round, once the one before it is acknowledged."""
        self.turned_at = time.monotonic()
        if not (progress or any(builder.size for builder in self._filling)):
            return
        if self._writing:
            await asyncio.shield(self._writing)
        self._filling, self._sending = self._sending, self._filling
        self._writing = self._tasks.create_task(self._write(self._sending, progress, self._newest_ms))
        self._newest_ms = -1

    async def _write(self, builders: tuple[BatchBuilder, ...], progress: Mapping[int, int], newest_ms: int) -> None:
        await self._delivery.write(builders, progress)
        if newest_ms >= 0:
            self._telemetry.acknowledged(time.time() - newest_ms / 1000)
