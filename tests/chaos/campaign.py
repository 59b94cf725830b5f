"""Deals faults to three workers and their brokers. After each, the fleet must recover by itself."""

import json
import random
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice

from confluent_kafka import KafkaException, TopicPartition

from stream_cluster.local.brokers import LocalBrokers, Node
from tests.chaos.audit import Audit, History
from tests.chaos.stream import CLUSTERS, PARTITIONS, Load, Stream
from tests.support.kafka.outages import frozen, killed
from tests.support.workers import COMMAND, Deployment, RunningWorker

WORKER_FAULTS = ("kill", "terminate", "freeze", "freeze_trainer")
_WORKERS = 3
_SESSION_TIMEOUT_S = 3
RECOVERY_S = 180
_STEADY_RATE = 2000


@dataclass(frozen=True, slots=True)
class Plan:
    """The seed fixes the stream, the order of the faults and the point in its surge at which each strikes."""

    faults: Sequence[str]
    events: int
    delivery: str
    seed: int = 0
    command: Sequence[str] = tuple(COMMAND)
    groups: int = 0


def deal(count: int, brokers: int, seed: int) -> list[str]:
    """Faults from a deck that is shuffled anew when it runs out, so that each kind comes up."""
    deck = [*WORKER_FAULTS * 2, "crash_broker", *["lose_leader", "freeze_leader"] * (brokers > 1)]

    def cards() -> Iterator[str]:
        rng = random.Random(seed)
        while True:
            yield from rng.sample(deck, len(deck))

    return list(islice(cards(), count))


def until_committed(deployment: Deployment, events: int, timeout_s: float) -> None:
    """Wait until the group has committed the stream's first `events`."""
    wanted = [len(range(partition, events, PARTITIONS)) for partition in range(PARTITIONS)]
    # A consumer that never joins: librdkafka's admin client can crash when asked this while a coordinator moves.
    settings = {"group_id": deployment.group, "isolation_level": "read_uncommitted", "socket_timeout_ms": 3000}
    with closing(deployment.kafka.consumer(**settings)) as consumer:

        def has_committed() -> bool:
            with suppress(KafkaException):
                commits = consumer.committed([TopicPartition(deployment.topic, each) for each in range(PARTITIONS)], 3)
                return all(commit.offset >= wanted[commit.partition] for commit in commits)
            return False

        deployment.until(has_committed, timeout_s)


def until_readable(deployment: Deployment, timeout_s: float) -> None:
    """Readers wait behind a transaction that a worker left open, until the broker aborts it."""
    config, kafka = deployment.config(), deployment.kafka
    topics = filter(None, (config.labels_topic, config.dead_letter_topic, config.output.moves_topic))
    places = [TopicPartition(topic, partition) for topic in topics for partition in range(PARTITIONS)]

    def ends(isolation: str) -> list[tuple[int, int]]:
        with closing(kafka.consumer(isolation_level=isolation)) as consumer:
            return [consumer.get_watermark_offsets(place) for place in places]

    deployment.until(lambda: ends("read_committed") == ends("read_uncommitted"), timeout_s)


