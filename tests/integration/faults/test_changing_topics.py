"""Topics that are deleted, made anew or widened under a worker."""

import signal

import pytest
from confluent_kafka.admin import NewPartitions

from tests.support.workers import blobs, events


def caught_up(deployment, partitions=1):
    deployment.kafka.create(deployment.topic, partitions)
    deployment.send(events(blobs(90)[0]))
    worker = deployment.start()
    deployment.until_caught_up()
    return worker


def delete(deployment, topic):
    deployment.kafka.delete(topic)
    deployment.until(lambda: topic not in deployment.kafka.topics())


def until_labelled(deployment, first_id, count, *, may_repeat=False):
    """Wait until the labels of these events are there, and each only once unless they `may_repeat`."""

    def ids():
        if deployment.labels_topic not in deployment.kafka.topics():
            return []
        found = [label["id"] for label in deployment.labels() if label["id"] >= first_id]
        return sorted(set(found) if may_repeat else found)

    deployment.until(lambda: len(ids()) >= count, 40)
    assert ids() == list(range(first_id, first_id + count))


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_an_input_that_is_made_anew_is_read_from_its_start(deployment, delivery):
    deployment.configure(output__delivery=delivery, kafka__session_timeout="30s")
    worker = caught_up(deployment)
    worker.process.send_signal(signal.SIGSTOP)  # So that the new topic is past the old offset when it is first seen.
    delete(deployment, deployment.topic)
    deployment.kafka.create(deployment.topic)
    deployment.send(events(blobs(200)[0], 1000))
    worker.process.send_signal(signal.SIGCONT)
    # A fetch may reach the new topic before the worker hears that it is new.
    until_labelled(deployment, 1000, 200, may_repeat=delivery == "at-least-once")


def test_latest_skips_nothing_of_a_topic_that_the_worker_waited_for(deployment):
    deployment.configure(input__start="latest")
    worker = deployment.start()
    deployment.until(lambda: worker.logged("waiting for the topic"))
    worker.process.send_signal(signal.SIGSTOP)
    deployment.kafka.create(deployment.topic)
    deployment.send(events(blobs(90)[0]))
    worker.process.send_signal(signal.SIGCONT)
    until_labelled(deployment, 0, 90)


def test_a_deleted_labels_topic_is_created_again_under_exactly_once(deployment):
    deployment.configure(output__delivery="exactly-once")
    caught_up(deployment)
    delete(deployment, deployment.labels_topic)
    deployment.send(events(blobs(30)[0], 1000))
    until_labelled(deployment, 1000, 30)


def test_a_labels_topic_that_comes_back_with_fewer_partitions_is_written_to(deployment):
    caught_up(deployment, partitions=2)
    delete(deployment, deployment.labels_topic)
    deployment.kafka.create(deployment.labels_topic, 1)
    deployment.send(events(blobs(30)[0], 1000))
    deployment.until_caught_up(40)
    assert {label["id"] for label in deployment.labels()} == set(range(1000, 1030))  # Those of partition 0 may repeat.


def test_a_partition_added_while_a_static_member_restarts_is_taken_up(deployment):
    deployment.configure(kafka__group_instance_id="only", kafka__session_timeout="2m")
    assert caught_up(deployment).stop() == 0
    deployment.kafka.admin.create_partitions([NewPartitions(deployment.topic, 2)])[deployment.topic].result()
    deployment.until(lambda: len(deployment.kafka.partitions(deployment.topic)) == 2)
    deployment.send(events(blobs(30)[0], 1000))
    deployment.start()
    until_labelled(deployment, 1000, 30)
