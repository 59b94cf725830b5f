import asyncio
import os
import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from stream_cluster import Config, fit
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.runtime.tasks import cancel
from stream_cluster.training.policy import RefitPolicy
from stream_cluster.worker.models.log import ModelLog
from stream_cluster.worker.models.schedule import Backlog, Progress
from stream_cluster.worker.trainer import fit_process
from stream_cluster.worker.trainer.refitter import Refitter
from tests.support.workers import blobs


async def test_a_fit_that_hangs_is_stopped_and_the_next_gets_a_new_process(monkeypatch):
    config = Config(model={"k": 3})
    policy = RefitPolicy(config, FeatureSpec(2))
    policy.observe(blobs(90)[0], np.zeros(90), np.ones(90), np.arange(90).astype(object))
    job = policy.job("first", 0)
    with closing(fit_process.FitProcess()) as fits:
        hung = psutil.Process(fits.start(config.model).pid)
        hung.suspend()
        with monkeypatch.context() as patch, pytest.raises(fit_process.FitFailed, match="stopped after"):
            patch.setattr(fit_process, "FIT_TIMEOUT_S", 0.1)
            await fits.run(job, config.model, is_urgent=True)
        assert not hung.is_running()
        assert len((await fits.run(job, config.model, is_urgent=True)).model.ids) == 3


class Probe:
    """Takes a job's place, and fails it with the niceness at which it was begun."""

    def __init__(self, current):
        self.reason, self.current = "schedule", current

    def __getattr__(self, name):
        raise AttributeError(name) if name.startswith("__") else RuntimeError(f"at niceness {os.nice(0)}")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a priority is that of the whole process")
async def test_a_fit_gives_way_unless_it_begins_with_labels_waiting_or_in_a_backlog():
    config, model = Config(model={"k": 3}), fit(blobs(90)[0], k=3)
    models = SimpleNamespace(current=model, log=ModelLog())
    refitter, usual = Refitter(models, None), os.nice(0)

    async def niceness(current, **state):
        return int((await refitter.fit(Probe(current), config, **state)).verdict.split()[-1])

    with closing(refitter.fits):
        assert await niceness(model) == max(usual, 10)
        assert await niceness(None) == usual
        assert await niceness(model, is_backlog=True) == usual
        models.log.schedule.take_notice(Backlog({0: 5000}))
        assert await niceness(model) == usual
        models.log.schedule.take_notice(Progress({0: 5000}))
        assert await niceness(model) == max(usual, 10)


async def test_the_process_that_caches_kernels_ends_by_itself_or_when_it_is_cancelled():
    before, options = set(psutil.Process().children()), Config(model={"k": 3}).model
    await fit_process.cache_kernels(options)
    caching = asyncio.create_task(fit_process.cache_kernels(options))
    await asyncio.sleep(0)
    assert len(set(psutil.Process().children()) - before) == 1
    await cancel(caching)
    assert not set(psutil.Process().children()) - before
