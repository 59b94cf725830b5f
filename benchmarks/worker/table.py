"""A large table on one worker: memory, CPU beside events mode, a relabelling, a restart, and live rows meanwhile."""

import argparse
import asyncio
import time
import tracemalloc
import urllib.request
from collections.abc import Callable
from contextlib import nullcontext

import msgpack
import numpy as np
import psutil
from confluent_kafka import OFFSET_END, TopicPartition

from benchmarks.track import broker, contender, usage, worker_command
from stream_cluster import Config, Model, fit
from stream_cluster.admin.models import import_model
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.producer.idempotent import Producer
from stream_cluster.kafka.records.columns import NO_HEADERS, Column
from stream_cluster.local.ports import free_ports
from stream_cluster.worker.table.states import KeyStates
from tests.support.kafka.broker import Judge, fresh_name

FEATURES, CLUSTERS, PARTITIONS, LIVE_RATE = 16, 16, 4, 1000
CHUNK = 100_000

rng = np.random.default_rng(0)
ROWS = rng.normal(rng.normal(0, 5, (CLUSTERS, FEATURES))[rng.integers(CLUSTERS, size=CHUNK)])
VALUES = Column.of([msgpack.packb({"id": 0, "features": row}, use_single_float=True) for row in ROWS.tolist()])


