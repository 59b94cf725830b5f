"""Limits, odd topics and odd offsets."""

import asyncio
import time
from collections import Counter

import msgpack
import psutil
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from stream_cluster import Config
from stream_cluster.errors import StreamClusterError
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer import offsets
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.producer.idempotent import Producer
from stream_cluster.limits import MIB
from tests.support.kafka.batches import build_batch
from tests.support.workers import blobs, events

LARGE = {"message_max_bytes": 1_000_000_000, "queue_buffering_max_kbytes": 2_000_000}


def padded(id_, size):
    return msgpack.packb({"id": id_, "features": [0.0, 0.0], "padding": bytes(size)})


def causes(deployment):
    letters = deployment.kafka.read(deployment.dead_letter_topic)
    return [dict(letter.headers())["__connect.errors.exception.message"].decode() for letter in letters]


def alter(kafka, topic, key, value):
    entry = ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    kafka.admin.incremental_alter_configs([resource])[resource].result()
    while kafka.admin.describe_configs([resource])[resource].result()[key].value != str(value):
        time.sleep(0.05)


async def test_sequence_numbers_wrap_at_two_to_the_31_and_a_repeated_batch_is_written_once(deployment):
    deployment.kafka.create(deployment.topic)
    await asyncio.to_thread(deployment.send, [b"earlier"])
    with KafkaClient(Config.load(deployment.config_path).kafka) as cluster:
        builder = BatchBuilder(await topics.describe(cluster, deployment.topic))
        async with Producer(cluster) as producer:
            for first, values in ((2**31 - 3, b"ab"), (None, b"cd"), (2**31 - 1, b"cd"), (None, b"e")):
                if first:
                    producer.sequences[deployment.topic, 0] = first
                builder.add_values([bytes([value]) for value in values], 0)
                await producer.send(builder)
    assert b"".join(record.value() for record in deployment.kafka.read(deployment.topic)) == b"earlierabcde"


