"""CPU per event on Kafka for each shape of event, transport option and algorithm, beside the fastest plain Python."""

import argparse
import asyncio
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.shapes.case import Case
from benchmarks.speed.formats import cases
from benchmarks.track import Backlog, Lap, broker, contender, python_peer, run_lap, sink_topic, worker_command
from benchmarks.worker.race import WORKLOADS, Workload
from stream_cluster import Model
from tests.support.formats.registry import FakeRegistry, fake_registry
from tests.support.kafka.broker import Judge

BACKLOG_BYTES, MOST_EVENTS = 2_500_000_000, 12_000_000


@dataclass(frozen=True)
class Row:
    name: str
    backlog: Backlog
    settings: dict[str, Any] = field(default_factory=dict)
    peer_options: tuple[str, ...] | None = ()  # None where there is no peer.


def backlog_of(values: list[bytes], most: int = MOST_EVENTS) -> Backlog:
    return Backlog(values, min(BACKLOG_BYTES // len(values[0]), most))


def shape_row(case: Case) -> Row:
    settings = {f"input.{key}": value for key, value in case.source.items() if key != "schema_registry"}
    settings["input.schema_registry.url"] = case.source.get("schema_registry", {}).get("url")
    is_faulty = "half" in case.name
    backlog = backlog_of(case.values, MOST_EVENTS // 4 if is_faulty else MOST_EVENTS)
    settings |= {"output.include_event": case.include_event, "output.format": case.output_format}
    settings["input.dimensions"] = case.length
    return Row(case.name, backlog, settings, None if is_faulty else (f"--case={case.name}",))


def rows(registry: FakeRegistry) -> Iterator[Row]:
    yield from map(shape_row, cases(registry))
    typical = backlog_of(WORKLOADS["typical"].draw()[2])
    headers = (("traceparent", bytes(55)), ("source", b"checkout"))
    yield Row("two headers", replace(typical, headers=headers), {}, ("--headers",))
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        yield Row(f"{codec} batches", replace(typical, compression=codec, events=6_000_000))
    yield Row("batches of one record", replace(typical, batch_records=1, events=1_200_000))
    yield Row("64 partitions", replace(typical, partitions=64))
    yield Row("at-least-once", typical)
    yield Row("exactly-once", typical, {"output.delivery": "exactly-once"}, ("--transactions",))
    yield Row("`why` in each label", typical, {"output.fields": ["why"]}, None)
    yield Row("kmeans", typical, {"model.algorithm": "kmeans"})
    for metric in ("cosine", "manhattan"):
        yield Row(metric, typical, {"model.metric": metric}, (f"--method={metric}",))
    yield Row("gmm", typical, {"model.algorithm": "gmm"}, ("--method=gmm",))
    yield Row("dbscan", typical, {"model.algorithm": "dbscan", "model.k": None})
    yield Row("hierarchical", typical, {"model.algorithm": "hierarchical"})
    large = Workload(768, 1024, "float32", 0).draw()[2]
    yield Row("768 features, k = 1,024", backlog_of(large), {"model.k": 1024})


def measure(kafka: Judge, row: Row, centroids: Path) -> tuple[Lap, Lap | None]:
    backlog, timing = row.backlog, {"events": row.backlog.events, "warm_up_s": 1.5, "seconds": 2.5}
    with backlog.in_topic(kafka) as source:
        with sink_topic(kafka, backlog.partitions) as sink:
            kafka.create(dead_letters := f"{sink}.dead-letters", backlog.partitions)
            with contender(worker_command(kafka, source, sink, {"model.k": 16} | row.settings)) as process:
                ours = run_lap(kafka, process, [sink, dead_letters], **timing)
            # The peer compares each row with the same centres or prototypes.
            model = Model.from_bytes(kafka.read(f"{sink}.models")[0].value())
            np.savetxt(centroids, model.scaler.inverse(model.predictor.targets), delimiter=",")
        if row.peer_options is None:
            return ours, None
        with (
            sink_topic(kafka, backlog.partitions) as sink,
            contender(python_peer(kafka, source, sink, centroids, *row.peer_options)) as process,
        ):
            return ours, run_lap(kafka, process, [sink], **timing)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="rows whose name holds any of these")
    only = parser.parse_args().only or [""]
    print("| case | CPU, ns an event | events/s | plain Python, ns | ratio |\n|---|--:|--:|--:|--:|")
    with broker() as kafka, tempfile.TemporaryDirectory() as folder:
        async with fake_registry() as registry:
            for row in rows(registry):
                if any(part in row.name for part in only):
                    ours, peer = await asyncio.to_thread(measure, kafka, row, Path(folder) / "centroids.csv")
                    beside = f"{peer.cpu_ns:,.0f} | {peer.cpu_ns / ours.cpu_ns:.1f}x" if peer else " | "
                    print(f"| {row.name} | {ours.cpu_ns:,.0f} | {ours.per_second:,.0f} | {beside} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
