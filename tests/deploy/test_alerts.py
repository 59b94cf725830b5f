"""Each alert fires on what a real worker reports.

A worker is put in a state and scraped twice. promtool then runs the rules on hours that go on as that step did.
"""

import time
from contextlib import closing, contextmanager

import pytest
import yaml
from confluent_kafka import TopicPartition

from stream_cluster import fit
from stream_cluster.admin import models as admin
from stream_cluster.errors import StreamClusterError
from stream_cluster.training.ids.operator_actions import with_pin
from stream_cluster.web.metrics import registry_of
from stream_cluster.worker.trainer.fit_process import FitProcess
from tests.support.deploy import DEPLOY, output_of
from tests.support.programs import require_program
from tests.support.workers import CENTRES, PATIENCE_S, Deployment, blobs, events


@pytest.fixture
def deployment(kafka, topic, tmp_path):
    require_program("promtool")
    with closing(Deployment(kafka, topic, tmp_path)) as deployment:
        yield deployment


@pytest.fixture
async def stream(deployment):
    deployment.kafka.create(deployment.topic, 2)
    await deployment.call(admin.import_model, fit(blobs(900)[0], k=3))
    return deployment


def scrape(worker):
    """Each series' value, with moments counted from now."""
    samples = [sample for family in registry_of(worker.telemetry).collect() for sample in family.samples]
    return {
        (name, "".join(f', {key}="{text}"' for key, text in labels.items())): value
        - time.time() * name.endswith(("timestamp_seconds", "start_time_seconds")) * bool(value)
        for name, labels, value, *_ in samples
    }


def assert_firing(deployment, alerts, *steps, minutes=60, courses=None):
    """Exactly these alerts fire in the end. Each step is a worker's two scrapes.

    `courses` gives promtool's values for those of its series that only the end of a process changes.
    """
    series, courses = [], courses or {}
    for instance, (before, after) in enumerate(steps):
        for (name, labels), value in (after | {("up", ""): 1}).items():
            growth = value - before.get((name, labels), 0) if name.endswith("_total") else 0
            selector = f'{name}{{job="stream-cluster", instance="{instance}"{labels}}}'
            series.append({"series": selector, "values": courses.get(name, f"{value:f}+{growth:f}x{minutes}")})
    check = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{minutes}m",
        "exp_samples": [{"labels": f'{{alertname="StreamCluster{alert}"}}', "value": 1} for alert in alerts],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    path = deployment.folder / "alerts.test.yml"
    path.write_text(yaml.safe_dump({"rule_files": [str(DEPLOY / "prometheus/alerts.yml")], "tests": [test]}))
    output_of("promtool", "test", "rules", path)


async def step(worker, action, condition):
    before = scrape(worker)
    action()
    await worker.until(condition)
    return before, scrape(worker)


async def sending(stream, worker, values):
    def is_done():
        return stream.is_caught_up() and not any(worker.telemetry.lag.values())

    return await step(worker, lambda: stream.send(values), is_done)


async def steady(worker, condition):
    await worker.until(condition)
    return scrape(worker), scrape(worker)


@contextmanager
def open_transaction(stream, count):
    producer = stream.kafka.producer(transactional_id=stream.topic)
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    for value in events(blobs(count)[0]):
        producer.produce(stream.topic, value, partition=1)
    producer.flush()
    yield
    producer.commit_transaction(PATIENCE_S)


async def test_a_worker_without_its_input_and_then_without_a_model(deployment):
    async with deployment.embed() as worker:
        assert_firing(deployment, ["Disconnected"], await steady(worker, lambda: worker.telemetry.connected))
        deployment.kafka.create(deployment.topic)
        assert_firing(deployment, [], await steady(worker, lambda: worker.telemetry.ready))
        deployment.send(events(blobs(12)[0]))
        assert_firing(deployment, ["NoModel"], await steady(worker, lambda: worker.telemetry.lag == {0: 12}))


async def test_a_worker_that_is_gone_or_keeps_starting(stream):
    async with stream.embed() as worker:
        well = await sending(stream, worker, events(CENTRES))
    assert_firing(stream, ["Down"], well, courses={"up": "1x55 0x4"})
    assert_firing(stream, [], well, courses={"process_start_time_seconds": "0x55 3300x4"})
    assert_firing(stream, ["Restarting"], well, courses={"process_start_time_seconds": "0x55 3300+60x4"})


