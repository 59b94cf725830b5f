"""A large table on one worker: memory, CPU beside events mode, a relabelling, a restart, and live rows meanwhile."""

import argparse
import asyncio
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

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
from tests.support.kafka.broker import Judge, fresh_name

FEATURES, CLUSTERS, PARTITIONS, LIVE_RATE = 16, 16, 4, 1000
CHUNK, UPDATES = 100_000, 2_000_000
MOVING = 0.1  # The share of updates that bring a row of any cluster.
MOVED = 'moves_total{cause="model"}'

rng = np.random.default_rng(0)
ROWS = rng.normal(rng.normal(0, 5, (CLUSTERS, FEATURES))[rng.integers(CLUSTERS, size=CHUNK)])
VALUES = Column.of([msgpack.packb({"id": 0, "features": row}, use_single_float=True) for row in ROWS.tolist()])


async def write_rows(config: Config, keys: np.ndarray, moving: float = 0) -> None:
    """A row for each key, whose key is its number in 8 bytes."""
    with KafkaClient(config.kafka) as client:
        builder = BatchBuilder(await topics.describe(client, config.input.topic))
        async with Producer(client) as producer:
            for numbers in np.array_split(keys, -(-len(keys) // CHUNK)):
                numbers = numbers[np.argsort(numbers % PARTITIONS, kind="stable")]
                count = len(numbers)
                names = Column(numbers.view(np.uint8), 8 * (np.arange(count)[:, None] + np.arange(2)))
                values = Column(VALUES.data, VALUES.spans[(numbers + (rng.random(count) < moving)) % CHUNK])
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
        settings["output.moves_topic"] = f"{self.sink}.moves" if mode == "table" else None
        self.command = worker_command(kafka, source, self.sink, settings)
        self.config = Config.load(overrides=[each.removeprefix("--set=") for each in self.command if "--set" in each])

    def metrics(self) -> dict[str, float]:
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self._port}/metrics") as response:
                lines = [line.rpartition(" ") for line in response.read().decode().splitlines() if line[0] != "#"]
        except OSError:
            return {}
        return {name.removeprefix("stream_cluster_"): float(value) for name, _, value in lines}

    def until(self, process: psutil.Process, **wanted: int) -> None:
        """Wait until the worker's metrics are as wanted."""
        while not wanted.items() <= self.metrics().items():
            if process.status() == psutil.STATUS_ZOMBIE:
                raise RuntimeError("the worker ended")
            time.sleep(0.1)


@contextmanager
def live_rows(run: Run) -> Iterator[dict[float, float]]:
    """Send rows at a steady rate. Gives each one's delay by the time it was sent, which is its id."""
    producer = run.kafka.producer(linger_ms=0, socket_nagle_disable=True)
    consumer = run.kafka.consumer(fetch_wait_max_ms=100, socket_nagle_disable=True)
    consumer.assign([TopicPartition(run.sink, PARTITIONS, OFFSET_END)])
    delays: dict[float, float] = {}
    has_ended = threading.Event()

    def exchange() -> None:
        began, sent = time.perf_counter(), 0
        while not has_ended.is_set():
            while sent < ((now := time.perf_counter()) - began) * LIVE_RATE:
                value = msgpack.packb({"id": now, "features": ROWS[sent % CHUNK].tolist()})
                producer.produce(run.config.input.topic, value, b"live", PARTITIONS)
                sent += 1
            for record in consumer.consume(1000, 0.001):
                sent_at = msgpack.unpackb(record.value())["id"]
                delays[sent_at] = time.perf_counter() - sent_at
            producer.poll(0)

    with ThreadPoolExecutor(1) as pool, closing(consumer):
        exchanging = pool.submit(exchange)
        try:
            yield delays
            time.sleep(1)  # For the last labels.
        finally:
            has_ended.set()
            exchanging.result()
    producer.flush()


def percentile_99(delays: dict[float, float], began: float, ended: float) -> str:
    during = [delay for sent_at, delay in delays.items() if began <= sent_at <= ended]
    return f"{1000 * np.percentile(during, 99):.0f} ms" if during else "no rows"


def peak_bytes(process: psutil.Process) -> int:
    return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0])


