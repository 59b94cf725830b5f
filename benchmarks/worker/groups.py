"""One worker with a model for each of many groups, beside the same worker with one model, on skewed traffic.

The traffic follows Zipf's law. The worker first learns the groups from a backlog, and then takes a second one.
"""

import argparse
import asyncio
import time
from contextlib import nullcontext

import msgspec
import numpy as np
import psutil

from benchmarks.track import Backlog, broker, contender, sink_topic, usage, worker_command
from stream_cluster import Config, Model, fit
from stream_cluster.admin.models import find_model
from stream_cluster.kafka.client.client import KafkaClient
from tests.support.kafka.broker import Judge

K, FEATURES = 8, 16
LEARNING_S = 600
DISTINCT_EVENTS = 30  # For each group, on average, beside those for a first model. Then the backlog repeats.


class Fleet:
    def __init__(self, groups: int) -> None:
        self.rng = np.random.default_rng(0)
        self.centres = self.rng.normal(0, 3, (groups, K, FEATURES)) + self.rng.normal(0, 10, (groups, 1, FEATURES))
        # Each group has at least enough events for a model.
        shares = 1 / np.arange(1, groups + 1)
        skewed = self.rng.choice(groups, DISTINCT_EVENTS * groups, p=shares / shares.sum())
        self.groups = self.rng.permutation(np.concatenate([skewed, np.arange(10 * K * groups) % groups]))
        self.rows = self.draw(self.groups)

    def draw(self, groups: np.ndarray) -> np.ndarray:
        noise = self.rng.normal(size=(len(groups), FEATURES))
        return self.centres[groups, self.rng.integers(K, size=len(groups))] + noise

    def values(self) -> list[bytes]:
        events = enumerate(zip(self.groups.tolist(), self.rows, strict=True))
        return [msgspec.msgpack.encode({"id": n, "device": f"d{g}", "features": x.tolist()}) for n, (g, x) in events]

    def quiet_loss(self, model: Model) -> float:
        """Of the quietest groups' models on new events, over that of a fit on each one's events alone."""
        losses = []
        for group in range(len(self.centres))[-30:]:
            new, alone = self.draw(np.full(500, group)), fit(self.rows[self.groups == group], k=K)
            losses.append([_loss(each, new) for each in (model.group(f"d{group}"), alone)])
        own, best = np.sum(losses, axis=0)
        return float(own / best)


def _loss(model: Model, rows: np.ndarray) -> float:
    return float(np.square(rows - model.centroids[model.locate(rows).cluster]).sum())


async def _current(config: Config) -> Model:
    with KafkaClient(config.kafka) as client:
        return await find_model(client, config, None)


def _until_settled(
    kafka: Judge, process: psutil.Process, source: str, sink: str, patience_s: float
) -> tuple[float, float]:
    """CPU seconds so far and the most memory, once all is labelled and the trainer has next to nothing left to do."""
    peak, before, deadline = 0.0, 0.0, time.monotonic() + patience_s
    while time.monotonic() < deadline:
        time.sleep(2)
        cpu, memory = usage(process)
        peak = max(peak, memory)
        if kafka.size(sink) >= kafka.size(source) and cpu - before < 0.2:
            return cpu, peak
        before = cpu
    return before, peak


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.worker.groups", description=__doc__)
    parser.add_argument("--groups", type=int, default=10_000)
    parser.add_argument("--events", type=int, default=10_000_000, help="in the second backlog")
    parser.add_argument("--seconds", type=float, default=30, help="the most time for the second backlog")
    parser.add_argument("--score", action="store_true", help="put the score in each label")
    parser.add_argument("--bootstrap", help="a running broker to use")
    options = parser.parse_args()
    fleet = Fleet(options.groups)
    values = fleet.values()
    print("| | CPU s to learn | then CPU ns per event | peak MB | groups with a model | quiet groups' loss, to alone |")
    print("|---|--:|--:|--:|--:|--:|")
    with nullcontext(Judge(options.bootstrap)) if options.bootstrap else broker() as kafka:
        for group in (None, "device"):
            settings = {"model.k": K, "input.group": group, "output.fields": ["score"] if options.score else None}
            with Backlog(values, len(values)).in_topic(kafka) as source, sink_topic(kafka) as sink:
                command = worker_command(kafka, source, sink, settings)
                with contender(command) as process:
                    learning, peak = _until_settled(kafka, process, source, sink, LEARNING_S)
                    before = kafka.size(sink)
                    asyncio.run(Backlog(values, options.events).write(kafka.bootstrap, source))
                    cpu, later_peak = _until_settled(kafka, process, source, sink, options.seconds)
                    cost = 1e9 * (cpu - learning) / max(kafka.size(sink) - before, 1)
                overrides = [each.removeprefix("--set=") for each in command if each.startswith("--set=")]
                model = asyncio.run(_current(Config.load(overrides=overrides)))
            quality = f"{len(model.groups.members):,} | {fleet.quiet_loss(model):.3f}" if model.groups else " | "
            name = f"{options.groups:,} groups" if group else "one model"
            print(f"| {name} | {learning:.1f} | {cost:,.0f} | {max(peak, later_peak):,.0f} | {quality} |", flush=True)


if __name__ == "__main__":
    main()
