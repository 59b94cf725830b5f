"""Backlogs, wrong clocks and a producer's mistake at the first start, with default settings."""

import signal
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
from sklearn.metrics import adjusted_rand_score

from stream_cluster import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.replay import Replay
from stream_cluster.worker.arrivals import Arrivals
from stream_cluster.worker.trainer.fit_process import FitProcess
from tests.support.workers import CENTRES, blobs, events, nearest

RATE, HOUR = 20, 3600


def orbit(count):
    """Three clusters that take each other's places, and the cluster of each row."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=count)
    angle = 2 * np.pi * (truth / 3 + np.arange(count) / count / 2)
    return 5 * np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.3, (count, 2)), truth


def send(deployment, rows, partitions, times, first_id=0):
    producer = deployment.kafka.producer()
    for value, partition, seconds in zip(events(rows, first_id), partitions.tolist(), times.tolist(), strict=True):
        producer.produce(deployment.topic, value, partition=partition, timestamp=int(1000 * seconds))
    assert producer.flush(60) == 0


def clusters(deployment):
    return np.array([label["cluster"] for label in sorted(deployment.labels(), key=lambda label: label["id"])])


@pytest.mark.parametrize("start", ["first", "restart"])
def test_a_drifting_backlog_is_labelled_as_replay_labels_it_though_a_clock_is_wrong(deployment, start):
    rows, truth = orbit(9000)
    replay = Replay(Config.load(deployment.config_path), FeatureSpec(2), RATE)
    replayed = np.concatenate([labels.cluster for labels, _ in [*replay.feed(rows), *replay.finish()]])
    times = time.time() - 3 * HOUR + np.arange(len(rows)) / RATE + 2 * HOUR * (truth == 1)
    deployment.kafka.create(deployment.topic, 3)
    sent = 40 * (start == "restart")
    if sent:
        send(deployment, rows[:sent], truth[:sent], times[:sent])
        worker = deployment.start()
        deployment.until_caught_up()
        assert worker.stop() == 0
    send(deployment, rows[sent:], truth[sent:], times[sent:], sent)
    worker = deployment.start()
    deployment.until_caught_up()
    assert deployment.models()[1].rows == 30 and not worker.logged("has not read the backlog")
    assert adjusted_rand_score(truth, clusters(deployment)) >= adjusted_rand_score(truth, replayed) - 0.03


@pytest.mark.parametrize(("rate", "fits"), [(0, range(12, 30)), (200, range(2, 7))], ids=["stopped", "flowing"])
async def test_slow_refits_are_left_out_of_a_backlog_that_still_grows(deployment, monkeypatch, rate, fits):
    run, reasons = FitProcess.run, []

    async def slow_run(self, job, *arguments, **options):
        reasons.append(job.reason)
        return replace(await run(self, job, *arguments, **options), seconds=2)

    monkeypatch.setattr(FitProcess, "run", slow_run)
    monkeypatch.setattr(Arrivals, "note", lambda self, *_: setattr(self, "rate", rate))
    deployment.kafka.create(deployment.topic, 1)
    send(deployment, blobs(4000)[0], np.zeros(4000, int), time.time() - HOUR + np.arange(4000) / 200)
    async with deployment.embed("refit.every=1s") as worker:
        await worker.until(lambda: deployment.is_caught_up() and len(reasons) >= fits.start)
    assert len(reasons) in fits


@pytest.mark.parametrize("skew", [2 * HOUR, -2 * HOUR])
def test_the_window_is_rebuilt_by_each_partitions_own_clock(deployment, skew):
    rows, truth = blobs(3000)
    times = time.time() - 6 * HOUR + np.linspace(0, 3 * HOUR, len(rows)) + skew * (truth == 1)
    times[30] += 5 * HOUR
    deployment.kafka.create(deployment.topic, 4)
    send(deployment, rows[:200], np.full(200, 3), times[:1].repeat(200))  # Idle ever since.
    send(deployment, rows, truth, times)
    worker = deployment.start()
    deployment.until_caught_up()
    assert worker.stop() == 0
    worker = deployment.start()
    assert 980 <= deployment.until(lambda: worker.logged("rebuilt the window"))[0]["events"] <= 1050


def test_a_first_model_of_the_wrong_length_is_replaced_under_new_ids(deployment):
    deployment.kafka.create(deployment.topic)
    deployment.send(events(np.c_[blobs(45)[0], np.ones(45)]))
    worker = deployment.start()
    deployment.until_caught_up()
    deployment.send(events(blobs(300)[0]))
    deployment.until(lambda: deployment.models()[max(deployment.models())].features.dimensions == 2)
    deployment.send(events(CENTRES, -3))
    deployment.until_caught_up()
    assert sorted(label["cluster"] for label in deployment.labels()[-3:]) == [3, 4, 5]
    assert worker.get("/metrics") and worker.logged("most events have 2 numbers and not 3")

    deployment.send(events(np.ones((200, 5))))  # A smaller accident than the stream so far changes nothing.
    deployment.send(events(CENTRES))
    deployment.until_caught_up()
    deployment.ask("models", "refit")
    assert sorted(nearest(deployment.models()[max(deployment.models())], CENTRES)) == [3, 4, 5]


def test_events_that_do_not_decode_are_counted_aloud_and_end_nothing(deployment):
    deployment.kafka.create(deployment.topic)
    deployment.send([b"\xc1"] * 150)
    worker = deployment.start()
    deployment.until(lambda: worker.logged("(0 so far); 150 did not decode: "))
    deployment.send(events(blobs(25)[0]))
    deployment.until(lambda: worker.logged("(25 so far); 150 did not decode: "))
    deployment.send(events(blobs(65)[0], 25))
    deployment.until_caught_up()
    assert len(deployment.labels()) == 90 and deployment.kafka.size(deployment.dead_letter_topic) == 150


def test_every_worker_of_a_fleet_waits_for_the_trainer_but_not_for_one_that_hangs(deployment):
    rows, truth = orbit(9000)
    deployment.kafka.create(deployment.topic, 2)
    workers = [deployment.start(), deployment.start()]
    deployment.until(lambda: all(len([{}, *w.logged("joined")][-1].get("partitions", [])) == 1 for w in workers))
    times, partitions = time.time() - HOUR + np.arange(len(rows)) / RATE, np.arange(len(rows)) % 2
    deployment.until(lambda: len(deployment.kafka.committed(deployment.group, deployment.topic)) == 2)
    for worker in workers:  # So that they find all of it waiting.
        worker.process.send_signal(signal.SIGSTOP)
    send(deployment, rows, partitions, times)
    for worker in workers:
        worker.process.send_signal(signal.SIGCONT)
    deployment.until_caught_up()
    assert adjusted_rand_score(truth, clusters(deployment)) > 0.95

    for worker in workers:
        for fitter in psutil.Process(worker.process.pid).children():
            fitter.suspend()
    deployment.configure(model__k=4)
    deployment.until(lambda: all(worker.logged("applied a change") for worker in workers))
    deployment.send(events(rows[:4000]), linger_ms=1000)
    deployment.until_caught_up()
    assert all(worker.logged("has not read the backlog in time") for worker in workers)
    for worker in workers:
        assert worker.stop() == 0
