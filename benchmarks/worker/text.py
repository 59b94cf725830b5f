"""Texts a second: the default embedder by itself, and a worker that clusters them from Kafka on the same cores.

The folder must hold banking77.csv.gz.
"""

import argparse
import asyncio
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import psutil

from benchmarks.clustering_tools import print_header, print_row
from benchmarks.track import CONTENDER_CORE, Backlog, broker, contender, sink_topic, usage, worker_command
from stream_cluster.text.embedder import DEFAULT_EMBEDDER
from stream_cluster.text.network import Network, open_session
from stream_cluster.text.sources import locate
from tests.support.kafka.broker import Judge, fresh_name

OWN = "the embedder by itself"
BATCHES = 16, 32, 64
TIMED_TEXTS = 3000
PARTITIONS = 4
PATIENCE_S, IDLE_CPU_S = 300, 0.1


def rates(embed: Callable[[Sequence[str]], object], texts: Sequence[str]) -> tuple[float, float]:
    """Texts a second, by the clock and by CPU time."""
    began, cpu = time.perf_counter(), time.process_time()
    embed(texts)
    return len(texts) / (time.perf_counter() - began), len(texts) / (time.process_time() - cpu)


def embedder_rates(texts: Sequence[str]) -> dict[str, tuple[float, float]]:
    network, session = Network(source := locate(DEFAULT_EMBEDDER)), open_session(source.network)

    def plain(texts: Sequence[str], size: int) -> None:
        tokens = sorted((list(network.tokenizer.encode(text).ids) for text in texts), key=len)
        for first in range(0, len(tokens), size):
            batch = tokens[first : first + size]
            ids = np.array([each + [0] * (len(batch[-1]) - len(each)) for each in batch])
            given = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": np.zeros_like(ids)}
            np.einsum("bt,btd->bd", np.sign(ids, dtype=np.float32), session.run(None, given)[0])

    return {
        OWN: max(rates(network, texts) for _ in BATCHES),
        "its file in plain batches, where neighbours sway a vector": max(
            rates(lambda texts, size=size: plain(texts, size), texts) for size in BATCHES
        ),
    }


def worker_rates(kafka: Judge, texts: Sequence[str]) -> dict[str, tuple[float, float]]:
    """One worker takes three backlogs, each timed from its sending to its last label.

    They differ in letter case, which the embedder ignores and the worker's cache does not.
    """
    kafka.create(source := fresh_name("texts"), PARTITIONS)
    with sink_topic(kafka, PARTITIONS) as sink:
        command = worker_command(kafka, source, sink, {"input.text": "text", "model.k": "auto"})
        with contender(command) as process:

            def backlog(spell: Callable[[str], str]) -> tuple[float, float]:
                cpu, count = _cpu_when_idle(process), len(texts)
                values = [msgspec.msgpack.encode({"id": at, "text": spell(text)}) for at, text in enumerate(texts)]
                began = time.monotonic()
                asyncio.run(Backlog(values, count, PARTITIONS).write(kafka.bootstrap, source))
                while kafka.size(sink) < kafka.size(source):
                    if time.monotonic() - began > PATIENCE_S:
                        raise TimeoutError("the worker did not label every text")
                    time.sleep(0.05)
                return count / (time.monotonic() - began), count / (usage(process)[0] - cpu)

            found = {"a worker that learns its first models": backlog(str)}
            found["a worker that has a model, and refits"] = backlog(str.upper)
            subprocess.run([*command[:3], "models", "pin", *command[4:]], check=True, capture_output=True)
            found["a worker with a pinned model"] = backlog(str.swapcase)
    kafka.delete(source)
    return found


def _cpu_when_idle(process: psutil.Process) -> float:
    before = -1.0
    while (cpu := usage(process)[0]) - before > IDLE_CPU_S:
        before = cpu
        time.sleep(2)
    return cpu


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.worker.text", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--texts", type=int, help="only so many")
    parser.add_argument("--bootstrap", help="a running broker to use")
    options = parser.parse_args()
    column = pl.read_csv(options.data / "banking77.csv.gz")["text"].unique(maintain_order=True)
    texts = column.sample(fraction=1, shuffle=True, seed=0).to_list()[: options.texts]
    with nullcontext(Judge(options.bootstrap)) if options.bootstrap else broker() as kafka:
        worker = worker_rates(kafka, texts)
    psutil.Process().cpu_affinity([CONTENDER_CORE])
    alone = embedder_rates(texts[:TIMED_TEXTS])
    print_header("on one core", "texts/s", "of the embedder's rate", "texts a CPU second")
    for name, (rate, by_cpu) in (alone | worker).items():
        print_row(name, f"{rate:,.0f}", f"{rate / alone[OWN][0]:.0%}", f"{by_cpu:,.0f}")


if __name__ == "__main__":
    main()
