import asyncio
from contextlib import closing

import numpy as np
import psutil
import pytest

from stream_cluster import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.runtime.tasks import cancel
from stream_cluster.training.policy import RefitPolicy
from stream_cluster.worker.trainer import fit_process
from tests.support.workers import blobs


async def test_a_fit_that_hangs_is_stopped_and_the_next_gets_a_new_process(monkeypatch):
    config = Config(model={"k": 3})
    policy = RefitPolicy(config, FeatureSpec(2))
    policy.observe(blobs(90)[0], np.zeros(90), np.ones(90), np.arange(90).astype(object))
    with closing(fit_process.FitProcess()) as fits:
        hung = psutil.Process(fits.start(config.model).pid)
        hung.suspend()
        with monkeypatch.context() as patch, pytest.raises(fit_process.FitFailed, match="stopped after"):
            patch.setattr(fit_process, "FIT_TIMEOUT_S", 0.1)
            await fits.run(policy.job("first", 0), config.model)
        assert not hung.is_running()
        assert len((await fits.run(policy.job("first", 0), config.model)).model.ids) == 3


async def test_the_process_that_caches_kernels_ends_by_itself_or_when_it_is_cancelled():
    before, options = set(psutil.Process().children()), Config(model={"k": 3}).model
    await fit_process.cache_kernels(options)
    caching = asyncio.create_task(fit_process.cache_kernels(options))
    await asyncio.sleep(0)
    assert len(set(psutil.Process().children()) - before) == 1
    await cancel(caching)
    assert not set(psutil.Process().children()) - before
