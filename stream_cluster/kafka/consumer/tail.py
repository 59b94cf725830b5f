"""Reads a topic outside any consumer group."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

from stream_cluster.config import KafkaConfig
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer.fetcher import Fetcher, OnReset
from stream_cluster.kafka.records.batch_reader import BatchReader
from stream_cluster.kafka.records.columns import Records

_PARTITION_CHECK_S = 5


async def read_from(
    client: KafkaClient,
    topic: str,
    starts: Mapping[int, int],
    *,
    ends: Mapping[int, int] | None = None,
    follow: bool = False,
    widen: bool = False,
    on_reset: OnReset | None = None,
    reader: BatchReader | None = None,
) -> AsyncGenerator[Records, None]:
    """Committed records from `starts` on: for ever if `follow`, else until `ends` or the present ends are passed.

    With `widen`, partitions that are added meanwhile are read too, from their start.
    """
    ends = ends or await topics.offsets_at(client, topic, starts, topics.LATEST)
    reader, checked_at = reader or BatchReader(), time.monotonic()
    async with Fetcher(client, topic, starts, on_reset=on_reset) as fetcher:
        while follow or any(fetcher.positions[partition] < ends[partition] for partition in starts):
            for records in reader.blocks(await fetcher.next(ahead=False)):
                yield records
            if widen and time.monotonic() - checked_at > _PARTITION_CHECK_S:
                for partition in await client.partitions(topic):
                    fetcher.positions.setdefault(partition, 0)
                checked_at = time.monotonic()


async def read_all(client: KafkaClient, topic: str) -> AsyncIterator[Records]:
    """Every committed record that is in the topic now; none if it does not exist."""
    starts = await topics.offsets_at(client, topic, await client.partitions(topic), topics.EARLIEST)
    async for records in read_from(client, topic, starts):
        yield records


async def read_topic(
    config: KafkaConfig, topic: str, *, from_beginning: bool, follow: bool
) -> AsyncGenerator[Records, None]:
    """`read_from` either end of a topic, on a connection of its own."""
    with KafkaClient(config) as client:
        # All of a topic that was just made is new.
        from_beginning |= await topics.wait_for(client, topic)
        partitions = client.known_partitions(topic)
        starts = await topics.offsets_at(
            client, topic, partitions, topics.EARLIEST if from_beginning else topics.LATEST
        )
        async for records in read_from(client, topic, starts, follow=follow, widen=follow):
            yield records
