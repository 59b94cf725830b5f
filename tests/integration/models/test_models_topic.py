"""What the models topic carries from one run, release or config to the next."""

import asyncio
import json
import tomllib
from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import pytest

from stream_cluster import fit
from stream_cluster.admin import models as admin
from stream_cluster.admin.check import Checker
from stream_cluster.errors import NewerFormat, StreamClusterError, UsageError
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.consumer import offsets
from stream_cluster.kafka.consumer.offsets import Assignment, Commit, Member
from stream_cluster.limits import MIB
from stream_cluster.local.brokers import local_brokers
from stream_cluster.training.ids.operator_actions import with_name, with_pin
from stream_cluster.worker import blueprints, lifecycle
from stream_cluster.worker.models import log
from tests.support.kafka.broker import Judge
from tests.support.workers import PATIENCE_S, Deployment, blobs, events

RELEASED = Path(__file__).parents[2] / "stored/format1/models-topic.msgpack"


@pytest.fixture(scope="module")
def model():
    return fit(blobs(90)[0], k=3)


@pytest.fixture
async def stream(deployment, model):
    deployment.kafka.create(deployment.topic)
    deployment.send(events(blobs(30)[0]))
    await deployment.call(admin.import_model, model)
    return deployment


async def commit(client, config, offset, note):
    assignment = Assignment(config.group, config.input.topic, [0], Member(-1, "", None))
    await offsets.commit(client, assignment, {0: Commit(offset, note)})


async def failures(deployment, *overrides):
    report = await deployment.call(lambda client, config: Checker(client, config).run(), overrides=overrides)
    return " ".join(finding.detail for finding in report.findings if finding.status == "failed")


async def run_to_its_end(deployment, *overrides):
    await asyncio.wait_for(deployment.embed(*overrides).worker.run(), PATIENCE_S)


async def test_a_fleet_of_the_first_release_keeps_its_ids_names_and_offsets(deployment):
    stored, kafka = msgpack.unpackb(RELEASED.read_bytes()), deployment.kafka
    last, producer = stored["history"][-1], kafka.producer()
    deployment.configure(model__k=tomllib.loads(stored["config"])["model"]["k"])
    kafka.create(deployment.topic)
    kafka.create(deployment.dead_letter_topic)
    kafka.create(deployment.models_topic, retention_ms=-1, max_message_bytes=8 * MIB + 4096)
    for record in stored["records"]:
        producer.produce(deployment.models_topic, record["value"], record["key"])
    producer.flush()
    identity = msgpack.unpackb(stored["records"][-1]["value"])["model"]["identity"]
    stamp = {"model": last["version"], "lineage": identity["lineage"], "next_id": identity["next_id"]}
    deployment.send([*stored["events"], *events(stored["rows"])])
    await deployment.call(commit, len(stored["events"]), json.dumps(stamp))

    async with deployment.embed() as worker:
        await worker.until(deployment.is_caught_up)
    labels = deployment.labels()
    assert [label["cluster"] for label in labels] == stored["labels"][-1]["cluster"]
    assert (labels[0]["offset"], labels[0]["model"]) == (len(stored["events"]), last["version"])
    after = await deployment.call(admin.amend, lambda current, now: with_pin(current, False, now))
    assert after.version == last["version"] + 1 and after.identity.next_id == identity["next_id"]
    assert dict(after.identity.names) == {each["id"]: each["name"] for each in last["clusters"] if each["name"]} != {}


async def test_a_worker_that_meets_a_newer_format_labels_on_and_publishes_nothing(stream, caplog):
    await stream.call(admin.amend, lambda current, now: with_pin(current, False, now))
    async with stream.embed() as worker:
        await worker.until(stream.is_caught_up)
        producer = stream.kafka.producer()
        producer.produce(stream.models_topic, msgpack.packb({"format": 999, "model": {}}), b"model")
        producer.flush()
        await worker.until(lambda: worker.telemetry.must_upgrade)
    size = stream.kafka.size(stream.models_topic)
    await stream.call(commit, 30, json.dumps({"model": 3, "lineage": "unread", "next_id": 9}))
    stream.send(events(blobs(2000)[0]))
    async with stream.embed("model.k=4") as worker:
        await worker.until(stream.is_caught_up)
        assert worker.telemetry.must_upgrade and not worker.telemetry.is_trainer
    assert [label["model"] for label in stream.labels()] == [2] * 2030
    assert "upgrade stream-cluster" in caplog.text and "lost" not in caplog.text
    assert "upgrade stream-cluster" in await failures(stream)
    readable = await stream.call(admin.find_model, 2)
    for job in (
        (admin.find_model, None),
        (admin.import_model, readable),
        (admin.start_afresh,),
        (admin.request_refit, 1),
    ):
        with pytest.raises(NewerFormat):
            await stream.call(*job)
    listed = stream.run("models", "list", "--json", expect=2)
    assert len(json.loads(listed.stdout)) == 2 and "upgrade stream-cluster" in listed.stderr
    assert stream.kafka.size(stream.models_topic) == size


