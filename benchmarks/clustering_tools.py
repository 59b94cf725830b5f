"""What the benchmarks of fitting and labelling share."""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from superkmeans import SuperKMeans
from threadpoolctl import threadpool_limits

from stream_cluster.runtime.cpus import available_cpus

EVENTS_A_SECOND = 20  # The pace at which a stream is replayed with default settings.
# For each public data set: its number of clusters, and the lowest SSE that is known for it, where one is.
DATA_SETS = {
    "s1": (15, 8.9176e12),
    "s4": (15, 1.5703e13),
    "a3": (50, 2.8937e10),
    "unbalance": (8, 2.1449e11),
    "birch1": (100, 9.2773e13),
    "birch2": (100, 4.5672e11),
    "letter": (26, None),
    "pendigits": (10, None),
}


def arguments(description: str | None, *, takes_data: bool) -> argparse.Namespace:
    """Read the command line, and hold this package and its peers to the same number of threads."""
    parser = argparse.ArgumentParser(description=description)
    if takes_data:
        parser.add_argument("data", type=Path, help="a folder of the public data; see docs/benchmarks.md")
    parser.add_argument("--threads", type=int, default=1)
    parsed = parser.parse_args()
    os.environ["LOKY_MAX_CPU_COUNT"] = str(parsed.threads)
    available_cpus.cache_clear()
    threadpool_limits(parsed.threads)
    return parsed


def data_sets(folder: Path) -> Iterator[tuple[str, np.ndarray, int, float | None]]:
    for name, (k, best_sse) in DATA_SETS.items():
        table = pl.read_csv(folder / f"{name}.csv.gz", infer_schema_length=None).drop("label")
        yield name, np.array(table.to_numpy(), np.float64, order="C"), k, best_sse


def gaussians(rows: int, dimensions: int, k: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    points = rng.normal(size=(rows, dimensions))
    points += rng.normal(0, 3, (k, dimensions))[rng.integers(k, size=rows)]
    return points


def super_kmeans(k: int, dimensions: int, seed: int = 0) -> SuperKMeans:
    """With all rows and 25 iterations, as faiss has, on as many threads as this package."""
    return SuperKMeans(k, dimensions, iters=25, sampling_fraction=1.0, n_threads=available_cpus(), seed=seed)


def median_seconds(job: Callable[[int], object], *, budget: float = 0.2, fewest_laps: int = 3) -> float:
    """Time `job(lap)` for as many laps as the budget allows, after one that is not timed."""
    job(0)
    laps: list[float] = []
    deadline = time.perf_counter() + budget
    while len(laps) < fewest_laps or time.perf_counter() < deadline:
        start = time.perf_counter()
        job(len(laps))
        laps.append(time.perf_counter() - start)
    return float(np.median(laps))


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)