async def test_a_worker_behind_an_open_transaction(stream, caplog):
    async with stream.embed() as worker:
        seen = worker.telemetry
        with open_transaction(stream, 50):
            assert_firing(stream, ["Stalled"], await steady(worker, lambda: seen.lag == {0: 0, 1: 50}))
            trickle = await step(worker, lambda: stream.send(events(CENTRES[:1])), lambda: seen.events)
            assert_firing(stream, ["Behind"], trickle)
            await worker.until(lambda: "open transaction" in caplog.text)
        await worker.until(lambda: seen.events == 51 and seen.lag == {0: 0, 1: 0})


async def test_a_worker_whose_transactions_do_not_commit(stream, monkeypatch):
    monkeypatch.setattr("stream_cluster.worker.labeller.delivery.ExactlyOnce.commit_interval_s", lambda *_, **__: 600)
    stream.send(events(blobs(10)[0]))
    async with stream.embed("output.delivery=exactly-once") as worker:
        await worker.until(lambda: stream.kafka.size(stream.labels_topic) == 10)
        worker.telemetry.lag = {}
        assert_firing(stream, ["Stalled"], await steady(worker, lambda: worker.telemetry.lag == {0: 5, 1: 5}))


async def test_a_worker_with_odd_events_a_bad_config_and_a_gap(stream):
    async with stream.embed() as worker:
        assert_firing(stream, [], await sending(stream, worker, events(CENTRES)))
        assert_firing(stream, ["DeadLetters"], await sending(stream, worker, [b"\xc1", *events(CENTRES)]))
        assert_firing(stream, ["Outliers"], await sending(stream, worker, events(CENTRES + 99)))
        edit = await step(worker, lambda: stream.configure(model__k=-1), lambda: worker.telemetry.config_errors)
        assert_firing(stream, ["ConfigRejected"], edit)
    stream.configure(model__k=3)
    stream.send(events(CENTRES))
    for deletion in stream.kafka.admin.delete_records([TopicPartition(stream.topic, 0, -1)]).values():
        deletion.result()
    async with stream.embed() as worker:
        await worker.until(lambda: worker.telemetry.ready and stream.is_caught_up())
        gap = await steady(worker, lambda: worker.telemetry.lag == {0: 0, 1: 0})
        just_started = {"process_start_time_seconds": "0x10"}  # The process is that of the tests, and may be old.
        assert_firing(stream, ["EventsSkipped"], gap, minutes=10, courses=just_started)


async def test_a_worker_with_a_few_strange_events(stream):
    async with stream.embed("output.fields=score") as worker:
        usual = events(blobs(60)[0])
        assert_firing(stream, [], await sending(stream, worker, usual))
        assert_firing(stream, ["StrangeEvents"], await sending(stream, worker, [*usual, *events(CENTRES + 99)]))


async def test_a_worker_whose_models_do_not_keep_up(stream, monkeypatch):
    async def crash(*_, **__):
        raise StreamClusterError("the fit crashed")

    monkeypatch.setattr(FitProcess, "run", crash)
    async with stream.embed() as worker:
        seen = worker.telemetry
        await sending(stream, worker, events(blobs(300)[0]))
        earlier = await steady(worker, lambda: seen.ready)
        await stream.call(admin.amend, lambda current, now: with_pin(current, False, now))
        assert_firing(stream, ["ModelBehind"], earlier, await steady(worker, lambda: seen.model.version == 2))
        assert (await stream.call(admin.request_refit, PATIENCE_S)).failed
        assert_firing(stream, ["RefitsFailing"], (earlier[0], scrape(worker)))
        producer = stream.kafka.producer()
        producer.produce(stream.models_topic, b"\x81\xa6format\x7f", b"model")
        producer.flush()
        await worker.until(lambda: seen.must_upgrade)
        flow = await sending(stream, worker, events(CENTRES))
        assert_firing(stream, ["MustUpgrade", "RefitsOverdue"], flow, minutes=8 * 60)
