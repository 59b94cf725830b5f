"""Keeps a sample of a table's present rows, and refits when the policy says so."""

import asyncio
import logging
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import OK, REJECTED
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer.fetcher import Fetcher
from stream_cluster.kafka.errors import StartOver
from stream_cluster.kafka.records.batch_reader import BatchReader, CorruptBatch
from stream_cluster.kafka.records.columns import NULL, START, Records
from stream_cluster.kernels.key_index import hash_keys
from stream_cluster.kernels.memory import Integers
from stream_cluster.runtime.logs import Throttle
from stream_cluster.runtime.tasks import first_of
from stream_cluster.telemetry import Telemetry
from stream_cluster.training.refit.jobs import Reason
from stream_cluster.training.table.policy import TablePolicy
from stream_cluster.worker.event_values import event_values
from stream_cluster.worker.labeller.pipeline import block_records, stream_features
from stream_cluster.worker.live_config import LiveConfig
from stream_cluster.worker.models.topic import ModelsTopic
from stream_cluster.worker.setbacks import Setbacks
from stream_cluster.worker.table.writer import NO_KEY
from stream_cluster.worker.trainer.bootstrap import Bootstrap
from stream_cluster.worker.trainer.refitter import Refitter

log = logging.getLogger(__name__)

_RETRY_S, _PAUSE_S = 2, 0.25


class TableTrainer:
    """It reads every key of the input, from the start, and decodes only the rows that its window wants."""

    def __init__(self, client: KafkaClient, live_config: LiveConfig, models: ModelsTopic, telemetry: Telemetry) -> None:
        self._client, self._live_config, self._models = client, live_config, models
        self._topic = live_config.current.input.require_topic()
        self._bootstrap, self._refitter = Bootstrap(client, telemetry), Refitter(models, telemetry)
        self._warnings = Throttle(log)
        self._rejected, self._last_rejection = 0, ""

    async def run(self) -> None:
        setbacks = Setbacks()
        with closing(self._refitter.fits):
            self._refitter.fits.start(self._live_config.current.model)
            while True:
                began = time.monotonic()
                try:
                    config, current = self._live_config.current, self._models.current
                    features = stream_features(config, current) if current else await self._first_features(config)
                    codec = Codec(config, features)
                    try:
                        async with Fetcher(self._client, self._topic, {}, wait_ms=0) as fetcher:
                            await self._follow(config, features, codec, fetcher)
                    finally:
                        await codec.close()
                except (StartOver, CorruptBatch) as error:
                    if not self._models.current:  # Once there is one, the session comes to the batch and judges it.
                        setbacks.note(error, time.monotonic() - began)
                    self._warnings.log(logging.WARNING, "sampling", f"{error}; the trainer will read the table again")
                    await asyncio.sleep(_RETRY_S)

    async def _first_features(self, config: Config) -> FeatureSpec:
        async def of_model() -> FeatureSpec:
            return stream_features(config, await self._models.wait_for_model())

        partitions = self._client.known_partitions(self._topic)
        starts = await topics.offsets_at(self._client, self._topic, partitions, topics.EARLIEST)
        return await first_of(of_model(), self._bootstrap.features(config, starts))

    async def _follow(self, config: Config, features: FeatureSpec, codec: Codec, fetcher: Fetcher) -> None:
        """Return when the table must be read again."""
        policy, reader = TablePolicy(config, features), BatchReader(block_records(config, features))
        adopted: Model | None = None
        self._rejected = 0
        while not policy.must_read_again:
            await self._catch_up(fetcher, reader, codec, policy)
            if self._live_config.current is not config:
                policy.reconfigure(config := self._live_config.current)
            if (current := self._models.current) and current is not adopted:
                if stream_features(config, current) != features:
                    return
                policy.adopt(adopted := current, time.time())
            if not policy.must_read_again and not await self._refit_if_due(policy, config):
                await asyncio.sleep(_PAUSE_S)

    async def _catch_up(self, fetcher: Fetcher, reader: BatchReader, codec: Codec, policy: TablePolicy) -> None:
        client, topic = self._client, self._topic
        new = set(client.known_partitions(topic)) - fetcher.positions.keys()
        fetcher.positions |= await topics.offsets_at(client, topic, new, topics.EARLIEST)
        ends = await topics.offsets_at(client, topic, fetcher.positions, topics.LATEST)
        fetcher.ends.clear()  # A fetch tells of an earlier end if the partition is truncated.
        while any(fetcher.positions[each] < min(end, fetcher.ends.get(each, end)) for each, end in ends.items()):
            for records in reader.blocks(await fetcher.next(ahead=False)):
                await self._observe(records, codec, policy)
                await asyncio.sleep(0)

    async def _observe(self, records: Records, codec: Codec, policy: TablePolicy) -> None:
        keys, has_key = hash_keys(*records.keys), records.keys.spans[:, START] != NULL
        if keyless := len(records) - int(np.count_nonzero(has_key)):
            self._rejected, self._last_rejection = self._rejected + keyless, NO_KEY.message
        chosen = np.flatnonzero(has_key & policy.window.wants(keys))
        data, spans = event_values(self._live_config.current.input, records.at(chosen))
        await self._client.retry(lambda: codec.prepare(data, spans, for_labels=False))
        events = codec.decode(data, spans)
        await codec.embed(data, spans, events)
        codec.note_names(data, spans, events)
        if events.rejections:
            self._rejected += len(events.rejections)
            self._last_rejection = next(iter(events.rejections.values())).message

        def ids_at(rows: Integers) -> NDArray[np.object_]:
            status = np.full(len(events), REJECTED, np.uint8)
            status[rows] = OK
            return codec.event_ids(data, spans, replace(events, status=status))[np.argsort(np.argsort(rows))]

        policy.observe(keys[chosen], events.rows, events.status == OK, ids_at, len(records))

    async def _refit_if_due(self, policy: TablePolicy, config: Config) -> bool:
        current, requests = self._models.current, self._models.log.open_requests(time.time())
        reason: Reason | None = "request" if requests and current else policy.due(time.time())
        if not reason:
            if not current:
                self._bootstrap.report(policy.rows_needed, policy.rows, self._rejected, self._last_rejection, "keys")
            return False
        outcome = await self._refitter.fit(policy.job(reason, time.time()), config)
        policy.finished(await self._refitter.publish(outcome, None, requests), time.time())
        return True
