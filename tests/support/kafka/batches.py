"""Record batches as aiokafka writes and reads them: the reference for ours."""

import struct

import numpy as np
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords
from fastcrc import crc32

from stream_cluster.kafka.records.batch_reader import BatchReader, Fetched
from stream_cluster.kafka.records.columns import unpack_headers


def random_records(rng, count):
    """(key, value, headers, timestamp) with nulls, empty strings, and lengths on both sides of a varint's steps."""

    def blob():
        size = rng.choice([-1, 0, 1, 8, 63, 64, 200, 8191, 8192], p=[0.15, 0.1, 0.2, 0.3, 0.1, 0.1, 0.04, 0.005, 0.005])
        return None if size < 0 else rng.bytes(size)

    def headers():
        return [(f"name-{index}é", blob()) for index in range(rng.choice([0, 0, 1, 3]))]

    return [(blob(), blob(), headers(), int(rng.choice([5, 10**12]) + rng.integers(10**4))) for _ in range(count)]


def with_checksum(batch: bytes) -> bytes:
    return batch[:17] + struct.pack(">I", crc32.iscsi(batch[21:])) + batch[21:]


def build_batch(records, base=0, *, codec=0, deltas=None, producer=-1, more_attributes=0) -> bytes:
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, batch_size=2**31 - 1)
    for delta, (key, value, headers, timestamp) in zip(deltas or range(len(records)), records, strict=True):
        builder.append(delta, timestamp, key, value, headers)
    batch = bytearray(builder.build())
    struct.pack_into(">q", batch, 0, base)
    batch[22] |= more_attributes
    return with_checksum(bytes(batch))


def read_with_aiokafka(data: bytes):
    """(offset, key, value, headers, timestamp) of each record outside a control batch."""
    found, batches = [], MemoryRecords(bytes(data))
    while batches.has_next():
        batch = batches.next_batch()
        assert batch.validate_crc()
        if not batch.is_control_batch:
            found += [(r.offset, r.key, r.value, [(n.encode(), v) for n, v in r.headers], r.timestamp) for r in batch]
    return found


def fetch_of(data: bytes, wanted=0, aborted=()) -> Fetched:
    fetched = Fetched("events", np.frombuffer(bytearray(data), np.uint8))
    fetched.add(3, wanted, 0, len(data), aborted)
    return fetched


def read_with_ours(data: bytes, wanted=0, aborted=(), block_records=7):
    found = []
    for block in BatchReader(block_records).blocks(fetch_of(data, wanted, aborted)):
        headers = map(unpack_headers, block.headers.items())
        columns = block.offsets.tolist(), block.keys.items(), block.values.items(), headers, block.timestamps.tolist()
        found += zip(*columns, strict=True)
    return found