class Campaign:
    stream_kind, audit_kind = Stream, Audit

    def __init__(self, cluster: LocalBrokers, deployment: Deployment, plan: Plan, say: Callable[[str], None] = print):
        self._cluster, self._deployment, self._kafka, self._plan = cluster, deployment, deployment.kafka, plan
        self._say = say
        self._rng = random.Random(plan.seed)
        self._surge = -(-plan.events // len(plan.faults))
        self._stream = self.stream_kind(plan.seed, period=8 * self._surge, groups=plan.groups)
        self._load = Load(self._kafka, deployment.topic, self._stream, _STEADY_RATE)
        self._history = History(deployment)
        self._figures: Counter[str] = Counter()

    def run(self, time_limit_s: float = float("inf")) -> Audit:
        """Past the time limit no further fault is dealt. A worker that ends or stalls raises AssertionError."""
        deployment, plan, deadline = self._deployment, self._plan, time.monotonic() + time_limit_s
        dealt: Counter[str] = Counter()
        self._set_up()
        with self._load:
            self._until_all_have_joined()
            self._until_recovered()
            for fault in plan.faults:
                if (began := time.monotonic()) > deadline:
                    break
                getattr(self, f"_{fault}")()
                self._until_recovered()
                dealt[fault] += 1
                self._say(
                    f"{dealt.total():>4} {fault:<15}{time.monotonic() - began:5.1f} s {self._load.sent:>12,} events"
                )
                if dealt.total() % 20 == 0:
                    self._history.read()
            self._until_all_have_joined()
        self._wind_down()
        audit = self.audit_kind(
            deployment, self._stream, self._history, self._load.sent, plan.delivery == "exactly-once"
        )
        audit.figures.update(self._figures, faults=dealt.total(), **dealt)
        audit.run()
        return audit

    def _set_up(self, **input_settings: object) -> None:
        self._kafka.create(self._deployment.topic, PARTITIONS, **input_settings)
        self._deployment.configure(
            kafka__session_timeout=f"{_SESSION_TIMEOUT_S}s",
            output__delivery=self._plan.delivery,
            input__group="device" if self._plan.groups else None,
            model__k=CLUSTERS,
            refit__every="1s",
            refit__window=max(self._surge // 4, 2000),
            refit__sample=5000,
        )
        for _ in range(_WORKERS):
            self._start_worker()

    def _wind_down(self) -> None:
        until_committed(self._deployment, self._load.sent, RECOVERY_S)
        for worker in self._running():
            self._stop(worker)
        until_readable(self._deployment, RECOVERY_S)

    def _kill(self) -> None:
        self._in_surge(self._pick_worker()).stop(signal.SIGKILL)
        self._start_worker()

    def _terminate(self) -> None:
        self._stop(self._in_surge(self._pick_worker()))
        self._start_worker()

    def _freeze(self, *, trainer: bool = False) -> None:
        self._deployment.until(lambda: len(self._joined()) > 1, RECOVERY_S)
        process = self._in_surge(self._pick_worker(trainer=trainer)).process
        process.send_signal(signal.SIGSTOP)
        time.sleep(_SESSION_TIMEOUT_S + 0.5)
        self._until_recovered()
        process.send_signal(signal.SIGCONT)

    def _freeze_trainer(self) -> None:
        self._freeze(trainer=True)

    def _crash_broker(self) -> None:
        with killed(self._in_surge(self._rng.choice(self._cluster.nodes))):
            pass
        self._until_in_sync()

    def _lose_leader(self) -> None:
        with killed(self._in_surge(self._pick_leader())):
            self._until_recovered()
        self._until_in_sync()

    def _freeze_leader(self) -> None:
        with frozen(self._in_surge(self._pick_leader())):
            self._until_recovered()
        self._until_in_sync()

    def _in_surge(self, victim):
        """Hand the victim back in the midst of a surge, when writes are in flight."""
        self._load.surge(self._surge, return_after=self._rng.uniform(0.3, 0.9))
        return victim

    def _start_worker(self) -> None:
        self._deployment.start(command=list(self._plan.command))

    @staticmethod
    def _stop(worker: RunningWorker) -> None:
        assert worker.stop(signal.SIGTERM) == 0, worker.log

    def _running(self) -> list[RunningWorker]:
        return [worker for worker in self._deployment.workers if not worker.is_expected_to_end]

    def _joined(self) -> dict[RunningWorker, dict]:
        """The status of each worker that is labelling. None may call itself stuck."""
        serving = [worker for worker in self._running() if worker.logged("joined the group")]
        statuses = {worker: json.loads(worker.get("/api/status")) for worker in serving}
        assert all(status["state"] != "stuck" for status in statuses.values()), statuses
        return {worker: status for worker, status in statuses.items() if status["state"] == "labelling"}

    def _pick_worker(self, *, trainer: bool = False) -> RunningWorker:
        def candidates() -> list[RunningWorker]:
            return [worker for worker, status in self._joined().items() if status["trainer"] or not trainer]

        found = self._deployment.until(candidates, RECOVERY_S)
        return found[int(self._rng.random() * len(found))]

    def _pick_leader(self) -> Node:
        deployment = self._deployment
        topic = self._rng.choice([deployment.topic, deployment.labels_topic, deployment.models_topic])
        leader = self._kafka.admin.list_topics(topic, timeout=RECOVERY_S).topics[topic].partitions[0].leader
        return next((node for node in self._cluster.nodes if node.id == leader), self._cluster.nodes[0])

    def _until_all_have_joined(self) -> None:
        self._deployment.until(lambda: len(self._joined()) == _WORKERS, RECOVERY_S)

    def _until_recovered(self) -> None:
        """Wait until every partition has committed an event that is yet to be sent."""
        until_committed(self._deployment, self._load.sent + PARTITIONS, RECOVERY_S)

    def _until_in_sync(self) -> None:
        """A second broker is struck only once the first has caught up: Kafka promises nothing beyond that."""

        def is_in_sync() -> bool:
            topics = self._kafka.admin.list_topics(timeout=RECOVERY_S).topics.values()
            return all(
                len(each.isrs) == len(self._cluster.nodes) for topic in topics for each in topic.partitions.values()
            )

        self._deployment.until(is_in_sync, RECOVERY_S)
