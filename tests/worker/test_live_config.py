import asyncio
import os

import pytest

from stream_cluster import Config
from stream_cluster.worker import live_config


async def test_a_config_that_came_through_a_pipe_is_not_read_again(monkeypatch):
    monkeypatch.setattr(live_config, "_POLL_S", 0)
    reader, writer = os.pipe()
    with os.fdopen(reader), os.fdopen(writer, "w") as pipe:
        pipe.write('input.topic = "events"\nmodel.k = 3\n')
        pipe.close()
        config, rejections = Config.load(f"/dev/fd/{reader}"), []
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(live_config.LiveConfig(config, lambda: rejections.append(1)).watch(), 0.2)
    assert not rejections