def until_idle(process: psutil.Process) -> float:
    """Its CPU seconds, once the trainer has caught up too."""
    before = -1.0
    while (used := usage(process)[0]) - before > 0.03:
        before = used
        time.sleep(0.5)
    return used


def measure(kafka: Judge, keys: int) -> Iterator[tuple[str, str]]:
    # The live rows have a partition to themselves, so that their reader need not go through a relabelling.
    kafka.create(source := fresh_name("table"), PARTITIONS + 1, cleanup_policy="compact")
    table, events = Run(kafka, source, "table"), Run(kafka, source, "events")
    asyncio.run(write_rows(table.config, np.arange(keys)))
    for run in (events, table):
        asyncio.run(publish(run.config, fit(ROWS[:5000], k=CLUSTERS)))  # Pinned, so that no refit is in the figures.
    with contender(events.command) as process:
        yield "CPU for an update, events mode", update(events, process, keys, keys)
        base = peak_bytes(process)
    with contender(table.command) as process:
        yield "CPU for an update, table mode", update(table, process, keys, keys + UPDATES)
        yield from relabel(table, process)
        peak = peak_bytes(process)
    with contender(table.command) as process:
        yield from restart(table, process, keys + 1)
        peak = max(peak, peak_bytes(process))
    yield "peak memory, events mode and table mode", f"{base / 2**20:.0f} and {peak / 2**20:.0f} MiB"
    yield "bytes a key, from their difference", f"{(peak - base) / keys:.0f}"
    kafka.delete(*(topic for topic in kafka.topics() if topic.startswith((source, table.sink, events.sink))))


def update(run: Run, process: psutil.Process, keys: int, backlog: int) -> str:
    run.until(process, events_total=backlog)
    before = until_idle(process)
    asyncio.run(write_rows(run.config, rng.integers(keys, size=UPDATES), moving=MOVING))
    run.until(process, events_total=backlog + UPDATES)
    return f"{(until_idle(process) - before) / UPDATES * 1e9:.0f} ns"


def relabel(run: Run, process: psutil.Process) -> Iterator[tuple[str, str]]:
    """The new model lacks one of the clusters."""
    model, version = fit(ROWS[:5000], k=CLUSTERS - 1), int(run.metrics()["model_version"])
    with live_rows(run) as delays:
        time.sleep(1)
        before, began = usage(process)[0], time.perf_counter()
        asyncio.run(publish(run.config, model))
        run.until(process, model_version=version + 1)
        while not run.metrics()[MOVED]:
            time.sleep(0.1)
        run.until(process, relabelling=0)
        ended, cpu_s = time.perf_counter(), usage(process)[0] - before
    yield "relabelling", f"{ended - began:.1f} s, {cpu_s:.1f} s of CPU, {run.metrics()[MOVED]:,.0f} keys moved"
    yield "99th percentile of live rows meanwhile", percentile_99(delays, began, ended)


def restart(run: Run, process: psutil.Process, keys: int) -> Iterator[tuple[str, str]]:
    began = time.perf_counter()
    run.until(process, table_keys=keys)
    resumed = time.perf_counter()
    yield "restart after a kill, until it labels", f"{resumed - began:.1f} s"
    with live_rows(run) as delays:
        run.until(process, relabelling=0)
        ended, cpu_s = time.perf_counter(), usage(process)[0]
    yield "... and until all labels are checked", f"{ended - began:.1f} s, {cpu_s:.1f} s of CPU"
    # The first rows wait for their own producer and reader to connect.
    yield "99th percentile of live rows during the check", percentile_99(delays, resumed + 0.5, ended)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--broker", help="one that is running, in place of a new one")
    options = parser.parse_args()
    with nullcontext(Judge(options.broker)) if options.broker else broker() as kafka:
        for keys in options.keys:
            print(f"\n| {keys:,} keys | |\n|---|--:|")
            for name, figure in measure(kafka, keys):
                print(f"| {name} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
