"""Runs the real command against a broker, and makes events whose clusters are known."""

import asyncio
import json
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgpack
import numpy as np

from stream_cluster import Config, Model, Worker
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.runtime.tasks import cancel
from tests.support.kafka.broker import Judge

COMMAND = [sys.executable, "-m", "stream_cluster"]
CENTRES = np.array([[0.0, 0.0], [5.0, 5.0], [10.0, 0.0]])
PATIENCE_S = 120  # The first worker of a run compiles the kernels.

Result = TypeVar("Result")


def blobs(count, centres=CENTRES, spread=0.3, seed=0) -> tuple[np.ndarray, np.ndarray]:
    """Rows around the centres in turn, and which centre each is from."""
    truth = np.arange(count) % len(centres)
    centres = np.asarray(centres, float)
    return centres[truth] + np.random.default_rng(seed).normal(0, spread, (count, centres.shape[1])), truth


def events(rows, first_id=0) -> list[bytes]:
    return [msgpack.packb({"id": id_, "features": row}) for id_, row in enumerate(np.asarray(rows).tolist(), first_id)]


def nearest(model: Model, rows) -> np.ndarray:
    """The ids that float64 brute force gives, under a Euclidean k-means model."""
    scaled = model.scaler.transform(np.asarray(rows, float))
    return model.ids[((scaled[:, None, :] - model.centres) ** 2).sum(axis=2).argmin(axis=1)]