def test_events_at_the_brokers_limit_are_labelled_or_kept_whole(deployment):
    deployment.kafka.create(deployment.topic, max_message_bytes=2 * MIB)
    room = 2 * MIB - (len(build_batch([(None, bytes(MIB * 3 // 2), [], 0)])) - MIB * 3 // 2)
    good, bad = padded("large", room - len(padded("large", MIB)) + MIB), b"\xc1" * room
    assert len(build_batch([(None, good, [], 0)])) == 2 * MIB
    deployment.send([*events(blobs(90)[0]), good, bad], **LARGE)
    deployment.start("output.include_event=true")
    deployment.until_caught_up()
    assert deployment.labels()[-1]["event"] == msgpack.unpackb(good)
    assert [letter.value() for letter in deployment.kafka.read(deployment.dead_letter_topic)] == [bad]


def test_what_can_never_be_written_is_a_dead_letter_cut_short_if_need_be(deployment):
    kafka = deployment.kafka
    kafka.create(deployment.topic)
    kafka.create(deployment.labels_topic, max_message_bytes=2000)
    kafka.create(deployment.dead_letter_topic, max_message_bytes=5000)
    deployment.send([padded("a", 3000), padded("b", 9000), *events(blobs(90)[0])])
    deployment.start("output.include_event=true")
    deployment.until_caught_up()
    assert [label["id"] for label in deployment.labels()] == list(range(90))
    whole, cut = kafka.read(deployment.dead_letter_topic)
    assert whole.value() == padded("a", 3000) and "__stream-cluster.cut-short" not in dict(whole.headers())
    assert padded("b", 9000).startswith(cut.value()) and "__stream-cluster.cut-short" in dict(cut.headers())
    assert all("max.message.bytes" in cause for cause in causes(deployment))


def test_a_batch_rejected_after_the_topic_changed_is_written_again_in_smaller_ones(deployment):
    deployment.kafka.create(deployment.topic)
    deployment.send(events(blobs(90)[0]))
    worker = deployment.start()
    deployment.until_caught_up()
    alter(deployment.kafka, deployment.labels_topic, "max.message.bytes", 1500)
    deployment.send(events(blobs(3000)[0], 90))
    deployment.until_caught_up()
    assert [label["id"] for label in deployment.labels()] == list(range(3090))
    assert worker.logged("going on from the committed offsets")


def test_records_that_the_labels_topic_would_reject_become_dead_letters(deployment):
    kafka, now_ms = deployment.kafka, int(time.time() * 1000)
    kafka.create(deployment.topic)
    kafka.create(deployment.labels_topic, cleanup_policy="compact", message_timestamp_before_max_ms=3_600_000)
    producer = kafka.producer()
    for id_, value in enumerate(events(blobs(90)[0])):
        key, age_ms = None if id_ == 5 else b"%d" % id_, 7_200_000 * (id_ == 9)
        producer.produce(deployment.topic, value, key, timestamp=now_ms - age_ms)
    producer.flush()
    deployment.start("output.timestamp=event")
    deployment.until_caught_up()
    assert {label["id"] for label in deployment.labels()} == set(range(90)) - {5, 9}
    assert ["no key" in cause for cause in causes(deployment)] == [True, False]


def test_a_batch_that_expands_past_the_limit_is_refused_in_bounded_memory(deployment):
    deployment.kafka.create(deployment.topic)
    deployment.send(events(blobs(90)[0]))
    deployment.send([padded("bomb", 200 * MIB)], compression_type="zstd", **LARGE)
    deployment.send(events(blobs(10)[0], 90))
    worker = deployment.start()
    deployment.until_caught_up()
    assert [label["id"] for label in deployment.labels()] == list(range(100))
    assert causes(deployment) == ["its batch expands past the limit of 64 MiB"]
    assert psutil.Process(worker.process.pid).memory_info().rss < 400 * MIB


def test_latest_is_pinned_across_a_restart_and_expired_offsets_are_counted(deployment):
    kafka = deployment.kafka
    kafka.create(deployment.topic)
    deployment.configure(input__start="latest")
    deployment.send(events(blobs(50)[0], -50))
    worker = deployment.start()
    deployment.until(lambda: worker.logged("waiting for 30 events"))
    assert worker.stop() == 0
    deployment.send(events(blobs(100)[0]))
    for deletion in kafka.admin.delete_records([TopicPartition(deployment.topic, 0, 60)]).values():
        deletion.result()
    worker = deployment.start()
    deployment.until_caught_up()
    assert [label["id"] for label in deployment.labels()] == list(range(10, 100))
    assert worker.metric("skipped_events_total") == 10 and worker.logged("10 events expired")

    assert worker.stop() == 0
    deployment.send(events(blobs(50)[0]))
    for deletion in kafka.admin.delete_records([TopicPartition(deployment.topic, 0, 200)]).values():
        deletion.result()
    worker = deployment.start()
    deployment.until_caught_up()  # With nothing left to label, the gap is committed all the same.
    assert worker.metric("skipped_events_total") == 50


def test_a_compacted_input_is_read_across_its_gaps(deployment):
    kafka = deployment.kafka
    kafka.create(deployment.topic, cleanup_policy="compact", min_cleanable_dirty_ratio=0.01, segment_ms=100)
    producer = kafka.producer()
    for id_, value in enumerate(events(blobs(600)[0])):
        producer.produce(deployment.topic, value, b"%d" % (id_ if id_ % 7 == 0 else id_ % 50))
    producer.flush()
    time.sleep(0.2)
    producer.produce(deployment.topic, None, b"rolls the segment")
    producer.flush()
    deployment.until(lambda: len(kafka.read(deployment.topic)) < 600)
    deployment.start()
    deployment.until_caught_up()
    kept = [record.offset() for record in kafka.read(deployment.topic) if record.value()]
    assert [label["offset"] for label in deployment.labels()] == kept


def test_retry_labels_each_dead_letter_once_when_it_decodes(deployment):
    kafka = deployment.kafka
    kafka.create(deployment.topic)
    deployment.send(events(blobs(90)[0]))
    producer = kafka.producer()
    producer.produce(deployment.topic, msgpack.packb({"id": "gap", "features": [5.0, None]}), b"k", headers={"h": b"v"})
    producer.produce(deployment.topic, msgpack.packb({"id": "moved", "data": {"features": [5.0, 5.0]}}))
    producer.produce(deployment.topic, b"\xc1")
    producer.flush()
    deployment.start()
    deployment.until_caught_up()
    assert sum(cause["count"] for cause in deployment.ask("dead-letters", "list")) == 3

    def retry(*overrides):
        result = deployment.ask("dead-letters", "retry", *(f"--set={each}" for each in overrides))
        return result["labelled"], result["remaining"]

    assert retry("input.root=data", "output.delivery=exactly-once") == (1, 2)
    assert retry("input.missing=mean") == (1, 1)
    assert retry("input.missing=mean") == (0, 1)
    assert Counter(label["offset"] for label in deployment.labels()) == Counter(range(92))
    last = kafka.read(deployment.labels_topic)[-1]
    assert (last.key(), last.headers(), kafka.size(deployment.dead_letter_topic)) == (b"k", [("h", b"v")], 3)
    assert "malformed" in deployment.run("dead-letters", "list").stdout


def test_a_flood_of_bad_events_is_logged_in_a_few_lines(deployment):
    deployment.kafka.create(deployment.topic)
    deployment.send(value for good in events(blobs(20_000)[0]) for value in (good, good[:-1]))
    worker = deployment.start()
    deployment.until_caught_up()
    assert worker.metric("dead_letters_total") == worker.metric("events_total") == 20_000
    assert len(worker.logged("dead letter")) <= 2


async def test_offsets_that_a_transaction_holds_for_too_long_are_an_error(deployment, monkeypatch):
    monkeypatch.setattr(offsets, "_MOST_UNSTABLE_ANSWERS", 3)
    kafka, group, topic = deployment.kafka, deployment.group, deployment.topic
    kafka.create(topic)
    holder, member = kafka.producer(transactional_id=topic), kafka.consumer(group_id=group)
    holder.init_transactions()
    holder.begin_transaction()
    holder.send_offsets_to_transaction([TopicPartition(topic, 0, 7)], member.consumer_group_metadata())
    member.close()
    with KafkaClient(Config.load(deployment.config_path).kafka, patience_s=None) as cluster:
        with pytest.raises(StreamClusterError, match="find-hanging"):
            await offsets.committed(cluster, group, topic, [0], stable=True)
        holder.commit_transaction()
        monkeypatch.undo()
        assert (await offsets.committed(cluster, group, topic, [0], stable=True))[0].offset == 7
