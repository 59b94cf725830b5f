"""Fetches committed records from the leaders of a topic's partitions."""

import asyncio
import random
import struct
from collections.abc import Callable, Mapping
from typing import Self

from aiokafka.protocol.fetch import FetchRequest_v11

from stream_cluster.errors import Unavailable
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import Backoff, KafkaClient
from stream_cluster.kafka.errors import OFFSET_OUT_OF_RANGE, check
from stream_cluster.kafka.records.batch_reader import Fetched
from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.memory import Bytes
from stream_cluster.limits import MIB
from stream_cluster.runtime.tasks import cancel

PARTITION_BYTES = MIB
_RESPONSE_BYTES = 4 * MIB

# Version 11. Packed by hand: aiokafka's decoder copies the records, and both ways cost microseconds a partition.
_FETCH = FetchRequest_v11()
_REQUEST = struct.Struct(
    ">iiiibiiih"
)  # Replica, wait, min and max bytes, isolation, session, epoch, 1 topic, its name.
_WANTED = struct.Struct(">iiqqi")  # Partition, leader epoch, offset, log start, max bytes.
_REQUEST_END = bytes(6)  # No forgotten topics, no rack.
_RESPONSE = struct.Struct(">ihii")  # Throttle, error, session, topic count.
_PARTITION = struct.Struct(">ihqqqi")  # Partition, error, high watermark, last stable offset, log start, aborted count.

OnReset = Callable[[int, int, int], None]


class Fetcher:
    """Keeps one fetch in flight to each leader, so the network works while the caller does.

    `positions` says where each partition is fetched from next, and `ends` where it ended when last fetched. A position
    that is out of range moves to the earliest offset, after `on_reset(partition, position, earliest)`.
    """

    def __init__(
        self,
        client: KafkaClient,
        topic: str,
        positions: Mapping[int, int],
        *,
        on_reset: OnReset | None = None,
        wait_ms: int = 500,
    ) -> None:
        self.positions = dict(positions)
        self.ends: dict[int, int] = {}
        self.partition_bytes = PARTITION_BYTES
        self._client, self._topic, self._on_reset, self._wait_ms = client, topic, on_reset, wait_ms
        self._lane = client.new_lane()
        self._in_flight: dict[int, tuple[asyncio.Task[Fetched | None], list[int], Buffer]] = {}
        self._backoffs: dict[int, Backoff] = {}
        self._spare: list[Buffer] = []
        self._lent: Buffer | None = None
        self._turns = random.Random()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await cancel(*(task for task, _, _ in self._in_flight.values()))
        finally:
            self._lane.close()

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

    def idle_partitions(self) -> set[int]:
        """Those that no fetch in flight asks for."""
        return self.positions.keys() - {each for _, partitions, _ in self._in_flight.values() for each in partitions}

    def _send(self) -> None:
        for leader, partitions in self._client.by_leader(self._topic, self.idle_partitions()).items():
            if leader not in self._in_flight:
                # A broker fills the response in this order, and only the first partition may exceed its share.
                first = self._turns.randrange(len(partitions))
                buffer = self._spare.pop() if self._spare else Buffer()
                task = asyncio.create_task(self._fetch(leader, partitions[first:] + partitions[:first], buffer))
                self._in_flight[leader] = task, partitions, buffer
        for leader in self._backoffs.keys() - self._in_flight.keys():
            del self._backoffs[leader]

    async def _fetch(self, leader: int, partitions: list[int], buffer: Buffer) -> Fetched | None:
        name = self._topic.encode()
        max_bytes = max(_RESPONSE_BYTES // len(self._in_flight), MIB)
        request = [
            _REQUEST.pack(-1, self._wait_ms, 1, max_bytes, topics.READ_COMMITTED, 0, -1, 1, len(name)),
            name + struct.pack(">i", len(partitions)),
            *(_WANTED.pack(each, -1, self.positions[each], -1, self.partition_bytes) for each in partitions),
            _REQUEST_END,
        ]
        try:
            address = self._client.address(leader, f"the leader of {self._topic}, partition {min(partitions)}")
            fetched, out_of_range = self._parse(await self._lane.exchange(address, _FETCH, request, buffer))
        except Unavailable as error:
            await self._backoffs.setdefault(leader, Backoff(self._client)).after(error)
            return None
        self._backoffs.pop(leader, None)
        if out_of_range:
            await self._reset(out_of_range)
            fetched.next_offsets |= {partition: self.positions[partition] for partition in out_of_range}
        return fetched

    def _parse(self, response: Bytes) -> tuple[Fetched, list[int]]:
        view, need = response.data, f"Read on topic {self._topic}"
        fetched, out_of_range = Fetched(self._topic, response), []
        _, code, _, topic_count = _RESPONSE.unpack_from(view)
        check(code, need)
        at = _RESPONSE.size + 2 + len(self._topic) + 4
        # A broker that throttles this client answers with no topic at all.
        for _ in range(struct.unpack_from(">i", view, at - 4)[0] if topic_count else 0):
            partition, code, _, stable_end, _, aborted_count = _PARTITION.unpack_from(view, at)
            aborted_at = at + _PARTITION.size
            at = aborted_at + 16 * max(aborted_count, 0) + 8
            size = max(struct.unpack_from(">i", view, at - 4)[0], 0)
            if code == OFFSET_OUT_OF_RANGE:
                out_of_range.append(partition)
            elif code:
                check(code, need)
            else:
                self.ends[partition] = stable_end
            if size:
                aborted = list(struct.iter_unpack(">qq", view[aborted_at : at - 8]))
                fetched.add(partition, self.positions[partition], at, at + size, aborted)
            at += size
        return fetched, out_of_range

    async def _reset(self, partitions: list[int]) -> None:
        earliest = await topics.offsets_at(self._client, self._topic, partitions, topics.EARLIEST)
        latest = await topics.offsets_at(self._client, self._topic, partitions, topics.LATEST)
        for partition in partitions:
            if earliest[partition] <= self.positions[partition] <= latest[partition]:
                continue  # The answer came from a follower that lags. Only the leader lists offsets.
            if self._on_reset:
                self._on_reset(partition, self.positions[partition], earliest[partition])
            self.positions[partition] = earliest[partition]
