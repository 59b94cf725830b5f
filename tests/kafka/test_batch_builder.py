import numpy as np
import pytest

from stream_cluster.kafka.admin.topics import Topic
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.records.columns import Column, pack_headers
from tests.support.kafka.batches import build_batch, random_records, read_with_aiokafka


def builder_of(partitions=1, limit=1 << 20):
    return BatchBuilder(Topic("labels", partitions, {"max.message.bytes": str(limit)}))


def add(builder, records, sources, wanted):
    keys, values, headers, times = zip(*records, strict=True)
    packed = [pack_headers([(name.encode(), value) for name, value in each]) for each in headers]
    return builder.add(*map(Column.of, (keys, values, packed)), np.array(sources), np.array(wanted), np.array(times))


def sealed(builder):
    for batch in builder.batches():
        batch.seal(-1, 0, 0, transactional=False)
        yield batch


@pytest.mark.parametrize("seed", range(30))
def test_aiokafka_reads_back_each_record_that_fits_in_order(seed):
    rng = np.random.default_rng(seed)
    limit = int(rng.choice([300, 9000, 1 << 20]))
    builder, expected = builder_of(3, limit), {0: [], 1: [], 2: []}
    for _ in range(3):
        records = random_records(rng, 150)
        sources, wanted = np.sort(rng.integers(7, size=150)), rng.random(150) < 0.9
        fits = [len(build_batch([record])) <= limit for record in records]
        assert add(builder, records, sources, wanted) == np.flatnonzero(wanted & ~np.array(fits)).tolist()
        for row in np.flatnonzero(wanted & fits):
            key, value, headers, time = records[row]
            expected[sources[row] % 3].append((key, value, [(name.encode(), text) for name, text in headers], time))
    written = {0: [], 1: [], 2: []}
    for batch in sealed(builder):
        read = read_with_aiokafka(batch.data)
        assert len(batch.data) <= limit
        assert [record[0] for record in read] == list(range(batch.records))
        written[batch.partition] += [record[1:] for record in read]
    assert written == expected


def test_writes_the_very_bytes_that_aiokafka_does():
    records, builder = random_records(np.random.default_rng(1), 200), builder_of()
    add(builder, records, [0] * 200, [True] * 200)
    assert [bytes(batch.data) for batch in sealed(builder)] == [build_batch(records)]


def test_a_record_at_the_limit_fits_and_one_byte_more_does_not():
    limit = len(build_batch([(None, bytes(1000), [], 0)]))
    assert builder_of(limit=limit).add_values([bytes(1000), bytes(1001)], 0) == [1]
