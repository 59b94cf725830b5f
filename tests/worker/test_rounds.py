import pytest

from stream_cluster.limits import MIB
from stream_cluster.worker.labeller.rounds import Rounds


def after_reading(mib_per_s, seconds, record_bytes):
    rounds, size = Rounds(), int(mib_per_s * MIB / 8)
    return [rounds.next_bytes(size, size // record_bytes, turn / 8) for turn in range(8 * seconds + 1)][-1] / MIB


@pytest.mark.parametrize(
    ("mib_per_s", "record_bytes", "mib"),
    [(0, 100, 0), (20, 100, 5), (20, 10_000, 5), (1000, 100, 12), (1000, 1024, 16), (1000, 10_000, 24)],
)
def test_a_round_is_a_quarter_of_a_second_of_reading_up_to_a_bound(mib_per_s, record_bytes, mib):
    assert after_reading(mib_per_s, 10, record_bytes) == pytest.approx(mib)


def test_a_burst_gets_no_large_round():
    assert after_reading(40, 1, 100) == pytest.approx(2)
