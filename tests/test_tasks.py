import asyncio

import pytest

from stream_cluster.runtime.tasks import outlast, task_group


async def fail():
    await asyncio.sleep(0)
    raise KeyError("first")


async def test_a_task_group_raises_a_failure_as_it_is():
    with pytest.raises(KeyError, match="first"):
        async with task_group() as group:
            group.create_task(fail())
            await asyncio.Future()
    assert not asyncio.current_task().cancelling()


async def test_a_failure_during_the_clean_up_does_not_swallow_a_cancellation():
    async def work():
        async with task_group() as group:
            try:
                await asyncio.Future()
            finally:
                await outlast([group.create_task(fail())])

    task = asyncio.create_task(work())
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()