async def test_the_largest_models_go_through_a_broker_with_default_settings(deployment):
    rng = np.random.default_rng(0)
    small = fit(rng.normal(size=(8, 1536)), k=8, algorithm="kmeans", scale="none", max_iter=1)
    many = small.subset(np.arange(4096) % 8)
    large = replace(
        many,
        predictor=replace(many.predictor, centres=rng.normal(size=(4096, 1536))),
        identity=replace(small.identity, ids=tuple(range(4096)), next_id=4096),
    )
    assert len(large.to_bytes()) > 48 * MIB
    deployment.kafka.create(deployment.topic)
    await deployment.call(admin.import_model, large)
    deployment.send(events(large.centroids[[7, 4095]]))
    async with deployment.embed() as worker:
        await worker.until(deployment.is_caught_up)
    assert [label["cluster"] for label in deployment.labels()] == [7, 4095]


async def test_writers_of_chunks_all_get_their_turn_and_a_trim_keeps_whole_models(deployment, model, monkeypatch):
    monkeypatch.setattr(log, "KEPT_MODELS", 2)
    deployment.kafka.create(deployment.topic)
    deployment.kafka.create(deployment.models_topic, retention_ms=-1, max_message_bytes=500)
    await deployment.call(admin.import_model, model)
    await deployment.call(admin.adopt_topic)
    changes = [lambda current, now, id_=id_: with_name(current, id_, f"name {id_}", now) for id_ in range(3)]
    await asyncio.gather(*(deployment.call(admin.amend, change) for change in changes))

    async def trim_and_read(client, config):
        await (await admin.read_models(client, config)).trim()
        return (await admin.read_models(client, config, kept.append)).log

    kept = []
    assert (await deployment.call(trim_and_read)).owner.input == deployment.topic
    assert [(each.version, len(each.identity.names)) for each in kept] == [(3, 2), (4, 3)]


async def test_a_refused_trim_is_only_logged(stream, monkeypatch, caplog):
    async def trim(client, config):
        models = await admin.read_models(client, config)
        monkeypatch.setattr(models.log, "trim_point", lambda: 10**6)  # Past the end, which the broker refuses.
        await models.trim()

    await stream.call(trim)
    assert "old models are kept" in caplog.text


async def test_a_second_config_on_one_models_topic_is_refused(stream, monkeypatch):
    monkeypatch.setattr(lifecycle, "_EVICTION_S", -6)
    other = f"{stream.topic}.other"
    stream.kafka.create(other)
    other_input, other_output = (f"name={stream.group}", f"input.topic={other}"), (f"output.topic={other}",)
    other_name = (f"name={other}", f"kafka.models_topic={stream.models_topic}")
    async with stream.embed() as worker:
        await worker.until(stream.is_caught_up)
        for overrides in other_input, other_name, other_output:
            assert "a `name` and a models topic of its own" in await failures(stream, *overrides)
            with pytest.raises(UsageError, match="of its own"):
                await run_to_its_end(stream, *overrides)
        assert not worker.task.done()
    assert "another stream" in await failures(stream, *other_input)
    async with stream.embed(*other_output) as worker:  # The first has stopped, and the stream is the same.
        await worker.until(lambda: worker.telemetry.ready)
        await stream.call(admin.adopt_topic, overrides=other_input)
        with pytest.raises(UsageError, match="taken over"):
            await worker.until(lambda: False)
    assert not await failures(stream, *other_input)


@pytest.mark.parametrize("start", ["earliest", "latest"])
async def test_offsets_that_kafka_has_forgotten_neither_repeat_nor_skip_an_event(stream, start):
    async with stream.embed() as worker:
        await worker.until(stream.is_caught_up)
    for deletion in stream.kafka.admin.delete_consumer_groups([stream.group]).values():
        deletion.result()
    stream.send(events(blobs(9)[0], 30))
    async with stream.embed(f"input.start={start}") as worker:
        await worker.until(stream.is_caught_up)
    assert [label["id"] for label in stream.labels()] == list(range(39))


async def test_topics_are_created_within_a_managed_services_limit_on_size(deployment, monkeypatch):
    create = topics.create

    async def create_under_policy(client, name, partitions, settings, **options):
        if int(settings.get("max.message.bytes", 0)) > 8 * MIB:
            raise StreamClusterError("Kafka answered PolicyViolationError")
        await create(client, name, partitions, settings, **options)

    monkeypatch.setattr(topics, "create", create_under_policy)
    deployment.kafka.create(deployment.topic, max_message_bytes=8 * MIB)
    assert not await failures(deployment)
    assert [each.max_batch_bytes for each in await deployment.call(blueprints.provide_outputs)] == [8 * MIB] * 2


async def test_check_refuses_a_model_past_the_size_limit_from_one_event(deployment):
    deployment.kafka.create(deployment.topic)
    deployment.send(events(np.ones((1, 1536))))
    assert not await failures(deployment, "model.k=4096")
    assert "past the limit of 64 MiB" in await failures(deployment, "model.k=8", "model.algorithm=gmm")


async def test_what_cannot_be_rebuilt_is_replicated_though_the_brokers_default_is_one(tmp_path, model):
    with local_brokers(2, properties={"default.replication.factor": 1}) as brokers:
        deployment = Deployment(Judge(brokers.bootstrap), "events", tmp_path)
        deployment.kafka.create("events")
        await deployment.call(admin.import_model, model)
        await deployment.call(blueprints.provide_outputs)
        names = deployment.models_topic, deployment.dead_letter_topic, deployment.labels_topic
        replicas = [
            await deployment.call(lambda client, _, name: topics.replica_count(client, name), each) for each in names
        ]
    assert replicas == [2, 2, 1]
