"""CPU per event on Kafka for each shape of event, transport option and algorithm, beside the fastest plain Python."""

import argparse
import asyncio
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.shapes.case import FORMATS, Case
from benchmarks.speed.formats import cases
from benchmarks.track import Backlog, broker, contender, python_peer, run_lap, sink_topic, worker_command
from benchmarks.worker.race import WORKLOADS, Workload
from stream_cluster.worker.models.log import ModelLog
from tests.support.formats.registry import FakeRegistry, fake_registry
from tests.support.kafka.broker import Judge

BACKLOG_BYTES, MOST_EVENTS = 900_000_000, 6_000_000
OUR_LAP, PEER_LAP = np.array([1.5, 1.0]), np.array([0.3, 0.6])  # Seconds of warm-up, and then of timing.
OUR_SHARE = 0.75  # Of the backlog, at least.
OPTIONS_IN_A_LINE = 3


@dataclass(frozen=True)
class Row:
    name: str
    backlog: Backlog
    settings: dict[str, Any] = field(default_factory=dict)
    peer_options: tuple[str, ...] | None = ()  # None where there is no peer.
    format: str | None = None  # Its column, if it is a shape of event.


def backlog_of(values: Sequence[bytes], most: int = MOST_EVENTS) -> Backlog:
    return Backlog(values, min(BACKLOG_BYTES // len(values[0]), most))


def shape_row(case: Case) -> Row:
    settings = {f"input.{key}": value for key, value in case.source.items() if key != "schema_registry"}
    settings["input.schema_registry.url"] = case.source.get("schema_registry", {}).get("url")
    is_faulty = "half" in case.name
    backlog = backlog_of(case.values, MOST_EVENTS // 3 if is_faulty else MOST_EVENTS)
    settings |= {"output.include_event": case.include_event, "output.format": case.output_format}
    settings["input.dimensions"] = case.length
    return Row(case.kind, backlog, settings, None if is_faulty else (f"--case={case.name}",), case.format)


def rows(registry: FakeRegistry) -> Iterator[Row]:
    shapes = list(cases(registry))  # All at once, so that their schemas get the ids that a peer expects.
    yield from map(shape_row, shapes)
    typical = backlog_of(WORKLOADS["typical"].draw()[2])
    headers = (("traceparent", bytes(55)), ("source", b"checkout"))
    yield Row("two headers", replace(typical, headers=headers), {}, ("--headers",))
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        yield Row(f"{codec} batches", replace(typical, compression=codec, events=3_000_000))
    yield Row("batches of one record", replace(typical, batch_records=1, events=400_000))
    yield Row("64 partitions", replace(typical, partitions=64))
    yield Row("the defaults", typical)
    yield Row("exactly-once", typical, {"output.delivery": "exactly-once"}, ("--transactions",))
    yield Row("`why` in each label", typical, {"output.fields": ["why"]}, None)
    yield Row("kmeans", typical, {"model.algorithm": "kmeans"})
    for metric in ("cosine", "manhattan"):
        yield Row(metric, typical, {"model.metric": metric}, (f"--method={metric}",))
    yield Row("gmm", typical, {"model.algorithm": "gmm"}, ("--method=gmm",))
    yield Row("dbscan", typical, {"model.algorithm": "dbscan", "model.k": None})
    yield Row("hierarchical", typical, {"model.algorithm": "hierarchical"})
    # With so few rows for each cluster, events that came again would look like a stream that goes back and forth.
    large = Workload(768, 1024, "float32", 0).draw(numbers=BACKLOG_BYTES // 5)[2]
    yield Row("768 features, k = 1,024", backlog_of(large), {"model.k": 1024})
    no_refits = {"model.k": 1024, "refit.every": "never", "refit.on_drift": False}
    yield Row("768 x 1,024 without refits", backlog_of(large), no_refits)


def measure(kafka: Judge, row: Row, source: str, centroids: Path, length: int) -> str:
    """Our CPU for an event, and the peer's over it."""
    partitions, events = row.backlog.partitions, row.backlog.events * length
    with sink_topic(kafka, partitions) as sink:
        kafka.create(dead_letters := f"{sink}.dead-letters", partitions)
        with contender(worker_command(kafka, source, sink, {"model.k": 16} | row.settings)) as process:
            ours = run_lap(kafka, process, [sink, dead_letters], events, *OUR_LAP * length, OUR_SHARE).cpu_ns
        # The peer compares each row with the same centres or prototypes.
        log, records = ModelLog(), kafka.read(f"{sink}.models")
        model = next(filter(None, (log.take(record.offset(), record.key(), record.value()) for record in records)))
        np.savetxt(centroids, model.scaler.inverse(model.predictor.targets), delimiter=",")
    if row.peer_options is None:
        return f"{ours:,.0f}"
    with (
        sink_topic(kafka, partitions) as sink,
        contender(python_peer(kafka, source, sink, centroids, *row.peer_options)) as process,
    ):
        return f"{ours:,.0f} ({run_lap(kafka, process, [sink], events, *PEER_LAP * length).cpu_ns / ours:.1f}x)"


def measure_all(kafka: Judge, chosen: Iterator[Row], centroids: Path, length: int) -> dict[tuple[str, str | None], str]:
    cells = {}
    for backlog, alike in groupby(chosen, lambda row: row.backlog):
        with replace(backlog, events=backlog.events * length).in_topic(kafka) as source:
            for row in alike:
                cells[row.name, row.format] = cell = measure(kafka, row, source, centroids, length)
                print(row.format or "option", row.name, cell, sep=": ", file=sys.stderr)
    return cells


def print_tables(cells: dict[tuple[str, str | None], str]) -> None:
    def line(*texts: str) -> None:
        print("|", " | ".join(texts), "|")

    line("events", *FORMATS.values())
    print("|---|" + "--:|" * len(FORMATS))
    for name in dict.fromkeys(name for name, format in cells if format):
        line(name, *(cells.get((name, format), "") for format in FORMATS.values()))
    print()
    line(*["option", "ns"] * OPTIONS_IN_A_LINE)
    print("|" + "---|--:|" * OPTIONS_IN_A_LINE)
    options = iter([(name, cell) for (name, format), cell in cells.items() if not format])
    for some in zip_longest(*[options] * OPTIONS_IN_A_LINE, fillvalue=("", "")):
        line(*(text for option in some for text in option))


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help='cases whose name, such as "JSON, decimals", holds any of these')
    parser.add_argument("--length", type=int, default=1, help="makes laps and backlogs this many times as long")
    options = parser.parse_args()
    only = options.only or [""]
    with broker() as kafka, tempfile.TemporaryDirectory() as folder:
        async with fake_registry() as registry:
            chosen = (
                row for row in rows(registry) if any(part in f"{row.format or 'option'}, {row.name}" for part in only)
            )
            centroids = Path(folder) / "centroids.csv"
            print_tables(await asyncio.to_thread(measure_all, kafka, chosen, centroids, options.length))


if __name__ == "__main__":
    asyncio.run(main())
