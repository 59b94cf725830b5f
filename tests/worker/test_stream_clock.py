import numpy as np
import pytest

from stream_cluster.worker.trainer.clock import Extent, StreamClock, without_wild

WALL, HOUR = 1_800_000_000.0, 3600
TRUE = WALL - HOUR + np.arange(HOUR, dtype=float)


def read(clock, stamps, wall=WALL):
    """Each partition's times on the stream's clock, for one stretch."""
    clock.begin({each: Extent(*without_wild(own)[[0, -1]], len(own)) for each, own in stamps.items()}, wall)
    times = {each: clock.correct(each, own) for each, own in stamps.items()}
    merged = clock.advance(np.sort(np.concatenate(list(times.values()))), wall)
    assert (np.diff(merged) >= 0).all() and clock.now <= wall
    return times


def between(start, stop):
    return (np.arange(HOUR) >= start) & (np.arange(HOUR) < stop)


@pytest.mark.parametrize("partitions", [2, 3])
@pytest.mark.parametrize(
    "error",
    [2 * HOUR, -2 * HOUR, 60, 2 * HOUR * between(1000, HOUR), -2 * HOUR * between(1000, HOUR)]
    + [sign * 2 * HOUR * between(1000, 2000) for sign in (1, -1)]
    + [wild * between(at, at + 1) for wild in (900, -1e9, 1e9) for at in (0, 1000, HOUR - 1)],
)
def test_one_wrong_clock_in_a_backlog_is_put_right(partitions, error):
    times = read(StreamClock(), dict.fromkeys(range(1, partitions), TRUE) | {0: TRUE + error})
    for own in times.values():
        np.testing.assert_allclose(own, TRUE, atol=3, rtol=0)


def test_partitions_that_are_idle_or_start_late_keep_their_times():
    stamps = {0: TRUE, 1: TRUE[:500], 2: TRUE[3000:], 3: np.r_[TRUE[:100], TRUE[-100:]], 4: TRUE[::600], 5: TRUE}
    for partition, times in read(StreamClock(), stamps).items():
        assert (times == stamps[partition]).all()


def test_a_night_without_events_passes_on_the_clock():
    stamps = np.r_[TRUE - 9 * HOUR, TRUE]
    assert (read(StreamClock(), {0: stamps, 1: stamps})[1] == stamps).all()


def test_a_live_stream_stays_at_the_wall_clock_whatever_its_partitions_say():
    clock, rng = StreamClock(), np.random.default_rng(0)
    for second in range(300):
        wall = WALL + second
        errors = [0, 2 * HOUR, -2 * HOUR * (second > 100), 1e8 * (second == 50)]
        present = [each for each in range(4) if rng.random() < 0.5 or not second]
        if present:
            read(clock, {each: np.array([wall - 0.1 + errors[each]]) for each in present}, wall)
        else:
            clock.idle(wall)
        assert wall - 6 < clock.now <= wall


def test_an_old_stream_is_followed_at_its_own_time_and_idles_at_the_walls_pace():
    clock = StreamClock()
    clock.idle(WALL)
    for part in np.split(TRUE - 24 * HOUR, 6):
        read(clock, {0: part, 1: part + 2 * HOUR, 2: part})
        assert clock.now == part[-1]
    clock.idle(WALL + 7)
    assert clock.now == part[-1] + 7