async def write_rows(config: Config, keys: int, *, shuffled: bool) -> None:
    """A row for each key, whose key is its number in 8 bytes."""
    with KafkaClient(config.kafka) as client:
        builder = BatchBuilder(await topics.describe(client, config.input.topic))
        order = rng.permutation(keys) if shuffled else np.arange(keys)
        async with Producer(client) as producer:
            for numbers in np.array_split(order, -(-keys // CHUNK)):
                numbers = numbers[np.argsort(numbers % PARTITIONS, kind="stable")]
                count = len(numbers)
                names = Column(numbers.view(np.uint8), 8 * (np.arange(count)[:, None] + np.arange(2)))
                values = Column(VALUES.data, VALUES.spans[(numbers + shuffled) % CHUNK])
                builder.add(
                    names, values, Column.repeated(NO_HEADERS, count), numbers % PARTITIONS, np.ones(count, bool)
                )
                await producer.send(builder)


async def publish(config: Config, model: Model) -> None:
    with KafkaClient(config.kafka) as client:
        await import_model(client, config, model)


class Run:
    """One name's workers, and their metrics."""

    def __init__(self, kafka: Judge, source: str, mode: str) -> None:
        self.kafka, self.sink, (self._port,) = kafka, fresh_name(mode), free_ports(1)
        settings = {"input.mode": mode, "model.k": CLUSTERS, "http.port": self._port, "kafka.group_instance_id": "a"}
        self.command = worker_command(kafka, source, self.sink, settings)
        self.config = Config.load(overrides=[each.removeprefix("--set=") for each in self.command if "--set" in each])

    def metrics(self) -> dict[str, float]:
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self._port}/metrics") as response:
                lines = [line.rpartition(" ") for line in response.read().decode().splitlines() if line[0] != "#"]
        except OSError:
            return {}
        return {name.removeprefix("stream_cluster_"): float(value) for name, _, value in lines}

    def until(
        self, process: psutil.Process, pause: Callable[[], None] = lambda: time.sleep(0.2), **wanted: int
    ) -> float:
        """The CPU seconds that the worker has used, once its metrics are as wanted."""
        while usage(process) and not wanted.items() <= self.metrics().items():
            pause()
        return usage(process)[0]


class LiveRows:
    """Each has the time as its id, by which its label tells its delay."""

    def __init__(self, run: Run) -> None:
        self.delays_ms: list[float] = []
        self._source = run.config.input.topic
        self._producer = run.kafka.producer(linger_ms=0, socket_nagle_disable=True)
        self._consumer = run.kafka.consumer(fetch_wait_max_ms=100, socket_nagle_disable=True)
        self._consumer.assign([TopicPartition(run.sink, 0, OFFSET_END)])

    def send_for(self, seconds: float = 0.25) -> None:
        began, sent = time.perf_counter(), 0
        while (now := time.perf_counter()) - began < seconds:
            while sent < (now - began) * LIVE_RATE:
                value = msgpack.packb({"id": now, "features": ROWS[sent].tolist()})
                self._producer.produce(self._source, value, b"live", 0)
                sent += 1
            for record in self._consumer.consume(1000, 0.001):
                if record.key() == b"live":
                    self.delays_ms.append(1000 * (time.perf_counter() - msgpack.unpackb(record.value())["id"]))
            self._producer.poll(0)

    def close(self) -> None:
        self._producer.flush()
        self._consumer.close()


def measure(kafka: Judge, keys: int) -> dict[str, str]:
    kafka.create(source := fresh_name("table"), PARTITIONS, cleanup_policy="compact")
    table, events = Run(kafka, source, "table"), Run(kafka, source, "events")
    updates, figures = min(keys, 2_000_000), {}
    asyncio.run(write_rows(table.config, keys, shuffled=False))
    for run in (events, table):
        asyncio.run(publish(run.config, fit(ROWS[:5000], k=CLUSTERS)))  # Pinned, so that no refit is in the figures.
        with contender(run.command) as process:
            seen = keys + updates * (run is table)
            run.until(process, events_total=seen, **({"relabelling": 0} if run is table else {}))
            time.sleep(2)  # For the trainer.
            before, memory = usage(process)[0], process.memory_info().rss
            asyncio.run(write_rows(run.config, updates, shuffled=True))
            run.until(process, events_total=seen + updates)
            time.sleep(1)
            mode, cpu_s = run.config.input.mode, usage(process)[0] - before
            figures[f"CPU for an update, {mode}"] = f"{cpu_s / updates * 1e9:.0f} ns"
            figures[f"memory, {mode}"] = f"{memory / 2**20:.0f} MiB"
            if run is table:
                figures |= relabel(run, process)
    with contender(table.command) as process:
        began = time.monotonic()
        cpu_s = table.until(process, table_keys=keys + 1, relabelling=0)
        figures["restart, until all labels are checked"] = f"{time.monotonic() - began:.1f} s, {cpu_s:.1f} s of CPU"
    kafka.delete(*(topic for topic in kafka.topics() if topic.startswith((source, table.sink, events.sink))))
    return figures


def relabel(run: Run, process: psutil.Process) -> dict[str, str]:
    """The new model lacks one of the clusters."""
    live, model = LiveRows(run), fit(ROWS[:5000], k=CLUSTERS - 1)
    live.send_for(2)
    before, version = usage(process)[0], int(run.metrics()["model_version"])
    asyncio.run(publish(run.config, model))
    live.send_for()
    live.delays_ms.clear()
    began = time.monotonic()
    live.send_for()
    cpu_s = run.until(process, live.send_for, model_version=version + 1, relabelling=0) - before
    seconds, moved = time.monotonic() - began + 0.25, run.metrics()['moves_total{cause="model"}']
    live.close()
    return {
        "relabelling": f"{seconds:.1f} s, {cpu_s:.1f} s of CPU, {moved:,.0f} moved",
        "99th percentile of live rows meanwhile": f"{np.percentile(live.delays_ms, 99):.0f} ms",
    }


def index_bytes(keys: int) -> float:
    """For each key, at the peak of a restart."""
    tracemalloc.start()
    states = KeyStates()
    for start in range(0, keys, 4096):
        hashes, zeros = rng.integers(2**64, size=4096, dtype=np.uint64)[: keys - start], np.zeros(4096, np.int64)
        zeros = zeros[: len(hashes)]
        states.take_labels(hashes, zeros, zeros, zeros > 0, zeros > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / keys


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, nargs="+", default=[10_000_000])
    parser.add_argument("--broker", help="one that is running, in place of a new one")
    options = parser.parse_args()
    index_bytes(1)  # Loads the kernels.
    with nullcontext(Judge(options.broker)) if options.broker else broker() as kafka:
        for keys in options.keys:
            print(
                f"\n| {keys:,} keys | |\n|---|--:|\n| bytes a key, at the peak | {index_bytes(keys):.0f} |", flush=True
            )
            for name, figure in measure(kafka, keys).items():
                print(f"| {name} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
