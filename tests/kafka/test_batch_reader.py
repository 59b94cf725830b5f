import os
import struct
import zlib
from itertools import takewhile

import cramjam
import numpy as np
import pytest
from aiokafka.record import default_records
from aiokafka.record.util import decode_varint_py

from stream_cluster.kafka.records.batch_reader import BatchReader, CorruptBatch, OldFormat
from stream_cluster.limits import MAX_EXPANDED_BATCH_BYTES
from tests.support.kafka.batches import (
    build_batch,
    fetch_of,
    random_records,
    read_with_aiokafka,
    read_with_ours,
    with_checksum,
)

APPEND_TIME, CONTROL = 0x08, 0x20


def plain(*values):
    return [(None, value, [], 1000) for value in values]


def marker(offset, producer):
    return build_batch([(b"\0\0\0\0", b"", [], 1000)], offset, producer=producer, more_attributes=CONTROL)


def values_of(records):
    return [value for _, _, value, _, _ in records]


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_aiokafka_in_every_compression_across_gaps_and_append_times(seed):
    rng, data, base = np.random.default_rng(seed), b"", 2**33
    for _ in range(rng.integers(1, 6)):
        deltas = np.cumsum(rng.integers(1, 40, rng.integers(1, 30))).tolist()
        codec, attributes = int(rng.integers(5)) * (seed % 2), int(rng.choice([0, 0, APPEND_TIME]))
        data += build_batch(
            random_records(rng, len(deltas)), base, codec=codec, deltas=deltas, more_attributes=attributes
        )
        base += deltas[-1] + 1
    assert read_with_ours(data) == read_with_aiokafka(data)
    assert fetch_of(data).next_offsets == {3: base}


def test_a_block_says_whether_any_of_its_records_has_headers():
    batch = build_batch([*plain(b"a", b"b", b"c"), (None, b"d", [("", None)], 1000), *plain(b"e")])
    assert [block.may_have_headers for block in BatchReader(2).blocks(fetch_of(batch))] == [False, True, False]


def test_skips_what_comes_before_the_offset_asked_for():
    assert values_of(read_with_ours(build_batch(plain(b"a", b"b", b"c"), 10), wanted=11)) == [b"b", b"c"]


def test_leaves_a_batch_that_was_cut_short_for_the_next_fetch():
    first, second = build_batch(plain(b"a")), build_batch(plain(b"b", b"c"), 1)
    for cut in range(len(second)):
        assert values_of(read_with_ours(first + second[:cut])) == [b"a"]
        assert fetch_of(first + second[:cut]).next_offsets == {3: 1}
        assert fetch_of(second[:cut], wanted=1).next_offsets == {}


def test_drops_aborted_transactions_and_keeps_the_same_producers_next_one():
    data = b"".join(
        [
            build_batch(plain(b"committed"), 0, producer=7),
            marker(1, 7),
            build_batch(plain(b"aborted"), 2, producer=7),
            build_batch(plain(b"other"), 3, producer=8),
            build_batch(plain(b"aborted"), 4, producer=7),
            marker(5, 7),
            build_batch(plain(b"again"), 6, producer=7),
        ]
    )
    assert values_of(read_with_ours(data, aborted=[(7, 2)])) == [b"committed", b"other", b"again"]


def test_moves_past_batches_that_compaction_emptied():
    header = bytearray(marker(5, 7)[:61])
    struct.pack_into(">i", header, 8, 49)
    struct.pack_into(">i", header, 57, 0)
    assert read_with_ours(with_checksum(bytes(header)), wanted=5) == []
    assert fetch_of(with_checksum(bytes(header)), wanted=5).next_offsets == {3: 6}


def test_reads_snappy_without_javas_framing():
    batch = build_batch(plain(b"a" * 100))
    body = bytes(cramjam.snappy.compress_raw(batch[61:]))
    header = bytearray(batch[:61])
    struct.pack_into(">i", header, 8, 49 + len(body))
    header[22] = 2
    assert values_of(read_with_ours(with_checksum(bytes(header) + body))) == [b"a" * 100]


def test_names_the_place_of_a_wrong_checksum():
    data = build_batch(plain(b"a")) + build_batch(plain(b"b"), 41)[:-2] + b"X\0"
    with pytest.raises(CorruptBatch, match="events, partition 3, at offset 41: its checksum is wrong"):
        read_with_ours(data)


