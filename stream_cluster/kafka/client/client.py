"""Where the brokers, leaders and coordinators are, and how to wait for them."""

import asyncio
import logging
import math
import struct
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self, TypeVar

from aiokafka.client import CoordinationType
from aiokafka.conn import collect_hosts
from aiokafka.protocol.coordination import FindCoordinatorRequest

from stream_cluster.config import KafkaConfig
from stream_cluster.errors import Unavailable
from stream_cluster.kafka.client import protocol
from stream_cluster.kafka.client.connection import Address, ConnectionPool
from stream_cluster.kafka.client.security import Credentials
from stream_cluster.kafka.errors import UNKNOWN_TOPIC, TopicMissing, TopicRemade, check
from stream_cluster.kafka.records.offset import NO_EPOCH
from stream_cluster.runtime.logs import Throttle

log = logging.getLogger(__name__)
Result = TypeVar("Result")

NO_LEADER = -1
COMMAND_PATIENCE_S = 8.0
_MISSING_AFTER_S = 5  # A new topic takes a moment to reach every broker.
_QUIET_FOR_S = 1.0  # Leaders move and idle connections close all the time: that is not worth a warning.
_METADATA_TIMEOUT_S = 5


class Backoff:
    """The pauses between attempts at one thing."""

    def __init__(self, client: "KafkaClient") -> None:
        self._client = client
        self._began = time.monotonic()
        self._delay_s = 0.005

    async def after(self, error: Unavailable) -> None:
        """Pause and look for the leaders again, or raise `error` once the client's patience is spent."""
        client, now = self._client, time.monotonic()
        if client.patience_s is not None and now - self._began >= client.patience_s:
            raise error
        if now - self._began > _QUIET_FOR_S:
            client.warnings.log(logging.WARNING, str(error), f"{error}; trying again")
        client.waited_at = now
        await asyncio.sleep(self._delay_s)
        self._delay_s = min(2 * self._delay_s, 1.0)
        with suppress(Unavailable):
            await client.refresh(unless_since=now)


