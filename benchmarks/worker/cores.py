"""What a second core gains: for `Model.predict`, for `fit`, and for a worker whose work is mostly arithmetic."""

import os
from collections.abc import Callable

from benchmarks.clustering_tools import gaussians, median_seconds, print_header, print_row
from benchmarks.track import CORES, Backlog, broker, contender, run_lap, sink_topic, worker_command
from benchmarks.worker.race import Workload
from stream_cluster import fit
from stream_cluster.runtime.cpus import available_cpus

ONE_AND_TWO = CORES[-1:], CORES[-2:]


def print_gain(name: str, one: float, two: float) -> None:
    print_row(name, f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}x")


def in_process(name: str, rows: int, job: Callable[[int], object]) -> None:
    def rate(cores: list[int]) -> float:
        os.sched_setaffinity(0, cores)
        available_cpus.cache_clear()
        return rows / median_seconds(job, budget=2)

    print_gain(name, *map(rate, ONE_AND_TWO))


def fit_and_predict(count: int, features: int, k: int) -> None:
    rows, shape = gaussians(count, features, k), f"{count:,} rows, {features} features, k = {k:,}"
    model = fit(rows, k=k)
    in_process(f"`predict`, {shape}", count, lambda _: model.predict(rows))
    in_process(f"`fit`, {shape}", count, lambda seed: fit(rows, k=k, seed=seed))


def worker(workload: Workload) -> None:
    with broker() as kafka, Backlog(workload.draw()[2], workload.events).in_topic(kafka) as source:

        def rate(cores: list[int]) -> float:
            with (
                sink_topic(kafka) as sink,
                contender(worker_command(kafka, source, sink, {"model.k": workload.clusters}), cores) as process,
            ):
                return run_lap(kafka, process, [sink], workload.events, warm_up_s=2, seconds=4).per_second

        print_gain(f"a worker, {workload.features} features, k = {workload.clusters:,}", *map(rate, ONE_AND_TWO))


def main() -> None:
    print_header("job", "rows/s on one core", "on two", "gain")
    for shape in ((1_000_000, 20, 8), (400_000, 64, 64), (100_000, 384, 256)):
        fit_and_predict(*shape)
    worker(Workload(768, 1024, "float32", 1_200_000))


if __name__ == "__main__":
    main()
