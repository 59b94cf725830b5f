import asyncio

import pytest

from stream_cluster import Config
from stream_cluster.errors import StreamClusterError
from stream_cluster.kafka.batch_reader import CorruptBatch
from stream_cluster.kafka.cluster import Cluster
from stream_cluster.kafka.failures import StartOver
from stream_cluster.kafka.offsets import Assignment, Member
from stream_cluster.worker import labeller

CONFIG = Config(kafka={"bootstrap_servers": "127.0.0.1:1"}, input={"topic": "events"})


async def test_only_the_same_corrupt_batch_five_times_ends_the_work(monkeypatch):
    failures = [StartOver("fenced")] * 9 + [
        CorruptBatch("events", 0, offset, "bad") for offset in [*range(9), *[9] * 5]
    ]

    async def fail(*_):
        raise failures.pop(0)

    monkeypatch.setattr(labeller, "_RESTART_PAUSE_S", 0)
    monkeypatch.setattr(labeller, "provide_outputs", lambda *_: asyncio.sleep(0, ()))
    monkeypatch.setattr(labeller.Labeller, "_run_session", fail)
    with Cluster(CONFIG.kafka) as cluster, pytest.raises(StreamClusterError, match="partition 0, at offset 9"):
        await labeller.Labeller(cluster, CONFIG, None, None).work(Assignment("g", "events", [0], Member(1, "", None)))
    assert not failures
