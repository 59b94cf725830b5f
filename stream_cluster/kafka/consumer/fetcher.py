"""Fetches committed records from the leaders of a topic's partitions."""

import asyncio
import random
import struct
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Self

from aiokafka.protocol.fetch import FetchRequest_v11

from stream_cluster.errors import Unavailable
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client import protocol
from stream_cluster.kafka.client.client import Backoff, KafkaClient
from stream_cluster.kafka.client.connection import REQUEST_TIMEOUT_S, Address
from stream_cluster.kafka.client.quota import Quota
from stream_cluster.kafka.errors import OFFSET_OUT_OF_RANGE, check
from stream_cluster.kafka.records.batch_reader import Fetched
from stream_cluster.kafka.records.offset import NO_EPOCH, Offset, epoch_of
from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.memory import Bytes
from stream_cluster.limits import MIB
from stream_cluster.runtime.tasks import cancel

PARTITION_BYTES = MIB
_LEAST_ROUND_BYTES = 3 * MIB
_REMOTE_READ_MS = (REQUEST_TIMEOUT_S - 5) * 1000

# Version 11. Packed by hand: aiokafka's decoder copies the records, and both ways cost microseconds a partition.
_FETCH = FetchRequest_v11()
# Replica, wait, min and max bytes, isolation, session, its epoch, 1 topic, the length of its name.
_REQUEST = struct.Struct(">iiiibiiih")
_WANTED = struct.Struct(">iiqqi")  # Partition, leader epoch, offset, log start, max bytes.
_REQUEST_END = bytes(6)  # No forgotten topics, no rack.
_RESPONSE = struct.Struct(">ihii")  # Throttle, error, session, topic count.
_PARTITION = struct.Struct(">ihqqqi")  # Partition, error, high watermark, last stable offset, log start, aborted count.

OnReset = Callable[[int, int, int], None]


