import pickle
import tracemalloc

import numpy as np
import pytest

from stream_cluster.config import Span
from stream_cluster.training.window.events import Window

HOUR = Span(seconds=3600)


def filled(span, times, *, weights=1.0, rows=None, fewest=10, most=1000, block=50):
    """A window whose event ids, and rows by default, are the numbers of their arrival."""
    numbers = np.arange(len(times))
    rows = numbers[:, None].astype(float) if rows is None else rows
    window = Window(rows.shape[1], span, fewest=fewest, most=most, seed=0)
    weights = np.broadcast_to(weights, len(times))
    for part in np.array_split(numbers, max(1, len(times) // block)):
        window.add(rows[part], np.asarray(times, float)[part], weights[part], part.astype(object))
    return window


def held(window):
    return window.sample(0).event_ids.tolist()


def test_a_span_of_events_holds_exactly_the_newest():
    sample = filled(Span(events=500), np.zeros(3333)).sample(0)
    assert sample.event_ids.tolist() == sample.rows()[:, 0].tolist() == list(range(2833, 3333))


def test_a_span_of_events_counts_the_events_that_rows_stand_for():
    assert held(filled(Span(events=500), np.zeros(1000), weights=10.0)) == list(range(950, 1000))


def test_a_span_of_time_goes_back_from_the_newest_events():
    assert held(filled(HOUR, np.arange(1000) * 10)) == list(range(637, 1000))


def test_the_minimum_outlasts_the_span():
    assert held(filled(HOUR, np.arange(200) * 86400, fewest=100)) == list(range(100, 200))


@pytest.mark.parametrize("wild", [4e9, 3500.0 + 9990, -1.0])
@pytest.mark.parametrize("at", [0, 500, 999])
def test_one_wild_timestamp_neither_empties_the_window_nor_stays_in_it(wild, at):
    times = np.arange(1000) * 10.0
    times[at] = wild
    numbers = held(filled(HOUR, times))
    assert set(range(640, 999)) <= set(numbers)
    assert len(numbers) < 370
    assert 0 not in numbers


def test_after_a_pause_the_old_rows_leave():
    assert held(filled(HOUR, [*range(500), *range(50_000, 50_100)])) == list(range(500, 600))


def test_a_long_span_is_sampled_evenly_by_events():
    weights = np.where(np.arange(100_000) < 50_000, 1.0, 3.0)
    window = filled(HOUR, np.zeros(100_000), weights=weights, most=4000, block=500)
    sample = window.sample(0)
    assert len(sample) == len(window) == 4000
    assert sample.event_ids.tolist() == sample.rows()[:, 0].tolist()
    quarters = np.bincount(sample.event_ids.astype(int) // 25_000, sample.weights)
    np.testing.assert_allclose(quarters, [25_000, 25_000, 75_000, 75_000], rtol=0.12)


def test_weights_halve_with_age():
    weights = filled(Span(events=500), np.zeros(500)).sample(5).weights
    np.testing.assert_allclose(weights[[99, 399, 499]], [1 / 16, 1 / 2, 1])


def test_rows_from_before_a_change_only_make_up_the_minimum():
    window = filled(HOUR, np.zeros(500), fewest=100)
    window.forget_before(440)
    sample = window.sample(5)
    assert (len(sample), sample.filler, window.held_since()) == (100, 40, 60)
    assert sample.weights[:40].sum() < 0.01 * sample.weights.sum()


def test_new_bounds_apply_at_once():
    window = filled(HOUR, np.zeros(1000))
    window.bound(Span(events=30), fewest=10, most=1000)
    assert window.sample(0).rows()[:, 0].tolist() == list(range(970, 1000))


@pytest.mark.parametrize("dimensions", [3, 100])
def test_rows_survive_offsets_jumps_wild_values_and_gaps(dimensions):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(6000, dimensions))
    rows[:, 0] += 1.7e9
    rows[3000:, 1] -= 4e12
    rows[::97, 2] = rng.choice([1e300, -1.7e308, 1e30, np.nan], len(rows[::97]))
    for count in (100, 2900, 3500, 6000):
        window = filled(Span(events=2000), np.zeros(count), rows=rows, most=2000)
        sample = pickle.loads(pickle.dumps(window.sample(0)))
        np.testing.assert_allclose(sample.rows(), rows[max(count - 2000, 0) : count], rtol=0, atol=2e-3)


def test_wide_rows_take_little_more_than_float32_and_only_as_they_come():
    rows = np.random.default_rng(0).normal(size=(500, 384)) + 1.7e9
    tracemalloc.start()
    window = Window(384, HOUR, fewest=10, most=10_000, seed=0)
    empty = tracemalloc.get_traced_memory()[0]
    for _ in range(40):
        window.add(rows, np.zeros(500), np.ones(500), np.full(500, None))
    full = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert empty < 200_000
    assert full < 1.25 * 10_000 * 384 * 4
