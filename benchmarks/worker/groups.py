"""One worker with a model for each of many groups, beside the same worker with one model, on skewed traffic.

The traffic follows Zipf's law, and no event comes twice. The worker learns the groups from a backlog, takes a second
backlog, and then a live stream. As that begins, the busiest groups move.
"""

import argparse
import asyncio
import time
from collections.abc import Iterator
from contextlib import nullcontext

import msgspec
import numpy as np
import psutil
from aiokafka import AIOKafkaProducer
from sklearn.metrics import adjusted_rand_score

from benchmarks.track import BATCH_BYTES, broker, contender, sink_topic, usage, worker_command
from stream_cluster import Config, Model, fit
from stream_cluster.admin.models import find_model
from stream_cluster.kafka.client.client import KafkaClient
from tests.support.kafka.broker import Judge

K, FEATURES, PARTITIONS = 8, 16, 4
JUDGED = 100  # So many of the busiest groups, and of the quietest.
SHIFT = 2  # In deviations, along each feature.
LIVE_S = 70  # A little more than `refit.every`.
PATIENCE_S = 900
CHUNK = 20_000


class Fleet:
    """The same seed gives the same events."""

    def __init__(self, groups: int) -> None:
        self.rng = np.random.default_rng(0)
        self.centres = self.rng.normal(0, 3, (groups, K, FEATURES)) + self.rng.normal(0, 10, (groups, 1, FEATURES))
        self._names, self._sent = np.array([_name(group).encode() for group in range(groups)]), 0
        self._quiet: list[tuple[np.ndarray, np.ndarray]] = []  # The groups and rows of the quietest groups' events.

    def skewed(self, events: int) -> np.ndarray:
        shares = 1 / np.arange(1, len(self.centres) + 1)
        return self.rng.choice(len(shares), events, p=shares / shares.sum())

    def draw(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and the true cluster of each."""
        truth = self.rng.integers(K, size=len(groups))
        return self.centres[groups, truth] + self.rng.standard_normal((len(groups), FEATURES), np.float32), truth

    def values(self, groups: np.ndarray) -> list[bytes]:
        """Events in msgpack. They are filled into a template, as a library would take most of the benchmark's time."""
        rows, is_quiet = self.draw(groups)[0], groups >= len(self.centres) - JUDGED
        self._quiet.append((groups[is_quiet], rows[is_quiet]))
        template = msgspec.msgpack.encode({"id": 2**31, "device": _name(0), "features": [0.0] * FEATURES})
        numbers = [("tag", "u1"), ("value", ">f8")]
        layout = [("a", "V5"), ("id", ">u4"), ("b", "V8"), ("device", "S6"), ("c", "V12"), ("x", numbers, FEATURES)]
        events = np.frombuffer(bytearray(template * len(groups)), layout)
        events["id"], events["device"] = self._sent + np.arange(len(groups)), self._names[groups]
        events["x"]["value"] = rows
        self._sent += len(groups)
        return events.view(f"V{len(template)}").tolist()

    def quiet_quality(self, model: Model) -> Iterator[str]:
        """The quietest groups' models on new events, beside a fit on all of each one's events alone."""
        (owners, rows), found = map(np.concatenate, zip(*self._quiet, strict=True)), []
        for group in np.unique(owners).tolist():
            new, truth = self.draw(np.full(500, group))
            models = model.group(_name(group)), fit(rows[owners == group], k=K)
            found.append([(adjusted_rand_score(truth, each.locate(new).cluster), _loss(each, new)) for each in models])
        (own_ari, own_loss), (ari, loss) = np.mean(found, axis=0)
        yield f"{own_ari:.3f} ({ari:.3f})"
        yield f"{own_loss / loss:.3f}"

    def followed(self, model: Model) -> int:
        """How many of the busiest groups have a model that fits most of their events as they are now."""
        labels = (model.group(_name(group)).predict(self.draw(np.full(500, group))[0]) for group in range(JUDGED))
        return sum(bool(own.outlier.mean() < 0.5) for own in labels)


def _name(group: int) -> str:
    return f"d{group:05}"


def _loss(model: Model, rows: np.ndarray) -> float:
    return float(np.square(rows - model.centroids[model.locate(rows).cluster]).sum())


async def _send(kafka: Judge, topic: str, fleet: Fleet, groups: np.ndarray, rate: float = np.inf) -> None:
    """A backlog, which has no `rate`, is one transaction, so that the worker finds all of it at once."""
    atomic = {"transactional_id": topic, "transaction_timeout_ms": 1000 * PATIENCE_S} if rate == np.inf else {}
    async with (
        AIOKafkaProducer(bootstrap_servers=kafka.bootstrap, max_batch_size=BATCH_BYTES, **atomic) as producer,
        producer.transaction() if atomic else nullcontext(),
    ):
        began, turn, chunk = time.monotonic(), 0, int(min(CHUNK, rate / 20))
        for first in range(0, len(groups), chunk):
            await asyncio.sleep(began + first / rate - time.monotonic())
            batches, now = [producer.create_batch()], time.time_ns() // 1_000_000
            for value in fleet.values(groups[first : first + chunk]):
                while batches[-1].append(key=None, value=value, timestamp=now) is None:
                    batches.append(producer.create_batch())
            for batch in batches:
                await producer.send_batch(batch, topic, partition=(turn := turn + 1) % PARTITIONS)


async def _current(config: Config) -> Model:
    with KafkaClient(config.kafka) as client:
        return await find_model(client, config, None)


class Meter:
    """The CPU time and memory of a worker and its children."""

    def __init__(self, kafka: Judge, process: psutil.Process, sink: str) -> None:
        self.peak_mb = self._cpu = 0.0
        self._kafka, self._process, self._sink = kafka, process, sink

    def lap(self) -> float:
        """CPU seconds since the last lap."""
        before, (self._cpu, memory) = self._cpu, usage(self._process)
        self.peak_mb = max(self.peak_mb, memory)
        return self._cpu - before

    def until_settled(self, events: int) -> float:
        """CPU seconds until so many events are labelled and the trainer has next to nothing left to do."""
        total, deadline = 0.0, time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            time.sleep(2)
            total += (lately := self.lap())
            if lately < 0.2 and self._kafka.size(self._sink) >= events:
                return total
        raise TimeoutError("the worker did not settle")


def _measure(kafka: Judge, options: argparse.Namespace, group: str | None) -> Iterator[str]:
    fleet, count = Fleet(options.groups), options.groups
    settings = {"model.k": K, "input.group": group, "output.fields": ["score"] if options.score else None}
    with sink_topic(kafka, PARTITIONS) as source, sink_topic(kafka, PARTITIONS) as sink:
        # Each group has at least enough events for a model.
        first = np.concatenate([fleet.skewed(100 * count), np.arange(10 * K * count) % count])
        asyncio.run(_send(kafka, source, fleet, fleet.rng.permutation(first)))
        command = worker_command(kafka, source, sink, settings)
        with contender(command) as process:
            meter = Meter(kafka, process, sink)
            learning = meter.until_settled(len(first))
            # The last models are only loaded once there are events for them.
            asyncio.run(_send(kafka, source, fleet, fleet.skewed(count)))
            yield f"{learning + meter.until_settled(len(first) + count):.1f}"
            asyncio.run(_send(kafka, source, fleet, fleet.skewed(options.events)))
            meter.lap()
            yield f"{1e9 * meter.until_settled(len(first) + count + options.events) / options.events:,.0f}"
            fleet.centres[:JUDGED] += SHIFT
            asyncio.run(_send(kafka, source, fleet, fleet.skewed(LIVE_S * options.rate), options.rate))
            yield f"{1e9 * meter.lap() / (LIVE_S * options.rate):,.0f}"
        yield f"{meter.peak_mb:,.0f}"
        overrides = [each.removeprefix("--set=") for each in command if each.startswith("--set=")]
        model = asyncio.run(_current(Config.load(overrides=overrides)))
    if model.groups:
        yield from (f"{len(model.groups.members):,}", str(fleet.followed(model)), *fleet.quiet_quality(model))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.worker.groups", description=__doc__)
    parser.add_argument("--groups", type=int, default=10_000)
    parser.add_argument("--events", type=int, default=10_000_000, help="in the second backlog")
    parser.add_argument("--rate", type=int, default=100_000, help="events a second in the live stream")
    parser.add_argument("--score", action="store_true", help="put the score in each label")
    parser.add_argument("--bootstrap", help="a running broker to use")
    options = parser.parse_args()
    if options.groups < 2 * JUDGED:
        parser.error(f"it takes {2 * JUDGED} groups to tell the busiest from the quietest")
    with nullcontext(Judge(options.bootstrap)) if options.bootstrap else broker() as kafka:
        print(
            "| | CPU s to learn | CPU ns per event in a backlog | and live | peak MB | groups with a model "
            f"| of the {JUDGED} busiest, refitted in time | quiet groups' ARI (alone) | their loss, to alone |"
        )
        print("|---" + "|--:" * 8 + "|")
        for name, group in (("one model", None), (f"{options.groups:,} groups", "device")):
            print("|", name, end=" |")
            for cell in _measure(kafka, options, group):
                print("", cell, end=" |", flush=True)
            print()


if __name__ == "__main__":
    main()
