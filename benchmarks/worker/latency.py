"""From sending an event to reading its label, beside two trips through the broker alone; then idling and starting."""

import argparse
import subprocess
import sys
import tempfile
import time
from typing import Any

import msgpack
import numpy as np
from confluent_kafka import OFFSET_END, TopicPartition

from benchmarks.track import CORES, Backlog, broker, contender, run_lap, sink_topic, usage, worker_command
from tests.support.kafka.broker import Judge

FEATURES, CLUSTERS = 16, 16
ALGORITHMS = ["minibatch-kmeans", "kmeans", "gmm", "dbscan", "hierarchical"]
WARM_UP_S = 45  # For the broker's JIT compiler, which shares its core.
PROMPT = {"linger_ms": 0, "socket_nagle_disable": True}

rng = np.random.default_rng(0)
ROWS = rng.normal(rng.normal(0, 5, (CLUSTERS, FEATURES))[rng.integers(CLUSTERS, size=20_000)]).tolist()
EVENTS = [msgpack.packb({"id": 0, "features": row}) for row in ROWS]


def delays_ms(kafka: Judge, source: str, sink: str, rate: int, seconds: float) -> np.ndarray:
    """Send `rate` events a second, each with the time as its id, and read the ids back from `sink`."""
    producer = kafka.producer(**PROMPT)
    consumer = kafka.consumer(fetch_wait_max_ms=100, socket_nagle_disable=True)
    consumer.assign([TopicPartition(sink, partition, OFFSET_END) for partition in kafka.partitions(sink)])
    # What piled up while the producer connects would come as a burst, which a worker takes for a backlog.
    producer.produce(source, EVENTS[0])
    producer.flush()
    began, sent, delays = time.perf_counter(), 0, []
    while (now := time.perf_counter()) - began < seconds + 2:
        while sent < (now - began) * rate:
            producer.produce(source, msgpack.packb({"id": now, "features": ROWS[sent % len(ROWS)]}))
            sent += 1
        for record in filter(None, [consumer.poll(0.001), *consumer.consume(1000, 0)]):
            if (sent_at := msgpack.unpackb(record.value())["id"]) > began + 2:
                delays.append(time.perf_counter() - sent_at)
        producer.poll(0)
    producer.flush()
    consumer.close()
    return 1000 * np.array(delays)


def print_latency(name: str, delays: np.ndarray) -> None:
    print(
        f"| {name} | " + " | ".join(f"{value:.1f}" for value in np.percentile(delays, [50, 99, 100])) + " |", flush=True
    )


def settings(algorithm: str) -> dict[str, Any]:
    return {"model.algorithm": algorithm, "model.k": None if algorithm == "dbscan" else CLUSTERS, "refit.every": "2s"}


def through_a_worker(kafka: Judge, algorithm: str, rate: int, seconds: float) -> np.ndarray:
    with (
        Backlog(EVENTS, len(EVENTS)).in_topic(kafka) as source,
        sink_topic(kafka) as sink,
        contender(worker_command(kafka, source, sink, settings(algorithm))) as process,
    ):
        while kafka.size(sink) < len(EVENTS) and usage(process):
            time.sleep(0.1)
        return delays_ms(kafka, source, sink, rate, seconds)


def latencies(kafka: Judge, algorithms: list[str], rate: int, seconds: float) -> None:
    print(f"| at {rate:,} events/s, a refit every 2 s | median, ms | 99th percentile, ms | slowest, ms |")
    print("|---|--:|--:|--:|")
    through_a_worker(kafka, algorithms[0], rate, WARM_UP_S)
    with sink_topic(kafka) as topic:
        print_latency("the broker alone (one trip, doubled)", 2 * delays_ms(kafka, topic, topic, rate, seconds))
    for algorithm in algorithms:
        print_latency(algorithm, through_a_worker(kafka, algorithm, rate, seconds))


def idling_and_starting(kafka: Judge, seconds: float) -> None:
    print("\n| | |\n|---|--:|")
    with Backlog(EVENTS, len(EVENTS)).in_topic(kafka) as source, tempfile.TemporaryDirectory() as cache:
        for name, cores in (("compiling, two cores", CORES[-2:]), ("kernels cached, one core", CORES[-1:])):
            with (
                sink_topic(kafka) as sink,
                contender(
                    worker_command(kafka, source, sink, {"model.k": CLUSTERS}), cores, NUMBA_CACHE_DIR=cache
                ) as process,
            ):
                lap = run_lap(kafka, process, [sink], 0, 0, 0)
                print(f"| start to the first label, {name} | {lap.first_label_s:.1f} s |")
                if "cached" in name:
                    time.sleep(3)
                    before = usage(process)[0]
                    time.sleep(seconds)
                    print(f"| CPU of an idle worker | {(usage(process)[0] - before) / seconds:.2%} of a core |")
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "stream_cluster", "--help"], check=True, stdout=subprocess.DEVNULL)
    print(f"| `--help` | {time.perf_counter() - began:.2f} s |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="*", choices=ALGORITHMS, default=ALGORITHMS)
    parser.add_argument("--rate", type=int, default=5000, help="events a second; fewer if the broker alone is slow")
    parser.add_argument("--seconds", type=float, default=15)
    options = parser.parse_args()
    with broker() as kafka:
        latencies(kafka, options.algorithms, options.rate, options.seconds)
        idling_and_starting(kafka, options.seconds)


if __name__ == "__main__":
    main()
