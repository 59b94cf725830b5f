"""Shares a job over rows among the cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from stream_cluster.cpus import available_cpus

Result = TypeVar("Result")

# Work is counted in multiply-adds of the scoring kernel.
_CHUNK_WORK = 50_000_000  # Enough to repay starting a thread.
_MOST_CHUNKS = 256


def in_chunks(
    function: Callable[[int, int], Result], rows: int, work_per_row: int, fewest_rows: int = 256
) -> list[Result]:
    """Call `function(start, stop)` on consecutive ranges of rows, on threads if the job is large.

    The ranges depend on the job alone, so results that are added up in order are the same on any number of cores.
    """
    chunks = min(rows * work_per_row // _CHUNK_WORK, rows // fewest_rows, _MOST_CHUNKS)
    if chunks < 2:
        return [function(0, rows)]
    chunks = 1 << (chunks.bit_length() - 1)  # A power of two divides evenly among the usual numbers of cores.
    edges = [rows * chunk // chunks for chunk in range(chunks + 1)]
    if available_cpus() == 1:
        return list(map(function, edges, edges[1:]))
    with ThreadPoolExecutor(min(available_cpus(), chunks)) as pool:
        return list(pool.map(function, edges, edges[1:]))


def is_small(rows: int, work_per_row: int) -> bool:
    """Whether `in_chunks` would leave the job whole, for callers to whom even its overhead matters."""
    return rows * work_per_row < 2 * _CHUNK_WORK


def row_work(dimensions: int, centres: int = 0) -> int:
    """The work of reading a row and scoring it against so many centres."""
    return (dimensions + 4) * (centres + 32)
