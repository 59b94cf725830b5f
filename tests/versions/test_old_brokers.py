"""A short run against the oldest Kafka that is supported, and against one from before 4.0."""

from contextlib import closing

import pytest

from stream_cluster import Config
from stream_cluster.errors import StreamClusterError
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer.tail import read_all
from stream_cluster.kafka.records.batch_reader import CorruptBatch
from tests.support.kafka.broker import Judge
from tests.support.workers import Deployment, blobs, events
from tests.versions.old_brokers import WITH_KRAFT, WITH_ZOOKEEPER, old_broker


@pytest.fixture(scope="module", params=[WITH_ZOOKEEPER, WITH_KRAFT])
def kafka(request):
    with old_broker(request.param) as broker:
        yield Judge(broker.address())


def test_a_worker_labels_refits_and_restarts_exactly_once(kafka, tmp_path):
    with closing(Deployment(kafka, "events", tmp_path)) as deployment:
        kafka.create(deployment.topic, 2)
        deployment.configure(output__delivery="exactly-once")
        rows, truth = blobs(900)
        deployment.send(events(rows[:300]))
        worker = deployment.start()
        deployment.until_caught_up()

        rows[300:] += 0.3  # The clusters move by their own deviation: enough for a version, and short of a jump.
        deployment.send(events(rows[300:800], first_id=300))
        deployment.until_caught_up()
        deployment.run("models", "refit")
        deployment.until(lambda: len(deployment.models()) > 1)
        assert worker.stop() == 0

        deployment.send(events(rows[800:], first_id=800))
        deployment.start()
        deployment.until_caught_up()
        deployment.until(lambda: len(deployment.labels()) >= 900)
        labels = sorted(deployment.labels(), key=lambda label: label["id"])
    assert [label["id"] for label in labels] == list(range(900))
    assert len({(label["cluster"], kind) for label, kind in zip(labels, truth, strict=True)}) == 3
    assert labels[0]["model"] == 1 < labels[-1]["model"]


@pytest.mark.parametrize("kafka", [WITH_ZOOKEEPER], indirect=True)
async def test_an_old_message_format_is_refused_for_good_with_its_cause(kafka):
    kafka.create("old", message_format_version="0.10.2")
    producer = kafka.producer(enable_idempotence=False)
    producer.produce("old", b"event")
    assert producer.flush(60) == 0
    config = Config(kafka={"bootstrap_servers": kafka.bootstrap})
    with KafkaClient(config.kafka, 60) as client, pytest.raises(StreamClusterError, match=r"older than Kafka") as error:
        await anext(read_all(client, "old"))
    assert not isinstance(error.value, CorruptBatch), "the worker would try again"
