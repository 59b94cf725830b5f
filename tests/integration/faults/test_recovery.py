"""What follows a failure that stays, a models topic that lost its end, and dead letters of several inputs."""

import asyncio
from dataclasses import replace

import msgpack
import pytest

from stream_cluster import Config, Worker, fit
from stream_cluster.admin import dead_letters
from stream_cluster.admin import models as admin
from stream_cluster.admin.retry import retry_dead_letters
from stream_cluster.errors import StreamClusterError
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer import offsets
from stream_cluster.kafka.consumer.offsets import Assignment, Commit, Member
from stream_cluster.kafka.producer.idempotent import Producer
from stream_cluster.kafka.records.batch_reader import CorruptBatch
from stream_cluster.worker.labeller import pipeline
from stream_cluster.worker.models.log import Stamp
from stream_cluster.worker.models.schedule import Progress
from stream_cluster.worker.table import trainer as table_trainer
from stream_cluster.worker.trainer import sampler, trainer
from tests.support.workers import PATIENCE_S, blobs, events

OUTSIDER = Member(-1, "", None)  # May commit for a group that has no members.


@pytest.fixture(scope="module")
def model():
    return fit(blobs(90)[0], k=3)


async def imported(deployment, model, *overrides):
    config = Config.load(deployment.config_path, overrides)
    deployment.kafka.create(config.input.topic)
    with KafkaClient(config.kafka) as cluster:
        return config, await admin.import_model(cluster, config, model)


async def test_a_batch_that_is_always_rejected_ends_the_worker_though_earlier_ones_are_not(
    deployment, model, monkeypatch
):
    monkeypatch.setattr(pipeline, "_refusals", lambda *_: [])  # As if the broker had a rule that the worker lacks.
    monkeypatch.setattr("stream_cluster.worker.labeller.delivery.ExactlyOnce.commit_interval_s", lambda *_, **__: 60)
    config, _ = await imported(deployment, model, "output.delivery=exactly-once")
    deployment.kafka.create(deployment.labels_topic, cleanup_policy="compact")
    producer, padded = deployment.kafka.producer(), msgpack.packb({"features": [0, 0], "padding": bytes(600_000)})
    for key in (b"a", b"b", None):  # A fetch each.
        producer.produce(deployment.topic, padded, key)
        producer.flush()
    with pytest.raises(StreamClusterError, match="InvalidRecord"):
        await asyncio.wait_for(Worker(config).run(), PATIENCE_S)


@pytest.mark.parametrize("mode", ["events", "table"])
async def test_a_corrupt_batch_before_the_first_model_ends_the_worker(deployment, monkeypatch, mode):
    class Corrupted(sampler.BatchReader):
        def blocks(self, fetched):
            raise CorruptBatch(fetched.topic, 0, 0, "its checksum is wrong")

    monkeypatch.setattr(sampler, "BatchReader", Corrupted)
    monkeypatch.setattr(trainer, "_RETRY_S", 0)
    monkeypatch.setattr(table_trainer, "_RETRY_S", 0)
    deployment.configure(input__mode=mode)
    deployment.kafka.create(deployment.topic)
    deployment.send(events(blobs(90)[0]))
    with pytest.raises(StreamClusterError, match="at offset 0: its checksum is wrong"):
        await asyncio.wait_for(Worker(deployment.config()).run(), PATIENCE_S)


async def test_a_model_that_would_be_too_large_is_logged_at_the_first_event(deployment, caplog):
    deployment.kafka.create(deployment.topic)
    deployment.send(events([[0.5] * 4096]))
    async with deployment.embed("model.k=4096") as worker:
        await worker.until(lambda: "the first fit will fail" in caplog.text)
    assert "fewer clusters or features" in caplog.text


