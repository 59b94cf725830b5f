"""Texts a second: the default embedder by itself, and a worker that clusters them from Kafka on the same cores.

The folder must hold banking77.csv.gz. Each text is sent once, so none comes from the worker's cache unpaid.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import psutil
from tests.support.broker import Judge

from benchmarks.clustering_tools import print_header, print_row
from benchmarks.track import CONTENDER_CORE, Backlog, broker, contender, sink_topic, usage, worker_command
from stream_cluster.text.embedder import DEFAULT_EMBEDDER
from stream_cluster.text.network import Network, open_session
from stream_cluster.text.sources import locate

BATCHES = 16, 32, 64
TIMED_TEXTS = 3000
PATIENCE_S = 300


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
        "the embedder by itself": max(rates(network, texts) for _ in BATCHES),
        "its file in plain batches, where neighbours sway a vector": max(
            rates(lambda texts, size=size: plain(texts, size), texts) for size in BATCHES
        ),
    }


def worker_rates(kafka: Judge, texts: Sequence[str]) -> tuple[float, float]:
    """From the first label to the last, with the trainer and its fits."""
    values = [msgspec.msgpack.encode({"id": number, "text": text}) for number, text in enumerate(texts)]
    settings = {"input.text": "text", "model.k": "auto"}
    with (
        Backlog(values, len(values)).in_topic(kafka) as source,
        sink_topic(kafka) as sink,
        contender(worker_command(kafka, source, sink, settings)) as process,
    ):
        marks, deadline = [(0, 0.0, 0.0)], time.monotonic() + PATIENCE_S
        while marks[-1][0] < len(texts):
            if time.monotonic() > deadline:
                raise TimeoutError("the worker did not label every text")
            time.sleep(0.05)
            if (done := kafka.size(sink)) > marks[-1][0]:
                marks.append((done, time.monotonic(), usage(process)[0]))
    labelled, seconds, cpu = np.subtract(marks[-1], marks[1])
    return labelled / seconds, labelled / cpu


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.text", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--texts", type=int, help="only so many")
    parser.add_argument("--bootstrap", help="a running broker to use")
    options = parser.parse_args()
    column = pl.read_csv(options.data / "banking77.csv.gz")["text"].unique(maintain_order=True)
    texts = column.sample(fraction=1, shuffle=True, seed=0).to_list()[: options.texts]
    with nullcontext(Judge(options.bootstrap)) if options.bootstrap else broker() as kafka:
        worker = worker_rates(kafka, texts)
    psutil.Process().cpu_affinity([CONTENDER_CORE])
    print_header("on one core", "texts/s", "the worker's share of it", "texts a CPU second")
    for name, (rate, by_cpu) in ({"a worker": worker} | embedder_rates(texts[:TIMED_TEXTS])).items():
        print_row(name, f"{rate:,.0f}", f"{worker[0] / rate:.0%}", f"{by_cpu:,.0f}")


if __name__ == "__main__":
    main()
