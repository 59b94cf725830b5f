import time

import numpy as np
import pytest

from stream_cluster.clustering.model.identity import Change
from stream_cluster.clustering.model.model import Labels
from stream_cluster.telemetry import REFITS_KEPT, SECONDS_KEPT, VERSIONS_KEPT, id_text
from stream_cluster.training.ids.operator_actions import with_pin
from stream_cluster.training.refit.jobs import RefitOutcome
from stream_cluster.web.status import history_of
from tests.support.watching import blobs, label, new_telemetry, running, successor


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


def test_only_labelled_events_count_and_their_rows_are_copied():
    telemetry = new_telemetry()
    rows = np.arange(8.0).reshape(4, 2)
    labels = Labels(np.array([5, 6, 7, 8]), np.zeros(4), np.array([True, True, False, False]))
    telemetry.labelled(rows, labels, np.array([True, False, True, True]), lambda index: index * 10)
    rows[:] = -1
    assert (telemetry.events, telemetry.outliers) == (3, 1)
    kept = [(sample.id, sample.cluster, sample.outlier, sample.row.tolist()) for sample in telemetry.recent.samples]
    assert kept == [("0", 5, True, [0, 1]), ("20", 7, False, [4, 5]), ("30", 8, False, [6, 7])]


def test_work_for_samples_follows_the_clock_and_not_the_number_of_events(clock):
    telemetry, rows, asked = running(blobs(), k=3), blobs(rows=8000), []
    for _ in range(1000):
        clock[0] += 0.01
        label(telemetry, rows, asked.append)
    assert telemetry.events == 600 + 8_000_000
    assert 10 * 200 <= len(asked) <= 1500 + 10 * 200


def test_a_slow_stream_is_kept_whole(clock):
    telemetry, rows = running(blobs(), k=3), blobs(rows=1)
    for event in range(3000):
        clock[0] += 0.01
        label(telemetry, rows, lambda _, event=event: event)
    assert [sample.id for sample in telemetry.recent.samples] == [str(event) for event in range(1500, 3000)]


def test_everything_kept_is_bounded(clock):
    rows = blobs(dimensions=4096, rows=60)
    telemetry = running(rows, k=3)
    for _ in range(300):
        clock[0] += 1
        label(telemetry, rows[:4], lambda _: "x" * 10_000)
        telemetry.model_seen(successor(telemetry.model), replayed=False)
    assert sum(sample.row.nbytes for sample in telemetry.recent.samples) == 8 << 20
    assert {len(sample.id) for sample in telemetry.recent.samples} == {201}
    assert (len(telemetry.versions), len(telemetry.refits)) == (VERSIONS_KEPT, REFITS_KEPT)
    assert len(history_of(telemetry)) == SECONDS_KEPT


def test_history_has_zeros_for_idle_seconds_and_leaves_out_the_unfinished_one(clock):
    telemetry = running(blobs(), k=3)
    telemetry.acknowledged(0.25)
    telemetry.acknowledged(0.75)
    clock[0] += 3
    label(telemetry, blobs(rows=7))
    clock[0] += 1
    label(telemetry, blobs(rows=9))
    history = history_of(telemetry)
    assert [(second["events"], second["latency_s"]) for second in history] == [
        (600, 0.5),
        (0, None),
        (0, None),
        (7, None),
    ]
    clock[0] += 90 * 86400
    assert [second["events"] for second in history_of(telemetry)] == [0] * SECONDS_KEPT


@pytest.mark.parametrize("model_first", [True, False])
def test_a_published_refit_is_listed_once_in_either_order(model_first):
    telemetry = running(blobs(), k=3)
    model = successor(telemetry.model)
    calls = [
        lambda: telemetry.model_seen(model, replayed=False),
        lambda: telemetry.refit_finished(RefitOutcome("schedule", model, "better")),
    ]
    for call in calls if model_first else calls[::-1]:
        call()
    assert [(refit.version, refit.verdict, refit.sse) for refit in telemetry.refits][1:] == [(2, "better", model.sse)]
    assert telemetry.refit_results == {"published": 1}


def test_replayed_models_are_history_and_a_pin_is_no_refit():
    model, telemetry = running(blobs(), k=3).model, new_telemetry()
    second = successor(model, changes=(Change("returned", (), (1,)),))
    telemetry.model_seen(model, replayed=True)
    telemetry.model_seen(second, replayed=False)
    telemetry.model_seen(with_pin(second, True, second.created + 50), replayed=False)
    assert telemetry.cluster_changes == {"returned": 1}
    assert [refit.version for refit in telemetry.refits] == [1, 2]
    assert telemetry.last_refit == second.created


@pytest.mark.parametrize(
    ("event_id", "text"), [(None, None), (2**64 - 1, "18446744073709551615"), (b"\xff\x00", "ff00"), ("\ud800", "?")]
)
def test_any_id_becomes_text_that_json_can_hold(event_id, text):
    assert id_text(event_id) == text
