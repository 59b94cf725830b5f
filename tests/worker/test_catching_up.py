"""The gate, the schedule of models, the trainer's pace and the test for a steady backlog, without a broker."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from stream_cluster import fit
from stream_cluster.worker.arrivals import Arrivals
from stream_cluster.worker.labeller import gate
from stream_cluster.worker.models.log import ModelLog
from stream_cluster.worker.models.schedule import Backlog, Progress, Schedule
from stream_cluster.worker.trainer.bootstrap import is_steady
from stream_cluster.worker.trainer.pace import Pace
from tests.support.workers import blobs


@pytest.fixture(scope="module")
def model():
    return replace(fit(blobs(90)[0], k=3), reason="drift")


def versions(schedule, partitions, offsets):
    runs = schedule.runs(np.array(partitions), np.array(offsets))
    return [model.version for model, run in runs for _ in offsets[run]]


def test_each_offset_gets_the_model_of_its_time_until_an_operator_steps_in(model):
    schedule = Schedule()
    for version, ends in enumerate([{0: 2, 1: 0}, {0: 2, 1: 11}, {0: 4, 1: 12}], 1):
        schedule.take_model(replace(model, version=version), 100)
        schedule.take_notice(Progress(ends))
    schedule.take_model(replace(model, version=4), 100)
    block = [1, 1, 1, 0, 0, 0, 0], [10, 11, 12, 1, 2, 3, 9]
    assert versions(schedule, *block) == [2, 3, 4, 1, 3, 3, 4]
    schedule.discard_before({0: 2, 1: 10})
    assert versions(schedule, *block) == [2, 3, 4, 2, 3, 3, 4]
    schedule.take_model(replace(model, version=5, pinned=True), 100)
    assert versions(schedule, *block) == [5] * 7


class Models:
    def __init__(self, current):
        self.current, self.log, self.notices = current, ModelLog(), []

    async def notify(self, notice):
        self.notices.append(notice)
        self.log.schedule.take_notice(notice)

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0)


async def waits(admission):
    for _ in range(20):
        await asyncio.sleep(0)
    return not admission.done()


async def test_a_backlog_waits_for_the_trainer_and_live_events_do_not(model):
    models = Models(model)
    subject = gate.Gate(models, {0: 0})
    admission = asyncio.create_task(subject.admit({0: 20_000}, {0: 50_000}))
    assert await waits(admission) and models.log.schedule.is_awaited
    await models.notify(Progress({0: 19_999}))
    assert await waits(admission)
    await models.notify(Progress({0: 50_000}))
    assert not await waits(admission) and not models.log.schedule.is_awaited
    for end in (50_100, 51_000):
        assert not await waits(asyncio.create_task(subject.admit({0: end}, {0: end})))
    assert [notice for notice in models.notices if isinstance(notice, Backlog)] == [Backlog({0: 50_000})]


@pytest.mark.parametrize("bound", ["_LONGEST_SILENCE_S", "_LONGEST_WAIT_S"])
async def test_a_dead_or_slow_trainer_is_waited_for_once_in_each_backlog(model, monkeypatch, bound):
    monkeypatch.setattr(gate, bound, 0.01)
    models = Models(model)
    subject = gate.Gate(models, {0: 0})
    for fetched_to, end in [(10_000, 50_000), (20_000, 60_000), (60_000, 60_000), (60_001, 60_001), (61_000, 99_000)]:
        await asyncio.wait_for(subject.admit({0: fetched_to}, {0: end}), 20)
    assert models.notices == [Backlog({0: 50_000}), Backlog({0: 99_000})]


async def test_a_trainer_that_embeds_may_be_silent_for_longer(model, monkeypatch):
    monkeypatch.setattr(gate, "_SILENCE_S", 0)
    monkeypatch.setattr(gate, "_SILENCE_S_PER_EVENT", 0)
    models = Models(model)
    admission = asyncio.create_task(gate.Gate(models, {0: 0}, embeds=True).admit({0: 700}, {0: 2000}))
    assert await waits(admission)
    await models.notify(Progress({0: 700}))
    assert not await waits(admission)


def test_a_burst_is_no_rate_and_a_lasting_flow_is():
    burst, flow = Arrivals(), Arrivals()
    for tick in range(40):
        burst.note(300_000 * (tick > 30), tick / 4)
        flow.note(10_000 * tick, tick / 4)
    assert (burst.rate, burst.recent, flow.rate) == (0, 300_000, 40_000)


def rows_read(events, model_every=np.inf):
    pace, passed, rows, changed_at = Pace(16, 160), 0, 0, 0
    pace.begin(events, 1)
    while passed < events:
        step = 100 * pace.stride(1)
        pace.passed(step)
        passed, rows = passed + step, rows + 100
        if passed - changed_at >= model_every:
            pace.changed()
            changed_at = passed
    return rows


def test_the_stride_grows_only_on_a_large_backlog_that_brings_no_new_models():
    assert rows_read(40_000) == 40_000
    assert rows_read(20_000_000) < 100_000
    assert rows_read(300_000, model_every=200) > 290_000


def test_a_trainer_that_stays_behind_reads_ever_more_sparsely():
    pace = Pace(16, 160)
    for now in (1, 50, 95):
        pace.begin(40_000, now)
    assert pace.stride(95) == 8
    pace.begin(10, 96)
    assert pace.stride(96) == 1


def refits_to_catch_up(waiting, rate, refit_s):
    """Of a trainer that has a refit due after each 1,000 events, and takes no time to read."""
    pace, refits = Pace(16, 160), 0
    pace.arrivals.rate = rate
    while waiting > 0 and refits < 1000:
        pace.passed(1000)
        waiting -= 1000
        if pace.can_refit:
            pace.refitted(refit_s)
            waiting, refits = waiting + rate * refit_s, refits + 1
    return refits


def test_a_trainer_leaves_out_slow_refits_of_a_backlog_only_while_the_stream_goes_on():
    assert refits_to_catch_up(30_000, rate=0, refit_s=3) == 30
    assert refits_to_catch_up(30_000, rate=1000, refit_s=0.25) == 40
    assert refits_to_catch_up(30_000, rate=1000, refit_s=3) == 4
    pace = Pace(16, 160)
    pace.arrivals.rate = 200_000
    pace.refitted(0.5)
    assert not pace.can_refit
    pace.arrivals.rate = 0
    assert pace.can_refit


@pytest.mark.parametrize("seed", range(5))
def test_drift_is_told_from_a_steady_stream(seed):
    rng = np.random.default_rng(seed)
    rows = blobs(1000, seed=seed)[0]
    assert is_steady(rows) and is_steady(rng.integers(2, size=(1000, 2)) * 1.0) and is_steady(np.zeros((1000, 3)))
    assert is_steady(rng.lognormal(size=(1000, 50)))
    assert not is_steady(rows + np.linspace(0, 1.5, 1000)[:, None])
