"""A worker whose only broker is killed or frozen."""

import json
import time
from contextlib import ExitStack, closing, contextmanager

import psutil
import pytest

from tests.chaos.audit import Audit, History
from tests.chaos.campaign import until_committed, until_readable
from tests.chaos.stream import CLUSTERS, PARTITIONS, Load, Stream
from tests.support.kafka.broker import Judge, fresh_name
from tests.support.kafka.outages import brokers_to_strike, frozen, killed
from tests.support.workers import PATIENCE_S, Deployment, RunningWorker

SURGE = 40_000
STREAM = Stream(seed=0, period=1_000_000)


@pytest.fixture(scope="module")
def cluster():
    with brokers_to_strike() as cluster:
        yield cluster


def outage(cluster, kind):
    return {"killed": killed, "frozen": frozen}[kind](*cluster.nodes)


@pytest.fixture
def fleets(cluster, tmp_path, kind):
    """A deployment for each delivery, so that the two can sit out the same outage.

    Kafka 4.4 may never finish a transaction whose partitions have no leader, as when a lone broker starts again. So
    exactly-once meets killed brokers only in the fault harness, which has three.
    """
    kafka, deployments = Judge(cluster.bootstrap), {}
    with ExitStack() as stack:
        for delivery in ("at-least-once", "exactly-once") if kind == "frozen" else ("at-least-once",):
            (tmp_path / delivery).mkdir()
            deployment = stack.enter_context(closing(Deployment(kafka, fresh_name(), tmp_path / delivery)))
            deployment.configure(model__k=CLUSTERS, output__delivery=delivery, kafka__session_timeout="3s")
            kafka.create(deployment.topic, PARTITIONS)
            deployments[delivery] = deployment
        yield deployments


@contextmanager
def under_load(fleets):
    """Start the workers, and enter when all are in the midst of a surge. On leaving, audit what was written."""
    with ExitStack() as stack:
        loads = [stack.enter_context(Load(each.kafka, each.topic, STREAM, 1000)) for each in fleets.values()]
        workers = [deployment.start() for deployment in fleets.values()]
        for deployment, worker in zip(fleets.values(), workers, strict=True):
            deployment.until(lambda worker=worker: worker.logged("labelling with") and worker.metric("events_total"))
        for load in loads:
            load.surge(SURGE, return_after=0.2)
        yield workers
    for (delivery, deployment), load in zip(fleets.items(), loads, strict=True):
        until_committed(deployment, load.sent, PATIENCE_S)
        until_readable(deployment, PATIENCE_S)
        audit = Audit(deployment, STREAM, History(deployment), load.sent, delivery == "exactly-once")
        audit.run()
        assert not audit.breaches


def state(worker: RunningWorker) -> str:
    return json.loads(worker.get("/api/status"))["state"]


def memory(worker: RunningWorker) -> int:
    return psutil.Process(worker.process.pid).memory_info().rss


@pytest.mark.parametrize("kind", ["killed", "frozen"])
def test_a_worker_waits_out_an_outage_and_goes_on_by_itself(cluster, fleets, kind):
    with under_load(fleets) as workers, outage(cluster, kind):
        before, session_ends = list(map(memory, workers)), time.monotonic() + 4

        def have_noticed() -> bool:
            for worker in workers:
                worker.get("/live")  # Raises unless the answer is 200.
            return all(state(worker) == "disconnected" and worker.logged("trying again") for worker in workers)

        fleets["at-least-once"].until(lambda: have_noticed() and time.monotonic() > session_ends, 60)
        assert all(memory(worker) - bytes_before < 50e6 for worker, bytes_before in zip(workers, before, strict=True))
    assert {state(worker) for worker in workers} == {"labelling"}


@pytest.mark.parametrize("kind", ["killed", "frozen"])
def test_sigterm_in_an_outage_ends_in_time_and_loses_nothing(cluster, fleets, kind):
    with under_load(fleets) as workers:
        with outage(cluster, kind):
            deadline = time.monotonic() + 20
            for worker in workers:
                worker.process.terminate()
            assert {worker.exit_code(deadline - time.monotonic()) for worker in workers} == {0}
        assert not any("Traceback" in worker.log for worker in workers)
        for deployment in fleets.values():
            deployment.start()
