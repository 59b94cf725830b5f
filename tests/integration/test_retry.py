"""Dead letters that can't be labelled from the letter alone."""

import msgpack
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import ConfigResource

from stream_cluster import fit
from stream_cluster.admin.dead_letters import list_dead_letters
from stream_cluster.admin.models import import_model
from stream_cluster.admin.originals import Originals
from stream_cluster.admin.retry import retry_dead_letters
from stream_cluster.kafka.errors import AccessDenied
from stream_cluster.worker.blueprints import provide_outputs
from tests.support.workers import blobs

GOOD, GAP = (msgpack.packb({"features": row}) for row in ([0.0, 0.0], [5.0, None]))
CORRECTED = ["input.missing=mean"]


@pytest.fixture
async def stream(deployment):
    deployment.kafka.create(deployment.topic)
    await deployment.call(import_model, fit(blobs(90)[0], k=3))
    return deployment


async def label(stream, *records, **producer_config):
    producer = stream.kafka.producer(**producer_config)
    for key, value in records:
        producer.produce(stream.topic, value, key, headers={"trace": b"1", "__TypeId__": b"Event"})
    producer.flush()
    async with stream.embed() as worker:
        await worker.until(stream.is_caught_up)


def retention_of(stream):
    resource = ConfigResource("topic", stream.dead_letter_topic)
    return stream.kafka.admin.describe_configs([resource])[resource].result()["retention.ms"].value


def table(stream):
    """The input offset behind each key's last label."""
    records = stream.kafka.read(stream.labels_topic)
    assert all(record.headers() == [("trace", b"1")] for record in records)
    return {record.key(): record.value() and msgpack.unpackb(record.value())["offset"] for record in records}


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
async def test_a_retry_into_a_compacted_topic_labels_only_a_keys_latest_event(stream, delivery):
    stream.kafka.create(stream.labels_topic, cleanup_policy="compact")
    stream.configure(output__delivery=delivery)
    keys = b"expired", b"deleted", b"changed", b"twice", b"twice"
    await label(stream, *((key, GAP) for key in keys), (b"deleted", None), (b"changed", GOOD))
    for deletion in stream.kafka.admin.delete_records([TopicPartition(stream.topic, 0, 1)]).values():
        deletion.result()
    labelled, causes = await stream.call(retry_dead_letters, overrides=CORRECTED)
    assert (labelled, [(cause.kind, cause.count) for cause in causes]) == (1, [("expired", 1)])
    assert table(stream) == {b"deleted": None, b"changed": 6, b"twice": 4}
    assert sum(cause.count for cause in await stream.call(list_dead_letters)) == 1


async def test_a_key_that_is_deleted_during_a_retry_stays_deleted(stream, monkeypatch):
    stream.kafka.create(stream.labels_topic, cleanup_policy="compact")
    await label(stream, (b"key", GAP))
    scan = Originals.latest

    async def scan_and_be_overtaken(*arguments):
        monkeypatch.undo()
        found = await scan(*arguments)
        await label(stream, (b"key", None))
        return found

    monkeypatch.setattr(Originals, "latest", scan_and_be_overtaken)
    await stream.call(retry_dead_letters, overrides=CORRECTED)
    assert table(stream) == {b"key": None}


async def test_the_events_of_a_batch_that_the_worker_would_not_open_are_labelled_from_the_input(stream):
    padded = msgpack.packb({"features": [0.0, 0.0], "padding": bytes(1 << 20)})
    one_batch = {"message_max_bytes": 10**9, "batch_size": 10**9, "linger_ms": 60_000, "compression_type": "zstd"}
    await label(stream, *((b"%d" % n, padded) for n in range(70)), **one_batch)
    assert stream.kafka.size(stream.dead_letter_topic) == 70
    assert [await stream.call(retry_dead_letters) for _ in range(2)] == [(70, []), (0, [])]
    assert table(stream) == {b"%d" % n: n for n in range(70)}
    assert retention_of(stream) == "-1"


@pytest.mark.parametrize(
    ("settings", "create_topics", "retention"),
    [({}, True, "-1"), ({"retention_ms": 604_800_000}, True, "604800000"), ({}, False, "604800000")],
    ids=["the broker's default", "the operator's choice", "topics are not the worker's"],
)
async def test_dead_letters_stop_expiring_in_a_topic_that_only_has_the_default(
    stream, settings, create_topics, retention
):
    stream.kafka.create(stream.labels_topic)
    stream.kafka.create(stream.dead_letter_topic, cleanup_policy="delete", **settings)
    stream.configure(kafka__create_topics=create_topics)
    await stream.call(provide_outputs)
    stream.until(lambda: retention_of(stream) == retention, 30)


async def test_a_worker_that_may_not_lift_the_expiry_says_so_and_goes_on(stream, monkeypatch, caplog):
    async def refuse(_, name, settings):
        raise AccessDenied(f"AlterConfigs on topic {name}")

    monkeypatch.setattr("stream_cluster.kafka.admin.topics.alter", refuse)
    stream.kafka.create(stream.dead_letter_topic)
    assert (await stream.call(provide_outputs))[1].name == stream.dead_letter_topic
    assert "an ACL is missing for AlterConfigs" in caplog.text
    assert "should have retention.ms=-1" in caplog.text
