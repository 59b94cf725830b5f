"""Finds the events behind dead letters in the input topic."""

from bisect import bisect_right
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import aclosing

from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer.tail import read_from
from stream_cluster.kafka.records.batch_reader import BatchReader
from stream_cluster.kafka.records.columns import Records
from stream_cluster.limits import MAX_RETRIED_BATCH_BYTES

Position = tuple[int, int]  # A partition and an offset.
Key = tuple[int, bytes | None]  # A partition and a record's key.

_WORTH_A_SEEK = 10_000


class Originals:
    def __init__(self, client: KafkaClient, topic: str, block_records: int) -> None:
        self._client, self._topic = client, topic
        self._reader = BatchReader(block_records, MAX_RETRIED_BATCH_BYTES)

    async def at(self, positions: Collection[Position]) -> AsyncIterator[tuple[Records, list[int]]]:
        """Blocks, each with its rows that are at one of the positions, which must be within the topic."""
        for partition in sorted({partition for partition, _ in positions}):
            wanted, passed = sorted(offset for each, offset in positions if each == partition), 0
            while passed < len(wanted):
                blocks = read_from(self._client, self._topic, {partition: wanted[passed]}, reader=self._reader)
                async with aclosing(blocks):
                    async for records in blocks:
                        offsets = records.offsets.tolist()
                        yield records, [row for row, offset in enumerate(offsets) if (partition, offset) in positions]
                        passed = bisect_right(wanted, offsets[-1])
                        if passed == len(wanted) or wanted[passed] - offsets[-1] > _WORTH_A_SEEK:
                            break
                    else:
                        break

    async def latest(
        self, starts: dict[int, int], positions: Collection[Position] = (), keys: Collection[Key] = ()
    ) -> Mapping[Key, int]:
        """The last offset, from `starts` on, of these keys and of those at the positions. Moves `starts` to the end."""
        found: dict[Key, int] = {}
        async for records in read_from(self._client, self._topic, dict(starts), reader=self._reader):
            rows = zip(records.partitions.tolist(), records.offsets.tolist(), records.keys.items(), strict=True)
            for partition, offset, key in rows:
                if (partition, key) in found or (partition, key) in keys or (partition, offset) in positions:
                    found[partition, key] = offset
                starts[partition] = offset + 1
        return found
