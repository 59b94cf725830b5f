"""From the bytes of a fetch to blocks of committed records."""

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from fastcrc import crc32

from stream_cluster.errors import StreamClusterError
from stream_cluster.kafka.records import batch_kernels as layout
from stream_cluster.kafka.records import compression
from stream_cluster.kafka.records.columns import NO_HEADERS, Column, Records
from stream_cluster.kafka.records.offset import Offset
from stream_cluster.kernels.memory import Bytes, Integers
from stream_cluster.limits import MAX_EXPANDED_BATCH_BYTES, MIB

BLOCK_RECORDS = 4096
_EXPAND_AT_ONCE_BYTES = MIB
_EPOCH = struct.Struct(">i")  # It follows the length in a batch's header.
_NO_BATCHES = np.empty((0, layout.FETCHED_COLUMNS), np.int64)


class CorruptBatch(StreamClusterError):
    def __init__(self, topic: str, partition: int, offset: int, why: str) -> None:
        super().__init__(f"can't read {topic}, partition {partition}, at offset {offset}: {why}")


class OldFormat(StreamClusterError):
    """Unlike a corrupt batch, it would be the same at every attempt."""

    def __init__(self, topic: str, partition: int, offset: int) -> None:
        super().__init__(
            f"can't read {topic}, partition {partition}, at offset {offset}: its message format is older than Kafka "
            "0.11. Raise the topic's message.format.version and delete the old records, or copy them to a new topic"
        )


@dataclass(slots=True)
class Fetched:
    """The committed batches of one fetch, partition after partition, and where each partition goes on from."""

    topic: str
    data: Bytes
    next_offsets: dict[int, int] = field(default_factory=dict)
    has_cut_first_batch: bool = False  # Some partition's share of the fetch was too small for even one batch.
    _tables: dict[int, Integers] = field(default_factory=dict)

    def add(self, partition: int, wanted: int, start: int, end: int, aborted: Sequence[tuple[int, int]] = ()) -> None:
        """Take in `data[start:end]`, fetched from offset `wanted`. `aborted` holds (producer, first offset) pairs."""
        if not 0 <= start <= end <= len(self.data):
            raise CorruptBatch(self.topic, partition, wanted, "the response is cut short")
        part = self.data, start, end, partition, int(wanted)  # Numba is slow to find the type of an `Offset`.
        found = layout.find_batches(*part, _NO_BATCHES)
        if found == layout.OLD_FORMAT:
            raise OldFormat(self.topic, partition, wanted)
        if found < 0:
            raise CorruptBatch(self.topic, partition, wanted, "a batch is malformed")
        self.has_cut_first_batch |= not found
        if found:
            table = np.empty((found, layout.FETCHED_COLUMNS), np.int64)
            layout.find_batches(*part, table)
            self.next_offsets[partition] = max(wanted, self._after(table.item(-1, layout.LAST), table, -1))
            self._tables[partition] = _without_aborted(table, aborted) if aborted else table

    def _after(self, offset: int, table: Integers, row: int) -> Offset:
        """The offset after one in the batch `table[row]`, with that batch's leader epoch."""
        header = table.item(row, layout.BODY) - layout.HEADER_BYTES
        return Offset(offset + 1, _EPOCH.unpack_from(self.data.data, header + layout.LENGTH_END)[0])

    def data_batches(self) -> Integers:
        """Their checksums are for the caller to `verify`."""
        batches = np.concatenate([_NO_BATCHES, *self._tables.values()])
        is_control = batches[:, layout.ATTRIBUTES] & layout.CONTROL_BIT != 0
        if not is_control.any():
            return batches
        self.verify(batches[is_control])  # Or a flipped bit could make events pass for a marker.
        data_batches: Integers = batches[~is_control]
        return data_batches

    def verify(self, batches: Integers) -> None:
        view, checksum, covered = self.data.data, crc32.iscsi, layout.HEADER_BYTES - layout.AT_ATTRIBUTES
        bounds = zip(batches[:, layout.BODY].tolist(), batches[:, layout.BODY_END].tolist(), strict=True)
        actual = [checksum(view[body - covered : end]) for body, end in bounds]
        if actual != batches[:, layout.CHECKSUM].tolist():
            raise _corrupt(self.topic, batches[batches[:, layout.CHECKSUM] != actual][0], "its checksum is wrong")

    def progress_through(self, records: Records) -> dict[int, int]:
        """Where each partition goes on from, if the fetch is handled only up to and including this block."""
        order, last = list(self.next_offsets), int(records.partitions[-1])
        finished = {partition: self.next_offsets[partition] for partition in order[: order.index(last)]}
        offset, table = int(records.offsets[-1]), self._tables[last]
        return finished | {last: self._after(offset, table, int(np.searchsorted(table[:, layout.LAST], offset)))}


def _corrupt(topic: str, batch: Integers, why: str) -> CorruptBatch:
    return CorruptBatch(topic, batch[layout.PARTITION], batch[layout.BASE], why)


