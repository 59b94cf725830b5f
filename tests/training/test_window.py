import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from stream_cluster.config import Config, Span
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.replay import Replay
from stream_cluster.training.window import EventWindow
from tests.support.streams import blobs

HOUR = Span(seconds=3600)


def filled(span, times, *, weights=1.0, rows=None, fewest=10, most=1000, block=50):
    """A window whose event ids, and rows by default, are the numbers of their arrival."""
    numbers = np.arange(len(times))
    rows = numbers[:, None].astype(float) if rows is None else rows
    window = EventWindow(rows.shape[1], seed=0)
    window.bound(span, fewest=fewest, most=most)
    weights = np.broadcast_to(weights, len(times))
    for part in np.array_split(numbers, max(1, len(times) // block)):
        window.add(rows[part], np.asarray(times, float)[part], weights[part], part.astype(object))
    return window


def held(window):
    return window.sample().event_ids.tolist()


def test_a_span_of_events_holds_exactly_the_newest():
    sample = filled(Span(events=500), np.zeros(3333)).sample()
    assert sample.event_ids.tolist() == sample.rows[:, 0].tolist() == list(range(2833, 3333))


def test_a_span_of_events_counts_the_events_that_rows_stand_for():
    assert held(filled(Span(events=500), np.zeros(1000), weights=10.0)) == list(range(950, 1000))


def test_a_span_of_time_goes_back_from_the_newest_events():
    assert held(filled(HOUR, np.arange(1000) * 10)) == list(range(639, 1000))


def test_the_minimum_outlasts_the_span():
    assert held(filled(HOUR, np.arange(200) * 86400, fewest=100)) == list(range(100, 200))


def test_after_a_pause_the_old_rows_leave():
    assert held(filled(HOUR, [*range(500), *range(50_000, 50_100)])) == list(range(500, 600))


def test_a_long_span_is_sampled_evenly_by_events():
    weights = np.where(np.arange(100_000) < 50_000, 1.0, 3.0)
    window = filled(HOUR, np.zeros(100_000), weights=weights, most=4000, block=500)
    sample = window.sample()
    assert len(sample) == len(window) == 4000
    assert sample.event_ids.tolist() == sample.rows[:, 0].tolist()
    quarters = np.bincount(sample.event_ids.astype(int) // 25_000, sample.weights)
    np.testing.assert_allclose(quarters, [25_000, 25_000, 75_000, 75_000], rtol=0.12)


def test_a_bounded_sample_has_the_newest_rows_whole_and_stands_for_all():
    sample = filled(HOUR, np.zeros(1000)).sample(most=200)
    assert sample.numbers[100:].tolist() == list(range(900, 1000))
    assert sample.weights.sum() == pytest.approx(1000, rel=0.2)
    assert (sample.index_of(950), sample.index_of(950, fewest=80)) == (150, 120)


def test_new_bounds_apply_at_once():
    window = filled(HOUR, np.zeros(1000))
    window.bound(Span(events=30), fewest=10, most=1000)
    assert window.sample().rows[:, 0].tolist() == list(range(970, 1000))


def test_rows_take_memory_only_as_they_come():
    rows = np.random.default_rng(0).normal(size=(500, 384))
    tracemalloc.start()
    window = EventWindow(384, seed=0)
    window.bound(HOUR, fewest=10, most=10_000)
    empty = tracemalloc.get_traced_memory()[0]
    for _ in range(40):
        window.add(rows, np.zeros(500), np.ones(500), np.full(500, None))
    full = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert empty < 250_000
    assert full < 1.2 * 10_000 * 384 * 8


def test_rows_are_held_in_float32_only_until_that_would_change_one():
    rows = np.array([[0.5, np.nan], [2**24, -3]] * 100)
    assert filled(HOUR, np.zeros(200), rows=rows).sample().rows.dtype == np.float32
    for other in (0.1, 2**24 + 1, 1e300, 1e-300):
        rows[150, 0] = other
        np.testing.assert_array_equal(filled(HOUR, np.zeros(200), rows=rows).sample().rows, rows)


@pytest.mark.parametrize(
    "setting",
    [
        'output.fields=["score"]',
        "model.k=auto",
        "model.metric=cosine",
        "model.metric=manhattan",
        "model.algorithm=gmm",
        "model.algorithm=hierarchical",
        "model.scale=log",
        "model.scale=none",
    ],
)
def test_a_window_in_float32_gives_the_models_of_one_in_float64(setting, monkeypatch):
    rng = np.random.default_rng(0)
    moving = blobs(rng, (0, 1, 2, 3), 2000)[0] + np.linspace(0, 3, 2000)[:, None]
    rows = np.vstack([blobs(rng, (0, 1, 2), 2000)[0], moving]).astype(np.float32)

    def models():
        published, config = [], Config.load(overrides=["model.k=3", "refit.every=15s", setting])
        Replay(config, FeatureSpec(2), 20, published.append).feed(rows)
        return [replace(model, seconds=0).to_bytes() for model in published]

    narrow = models()
    monkeypatch.setattr("stream_cluster.training.window._fit_float32", lambda _: False)
    assert len(narrow) > 1 and narrow == models()
