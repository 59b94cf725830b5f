"""What the benchmarks on Kafka share: a broker on one core, a backlog, and a timed contender on the other (Linux)."""

import asyncio
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from aiokafka import AIOKafkaProducer

from stream_cluster.config import KafkaConfig
from stream_cluster.kafka.consumer.tail import read_topic
from stream_cluster.local.brokers import local_brokers
from tests.support.kafka.broker import Judge, fresh_name

CORES = sorted(os.sched_getaffinity(0))
BROKER_CORE, CONTENDER_CORE = CORES[0], CORES[-1]
BATCH_BYTES = 64 * 1024
LAP_TIMEOUT_S = 300
# Some machines hold OpenBLAS to an older CPU's kernels, which would slow the peers.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}


@contextmanager
def broker() -> Iterator[Judge]:
    os.sched_setaffinity(0, {BROKER_CORE})
    quick_deletes = {"log.segment.delete.delay.ms": 500, "log.initial.task.delay.ms": 500}
    with local_brokers(1, properties=quick_deletes) as cluster:
        yield Judge(cluster.bootstrap)


@dataclass(frozen=True)
class Backlog:
    """The values, over and over, until about `events` are written."""

    values: Sequence[bytes]
    events: int
    partitions: int = 4
    compression: str | None = None
    batch_records: int = sys.maxsize
    headers: tuple[tuple[str, bytes], ...] = ()

    @contextmanager
    def in_topic(self, kafka: Judge, suffix: str = "") -> Iterator[str]:
        kafka.create(topic := fresh_name("events") + suffix, self.partitions)
        asyncio.run(self.write(kafka.bootstrap, topic))
        asyncio.run(self._read_through(kafka.bootstrap, topic))
        yield topic
        kafka.delete(topic)

    async def write(self, bootstrap: str, topic: str) -> None:
        options = {"bootstrap_servers": bootstrap, "max_batch_size": BATCH_BYTES, "compression_type": self.compression}
        async with AIOKafkaProducer(**options) as producer:
            batches = [producer.create_batch()]
            for number, value in enumerate(self.values):
                record = {"key": b"%08d" % number, "value": value, "timestamp": None, "headers": [*self.headers]}
                while batches[-1].record_count() == self.batch_records or batches[-1].append(**record) is None:
                    batches.append(producer.create_batch())
            batches[-1].close()
            sent = turn = 0
            while sent < self.events:
                batch = batches[turn % len(batches)]
                await producer.send_batch(batch, topic, partition=turn % self.partitions)
                sent, turn = sent + batch.record_count(), turn + 1

    async def _read_through(self, bootstrap: str, topic: str) -> None:
        """Bring it into memory. A virtual machine may charge a page's first reader ten times what the next pays."""
        async for _ in read_topic(KafkaConfig(bootstrap_servers=bootstrap), topic, from_beginning=True, follow=False):
            pass


class Lap(NamedTuple):
    cpu_ns: float
    per_second: float
    memory_mb: float
    first_label_s: float

    @classmethod
    def median(cls, laps: Sequence["Lap"]) -> "Lap":
        return cls(*map(statistics.median, zip(*laps, strict=True)))


def worker_command(kafka: Judge, source: str, sink: str, settings: Mapping[str, Any]) -> list[str]:
    base = {"name": sink, "kafka.bootstrap_servers": kafka.bootstrap, "input.topic": source, "output.topic": sink}
    pairs = (base | {"http.port": 0} | dict(settings)).items()
    overrides = [f"--set={key}={json.dumps(value)}" for key, value in pairs if value is not None]
    return [sys.executable, "-m", "stream_cluster", "run", *overrides]


@contextmanager
def contender(
    command: Sequence[object], cores: Sequence[int] = (CONTENDER_CORE,), **environment: str
) -> Iterator[psutil.Process]:
    with tempfile.TemporaryFile("w+") as log:
        pinned = ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]
        process = subprocess.Popen(
            pinned, env=ENVIRONMENT | environment, stdout=log, stderr=log, start_new_session=True
        )
        try:
            yield psutil.Process(process.pid)
        except Exception:
            log.seek(0)
            print(log.read()[-3000:], file=sys.stderr)
            raise
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def usage(process: psutil.Process) -> tuple[float, float]:
    """CPU seconds and resident megabytes of the process and its children."""
    if process.status() == psutil.STATUS_ZOMBIE:
        raise RuntimeError("the contender ended")
    family = [process, *process.children(recursive=True)]
    return sum(sum(each.cpu_times()[:4]) for each in family), sum(each.memory_info().rss for each in family) / 2**20


def run_lap(
    kafka: Judge,
    process: psutil.Process,
    sinks: Sequence[str],
    events: int,
    warm_up_s: float,
    seconds: float,
    least: float = 0,
) -> Lap:
    """Time `seconds` of labelling, from `warm_up_s` after the first label or from half of the backlog.

    The lap goes on for the `least` share of the backlog, so that a wait for a refit counts as a part of it.
    """
    began, first, start, peak = time.monotonic(), None, None, 0.0
    while time.monotonic() - began < LAP_TIMEOUT_S:
        time.sleep(0.05)
        done, now, (cpu, memory) = sum(map(kafka.size, sinks)), time.monotonic(), usage(process)
        peak, first = max(peak, memory), first or (now if done else None)
        if start is None:
            if first and (done > events / 2 or now - first > warm_up_s):
                start = done, now, cpu
        elif done > 0.95 * events or (now - start[1] > seconds and done - start[0] > least * events):
            labelled = max(done - start[0], 1)
            return Lap(1e9 * (cpu - start[2]) / labelled, labelled / (now - start[1]), peak, first - began)
    raise TimeoutError("the contender made no progress")


@contextmanager
def sink_topic(kafka: Judge, partitions: int = 4) -> Iterator[str]:
    """A fresh output topic. It is deleted afterwards, with the others that a worker names after it."""
    kafka.create(sink := fresh_name("labels"), partitions)
    yield sink
    kafka.delete(*(topic for topic in kafka.topics() if topic.startswith(sink)))


def python_peer(kafka: Judge, source: str, sink: str, centroids: Path, *options: str) -> list[object]:
    return [sys.executable, "-m", "benchmarks.peers.plain_python", kafka.bootstrap, source, sink, centroids, *options]