async def test_models_for_a_deleted_inputs_offsets_do_not_label_the_new_one(deployment, model):
    config, first = await imported(deployment, model)
    with KafkaClient(config.kafka) as client:
        models = await admin.read_models(client, config)
        async with deployment.embed() as worker:
            deployment.send(events(blobs(3)[0]))
            await worker.until(deployment.is_caught_up)
            await models.notify(Progress({0: 1000}))
            deployment.kafka.delete(deployment.topic)
            await worker.until(lambda: deployment.topic not in deployment.kafka.topics())
            deployment.kafka.create(deployment.topic)
            deployment.send(events(blobs(5)[0]))
            await worker.until(lambda: len(deployment.labels()) == 8)
            assert await models.publish(replace(first, version=2, reason="drift", pinned=False))
            await worker.until(lambda: worker.telemetry.model.version == 2)
            deployment.send(events(blobs(1)[0]))
            await worker.until(lambda: len(deployment.labels()) == 9)
    assert deployment.labels()[-1]["model"] >= 2


async def test_writes_to_the_models_topic_share_a_producer(deployment, model, monkeypatch):
    config, _ = await imported(deployment, model)
    opened, begin = [], Producer.__aenter__
    monkeypatch.setattr(Producer, "__aenter__", lambda producer: opened.append(producer) or begin(producer))
    with KafkaClient(config.kafka) as client:
        models = await admin.read_models(client, config)
        for offset in range(3):
            await models.notify(Progress({0: offset}))
    assert (len(opened), models.log.schedule.read_to) == (1, {0: 2})


async def test_an_import_repairs_a_models_topic_that_lost_its_newest_models(deployment, model):
    config, current = await imported(deployment, model)
    lost = replace(current, version=7, identity=replace(current.identity, next_id=12))
    with KafkaClient(config.kafka) as cluster:
        assignment = Assignment(config.group, deployment.topic, [0], OUTSIDER)
        await offsets.commit(cluster, assignment, {0: Commit(0, Stamp.note(lost))})
        restored = await admin.import_model(cluster, config, current)
        models = await admin.read_models(cluster, config)
        await models.refuse_if_lost(await models.stamps())
    assert (restored.version, restored.identity.ids, restored.identity.next_id) == (8, current.identity.ids, 12)


async def test_a_commit_counts_unless_it_was_for_an_earlier_topic_of_this_cluster(deployment):
    config, topic = Config.load(deployment.config_path), deployment.topic
    deployment.kafka.create(topic, 4)
    with KafkaClient(config.kafka) as cluster:
        await cluster.partitions(topic)
        present = cluster.topic_ids[topic]
        for partition, topic_id in enumerate([present, None, "mirrored/0", present.rpartition("/")[0] + "/0"]):
            assignment = Assignment(config.group, topic, [partition], OUTSIDER, topic_id)
            await offsets.commit(cluster, assignment, {partition: Commit(5, "note")})
        found = await offsets.committed(cluster, config.group, topic, range(4))
    assert found == dict.fromkeys(range(3), Commit(5, "note"))


async def test_inputs_that_share_a_dead_letter_topic_each_have_their_letters_retried(deployment, model):
    kafka, shared, configs = deployment.kafka, f"{deployment.topic}.shared", []
    for name in "ab":
        overrides = [f"input.topic={deployment.topic}.{name}", f"output.dead_letter_topic={shared}"]
        config, _ = await imported(deployment, model, *overrides)
        producer = kafka.producer()
        producer.produce(config.input.topic, events([[5.0, float("nan")]])[0], timestamp=1)
        producer.flush()
        running = asyncio.create_task(Worker(config).run())
        await asyncio.to_thread(deployment.until, lambda: kafka.size(shared) > len(configs))
        running.cancel()
        await asyncio.wait([running])
        configs.append(Config.load(deployment.config_path, [*overrides, "input.missing=mean"]))
    for config in configs:
        with KafkaClient(config.kafka) as cluster:
            assert await retry_dead_letters(cluster, config) == (1, [])
            producer.produce(f"{shared}.retried", b"no receipt", config.input.topic)
            producer.flush()
            assert await dead_letters.list_dead_letters(cluster, config) == []
