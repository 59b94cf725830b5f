"""Times the file commands as whole processes, start-up included, beside pandas with scikit-learn.

    python -m benchmarks.speed.commands [--rows 100000] [--only fit predict]

The files hold customers with an id and 20 features: 1,000 of them, `--rows`, and ten times that. The peers have the
easier job, since they write only the labels where `predict` and `replay` write every cell as well.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from stream_cluster.local.broker import local_kafka

# Every step runs in a process of its own: a child's peak memory starts from its parent's.
GENERATE = """
import numpy as np, polars as pl
random = np.random.default_rng(0)
centres = random.normal(size=(8, 20)) * 4
with open(file, "wb") as out:
    for start in range(0, rows, 100_000):
        count = min(100_000, rows - start)
        values = (centres[random.integers(8, size=count)] + random.normal(size=(count, 20))) * 100
        frame = pl.DataFrame(values, schema=[f"x{index}" for index in range(20)], orient="row")
        frame.with_row_index("customer_id", start + 1).write_csv(out, include_header=not start, float_precision=3)
"""
READ = """
import pickle, numpy as np, pandas as pd
table = pd.read_csv(file, index_col="customer_id")
"""
LEARN = """
from sklearn.cluster import MiniBatchKMeans
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
"""
PEERS = {
    "fit": READ
    + LEARN
    + """
fitted = make_pipeline(StandardScaler(), MiniBatchKMeans(8, random_state=0)).fit(table)
pickle.dump(fitted, open("peer.pickle", "wb"))
""",
    "predict": READ
    + """
labels = pickle.load(open("peer.pickle", "rb")).predict(table)
pd.Series(labels, table.index).to_csv("peer.csv")
""",
    "replay": READ
    + LEARN
    + """
scaler, kmeans, labels = StandardScaler(), MiniBatchKMeans(8, random_state=0), []
for block in np.array_split(table.to_numpy(), max(rows // 1000, 1)):
    block = scaler.partial_fit(block).transform(block)
    labels.append(kmeans.partial_fit(block).predict(block))
pd.Series(np.concatenate(labels), table.index).to_csv("peer.csv")
""",
    "choose-k": READ
    + LEARN
    + """
from sklearn.metrics import silhouette_score
scaled = StandardScaler().fit_transform(table)
for k in range(2, 13):
    kmeans = MiniBatchKMeans(k, random_state=0).fit(scaled)
    print(kmeans.inertia_, silhouette_score(scaled, kmeans.labels_, sample_size=2000, random_state=0))
""",
    "send": READ
    + """
import msgpack
from confluent_kafka import Producer
producer = Producer({"bootstrap.servers": broker, "acks": "all", "queue.buffering.max.messages": 0})
for id, features in zip(table.index.tolist(), table.to_numpy()):
    producer.produce(topic, msgpack.packb({"id": id, "features": features.tolist()}), partition=0)
assert producer.flush(60) == 0
""",
}


def script(code: str, **values: object) -> list[str]:
    return ["-c", "".join(f"{name} = {value!r}\n" for name, value in values.items()) + code]


def measure(arguments: list[str], folder: Path) -> tuple[float, float]:
    """Run Python with these arguments; return its seconds and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    return seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def compare(command: str, rows: int, broker: str, folder: Path, *, warm_up: bool) -> str:
    file, topic = "customers.csv", f"benchmark-send-{uuid.uuid4().hex[:8]}"
    options = {
        "fit": ["-k", "8", "-o", "own.model"],
        "predict": ["--model", "own.model", "-o", "own.csv"],
        "replay": ["-k", "8", "-o", "own.csv"],
        "choose-k": ["--k-max", "12"],
        "send": ["--set", f"input.topic={topic}", "--set", f"kafka.bootstrap_servers={broker}"],
    }
    own = ["-m", "stream_cluster", command, file, *options[command]]
    if warm_up:  # Compiles the kernels, which later runs find cached.
        measure(own, folder)
    seconds, memory = measure(own, folder)
    peer_seconds, peer_memory = measure(
        script(PEERS[command], file=file, rows=rows, broker=broker, topic=topic), folder
    )
    return (
        f"| `{command}` | {rows:,} | {seconds:.2f} | {memory:.0f} | {peer_seconds:.2f} | {peer_memory:.0f} "
        f"| {peer_seconds / seconds:.1f}x |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000, help="rows in the middle file")
    parser.add_argument("--only", nargs="+", choices=list(PEERS), default=list(PEERS))
    arguments = parser.parse_args()
    wanted = {*arguments.only, *(["fit"] if "predict" in arguments.only else [])}
    commands = [command for command in PEERS if command in wanted]

    print("| Command | Rows | Seconds | Peak MB | Peer's seconds | Peer's peak MB | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name, local_kafka() as kafka:
        for size, rows in enumerate((1000, arguments.rows, 10 * arguments.rows)):
            measure(script(GENERATE, file="customers.csv", rows=rows), Path(name))
            for command in commands:
                print(compare(command, rows, kafka.bootstrap, Path(name), warm_up=size == 0), flush=True)


if __name__ == "__main__":
    main()