class RunningWorker:
    """A `stream-cluster run` process, with its log in a file."""

    def __init__(self, arguments: list[str], log_path: Path, command: list[str] = COMMAND) -> None:
        self.log_path = log_path
        self.is_expected_to_end = False
        with log_path.open("w") as log:
            self.process = subprocess.Popen([*command, "run", *arguments], stdout=log, stderr=log)

    @property
    def log(self) -> str:
        return self.log_path.read_text()

    def logged(self, text: str) -> list[dict[str, Any]]:
        """The log's entries whose message holds `text`."""
        entries = (json.loads(line) for line in self.log.splitlines(keepends=True) if line[0] + line[-1] == "{\n")
        return [entry for entry in entries if text in entry["message"]]

    @property
    def url(self) -> str:
        return self.logged("serving the dashboard")[0]["url"].rstrip("/")

    def get(self, path: str) -> str:
        with urllib.request.urlopen(self.url + path, timeout=10) as response:
            return response.read().decode()

    def metric(self, name: str) -> float:
        """The sum over the metric's labels."""
        lines = [line.rpartition(" ") for line in self.get("/metrics").splitlines()]
        return sum(float(value) for series, _, value in lines if series.partition("{")[0] == f"stream_cluster_{name}")

    def exit_code(self, timeout_s: float = PATIENCE_S) -> int:
        self.is_expected_to_end = True
        return self.process.wait(timeout_s)

    def stop(self, how: int = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        return self.exit_code(20)


class Deployment:
    """One input topic, its config file, and the workers and commands that use them."""

    def __init__(self, kafka: Judge, topic: str, folder: Path) -> None:
        self.kafka, self.topic, self.folder = kafka, topic, folder
        self.group = f"{topic}.clusters"
        self.labels_topic, self.dead_letter_topic, self.models_topic = (
            f"{self.group}.{suffix}" for suffix in ("labels", "dead-letters", "models")
        )
        self.config_path = folder / "stream-cluster.toml"
        self.workers: list[RunningWorker] = []
        self._settings: dict[str, Any] = {}
        self.configure(
            kafka__bootstrap_servers=kafka.bootstrap,
            kafka__session_timeout="6s",
            input__topic=topic,
            model__k=3,
            http__port=0,
        )

    def configure(self, **settings: Any) -> None:
        """Change the config file. `__` stands for a dot, and None takes a setting out."""
        self._settings |= {key.replace("__", "."): value for key, value in settings.items()}
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in self._settings.items() if value is not None)
        self.config_path.write_text("".join(lines))

    def start(self, *overrides: str, command: list[str] = COMMAND) -> RunningWorker:
        arguments = ["--config", str(self.config_path), *(f"--set={override}" for override in overrides)]
        self.workers.append(RunningWorker(arguments, self.folder / f"worker-{len(self.workers)}.log", command))
        return self.workers[-1]

    def config(self, *overrides: str) -> Config:
        return Config.load(self.config_path, overrides)

    def embed(self, *overrides: str) -> "EmbeddedWorker":
        return EmbeddedWorker(self.config(*overrides))

    async def call(self, job: Callable[..., Any], *arguments: object, overrides: Iterable[str] = ()) -> Any:
        """Do a command's job in this process."""
        config = self.config(*overrides)
        with KafkaClient(config.kafka) as client:
            return await job(client, config, *arguments)

    def is_caught_up(self) -> bool:
        return sum(self.kafka.committed(self.group, self.topic).values()) >= self.kafka.size(self.topic)

    def run(self, *arguments: object, expect: int | None = 0) -> subprocess.CompletedProcess[str]:
        command = [*COMMAND, *map(str, arguments), "--config", str(self.config_path)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
        assert expect in (None, done.returncode), done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def ask(self, *arguments: object) -> Any:
        return json.loads(self.run(*arguments, "--json").stdout)

    def send(self, values: Iterable[bytes | None], **producer_config: object) -> None:
        """Write the values to the input's partitions in turn."""
        producer, partitions = self.kafka.producer(**producer_config), self.kafka.partitions(self.topic)
        for index, value in enumerate(values):
            producer.produce(self.topic, value, partition=partitions[index % len(partitions)])
        assert producer.flush(PATIENCE_S) == 0

    def until(self, condition: Callable[[], Result], timeout_s: float = PATIENCE_S) -> Result:
        """Wait for a true result. A worker that ends unasked fails the test at once, with its log."""
        deadline = time.monotonic() + timeout_s
        while not (result := condition()):
            for worker in self.workers:
                assert worker.is_expected_to_end or worker.process.poll() is None, worker.log
            assert time.monotonic() < deadline, "\n".join(worker.log[-3000:] for worker in self.workers)
            time.sleep(0.1)
        return result

    def until_caught_up(self, timeout_s: float = PATIENCE_S) -> None:
        """Wait until the group has committed all that the input holds."""
        size = self.kafka.size(self.topic)
        self.until(lambda: sum(self.kafka.committed(self.group, self.topic).values()) >= size, timeout_s)

    def labels(self, decode: Callable[[bytes], Any] = msgpack.unpackb) -> list[dict[str, Any]]:
        return [decode(record.value()) for record in self.kafka.read(self.labels_topic) if record.value() is not None]

    def models(self) -> dict[int, Model]:
        """The first model of each version in the topic, of those that fit in one record."""
        found: dict[int, Model] = {}
        for record in self.kafka.read(self.models_topic):
            if record.key() == b"model":
                model = Model.from_bytes(record.value())
                found.setdefault(model.version, model.after(found.get(model.version - 1)))
        return found

    def close(self) -> None:
        for worker in self.workers:
            worker.process.kill()
            worker.process.wait()


class EmbeddedWorker:
    """A worker in the test's own event loop, which spares the start of a process."""

    def __init__(self, config: Config) -> None:
        self.worker = Worker(config)
        self.telemetry = self.worker.telemetry

    async def __aenter__(self) -> "EmbeddedWorker":
        self.task = asyncio.create_task(self.worker.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel(self.task)

    async def until(self, condition: Callable[[], Result]) -> Result:
        """Wait for a true result. If the worker fails meanwhile, that is raised."""
        async with asyncio.timeout(PATIENCE_S):
            while not (result := await asyncio.to_thread(condition)):
                if self.task.done():
                    self.task.result()
                await asyncio.sleep(0.05)
        return result
