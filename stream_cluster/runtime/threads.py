"""Shares a job over rows among the cores, or lets it give way to other work."""

import os
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from stream_cluster.runtime.cpus import available_cpus

Result = TypeVar("Result")

# Work is counted in multiply-adds of the scoring kernel.
_CHUNK_WORK = 25_000_000  # Enough to repay waking a thread.
_MOST_CHUNKS = 256
_NICENESS = 10


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(available_cpus(), thread_name_prefix="stream-cluster")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_chunks(
    function: Callable[[int, int], Result], rows: int, work_per_row: int, fewest_rows: int = 64
) -> list[Result]:
    """Call `function(start, stop)` on consecutive ranges of rows, on threads if the job is large.

    The ranges depend on the job alone, so results that are added up in order are the same on any number of cores.
    """
    chunks = min(rows * work_per_row // _CHUNK_WORK, rows // fewest_rows, _MOST_CHUNKS)
    if chunks < 2:
        return [function(0, rows)]
    chunks = 1 << (chunks.bit_length() - 1)  # A power of two divides evenly among the usual numbers of cores.
    edges = [rows * chunk // chunks for chunk in range(chunks + 1)]
    unclaimed, results = iter(range(chunks)), {}

    def work() -> None:
        for chunk in unclaimed:
            results[chunk] = function(edges[chunk], edges[chunk + 1])

    # The caller works too, and waits for no thread that has not begun. So a busy pool can't hold up a nested job.
    others = [_pool().submit(work) for _ in range(min(available_cpus(), chunks) - 1)]
    try:
        work()
    finally:
        deque(unclaimed, maxlen=0)
        for other in others:
            if not other.cancel():
                other.result()
    return [results[chunk] for chunk in range(chunks)]


def giving_way(job: Callable[[], Result]) -> Result:
    """Run the process's only job at low priority, on threads of its own.

    A priority can't be raised again. Linux keeps one for each thread, and hands it down to new ones.
    """
    if sys.platform != "linux":  # All later jobs would have to give way too.
        return job()
    _pool.cache_clear()
    try:
        with ThreadPoolExecutor(1, initializer=os.nice, initargs=(max(_NICENESS - os.nice(0), 0),)) as thread:
            return thread.submit(job).result()
    finally:
        _pool.cache_clear()


def is_small(rows: int, work_per_row: int) -> bool:
    """Whether `in_chunks` would leave the job whole, for callers to whom even its overhead matters."""
    return rows * work_per_row < 2 * _CHUNK_WORK


def row_work(dimensions: int, centres: int = 0) -> int:
    """The work of reading a row and scoring it against so many centres."""
    return (dimensions + 4) * (centres + 32)