class Fetcher:
    """Keeps one fetch in flight to each leader, so the network works while the caller does.

    `positions` says where each partition is fetched from next, and `ends` where it ended when last fetched. A position
    that is no longer in the log moves, after `on_reset(partition, position, new_position)`: back to where a new leader
    truncated the log if its `Offset` has an epoch, and else to the earliest offset. At the end of every partition, a
    fetch waits `wait_ms` for new records. With `uncommitted`, it also gives those of open and aborted transactions.
    """

    def __init__(
        self,
        client: KafkaClient,
        topic: str,
        positions: Mapping[int, int],
        *,
        on_reset: OnReset | None = None,
        wait_ms: int = 500,
        uncommitted: bool = False,
    ) -> None:
        self.positions = dict(positions)
        self.ends: dict[int, int] = {}
        self.partition_bytes, self._round_bytes = PARTITION_BYTES, _LEAST_ROUND_BYTES
        self._client, self._topic, self._on_reset, self._wait_ms = client, topic, on_reset, wait_ms
        self._isolation = topics.READ_UNCOMMITTED if uncommitted else topics.READ_COMMITTED
        self._pool = client.new_pool()
        self._in_flight: dict[int, tuple[asyncio.Task[Fetched | None], list[int], Buffer]] = {}
        self._backoffs: dict[int, Backoff] = {}
        self._quotas = defaultdict[int, Quota](lambda: Quota(client, f"the reads of {topic}"))
        self._validated: dict[int, int] = {}  # The leader epoch in which each position is known to be in the log.
        self._spare: list[Buffer] = []
        self._lent: Buffer | None = None
        self._random = random.Random()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await cancel(*(task for task, _, _ in self._in_flight.values()))
        finally:
            self._pool.close()

    async def next(self, *, ahead: bool = True) -> Fetched:
        """The next response, which may be empty. It is valid until the next call.

        With `ahead=False` the following fetch is not sent yet, so the caller may move or drop the idle partitions.
        """
        if self._lent:
            self._spare.append(self._lent)
            self._lent = None
        while True:
            self._send()
            if not any(task.done() for task, _, _ in self._in_flight.values()):
                await asyncio.wait([task for task, _, _ in self._in_flight.values()], return_when="FIRST_COMPLETED")
            leader = next(leader for leader, (task, _, _) in self._in_flight.items() if task.done())
            task, _, buffer = self._in_flight.pop(leader)
            if fetched := task.result():
                self._lent = buffer
                self.positions.update(fetched.next_offsets)
                if ahead:
                    self._send()
                    await asyncio.sleep(0)  # Lets the request leave before the caller starts to compute.
                return fetched
            self._spare.append(buffer)

    def resize(self, round_bytes: int) -> None:
        """Set how much the responses in flight may hold together."""
        self._round_bytes = max(round_bytes, _LEAST_ROUND_BYTES)
        # From as many partitions as may be, since each can have only one batch of labels on its way.
        behind = sum(self.positions[each] < end for each, end in self.ends.items())
        self.partition_bytes = max(self._round_bytes // (behind or len(self.positions)), PARTITION_BYTES)

    def idle_partitions(self) -> set[int]:
        """Those that no fetch in flight asks for."""
        return self.positions.keys() - {each for _, partitions, _ in self._in_flight.values() for each in partitions}

    def _send(self) -> None:
        for leader, partitions in self._client.by_leader(self._topic, self.idle_partitions()).items():
            if leader not in self._in_flight:
                # A broker fills the response in this order, and only the first partition may exceed its share.
                first = self._random.randrange(len(partitions))
                buffer = self._spare.pop() if self._spare else Buffer()
                task = asyncio.create_task(self._fetch(leader, partitions[first:] + partitions[:first], buffer))
                self._in_flight[leader] = task, partitions, buffer
        for leader in self._backoffs.keys() - self._in_flight.keys():
            del self._backoffs[leader]

    async def _fetch(self, leader: int, partitions: list[int], buffer: Buffer) -> Fetched | None:
        await self._quotas[leader].wait()
        epochs = {partition: self._client.leader_epoch(self._topic, partition) for partition in partitions}
        try:
            address = self._client.address(leader, f"the leader of {self._topic}, partition {min(partitions)}")
            if not epochs.items() <= self._validated.items() and (moved := await self._validate(address, epochs)):
                return Fetched(self._topic, buffer.array[:0], moved)
            response = await self._pool.exchange(address, _FETCH, self._request(epochs), buffer)
            fetched, out_of_range = self._parse(leader, response)
        except Unavailable as error:
            await self._backoffs.setdefault(leader, Backoff(self._client)).after(error)
            return None
        self._backoffs.pop(leader, None)
        if out_of_range:
            await self._reset(out_of_range)
            fetched.next_offsets |= {partition: self.positions[partition] for partition in out_of_range}
        return fetched

    def _request(self, epochs: Mapping[int, int]) -> list[bytes]:
        # Up to Kafka 3.7, a fetch's wait is also the deadline of a read from tiered storage. So a fetch that is not
        # waiting for new records allows much time, and asks for no bytes at least: a local read then returns at once.
        is_at_end = all(each in self.ends and self.positions[each] >= self.ends[each] for each in epochs)
        wait_ms, min_bytes = (self._wait_ms, 1) if self._wait_ms and is_at_end else (_REMOTE_READ_MS, 0)
        name, max_bytes = self._topic.encode(), max(self._round_bytes // len(self._in_flight), MIB)
        return [
            _REQUEST.pack(-1, wait_ms, min_bytes, max_bytes, self._isolation, 0, -1, 1, len(name)),
            name + struct.pack(">i", len(epochs)),
            *(_WANTED.pack(each, epochs[each], self.positions[each], -1, self.partition_bytes) for each in epochs),
            _REQUEST_END,
        ]

    def _parse(self, leader: int, response: Bytes) -> tuple[Fetched, list[int]]:
        view, need = response.data, f"Read on topic {self._topic}"
        fetched, out_of_range, withheld = Fetched(self._topic, response), [], []
        throttle_ms, code, _, topic_count = _RESPONSE.unpack_from(view)
        self._quotas[leader].throttle(throttle_ms)
        check(code, need)
        at = _RESPONSE.size + 2 + len(self._topic) + 4
        # A broker that throttles this client answers with no topic at all.
        for _ in range(struct.unpack_from(">i", view, at - 4)[0] if topic_count else 0):
            partition, code, written_end, stable_end, _, aborted_count = _PARTITION.unpack_from(view, at)
            end = stable_end if self._isolation == topics.READ_COMMITTED else written_end
            aborted_at = at + _PARTITION.size
            at = aborted_at + 16 * max(aborted_count, 0) + 8
            size = max(struct.unpack_from(">i", view, at - 4)[0], 0)
            if code == OFFSET_OUT_OF_RANGE:
                out_of_range.append(partition)
            elif code:
                check(code, need)
            else:
                self.ends[partition] = end
            if size:
                aborted = list(struct.iter_unpack(">qq", view[aborted_at : at - 8]))
                fetched.add(partition, self.positions[partition], at, at + size, aborted)
            elif not code and self.positions[partition] < end:
                withheld.append(partition)
            at += size
        if withheld and not (fetched.next_offsets or fetched.has_cut_first_batch or out_of_range or throttle_ms):
            raise Unavailable(
                f"the broker sends none of the records that {self._topic}, partition {min(withheld)} holds: "
                "is its tiered storage slow?"
            )
        return fetched, out_of_range

    async def _validate(self, leader: Address, epochs: Mapping[int, int]) -> dict[int, int]:
        """Move back, and return, the positions that lie past the end of their epoch in a new leader's log."""
        asked = [
            (partition, current, epoch)
            for partition, current in epochs.items()
            if (epoch := epoch_of(self.positions[partition])) not in (NO_EPOCH, current)
        ]
        moved: dict[int, int] = {}
        if asked:
            response = await self._pool.request(leader, protocol.OffsetForLeaderEpoch(-1, [(self._topic, asked)]))
            for code, partition, epoch, end in response.topics[0][1]:
                check(code, f"Describe on topic {self._topic}")
                if 0 <= end < self.positions[partition]:  # Below 0, the leader does not know the epoch.
                    moved[partition] = Offset(end, epoch)
        for partition, position in moved.items():
            self._move(partition, position)
        self._validated.update(epochs)
        return moved

    async def _reset(self, partitions: list[int]) -> None:
        earliest = await topics.offsets_at(self._client, self._topic, partitions, topics.EARLIEST)
        uncommitted = self._isolation == topics.READ_UNCOMMITTED
        latest = await topics.offsets_at(self._client, self._topic, partitions, topics.LATEST, uncommitted=uncommitted)
        for partition in partitions:
            # If it is in range after all, the answer came from a follower that lags. Only the leader lists offsets.
            if not earliest[partition] <= self.positions[partition] <= latest[partition]:
                self._move(partition, earliest[partition])

    def _move(self, partition: int, position: int) -> None:
        if self._on_reset:
            self._on_reset(partition, self.positions[partition], position)
        self.positions[partition] = position
