"""Writes events to the input topic, for `send` and the demo."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Self

import numpy as np
from aiokafka.partitioner import murmur2

from stream_cluster.config import Config
from stream_cluster.errors import UsageError
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.errors import AccessDenied
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.producer.idempotent import Producer
from stream_cluster.kafka.records.columns import NO_HEADERS, Column


class EventSender:
    """Creates the input topic if need be. Without a `partition`, each call's events go to the next one in turn."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._resources = AsyncExitStack()
        self._turn = asyncio.Lock()
        self._calls = 0

    async def __aenter__(self) -> Self:
        name = self._config.input.require_topic()
        async with AsyncExitStack() as resources:
            client = resources.enter_context(KafkaClient(self._config.kafka))
            if not await client.partitions(name):
                is_table = self._config.input.mode == "table"
                await topics.create(client, name, None, {"cleanup.policy": "compact"} if is_table else {})
            try:
                topic = await topics.describe(client, name)
            except AccessDenied:
                topic = None  # The right to write is enough, with the usual size limit.
            self._builder = BatchBuilder(topic or topics.Topic(name, len(client.known_partitions(name)), {}))
            self._producer = await resources.enter_async_context(Producer(client))
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    @property
    def needs_keys(self) -> bool:
        return self._config.input.mode == "table" or self._builder.topic.is_compacted

    async def send(self, values: Sequence[bytes], partition: int | None = None, keys: Sequence[bytes] = ()) -> None:
        """Return once the events are acknowledged. With `keys`, each goes where Kafka's own producer would put it."""
        async with self._turn:
            self._calls += 1
            if keys:
                places = np.array([murmur2(key) & 0x7FFFFFFF for key in keys]) % self._builder.topic.partitions
                order, headers = np.argsort(places, kind="stable"), Column.repeated(NO_HEADERS, len(keys))
                keys, values = ([items[row] for row in order] for items in (keys, values))
                wanted = np.ones(len(keys), np.bool_)
                too_large = self._builder.add(Column.of(keys), Column.of(values), headers, places[order], wanted)
            else:
                too_large = self._builder.add_values(values, self._calls - 1 if partition is None else partition)
            if too_large:
                size, limit = len(values[too_large[0]]), self._builder.max_bytes
                raise UsageError(f"an event of {size:,} bytes is past the topic's max.message.bytes of {limit:,}")
            await self._producer.send(self._builder)
