"""The two delivery guarantees: when offsets are committed, relative to the writes that they account for."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager

from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer import offsets
from stream_cluster.kafka.consumer.offsets import Assignment, Commit
from stream_cluster.kafka.errors import StartOver
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.producer.idempotent import Producer
from stream_cluster.kafka.producer.transactional import TransactionalProducer


class AtLeastOnce:
    """An offset is committed only after everything before it is acknowledged in both topics."""

    def __init__(
        self, client: KafkaClient, assignment: Assignment, producer: Producer, starts: Mapping[int, int]
    ) -> None:
        self.acknowledged, self._starts = dict(starts), dict(starts)
        self._client, self._assignment, self._producer = client, assignment, producer
        self._committed: dict[int, Commit] = {}
        self._turn = asyncio.Lock()
        self.veto: Callable[[], Awaitable[None]] | None = None  # It may raise to keep a transaction from committing.

    @property
    def committed(self) -> dict[int, int]:
        return self._starts | {partition: commit.offset for partition, commit in self._committed.items()}

    @property
    def delivered(self) -> dict[int, int]:
        """The offsets up to which readers can see the labels."""
        return self.acknowledged

    def commit_interval_s(self, *, is_behind: bool) -> float:
        return 0.5

    async def write(self, builders: tuple[BatchBuilder, ...], progress: Mapping[int, int]) -> None:
        """The builders hold labels, dead letters and any moves.

        Moves are sent first: after a crash, a key that has its new label would never get the move that led there.
        """
        if builders[2:]:
            await self._producer.send(*builders[2:])
        await self._producer.send(*builders[:2])
        self.acknowledged.update(progress)

    def _uncommitted(self, note: str) -> dict[int, Commit]:
        commits = {partition: Commit(offset, note) for partition, offset in self.acknowledged.items()}
        return dict(commits.items() - self._committed.items())

    async def commit(self, note: str) -> None:
        async with self._turn:
            if commits := self._uncommitted(note):
                await offsets.commit(self._client, self._assignment, commits)
                self._committed.update(commits)


class ExactlyOnce(AtLeastOnce):
    """Writes and offsets share a transaction, so each waits for the other."""

    _producer: TransactionalProducer
    _is_spoilt = _has_written = False

    @property
    def delivered(self) -> dict[int, int]:
        return self.committed

    def commit_interval_s(self, *, is_behind: bool) -> float:
        # Readers see nothing until the commit, but each commit pauses the writes.
        return 0.5 if is_behind else 0.1

    @asynccontextmanager
    async def _step(self) -> AsyncIterator[None]:
        """A step that does not finish spoils the transaction: it must never be committed."""
        async with self._turn:
            if self._is_spoilt:
                raise StartOver("the transaction was interrupted")
            self._is_spoilt = True
            yield
            self._is_spoilt = False

    async def write(self, builders: tuple[BatchBuilder, ...], progress: Mapping[int, int]) -> None:
        async with self._step():
            self._has_written = True
            await super().write(builders, progress)

    async def commit(self, note: str) -> None:
        async with self._step():
            # A relabelling moves no offset, but only with offsets does a commit fail once the group has moved on.
            if commits := self._uncommitted(note) or (self._committed if self._has_written else {}):
                if self.veto and self._has_written:
                    await self.veto()
                await self._producer.add_offsets(self._assignment, commits)
                await self._producer.commit()
                self._has_written = False
                self._committed.update(commits)
