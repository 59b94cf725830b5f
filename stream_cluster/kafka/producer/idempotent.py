"""Writes batches once and in order: idempotent, acknowledged by all replicas, and retried through outages."""

import struct
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Self

from aiokafka.protocol.produce import ProduceRequest_v7, ProduceResponse_v7
from aiokafka.protocol.transaction import InitProducerIdRequest_v0
from aiokafka.protocol.types import String

from stream_cluster.errors import Unavailable
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.client.connection import Part
from stream_cluster.kafka.client.quota import Quota
from stream_cluster.kafka.errors import DUPLICATE_SEQUENCE, check
from stream_cluster.kafka.producer.batch_builder import Batch, BatchBuilder
from stream_cluster.limits import MIB
from stream_cluster.runtime.tasks import all_of

SEQUENCE_MODULUS = 2**31

_PRODUCE = ProduceRequest_v7()
_TEXT = String("utf-8")
_ALL_REPLICAS = -1
_REPLICATION_TIMEOUT_MS = 15_000
_REQUEST_BYTES = 8 * MIB

Destination = tuple[str, int]


class Producer:
    """One `send` at a time. After a `send` that fails or is cancelled its sequence numbers are unknown: discard it."""

    transactional_id: str | None = None

    def __init__(self, client: KafkaClient) -> None:
        self.sequences: defaultdict[Destination, int] = defaultdict(int)
        self.quota = Quota(client, "the writes")
        self._client = client
        self._pool = client.new_pool()
        self.id = self._epoch = -1

    async def __aenter__(self) -> Self:
        async def attempt() -> None:
            response = await self._client.ask_any(InitProducerIdRequest_v0(None, 0))
            check(response.error_code, "Write on any topic (before Kafka 2.8, IdempotentWrite on the cluster)")
            self.id, self._epoch = response.producer_id, response.producer_epoch

        await self._client.retry(attempt)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()

    async def send(self, *builders: BatchBuilder) -> None:
        """Write what the builders hold, and empty them once all of it is acknowledged."""
        queues: defaultdict[Destination, deque[Batch]] = defaultdict(deque)
        for batch in (batch for builder in builders for batch in builder.batches()):
            destination = batch.topic, batch.partition
            sequence = self.sequences[destination]
            batch.seal(self.id, self._epoch, sequence, transactional=self.transactional_id is not None)
            self.sequences[destination] = (sequence + batch.records) % SEQUENCE_MODULUS
            queues[destination].append(batch)
        await self._add_partitions(queues)
        while queues:
            await self._client.retry(lambda: self._send_oldest(queues))
        for builder in builders:
            builder.clear()

    async def _add_partitions(self, destinations: Iterable[Destination]) -> None:
        """A transaction names its partitions before it writes to them."""

    async def _send_oldest(self, queues: dict[Destination, deque[Batch]]) -> None:
        """Send each partition's oldest batch. With one in flight for a partition, a retry can't change the order."""
        await self.quota.wait()
        oldest: defaultdict[int, list[Batch]] = defaultdict(list)
        sizes: defaultdict[int, int] = defaultdict(int)
        for destination, queue in queues.items():
            leader = self._client.leader(*destination)
            if sizes[leader] < _REQUEST_BYTES:
                oldest[leader].append(queue[0])
                sizes[leader] += len(queue[0].data)
        await all_of(*(self._send_to(leader, batches, queues) for leader, batches in oldest.items()))

    async def _send_to(self, leader: int, batches: list[Batch], queues: dict[Destination, deque[Batch]]) -> None:
        address = self._client.address(leader, f"the leader of {batches[0].topic}, partition {batches[0].partition}")
        answer = await self._pool.exchange(address, _PRODUCE, self._request(batches))
        response, failure = ProduceResponse_v7.decode(answer.tobytes()), None
        self.quota.throttle(response.throttle_time_ms)
        for topic, partitions in response.topics:
            for partition, code, *_ in partitions:
                try:
                    check(0 if code == DUPLICATE_SEQUENCE else code, f"Write on topic {topic}")
                except Unavailable as error:
                    failure = error
                    continue
                queues[topic, partition].popleft()
                if not queues[topic, partition]:
                    del queues[topic, partition]
        if failure:
            raise failure

    def _request(self, batches: list[Batch]) -> list[Part]:
        """The request in parts, since aiokafka's encoder would copy each batch several times."""
        by_topic = defaultdict(list)
        for batch in batches:
            by_topic[batch.topic].append(batch)
        opening = struct.pack(">hii", _ALL_REPLICAS, _REPLICATION_TIMEOUT_MS, len(by_topic))
        parts: list[Part] = [_TEXT.encode(self.transactional_id), opening]
        for topic, its_batches in by_topic.items():
            parts.append(_TEXT.encode(topic) + struct.pack(">i", len(its_batches)))
            for batch in its_batches:
                parts += struct.pack(">ii", batch.partition, len(batch.data)), batch.data
        return parts