@pytest.mark.parametrize("block_records", [1, 2, 5, 100])
@pytest.mark.parametrize("wanted", [0, 7])
@pytest.mark.parametrize("damage", [(-2, 0x01), (22, CONTROL), (22, 0x01), (60, 0x01)])
def test_hands_out_nothing_from_a_damaged_batch_on(block_records, wanted, damage):
    sizes = [8, 1, 1, 4, 2, 9, 1]
    for damaged in range(len(sizes)):
        batches = [bytearray(build_batch(plain(*[b"v"] * size), sum(sizes[:at]))) for at, size in enumerate(sizes)]
        batches[damaged][damage[0]] ^= damage[1]
        first, offsets = sum(sizes[:damaged]), []
        with pytest.raises(CorruptBatch, match=f"at offset {first}: its checksum is wrong"):
            for block in BatchReader(block_records).blocks(fetch_of(b"".join(batches), wanted)):
                offsets += block.offsets.tolist()
        assert offsets == list(range(wanted, first))[: len(offsets)]


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_refuses_each_record_of_a_batch_that_expands_too_far_and_goes_on(codec):
    bomb = build_batch(plain(b"x", bytes(MAX_EXPANDED_BATCH_BYTES)), 1, codec=codec)
    fetched = fetch_of(build_batch(plain(b"a")) + bomb + build_batch(plain(b"b"), 3))
    blocks = [(block.offsets.tolist(), block.values.items(), block.refusal) for block in BatchReader().blocks(fetched)]
    assert blocks == [
        ([0], [b"a"], None),
        ([1, 2], [b"", b""], "its batch expands past the limit of 64 MiB"),
        ([3], [b"b"], None),
    ]


def test_progress_within_a_fetch_covers_only_what_was_handed_out():
    first, second = build_batch(plain(b"a"), 5), build_batch(plain(b"b", b"c", b"d"), 20)
    fetched = fetch_of(first + second)
    fetched = type(fetched)("events", fetched.data)
    fetched.add(9, 5, 0, len(first))
    fetched.add(2, 20, len(first), len(first + second))
    assert [fetched.progress_through(block) for block in BatchReader(2).blocks(fetched)] == [
        {9: 6, 2: 21},
        {9: 6, 2: 23},
    ]


class Reference(default_records._DefaultRecordBatchPy):
    """aiokafka's reader, without its compiled varint, which checks no bounds."""

    def _maybe_uncompress(self):
        if not self._decompressed and self.compression_type == self.CODEC_GZIP:
            zlib.decompress(self._buffer[self._pos :], 31)  # Python's gzip skips checks that RFC 1952 demands.
        super()._maybe_uncompress()

    def _read_msg(self):
        if self._buffer[decode_varint_py(self._buffer, self._pos)[1]] & 0x80:
            raise ValueError("aiokafka would take the attributes, a single byte in Kafka's format, for a varint")
        return super()._read_msg(decode_varint_py)


@pytest.mark.fuzz
@pytest.mark.timeout(0)
def test_mutated_batches_are_refused_or_read_as_aiokafka_reads_them():
    rng, reader, compared = np.random.default_rng(0), BatchReader(16), 0
    small = [
        [record for record in random_records(rng, 6) if len(repr(record)) < 600] or plain(b"a") for _ in range(200)
    ]
    seeds = [build_batch(records, codec=index % 25 if index % 25 < 5 else 0) for index, records in enumerate(small)]
    count = int(os.environ.get("STREAM_CLUSTER_FUZZ", 20_000))
    for start in range(0, count, 10_000):
        for draw, *changes in rng.integers(2**31, size=(min(10_000, count - start), 4)).tolist():
            batch = bytearray(seeds[draw % len(seeds)])
            for change in changes[: 1 + draw // 256 % 3]:
                batch[8 + change // 256 % (len(batch) - 8)] = change % 256
            data = with_checksum(bytes(batch))  # So that the damage gets past the checksum, to the kernel.
            try:
                # A refused batch has a stand-in for each offset that it claims, which may be billions.
                blocks = takewhile(lambda block: not block.refusal, reader.blocks(fetch_of(data, wanted=-(2**62))))
                ours = [
                    record
                    for block in blocks
                    for record in zip(block.offsets.tolist(), block.keys.items(), block.values.items(), strict=True)
                ]
            except (CorruptBatch, OldFormat):
                ours = None
            try:
                reference = Reference(data)
                theirs = [(record.offset, record.key, record.value) for record in reference]
            except Exception:
                continue
            if struct.unpack_from(">ixxxxb", data, 8) == (len(data) - 12, 2) and not reference.is_control_batch:
                assert ours == theirs, data.hex()
                compared += 1
    assert compared > count // 10


def test_progress_carries_the_leader_epoch_of_the_last_record_handled():
    batches = [bytearray(build_batch(plain(b"a", b"b"), base)) for base in (0, 2)]
    for batch, epoch in zip(batches, (4, 9), strict=True):
        batch[12:16] = epoch.to_bytes(4)
    fetched = fetch_of(b"".join(batches))
    progress = [fetched.progress_through(block)[3] for block in BatchReader(1).blocks(fetched)]
    assert [(each, each.epoch) for each in progress] == [(1, 4), (2, 4), (3, 9), (4, 9)]
    assert fetched.next_offsets[3].epoch == 9
