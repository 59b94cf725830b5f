import asyncio

import pytest

from stream_cluster.runtime.tasks import Turns, first_of, outlast, task_group


async def fail():
    await asyncio.sleep(0)
    raise KeyError("first")


async def test_no_task_gets_a_turn_after_one_has_failed():
    turns, taken = Turns(), []

    async def take(name, *works):
        for work in works:
            async with turns:
                taken.append(name)
                await work()

    def succeed():
        return asyncio.sleep(0)

    with pytest.raises(KeyError, match="first"):
        await first_of(take("live", succeed, fail), take("sweep", succeed, succeed))
    assert taken == ["live", "sweep", "live"]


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
