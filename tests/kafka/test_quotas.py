"""A producer whose broker says that it is past a quota."""

import struct
import time

import numpy as np
import pytest

from stream_cluster import Config
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.client.connection import ConnectionPool
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.worker.labeller import labeller

THROTTLE_S = 0.2


@pytest.fixture
def writes(monkeypatch):
    """When each write was sent. A response ends with its throttle time, which is changed here."""
    exchange, times = ConnectionPool.exchange, []

    async def throttled(*arguments):
        times.append(time.monotonic())
        answer = await exchange(*arguments)
        return np.frombuffer(answer[:-4].tobytes() + struct.pack(">i", int(THROTTLE_S * 1000)), np.uint8)

    monkeypatch.setattr(ConnectionPool, "exchange", throttled)
    return times


async def test_a_quota_is_waited_out_and_a_transaction_that_it_held_up_gets_longer(kafka, topic, writes):
    kafka.create(topic)
    config = Config(name=topic, kafka={"bootstrap_servers": kafka.bootstrap}, output={"delivery": "exactly-once"})
    with KafkaClient(config.kafka, patience_s=60) as client:
        builder = BatchBuilder(await topics.describe(client, topic))
        async with labeller.open_producer(client, config, "role") as producer:
            for _ in range(2):
                builder.add_values([b"label"], 0)
                await producer.send(builder)
            assert writes[-1] - writes[-2] >= THROTTLE_S and producer.needed_timeout_s == 10
            producer.quota.waited_s += 15
            assert labeller.open_producer(client, config, "role", producer).needed_timeout_s >= 50
            await producer.commit()
            assert producer.needed_timeout_s == 10
