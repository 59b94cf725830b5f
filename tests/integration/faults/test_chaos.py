"""The fault harness, briefly. `make chaos` runs it at length."""

import sys
from contextlib import closing

import pytest

from tests.chaos import table
from tests.chaos.campaign import Campaign, Plan
from tests.support.kafka.broker import Judge, fresh_name
from tests.support.kafka.outages import brokers_to_strike
from tests.support.workers import Deployment

pytestmark = pytest.mark.timeout(600)  # The campaign bounds each recovery itself, and then shows the workers' logs.


def strike(brokers, folder, plan, kind=Campaign):
    with (
        brokers_to_strike(brokers) as cluster,
        closing(Deployment(Judge(cluster.bootstrap), fresh_name(), folder)) as deployment,
    ):
        return kind(cluster, deployment, plan).run()


@pytest.mark.parametrize(
    ("delivery", "brokers", "faults"),
    [
        ("at-least-once", 1, ["kill", "terminate", "freeze_trainer", "crash_broker"]),
        ("exactly-once", 3, ["freeze_trainer", "kill", "terminate", "lose_leader"]),
    ],
    ids=["at-least-once", "exactly-once"],
)
def test_a_struck_fleet_keeps_every_promise(tmp_path, delivery, brokers, faults):
    audit = strike(brokers, tmp_path, Plan(faults, 120_000, delivery))
    assert not audit.breaches
    assert audit.figures["models that gave labels"] > 1
    assert audit.figures["dead letters"] >= 240


def test_a_struck_fleet_labels_each_group_by_the_model_that_it_names(tmp_path):
    audit = strike(1, tmp_path, Plan(["kill", "freeze_trainer"], 60_000, "exactly-once", groups=8))
    assert not audit.breaches
    assert audit.figures["labels by their own model"] > 10_000
    assert audit.figures["labels by the shared model"]


def test_the_harness_catches_a_commit_before_the_acknowledgement(tmp_path):
    hasty = [sys.executable, "-m", "tests.chaos.hasty_worker"]
    audit = strike(1, tmp_path, Plan(["kill"] * 2, 40_000, "at-least-once", command=hasty))
    assert set(audit.breaches) == {"lost"}


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
def test_a_table_that_is_struck_while_it_is_relabelled_comes_to_rest_right(tmp_path, delivery):
    plan = Plan(["kill", "freeze_trainer"], 20_000, delivery, command=table.COMMAND)
    audit = strike(1, tmp_path, plan, table.TableCampaign)
    assert not audit.breaches
    assert audit.figures["faults amid a relabelling"]
    assert audit.figures["moves by model"] > 10_000
