"""Membership of the consumer group, through aiokafka's coordinator but without its consumer."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from typing import Any

from aiokafka import ConsumerRebalanceListener, TopicPartition
from aiokafka import errors as codes
from aiokafka.client import CoordinationType
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.consumer.subscription_state import SubscriptionState
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from aiokafka.protocol.group import HeartbeatRequest, JoinGroupRequest, SyncGroupRequest

from stream_cluster.config import Config
from stream_cluster.errors import StreamClusterError, Unavailable, UsageError
from stream_cluster.kafka.client import internals, protocol
from stream_cluster.kafka.client.client import Backoff, KafkaClient, coordinator_need
from stream_cluster.kafka.consumer.offsets import Assignment, Member
from stream_cluster.kafka.errors import check
from stream_cluster.runtime.tasks import cancel, first_of, outlast, task_group

_HEARTBEAT_MS = 500  # A member learns of a rebalance only from a heartbeat.
_REBALANCE_TIMEOUT_S = 30
_LEAVE_TIMEOUT_S = 3
_PARTITION_CHECK_S = 5
# aiokafka would take each of these for fatal, or try again for ever without saying why.
_HANDLED_HERE = (
    codes.UnknownError,
    codes.RequestTimedOutError,
    codes.GroupLoadInProgressError,
    codes.GroupCoordinatorNotAvailableError,
    codes.NotCoordinatorForGroupError,
)


class _Client(internals.CoordinatorClient):
    """What aiokafka's coordinator needs of a client and its metadata, served by our `KafkaClient`.

    aiokafka's own client would create the input topic by asking about it, and hides why a connection failed.
    """

    def __init__(self, client: KafkaClient, config: Config) -> None:
        self.cluster = self
        self.pool = client.new_pool()
        self._client, self._config = client, config
        self._backoff: Backoff | None = None

    async def _try(self, attempt: Callable[[], Awaitable[Any]]) -> Any:
        try:
            return await attempt()
        except Unavailable as error:
            self._backoff = self._backoff or Backoff(self._client)
            await self._backoff.after(error)
            raise codes.KafkaConnectionError(str(error)) from None

    async def send(self, node: int, request: Any, **_: object) -> Any:
        timeout_s = self._config.kafka.session_timeout
        if isinstance(request, JoinGroupRequest | SyncGroupRequest):
            timeout_s += _REBALANCE_TIMEOUT_S
        elif isinstance(request, HeartbeatRequest):
            member = *internals.heartbeat_sender(request), self._config.kafka.group_instance_id
            request = protocol.Heartbeat(self._config.group, *member)
        response = await self._try(lambda: self._ask(node, request, timeout_s))
        if not isinstance(request, JoinGroupRequest):  # A join can succeed while every sync after it fails.
            self._backoff = None
        return response

    async def _ask(self, node: int, request: Any, timeout_s: float) -> Any:
        group = self._config.group
        address = self._client.address(node, f"the coordinator of {group}")
        response = await self.pool.request(address, request, timeout_s)
        error = codes.for_code(response.error_code)
        if error in _HANDLED_HERE:
            check(response.error_code, coordinator_need(CoordinationType.GROUP, group))
        if error is codes.RebalanceInProgressError and isinstance(request, JoinGroupRequest):
            raise Unavailable(f"the group {group} began another rebalance")
        return response

    async def coordinator_lookup(self, kind: CoordinationType, key: str) -> Any:
        return await self._try(lambda: self._client.find_coordinator(kind, key))

    async def ready(self, *_: object, **__: object) -> bool:
        return True

    async def force_metadata_update(self) -> None:
        with suppress(Unavailable):
            await self._client.refresh()

    def partitions_for_topic(self, topic: str) -> set[int]:
        return set(self._client.known_partitions(topic))

    def set_topics(self, topics: Iterable[str]) -> None:
        """While `input.topic` is changed one worker at a time, the leader shares out a topic that is not its own."""
        for topic in topics:
            self._client.follow(topic)

    def add_listener(self, _: object) -> None:
        """`Membership` watches the partition count, since aiokafka does not after a static leader's restart."""


