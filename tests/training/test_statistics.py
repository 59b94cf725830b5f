"""Each statistic by itself: what it finds, and how seldom it finds what is not there."""

import numpy as np
import pytest

from stream_cluster.training.constants import APART, ONE_BELL, SIGNIFICANCE
from stream_cluster.training.refit.holdout import held_out, is_significant
from stream_cluster.training.sequential import OutlierAlarm, PairedTest
from stream_cluster.training.statistics import (
    EVIDENCE,
    autocorrelation,
    count_behind,
    find_rise,
    has_ceased,
    separation,
)

BAR = 2 * EVIDENCE


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def hits(rng, *stretches):
    return np.concatenate([rng.random(rows) < rate for rows, rate in stretches])


@pytest.mark.parametrize(("run", "expected"), [(1, 1), (10, 19)])
def test_autocorrelation_grows_with_the_rows_that_repeat(rng, run, expected):
    assert autocorrelation(rng.normal(size=(2000, 3)).repeat(run, axis=0)) == pytest.approx(expected, rel=0.15)


def test_a_rise_is_found_and_dated(rng):
    rise = find_rise(hits(rng, (5000, 0.01), (500, 0.1)), BAR)
    assert rise.start == pytest.approx(5000, abs=60)
    assert (rise.before, rise.after) == pytest.approx((0.01, 0.1), rel=0.4)


def test_a_rise_is_found_in_what_came_and_went_and_came_again(rng):
    assert find_rise(hits(rng, (4000, 0.2), (4000, 0), (200, 0.2)), BAR).start == pytest.approx(8000, abs=30)


@pytest.mark.parametrize("rate", [0.002, 0.02, 0.3])
def test_a_steady_rate_seldom_shows_a_rise(rng, rate):
    assert sum(find_rise(hits(rng, (4000, rate)), BAR) is not None for _ in range(500)) <= 1


def test_a_doubling_is_no_rise_however_sure(rng):
    assert find_rise(hits(rng, (20_000, 0.05), (20_000, 0.1)), BAR) is None


def test_hits_have_ceased_only_after_a_long_silence(rng):
    assert has_ceased(hits(rng, (1000, 0.1), (200, 0)), 1)
    assert sum(has_ceased(hits(rng, (1000, 0.1)), 1) for _ in range(500)) <= 1


@pytest.mark.parametrize("features", [2, 300])
def test_the_halves_of_one_bell_are_not_apart_and_two_bells_are(rng, features):
    points = rng.normal(size=(1000, features))
    is_left = points[:, 0] < 0
    assert separation(points[is_left], points[~is_left]) < ONE_BELL
    points[is_left, 0] = rng.normal(-7, 1, is_left.sum())
    assert separation(points[is_left], points[~is_left]) > APART


@pytest.mark.parametrize("features", [2, 300])
def test_half_of_a_cluster_lies_behind_its_centre_and_next_to_none_behind_a_place_that_it_left(rng, features):
    points, place = rng.normal(size=(200, features)), np.zeros(features)
    assert 60 < count_behind(points, place) < 140
    place[0] = 3
    assert count_behind(points, place) < 5


def looks_until_won(rng, gain, looks):
    test = PairedTest()
    for look in range(looks):
        test.observe(rng.normal(gain, 0.3, 20), 20 * look)
        if test.reaches(SIGNIFICANCE, 1):
            return look, test.since
    return None


def test_a_rival_that_gains_wins_soon_and_one_that_does_not_pay_its_price_never(rng):
    assert looks_until_won(rng, 0.1, 30) is not None
    assert looks_until_won(rng, -0.03, 10_000) is None


@pytest.mark.parametrize("usual", [0.001, 0.05])
def test_the_alarm_stays_quiet_at_the_usual_rate_and_dates_a_rise(rng, usual):
    alarm = OutlierAlarm(usual)
    for second in range(2000):
        alarm.observe(hits(rng, (100, usual)), 100 * second, 1)
        assert not alarm.is_raised(second)
    raised = []
    for second in range(2000, 2004):
        alarm.observe(hits(rng, (100, 0.4)), 100 * second, 1)
        raised.append(alarm.is_raised(second))
    assert raised == [False, False, True, True]
    assert alarm.since == pytest.approx(200_000, abs=100)


def test_a_held_out_gain_is_seldom_significant_by_chance(rng):
    assert sum(is_significant(rng.normal(size=500), 1) for _ in range(1000)) < 40
    assert is_significant(rng.normal(0.2, 1, 500), 1)


def test_rows_that_repeat_each_other_are_held_out_together():
    assert held_out(8, 1).tolist() == [False, True, False, False] * 2
    assert np.flatnonzero(held_out(4000, 6))[:20].tolist() == list(range(20, 40))
