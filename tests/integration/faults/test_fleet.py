"""Several workers in one group."""

from collections import Counter

import pytest
from confluent_kafka.admin import NewPartitions

from tests.support.workers import blobs, events, nearest


def partitions_of(worker):
    joins = worker.logged("joined the group")
    return joins[-1]["partitions"] if joins else None


def share_out(deployment, workers, partitions):
    def is_shared():
        held = [partitions_of(worker) for worker in workers]
        return None not in held and sorted(each for own in held for each in own) == list(range(partitions))

    deployment.until(is_shared)


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_workers_share_one_model_hand_the_trainer_over_and_take_up_new_partitions(deployment, delivery):
    rows = blobs(900)[0]
    deployment.kafka.create(deployment.topic, 2)
    deployment.configure(output__delivery=delivery, input__start="latest")
    workers = [deployment.start() for _ in range(3)]
    share_out(deployment, workers, 2)
    (spare,) = (worker for worker in workers if not partitions_of(worker))
    deployment.until(lambda: len(deployment.kafka.committed(deployment.group, deployment.topic)) == 2)
    assert spare.get("/ready")
    deployment.send(events(rows[:300]))
    deployment.until_caught_up()

    (trainer,) = (worker for worker in workers if 0 in partitions_of(worker))
    deployment.send(events(rows[300:600], 300))
    assert trainer.stop() == 0
    workers.remove(trainer)
    share_out(deployment, workers, 2)
    deployment.configure(seed=1)
    deployment.until(lambda: any(model.seed == 1 for model in deployment.models().values()))

    deployment.kafka.admin.create_partitions([NewPartitions(deployment.topic, 5)])[deployment.topic].result()
    deployment.until(lambda: len(deployment.kafka.partitions(deployment.topic)) == 5)
    deployment.send(events(rows[600:], 600))
    deployment.until_caught_up()
    labels, models = deployment.labels(), deployment.models()
    assert Counter(label["id"] for label in labels) == Counter(range(900))
    assert all(label["cluster"] == nearest(models[label["model"]], rows[[label["id"]]])[0] for label in labels)
    assert len({(label["id"] % 3, label["cluster"]) for label in labels}) == 3


def test_a_static_member_restarts_without_a_rebalance_and_its_double_ends_it(deployment):
    deployment.kafka.create(deployment.topic, 2)
    deployment.configure(kafka__session_timeout="60s")
    steady, restarting = (deployment.start(f"kafka.group_instance_id={name}") for name in "ab")
    share_out(deployment, [steady, restarting], 2)
    joins = len(steady.logged("joined the group"))
    assert restarting.stop() == 0
    restarted = deployment.start("kafka.group_instance_id=b")
    share_out(deployment, [steady, restarted], 2)
    double = deployment.start("kafka.group_instance_id=b")
    assert restarted.exit_code() == 1 and "group_instance_id" in restarted.log
    share_out(deployment, [steady, double], 2)
    assert len(steady.logged("joined the group")) == joins