def _without_aborted(table: Integers, aborted: Sequence[tuple[int, int]]) -> Integers:
    upcoming, aborting, keep = sorted(aborted, key=lambda entry: -entry[1]), set(), []
    for last, attributes, producer in table[:, [layout.LAST, layout.ATTRIBUTES, layout.PRODUCER]].tolist():
        while upcoming and upcoming[-1][1] <= last:
            aborting.add(upcoming.pop()[0])
        keep.append(not (attributes & layout.TRANSACTIONAL_BIT and producer in aborting))
        if attributes & layout.CONTROL_BIT:
            aborting.discard(producer)
    return table[keep]


class BatchReader:
    """Splits fetches into blocks of at most `block_records`, in memory that does not grow with what they hold."""

    def __init__(self, block_records: int = BLOCK_RECORDS, max_batch_bytes: int = MAX_EXPANDED_BATCH_BYTES) -> None:
        self._max_batch_bytes = max_batch_bytes
        self._spans = np.empty((3, block_records, 2), np.int64)
        self._numbers = np.empty((3, block_records), np.int64)
        self._expanded: Bytes | None = None

    def blocks(self, fetched: Fetched) -> Iterator[Records]:
        """A corrupt batch raises before any of its records is handed out, though earlier blocks may have been."""
        batches = fetched.data_batches()
        if (batches[:, layout.ATTRIBUTES] & layout.COMPRESSION_BITS).any():
            fetched.verify(batches)
            return self._expand(fetched, batches)
        return self._split(fetched.topic, fetched.data, batches, fetched.verify)

    def _split(
        self, topic: str, data: Bytes, batches: Integers, verify: Callable[[Integers], None] | None = None
    ) -> Iterator[Records]:
        """Each block's batches are verified just before it, which leaves them in the cache for their parser."""
        (keys, values, headers), (partitions, offsets, timestamps) = self._spans, self._numbers
        totals, batch, end = batches[:, layout.COUNT].cumsum(), 0, 0
        while batch < len(batches):
            # From the end of this batch, as a block may start anywhere in it.
            verified, end = end, int(totals.searchsorted(totals.item(batch) + len(offsets))) + 1
            if verify:
                verify(batches[verified:end])
            n, batch, has_headers = layout.split_records(
                data, batches[:end], batch, keys, values, headers, partitions, offsets, timestamps
            )
            if n == layout.MALFORMED:
                raise _corrupt(topic, batches[batch], "a record is malformed")
            if n:
                columns = Column(data, keys[:n]), Column(data, values[:n]), Column(data, headers[:n])
                yield Records(*columns, partitions[:n], offsets[:n], timestamps[:n], may_have_headers=has_headers)

    def _expand(self, fetched: Fetched, batches: Integers) -> Iterator[Records]:
        """Expand a few batches at a time into one buffer, whose pages exist only once they are written."""
        first = used = 0
        for index, (body, end, attributes) in enumerate(
            batches[:, [layout.BODY, layout.BODY_END, layout.ATTRIBUTES]].tolist()
        ):
            if self._expanded is None:
                self._expanded = np.empty(_EXPAND_AT_ONCE_BYTES + self._max_batch_bytes, np.uint8)
            room = self._expanded[used : used + self._max_batch_bytes]
            try:
                size = compression.expand(attributes & layout.COMPRESSION_BITS, fetched.data[body:end], room)
            except compression.Undecodable as error:
                raise _corrupt(fetched.topic, batches[index], f"it does not decompress: {error}") from None
            except compression.TooLarge:
                yield from self._split(fetched.topic, self._expanded, batches[first:index])
                yield from self._refuse(batches[index])
                self._expanded, first, used = None, index + 1, 0
                continue
            batches[index, layout.BODY], batches[index, layout.BODY_END] = used, used + size
            used += size
            if used >= _EXPAND_AT_ONCE_BYTES or index == len(batches) - 1:
                yield from self._split(fetched.topic, self._expanded, batches[first : index + 1])
                if used > 8 * _EXPAND_AT_ONCE_BYTES:
                    self._expanded = None  # Gives a rare giant's pages back.
                first, used = index + 1, 0

    def _refuse(self, batch: Integers) -> Iterator[Records]:
        """Stand-ins for the records of a batch that is too large to open, so that each is accounted for."""
        why = f"its batch expands past the limit of {self._max_batch_bytes // MIB} MiB"
        end, step = batch[layout.LAST] + 1, self._numbers.shape[1]
        for start in range(max(batch[layout.BASE], batch[layout.WANTED]), end, step):
            offsets = np.arange(start, min(start + step, end))
            columns = (Column.of([blank] * len(offsets)) for blank in (None, b"", NO_HEADERS))
            partitions, timestamps = (np.full_like(offsets, batch[key]) for key in (layout.PARTITION, layout.TIME))
            yield Records(next(columns), next(columns), next(columns), partitions, offsets, timestamps, why)
