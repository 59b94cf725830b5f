"""A producer whose writes, and the offsets that they account for, are committed together or not at all."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

from aiokafka.client import CoordinationType
from aiokafka.protocol.transaction import (
    AddOffsetsToTxnRequest_v0,
    AddPartitionsToTxnRequest_v0,
    EndTxnRequest_v0,
    InitProducerIdRequest_v0,
)

from stream_cluster.errors import StreamClusterError
from stream_cluster.kafka.client import protocol
from stream_cluster.kafka.client.client import KafkaClient, coordinator_need
from stream_cluster.kafka.consumer.offsets import Assignment, Commit, send_commit
from stream_cluster.kafka.errors import check, check_partitions
from stream_cluster.kafka.producer.idempotent import Destination, Producer

_ABORT_TIMEOUT_S = 2
_MAX_TIMEOUT_S = 900  # Brokers allow no more, unless set otherwise.


class TransactionalProducer(Producer):
    """A transaction begins with the first `send` after a `commit`. Entering aborts a predecessor's open one."""

    transactional_id: str

    def __init__(self, client: KafkaClient, transactional_id: str, timeout_s: float) -> None:
        super().__init__(client)
        self.transactional_id = transactional_id
        self._timeout_s = min(timeout_s, _MAX_TIMEOUT_S)
        self._need = coordinator_need(CoordinationType.TRANSACTION, transactional_id)
        self._added: set[Destination] = set()
        self._is_open = False

    async def __aenter__(self) -> Self:
        response = await self._ask(InitProducerIdRequest_v0(self.transactional_id, int(self._timeout_s * 1000)))
        self.id, self._epoch = response.producer_id, response.producer_epoch
        return self

    async def __aexit__(self, *details: object) -> None:
        await super().__aexit__(*details)
        if self._is_open:
            # Readers wait behind an open transaction. If this fails, the broker aborts it at its timeout.
            with suppress(StreamClusterError, TimeoutError):
                async with asyncio.timeout(_ABORT_TIMEOUT_S):
                    await self._ask(EndTxnRequest_v0(self.transactional_id, self.id, self._epoch, False))

    @property
    def needed_timeout_s(self) -> float:
        """For a successor. A transaction that a quota held past its timeout would be aborted at every attempt."""
        waited_s = self.quota.waited_s  # Since the last commit.
        return 2 * (self._timeout_s + waited_s) if 2 * waited_s > self._timeout_s else self._timeout_s

    async def _ask(self, request: Any, verify: Callable[[Any], None] | None = None) -> Any:
        def read(response: Any) -> Any:
            if verify:
                verify(response)
            else:
                check(response.error_code, self._need)
            return response

        return await self._client.ask_coordinator(CoordinationType.TRANSACTION, self.transactional_id, request, read)

    async def _add_partitions(self, destinations: Iterable[Destination]) -> None:
        new = defaultdict(list)
        for topic, partition in set(destinations) - self._added:
            new[topic].append(partition)

        def verify(response: Any) -> None:
            for topic in new:
                self._client.confirm(topic)
            check_partitions(response.errors, "Write", self._need)

        if new:
            self._is_open = True
            request = AddPartitionsToTxnRequest_v0(self.transactional_id, self.id, self._epoch, list(new.items()))
            await self._ask(request, verify)
            self._added.update(destinations)

    async def add_offsets(self, assignment: Assignment, commits: Mapping[int, Commit]) -> None:
        """Make the group's offsets part of the transaction. This fails once the group has moved on."""
        self._is_open = True
        group = assignment.group
        await self._ask(AddOffsetsToTxnRequest_v0(self.transactional_id, self.id, self._epoch, group))
        request = protocol.TxnOffsetCommit(
            self.transactional_id, group, self.id, self._epoch, *assignment.member, assignment.entries(commits)
        )
        await send_commit(self._client, assignment, request)

    async def commit(self) -> None:
        if self._is_open:
            await self._ask(EndTxnRequest_v0(self.transactional_id, self.id, self._epoch, True))
            self._added, self._is_open, self.quota.waited_s = set(), False, 0.0
