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
from stream_cluster.worker.labeller import pipeline
from stream_cluster.worker.models.log import Stamp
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


async def test_an_import_mends_a_models_topic_that_lost_its_newest_models(deployment, model):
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
