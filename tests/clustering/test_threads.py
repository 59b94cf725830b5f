import os
import sys
import time

import pytest

from stream_cluster.runtime.threads import giving_way, in_chunks

HEAVY = 10**9


def test_the_chunks_tile_the_rows_in_order_even_when_each_is_shared_out_again():
    def nested(start, stop):
        parts = in_chunks(lambda first, last: range(start + first, start + last), stop - start, HEAVY, fewest_rows=1)
        return [row for part in parts for row in part]

    chunks = in_chunks(nested, 1000, HEAVY)
    assert len(chunks) == 8
    assert [row for chunk in chunks for row in chunk] == list(range(1000))


@pytest.mark.parametrize("failing_start", [0, 125, 875])
def test_a_failure_on_any_thread_reaches_the_caller(failing_start):
    with pytest.raises(ZeroDivisionError):
        in_chunks(lambda start, _: 1 / (start - failing_start), 1000, HEAVY)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a priority is that of the whole process")
def test_a_job_gives_way_on_all_of_its_threads_and_the_next_on_none():
    def niceness(*_):
        time.sleep(0.005)  # So that the pool's threads get their share.
        return os.nice(0)

    def nicenesses():
        return set(in_chunks(niceness, 1000, HEAVY))

    usual = os.nice(0)
    assert [nicenesses(), giving_way(nicenesses), nicenesses()] == [{usual}, {max(usual, 10)}, {usual}]
