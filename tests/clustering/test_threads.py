import pytest

from stream_cluster.runtime.threads import in_chunks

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
