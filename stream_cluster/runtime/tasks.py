"""Runs tasks side by side so that none outlives its caller, and none is cut short while it cleans up."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, TypeVar

Result = TypeVar("Result")

_SLICE_S = 0.002


async def outlast(tasks: Collection[asyncio.Future[Any]]) -> None:
    """Wait for the tasks to end. If the caller is cancelled meanwhile, that takes effect afterwards."""
    cancellation = None
    while not all(task.done() for task in tasks):
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError as error:
            cancellation = error
    for task in tasks:
        if not task.cancelled():
            task.exception()  # Marks it as seen: whoever cares about a failure asks the task.
    if cancellation:
        raise cancellation


async def cancel(*tasks: asyncio.Future[Any] | None) -> None:
    """Cancel the tasks, and wait until they have cleaned up."""
    started = [task for task in tasks if task is not None]
    for task in started:
        task.cancel()
    await outlast(started)


async def first_of(*jobs: Awaitable[Result]) -> Result:
    """Run the jobs until one of them returns or fails, then cancel the others."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task.done()).result()
    finally:
        await cancel(*tasks)


async def all_of(*jobs: Awaitable[Result]) -> list[Result]:
    """Run every job to its end, and only then raise the first failure."""
    if len(jobs) == 1:
        return [await jobs[0]]
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await asyncio.gather(*tasks, return_exceptions=True)
        return [task.result() for task in tasks]
    finally:
        await cancel(*tasks)


def in_daemon_thread(call: Callable[[], Result]) -> asyncio.Future[Result]:
    """For a call that may take long: in one of asyncio's own threads, it would keep the process from ending."""
    outcome: Future[Result] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """A `TaskGroup` that raises its first failure as it is, unless the caller was cancelled meanwhile."""
    caller = asyncio.current_task()
    assert caller
    cancellations = caller.cancelling()
    try:
        async with asyncio.TaskGroup() as group:
            yield group
        return
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
    raise asyncio.CancelledError if caller.cancelling() > cancellations else first


class Turns:
    """A lock that a failure keeps, so that no other task goes on from half-done work before it is cancelled."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def __aenter__(self) -> None:
        await self._lock.acquire()

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if not failure:
            self._lock.release()


async def in_slices(steps: Iterable[object]) -> None:
    """Run through many short steps, and let the other tasks have a turn every so often."""
    began = time.monotonic()
    for _ in steps:
        if time.monotonic() - began > _SLICE_S:
            await asyncio.sleep(0)
            began = time.monotonic()
