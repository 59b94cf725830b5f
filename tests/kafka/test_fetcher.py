"""A real broker, behind a stand-in for slow tiered storage or for a quota."""

import struct
import time

import numpy as np
import pytest

from stream_cluster.config import KafkaConfig
from stream_cluster.errors import Unavailable
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.client.connection import ConnectionPool
from stream_cluster.kafka.consumer import offsets
from stream_cluster.kafka.consumer.fetcher import Fetcher
from stream_cluster.kafka.consumer.offsets import Assignment, Commit, Member
from stream_cluster.kafka.records.offset import NO_EPOCH, Offset, epoch_of

EXCHANGE = ConnectionPool.exchange


@pytest.fixture
async def client(kafka, topic):
    """Its topic holds one record."""
    kafka.create(topic)
    producer = kafka.producer()
    producer.produce(topic, b"event")
    assert producer.flush(60) == 0
    with KafkaClient(KafkaConfig(bootstrap_servers=kafka.bootstrap), patience_s=60) as client:
        await client.partitions(topic)
        yield client


def read_remotely(monkeypatch, topic, takes_ms):
    """As Kafka 3.7 does, answer without records if the fetch's wait ends first. Returns each (wait, min bytes)."""
    asked = []

    async def exchange(pool, address, kind, body, into):
        asked.append(struct.unpack_from(">ii", body[0], 4))
        if asked[-1][0] >= takes_ms:
            return await EXCHANGE(pool, address, kind, body, into)
        opening = struct.pack(">ihiih", 0, 0, 0, 1, len(topic)) + topic.encode()
        return np.frombuffer(bytearray(opening + struct.pack(">iihqqqiii", 1, 0, 0, 1, 1, 0, 0, -1, 0)), np.uint8)

    monkeypatch.setattr(ConnectionPool, "exchange", exchange)
    return asked


@pytest.mark.parametrize("wait_ms", [0, 50])
async def test_a_remote_read_has_time_and_only_a_fetch_at_the_end_waits(client, topic, monkeypatch, wait_ms):
    asked = read_remotely(monkeypatch, topic, takes_ms=5000)
    async with Fetcher(client, topic, {0: 0}, wait_ms=wait_ms) as fetcher:
        assert (await fetcher.next(ahead=False)).next_offsets == {0: 1}
        assert (await fetcher.next(ahead=False)).next_offsets == {}
    (_, first_min_bytes), (wait, min_bytes) = asked
    assert first_min_bytes == 0 and (wait if min_bytes else 0) == wait_ms


async def test_a_remote_read_that_never_ends_is_reported(client, topic, monkeypatch):
    read_remotely(monkeypatch, topic, takes_ms=10**6)
    client.patience_s = 0.1
    async with Fetcher(client, topic, {0: 0}) as fetcher:
        with pytest.raises(Unavailable, match="tiered storage"):
            await fetcher.next()


async def test_short_waits_for_a_read_quota_are_kept_and_add_up_to_a_warning(client, topic, monkeypatch, caplog):
    times = []

    async def exchange(*arguments):
        times.append(time.monotonic())
        answer = await EXCHANGE(*arguments)
        struct.pack_into(">i", answer.data, 0, 300)
        return answer

    monkeypatch.setattr(ConnectionPool, "exchange", exchange)
    async with Fetcher(client, topic, {0: 0}, wait_ms=0) as fetcher:
        while f"a quota on the broker is slowing the reads of {topic}" not in caplog.messages:
            assert len(times) < 50
            await fetcher.next(ahead=False)
    assert min(np.diff(times)) >= 0.3


@pytest.mark.parametrize(
    ("wanted_mib", "partitions", "behind", "round_mib", "partition_mib"),
    [(0, 3, 3, 3, 1), (12, 3, 0, 12, 4), (12, 20, 20, 12, 1), (12, 20, 2, 12, 6)],
)
async def test_a_round_is_spread_over_the_partitions_that_are_behind(
    client, kafka, topic, monkeypatch, wanted_mib, partitions, behind, round_mib, partition_mib
):
    kafka.create(topic := f"{topic}-wide", partitions)
    producer = kafka.producer()
    producer.produce(topic, b"event", partition=0)
    assert producer.flush(60) == 0
    await client.partitions(topic)
    asked = []

    async def exchange(pool, address, kind, body, into):
        asked.append((struct.unpack_from(">i", body[0], 12)[0], int.from_bytes(body[2][-4:])))
        return await EXCHANGE(pool, address, kind, body, into)

    monkeypatch.setattr(ConnectionPool, "exchange", exchange)
    async with Fetcher(client, topic, dict.fromkeys(range(partitions), 0)) as fetcher:
        fetcher.ends = {each: int(each < behind) for each in range(partitions)}
        fetcher.resize(wanted_mib << 20)
        assert (await fetcher.next(ahead=False)).next_offsets == {0: 1}
    assert asked[-1] == (round_mib << 20, partition_mib << 20)


async def test_a_commit_keeps_its_epoch_unless_it_is_from_another_cluster(client, topic):
    for topic_id, epoch in ((client.topic_ids.get(topic), 7), ("elsewhere/0", NO_EPOCH)):
        assignment = Assignment(topic, topic, [0], Member(-1, "", None), topic_id)
        await offsets.commit(client, assignment, {0: Commit(Offset(1, 7), "")})
        [commit] = (await offsets.committed(client, topic, topic, [0])).values()
        assert (commit.offset, epoch_of(commit.offset)) == (1, epoch)
    assert Commit(Offset(1, 7), "") != Commit(Offset(1, 8), "")
