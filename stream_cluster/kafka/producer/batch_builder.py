"""Builds the record batches that are bound for one topic."""

import struct
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from fastcrc import crc32
from numpy.typing import NDArray

from stream_cluster.errors import UsageError
from stream_cluster.kafka.admin.topics import Topic
from stream_cluster.kafka.records import batch_kernels as layout
from stream_cluster.kafka.records.columns import NO_HEADERS, Column
from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.memory import Integers
from stream_cluster.limits import MIB

_HEADER = struct.Struct(">qiibIhiqqqhii")
_WRITE_TIME = np.empty(0, np.int64)
# A topic with a compression.type of its own grows a batch that does not compress, and then checks its size again.
_RECOMPRESSION_MARGIN = 0.98


class Batch(NamedTuple):
    topic: str
    partition: int
    records: int
    first_time: int
    max_time: int
    data: memoryview

    def seal(self, producer_id: int, epoch: int, sequence: int, *, transactional: bool) -> None:
        """Write the header and the checksum."""
        attributes = layout.TRANSACTIONAL_BIT if transactional else 0
        opening = (0, len(self.data) - layout.LENGTH_END, -1, 2, 0, attributes, self.records - 1)
        closing = (self.first_time, self.max_time, producer_id, epoch, sequence, self.records)
        _HEADER.pack_into(self.data, 0, *opening, *closing)
        struct.pack_into(">I", self.data, layout.AT_CHECKSUM, crc32.iscsi(self.data[layout.AT_ATTRIBUTES :]))


class BatchBuilder:
    """Records keep their order within a partition, in batches that fit the topic's size limit."""

    def __init__(self, topic: Topic) -> None:
        self.topic = topic
        recompresses = topic.settings.get("compression.type", "producer") not in ("producer", "uncompressed")
        self.max_bytes = int(topic.max_batch_bytes * (_RECOMPRESSION_MARGIN if recompresses else 1))
        self._buffer = Buffer()
        self._built = np.empty((16, layout.BUILT_COLUMNS), np.int64)
        self._count = 0

    @property
    def size(self) -> int:
        return int(self._built[self._count - 1, layout.TAIL]) if self._count else 0

    @property
    def room_for_one(self) -> int:
        """A record's key, value and headers are sure to fit if together they are no larger than this."""
        return self.max_bytes - layout.HEADER_BYTES - layout.MAX_FRAMING_BYTES

    def too_small(self) -> UsageError:
        return UsageError(
            f"max.message.bytes of the topic {self.topic.name} is too small ({self.topic.max_batch_bytes:,})"
        )

    def clear(self) -> None:
        self._count = 0

    def add(
        self,
        keys: Column,
        values: Column,
        headers: Column,
        sources: Integers,
        wanted: NDArray[np.bool_],
        timestamps: Integers | None = None,
    ) -> list[int]:
        """Add the wanted records, each to partition `source mod n`. Return those that are too large ever to fit."""
        times = (_WRITE_TIME if timestamps is None else timestamps, time.time_ns() // 1_000_000)
        limits = (self.topic.partitions, min(self.max_bytes, MIB), self.max_bytes)
        row, too_large = 0, []
        while row < len(wanted):
            state = (self._buffer.array, self._built, self._count, row)
            self._count, row, size = layout.append_records(
                *state, wanted, *keys, *values, *headers, sources, *times, *limits
            )
            if size > self.max_bytes:
                too_large.append(row)
                row += 1
            elif size and self._count == len(self._built):
                self._built = np.concatenate([self._built, self._built])
            elif size:
                self._buffer.grow(self.size + size + layout.SPARE_BYTES, keep=self.size)
        return too_large

    def add_values(self, values: Sequence[bytes | None], partition: int, key: bytes | None = None) -> list[int]:
        """Add records that have no headers, and all the same key."""
        n = len(values)
        keys, headers = Column.repeated(key, n), Column.repeated(NO_HEADERS, n)
        return self.add(keys, Column.of(values), headers, np.full(n, partition, np.int64), np.ones(n, np.bool_))

    def batches(self) -> list[Batch]:
        view, name = self._buffer.array.data, self.topic.name
        return [
            Batch(name, target, records, first_time, max_time, view[head:tail])
            for head, tail, records, target, first_time, max_time in self._built[: self._count].tolist()
        ]
