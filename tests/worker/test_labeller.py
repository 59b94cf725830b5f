import asyncio
import time
from types import SimpleNamespace

import aiohttp
import pytest

from stream_cluster import Config
from stream_cluster.config.root import HttpConfig
from stream_cluster.errors import StreamClusterError
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer.offsets import Assignment, Member
from stream_cluster.kafka.errors import StartOver
from stream_cluster.kafka.records.batch_reader import CorruptBatch
from stream_cluster.web.server import serving
from stream_cluster.worker.labeller import labeller
from tests.support.watching import new_telemetry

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
    with KafkaClient(CONFIG.kafka) as cluster, pytest.raises(StreamClusterError, match="partition 0, at offset 9"):
        await labeller.Labeller(cluster, CONFIG, None, None).work(Assignment("g", "events", [0], Member(1, "", None)))
    assert not failures


@pytest.mark.parametrize(
    ("turned_ago_s", "waited_ago_s", "status"),
    [(None, 600, 200), (1, 600, 200), (600, 1, 200), (600, 600, 503)],
    ids=["no session", "labelling", "waiting for Kafka", "stuck"],
)
async def test_live_fails_only_when_the_labeller_neither_turns_nor_waits(turned_ago_s, waited_ago_s, status):
    telemetry = new_telemetry()
    with KafkaClient(CONFIG.kafka) as cluster:
        subject = labeller.Labeller(cluster, CONFIG, None, telemetry)
        telemetry.is_live, cluster.waited_at = subject.is_live, time.monotonic() - waited_ago_s
        if turned_ago_s is not None:
            subject._session = SimpleNamespace(turned_at=time.monotonic() - turned_ago_s)
        async with serving(telemetry, HttpConfig(port=0)) as url, aiohttp.ClientSession(url) as client:
            assert (await client.get("/live")).status == status