class _Assignor(RangePartitionAssignor):  # type: ignore[misc]
    """Tells each member how many partitions were shared out. A static member that restarts has no other way to know."""

    shared_out: int | None = None

    def assign(self, client: _Client, members: Mapping[str, Any]) -> Any:
        assignments = super().assign(client, members)
        for member, metadata in members.items():
            count = sum(len(client.partitions_for_topic(topic)) for topic in metadata.subscription)
            assignments[member].user_data = b"%d" % count
        return assignments

    def on_assignment(self, assignment: Any) -> None:
        told = assignment.user_data or b""
        self.shared_out = int(told) if told.isdigit() else None


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs `work` for each assignment. At a rebalance it is cancelled, and has cleaned up before the group goes on."""

    def __init__(
        self, client: KafkaClient, config: Config, work: Callable[[Assignment], Coroutine[Any, Any, None]]
    ) -> None:
        self._client, self._config, self._work = client, config, work
        self._topic = config.input.require_topic()
        self._assignor = _Assignor()
        self._working: asyncio.Future[None] | None = None
        self._coordinator: Any = None
        self._is_leaving = False

    @property
    def is_member(self) -> bool:
        return self._working is not None and not self._is_leaving and self._coordinator.generation > 0

    async def serve(self) -> None:
        """Stay in the group until cancelled or until the work fails, then finish the work and leave."""
        client, subscription = _Client(self._client, self._config), SubscriptionState()
        subscription.register_fetch_waiters(())
        subscription.subscribe({self._topic}, self)
        self._coordinator = GroupCoordinator(
            client,
            subscription,
            group_id=self._config.group,
            group_instance_id=self._config.kafka.group_instance_id,
            session_timeout_ms=int(self._config.kafka.session_timeout * 1000),
            heartbeat_interval_ms=_HEARTBEAT_MS,
            rebalance_timeout_ms=_REBALANCE_TIMEOUT_S * 1000,
            max_poll_interval_ms=math.inf,
            enable_auto_commit=False,
            assignors=(self._assignor,),
        )
        async with task_group() as self._tasks:
            try:
                await first_of(self._watch_errors(), self._watch_partitions())
            finally:
                await outlast([asyncio.ensure_future(self._leave(client))])

    async def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        await self._stop_work()

    async def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        member = Member(self._coordinator.generation, self._coordinator.member_id, self._config.kafka.group_instance_id)
        partitions = sorted(each.partition for each in assigned if each.topic == self._topic)
        if not self._is_leaving:
            self._working = self._tasks.create_task(
                self._work(Assignment(self._config.group, self._topic, partitions, member))
            )

    async def _stop_work(self) -> None:
        await cancel(self._working)

    async def _watch_errors(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_MS / 1000)
            try:
                self._coordinator.check_errors()
            except codes.KafkaError as error:
                raise self._explain(error) from None

    def _explain(self, error: codes.KafkaError) -> StreamClusterError:
        group = self._config.group
        if isinstance(error.__cause__, StreamClusterError):
            return error.__cause__
        if isinstance(error, codes.InvalidSessionTimeoutError):
            return UsageError("kafka.session_timeout is outside the range that the broker allows")
        if isinstance(error, codes.InconsistentGroupProtocolError):
            return UsageError(f"another application uses the consumer group {group}: choose another `name`")
        check(getattr(error, "errno", 0), coordinator_need(CoordinationType.GROUP, group))
        return StreamClusterError(f"can't stay in the group {group}: {error}")

    async def _watch_partitions(self) -> None:
        while True:
            await asyncio.sleep(_PARTITION_CHECK_S)
            count = len(await self._client.partitions(self._topic))
            if self._assignor.shared_out not in (None, count):
                self._assignor.shared_out = None
                self._coordinator.request_rejoin()

    async def _leave(self, client: _Client) -> None:
        self._is_leaving, coordinator = True, self._coordinator
        await self._stop_work()
        await internals.stop_coordinator(coordinator)
        with suppress(TimeoutError, StreamClusterError):
            async with asyncio.timeout(_LEAVE_TIMEOUT_S):
                await coordinator.maybe_leave_group()
        client.pool.close()