class KafkaClient:
    """With `patience_s=None` it waits out any outage, as a worker does; a command gives up."""

    def __init__(self, config: KafkaConfig, patience_s: float | None = COMMAND_PATIENCE_S) -> None:
        self.patience_s = patience_s
        self.is_reachable = False
        self.waited_at = 0.0
        self.warnings = Throttle(log)
        self.brokers: dict[int, Address] = {}
        self.controller = NO_LEADER
        self.topic_ids: dict[str, str] = {}  # As `cluster/topic`. Kafka has them from 2.8 on.
        self.new_topics: set[str] = set()  # Those that were missing, or had another id, at some time since the start.
        self._credentials = Credentials(config)
        self._bootstrap = [Address(host, port) for host, port, _ in collect_hosts(list(config.bootstrap_servers))]
        self._last_answered = self._bootstrap[0]
        self._leaders: dict[str, dict[int, int]] = {}
        self._epochs: dict[tuple[str, int], int] = {}
        self._topic_codes: dict[str, int] = {}
        self._missing_since: dict[str, float] = {}
        self._held: dict[str, tuple[str | None, int]] = {}
        self._coordinators: dict[tuple[int, str], int] = {}
        self._refreshing = asyncio.Lock()
        self._refreshed_at = 0.0
        self._asking = asyncio.Lock()
        self.on_exit = ExitStack()  # For what lasts as long as the client.
        self._metadata_pool = self.new_pool()  # A request in `control` may be waiting for a frozen broker.
        self.control = self.new_pool()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.on_exit.close()
        self._metadata_pool.close()
        self.control.close()

    def new_pool(self) -> ConnectionPool:
        return ConnectionPool(self._credentials)

    async def retry(self, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """Repeat `attempt` for as long as it raises `Unavailable`."""
        backoff = Backoff(self)
        while True:
            try:
                return await attempt()
            except Unavailable as error:
                await backoff.after(error)

    async def ask_any(self, request: Any, is_stale: Callable[[Any], bool] = lambda _: False) -> Any:
        """Ask the broker that last answered, or else each of the others. A stale answer serves if none is better.

        Callers take turns, so that only the first of them waits for a broker that has stopped answering.
        """
        failures, answers = [], []
        async with self._asking:
            for address in dict.fromkeys([self._last_answered, *self.brokers.values(), *self._bootstrap]):
                try:
                    answers.append(await self._metadata_pool.request(address, request, _METADATA_TIMEOUT_S))
                except Unavailable as error:
                    failures.append(error)
                    self.waited_at = time.monotonic()
                else:
                    self._last_answered = address
                    if not is_stale(answers[-1]):
                        break
        self.is_reachable = bool(answers)
        if not answers:
            raise failures[0]
        return answers[-1]

    async def greet(self, address: Address) -> None:
        """Raise unless that very broker answers."""
        await self.control.request(address, protocol.Metadata([]), _METADATA_TIMEOUT_S)

    def _has_older_leaders(self, metadata: Any) -> bool:
        """Whether the answer is stale, as from a broker that was cut off and still takes itself for a leader.

        Where every broker tells of an older epoch, the topic was made anew.
        """
        return any(epoch < self._epochs.get(place, epoch) for place, epoch in _leader_epochs(metadata).items())

    async def refresh(self, unless_since: float | None = None) -> None:
        """Learn the brokers, and the leaders of every topic asked about so far. This never creates a topic."""
        async with self._refreshing:
            if unless_since is not None and self._refreshed_at > unless_since:
                return
            request = protocol.Metadata(list(self._topic_codes))
            try:
                response = await self.ask_any(request, self._has_older_leaders)
            finally:
                self._refreshed_at = time.monotonic()
        self.brokers = {node: Address(host, port) for node, host, port, _ in response.brokers}
        self.controller, self._epochs = response.controller, _leader_epochs(response)
        for code, topic, *ids, _, partitions, _ in response.topics:
            self._topic_codes[topic] = code
            self._leaders[topic] = {partition: leader for _, partition, leader, *_ in partitions}
            if code == UNKNOWN_TOPIC:
                self._missing_since.setdefault(topic, time.monotonic())
                self.new_topics.add(topic)
            else:
                self._missing_since.pop(topic, None)
            if ids and ids[0] != protocol.NO_TOPIC_ID:
                topic_id = f"{response.cluster_id}/{struct.pack('>qq', *ids[0]).hex()}"
                if self.topic_ids.get(topic, topic_id) != topic_id:
                    self.new_topics.add(topic)
                self.topic_ids[topic] = topic_id

    def follow(self, topic: str) -> None:
        self._topic_codes.setdefault(topic, 0)

    async def partitions(self, topic: str) -> list[int]:
        """The topic's partitions as of now; none if it does not exist."""
        self.follow(topic)

        async def attempt() -> list[int]:
            await self.refresh()
            if self._topic_codes[topic] != UNKNOWN_TOPIC:
                check(self._topic_codes[topic], f"Describe on topic {topic}")
            return self.known_partitions(topic)

        return await self.retry(attempt)

    def known_partitions(self, topic: str) -> list[int]:
        return sorted(self._leaders.get(topic, ()))

    @contextmanager
    def holding(self, partition_counts: Mapping[str, int]) -> Iterator[None]:
        """Within the block, another topic that takes the name of one of these is not mistaken for it."""
        self._held = {topic: (self.topic_ids.get(topic), count) for topic, count in partition_counts.items()}
        try:
            yield
        finally:
            self._held = {}

    def confirm(self, topic: str) -> None:
        """Raise if the latest metadata shows that waiting for this topic is of no use."""
        if self._topic_codes.get(topic) not in (None, 0, UNKNOWN_TOPIC):
            with suppress(Unavailable):
                check(self._topic_codes[topic], f"Describe on topic {topic}")
        if self.is_reachable and self._refreshed_at - self._missing_since.get(topic, math.inf) > _MISSING_AFTER_S:
            raise TopicMissing(topic)
        held_id, held_count = self._held.get(topic, (None, 0))
        if held_id not in (None, self.topic_ids.get(topic)) or 0 < len(self._leaders.get(topic, ())) < held_count:
            raise TopicRemade(topic)

    def leader(self, topic: str, partition: int) -> int:
        self.confirm(topic)
        return self._leaders.get(topic, {}).get(partition, NO_LEADER)

    def leader_epoch(self, topic: str, partition: int) -> int:
        """A request that names this is refused by a broker that knows of another leader."""
        return self._epochs.get((topic, partition), NO_EPOCH)

    def by_leader(self, topic: str, partitions: Iterable[int]) -> dict[int, list[int]]:
        led = defaultdict(list)
        for partition in partitions:
            led[self.leader(topic, partition)].append(partition)
        return led

    def address(self, node: int, role: str) -> Address:
        if node not in self.brokers:
            raise Unavailable(f"no broker is {role}")
        return self.brokers[node]

    async def find_coordinator(self, kind: CoordinationType, key: str) -> int:
        response = await self.ask_any(FindCoordinatorRequest(key, kind))
        check(response.error_code, coordinator_need(kind, key))
        self.brokers[response.coordinator_id] = Address(response.host, response.port)
        return int(response.coordinator_id)

    async def ask_coordinator(
        self, kind: CoordinationType, key: str, request: Any, read: Callable[[Any], Result]
    ) -> Result:
        """Ask a group's or a transaction's coordinator, wherever it moves, until `read` accepts the response."""

        async def attempt() -> Result:
            node = self._coordinators.pop((kind, key), None)
            if node is None:
                node = await self.find_coordinator(kind, key)
            result = read(await self.control.request(self.address(node, f"the coordinator of {key}"), request))
            self._coordinators[kind, key] = node
            return result

        return await self.retry(attempt)


def _leader_epochs(metadata: Any) -> dict[tuple[str, int], int]:
    return {
        (topic, partition): epoch
        for _, topic, *_, partitions, _ in metadata.topics
        for _, partition, _, epoch, *_ in partitions
    }


def coordinator_need(kind: CoordinationType, key: str) -> str:
    return f"Read on group {key}" if kind == CoordinationType.GROUP else f"Write on transactional id {key}"
