"""Runs one worker for a long time, with a refit every few seconds, and fails unless what it holds stays flat."""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import click
import psutil

from stream_cluster.local.brokers import local_brokers
from tests.chaos.audit import Audit, History
from tests.chaos.stream import CLUSTERS, PARTITIONS, Load, Stream
from tests.support.kafka.broker import Judge
from tests.support.workers import Deployment, RunningWorker

_SAMPLE_EVERY_S = 2
_TURN_S = 60  # The clusters circle their homes once in this time.
_ALLOWED_GROWTH = {"memory (MB)": 10, "file handles": 2, "threads": 2, "tasks": 2}
# The worker's own command, with a task that logs how many tasks there are.
_COUNTING_WORKER = [sys.executable, "-c", "from tests.soak import run_counting_tasks; run_counting_tasks()"]


def run_counting_tasks() -> None:
    from stream_cluster import Worker
    from stream_cluster.cli import main
    from stream_cluster.runtime.tasks import first_of

    async def count_tasks() -> None:
        while True:
            print(json.dumps({"message": "tasks", "count": len(asyncio.all_tasks())}), flush=True)
            await asyncio.sleep(_SAMPLE_EVERY_S)

    run = Worker.run
    Worker.run = lambda self: first_of(run(self), count_tasks())
    main()


def _sample(worker: RunningWorker) -> dict[str, float]:
    """The worker and its fit process together. A scrape and an open dashboard are part of the load."""
    for path in ("/metrics", "/api/status", "/api/dashboard", "/live"):
        worker.get(path)
    parent = psutil.Process(worker.process.pid)
    tree = [parent, *parent.children(recursive=True)]
    return {
        "memory (MB)": sum(process.memory_info().rss for process in tree) / 1e6,
        "file handles": sum(process.num_fds() for process in tree),
        "threads": sum(process.num_threads() for process in tree),
        "tasks": worker.logged("tasks")[-1]["count"],
    }


def _watch(deployment: Deployment, history: History, minutes: float) -> list[dict[str, float]]:
    worker, samples = deployment.start(command=_COUNTING_WORKER), []
    deployment.until(lambda: worker.logged("labelling with a model"))
    deadline = time.monotonic() + 60 * minutes
    while time.monotonic() < deadline:
        time.sleep(_SAMPLE_EVERY_S)
        assert worker.process.poll() is None, worker.log
        samples.append(_sample(worker))
        if len(samples) % 30 == 0:
            history.read()
            click.echo(", ".join(f"{name} {value:.0f}" for name, value in samples[-1].items()))
    return samples


def _judge_growth(samples: list[dict[str, float]]) -> list[str]:
    """Compare the last quarter with the second: in the first, the window and the dashboard's history fill up."""
    quarter, grown = len(samples) // 4, []
    for name, allowed in _ALLOWED_GROWTH.items():
        values = [sample[name] for sample in samples]
        early, late = statistics.median(values[quarter : 2 * quarter]), statistics.median(values[-quarter:])
        click.echo(f"{name:<13} second quarter {early:6.1f}, last quarter {late:6.1f}, peak {max(values):6.1f}")
        if late - early > allowed:
            grown.append(f"{name} grew")
    return grown


@click.command(context_settings={"show_default": True})
@click.option("--minutes", default=20.0, type=click.FloatRange(0.5))
@click.option("--rate", default=2000, type=click.IntRange(100), help="Events a second; a few are bad or tombstones.")
@click.option("--delivery", default="at-least-once", type=click.Choice(["at-least-once", "exactly-once"]))
def soak(minutes: float, rate: int, delivery: str) -> None:
    """Watch a worker's memory, file handles, threads and tasks on a drifting stream. Exit 1 unless they are flat."""
    stream = Stream(seed=0, period=_TURN_S * rate)
    with (
        tempfile.TemporaryDirectory() as folder,
        local_brokers() as cluster,
        closing(Deployment(Judge(cluster.bootstrap), "soak", Path(folder))) as deployment,
    ):
        deployment.kafka.create(deployment.topic, PARTITIONS)
        deployment.configure(model__k=CLUSTERS, refit__every="2s", refit__window="10s", output__delivery=delivery)
        history = History(deployment)
        with Load(deployment.kafka, deployment.topic, stream, rate) as load:
            samples = _watch(deployment, history, minutes)
        deployment.until_caught_up()
        assert deployment.workers[0].stop() == 0
        audit = Audit(deployment, stream, history, load.sent, exactly_once=True)  # Nothing may repeat without a fault.
        audit.run()
    click.echo(", ".join(f"{count:,} {name}" for name, count in audit.figures.items() if count))
    if failures := [*_judge_growth(samples), *(f"{count:,} {name}" for name, count in audit.breaches.items())]:
        sys.exit(f"FAILED: {', '.join(failures)}")
    click.echo("passed: all flat, and every event accounted for")


if __name__ == "__main__":
    soak()
