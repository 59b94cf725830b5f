"""Peak memory with default settings: a worker through a refit of a full window, and `replay` on the widest file.

    python -m benchmarks.worker.memory [--widths 384 1536] [--clusters 200] [--broker HOST:PORT]

A worker's figure is its own peak RSS plus its fit process's, with the libraries that both map counted once (Linux).
That is an upper bound, as the two peaks need not coincide.
"""

import argparse
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import msgpack
import numpy as np
import psutil

from benchmarks.speed.commands import measure, script
from benchmarks.track import CORES, Backlog, broker, contender, sink_topic, usage, worker_command
from stream_cluster.limits import MAX_FEATURES
from stream_cluster.training.constants import WINDOW_NUMBERS
from tests.support.kafka.broker import Judge

GENERATE = """
import numpy as np
from benchmarks.worker.memory import embeddings
np.save(file, np.array(list(embeddings(width, clusters))))
"""


def embeddings(width: int, clusters: int) -> Iterator[np.ndarray]:
    """Half as many again as a window holds."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(clusters, width))
    for _ in range(3 * WINDOW_NUMBERS // (2 * width)):
        yield (centres[random.integers(clusters)] + random.normal(size=width)).astype(np.float32)


def status_mb(process: psutil.Process, key: str) -> float:
    return int(re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000


def worker_row(kafka: Judge, width: int, clusters: int) -> str:
    values = [msgpack.packb({"features": row.tolist()}, use_single_float=True) for row in embeddings(width, clusters)]
    with Backlog(values, len(values)).in_topic(kafka) as source, sink_topic(kafka) as sink:
        command, peaks = worker_command(kafka, source, sink, {"model.k": "auto"}), []
        # A backlog is only sampled, so it is the second start, which rebuilds the window, that fills it.
        for seed in 0, 1:
            with contender([*command, f"--set=seed={seed}"], CORES) as worker:
                while sum(kafka.committed(sink, source).values()) < len(values):
                    usage(worker)
                    time.sleep(0.5)
                # The other seed has brought a fit from scratch by the time this is answered.
                subprocess.run([*command[:3], "models", "refit", *command[4:]], check=True, capture_output=True)
                (child,) = worker.children()
                shared = min(status_mb(each, "RssFile") for each in (worker, child))
                peaks.append([status_mb(worker, "VmHWM"), status_mb(child, "VmHWM") - shared])
    own, fit = np.max(peaks, axis=0)
    return f"| a worker | {width:,} | {WINDOW_NUMBERS // width:,} | {own:.0f} | {fit:.0f} | {own + fit:.0f} |"


def replay_row(width: int, clusters: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        measure(script(GENERATE, file=f"{folder}/rows.npy", width=width, clusters=clusters), Path.cwd())
        replay = ["-m", "stream_cluster", "replay", "rows.npy", "-k", "auto", "-o", "labels.csv"]
        _, peak = measure(replay, Path(folder))
    return f"| `replay` | {width:,} | {WINDOW_NUMBERS // width:,} | | | {peak:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--widths", type=int, nargs="*", default=[384, 1536, 3072])
    parser.add_argument("--clusters", type=int, default=30, help="in the data")
    parser.add_argument("--broker", help="use this Kafka, and start none")
    arguments = parser.parse_args()
    print("| | features | rows in the window | worker, MB | fit process, MB | together, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    print(
        replay_row(MAX_FEATURES, arguments.clusters), flush=True
    )  # First, as a child's peak starts from its parent's.
    with nullcontext(Judge(arguments.broker)) if arguments.broker else broker() as kafka:
        for width in arguments.widths:
            print(worker_row(kafka, width, arguments.clusters), flush=True)


if __name__ == "__main__":
    main()
