import pickle
from dataclasses import replace

import numpy as np
import pytest

from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.constants import JUDGED_ROWS, WINDOW_NUMBERS
from stream_cluster.training.ids.operator_actions import with_name, with_pin
from stream_cluster.training.monitor import Monitor
from stream_cluster.training.policy import RefitPolicy, State
from stream_cluster.training.refit.jobs import RefitOutcome
from stream_cluster.training.refit.run import run_refit
from stream_cluster.training.refit.scratch import with_more_rows
from tests.support.streams import CENTRES, blobs

DAY = (0, 1, 2, 3)


def configured(*settings):
    return Config.load(None, ["model.k=4", *settings])


class Trainer:
    """Drives a policy as the worker does."""

    def __init__(self, *settings):
        self.policy, self.rng, self.current = (
            RefitPolicy(configured(*settings), FeatureSpec(2)),
            np.random.default_rng(0),
            None,
        )

    def observe(self, count, present=DAY, *, blocks=1, history=False, **shape):
        for _ in range(blocks):
            rows = blobs(self.rng, present, count, **shape)[0]
            self.policy.observe(rows, np.zeros(count), np.ones(count), np.full(count, "e", object), history=history)

    def refit(self, reason, now=0.0):
        outcome = pickle.loads(pickle.dumps(run_refit(pickle.loads(pickle.dumps(self.policy.job(reason, now))))))
        self.policy.finished(outcome, now)
        if outcome.model is not None:
            self.adopt(outcome.model, now)
        return outcome

    def lose_race(self, reason, now):
        outcome = run_refit(self.policy.job(reason, now))
        self.policy.finished(replace(outcome, model=None), now)
        return outcome

    def adopt(self, model, now=0.0):
        self.current = model
        self.policy.adopt(model, now)

    def ids(self, centres=CENTRES[:4]):
        return self.current.predict(centres).cluster.tolist()


def started(*settings, rows=4000, **shape):
    trainer = Trainer(*settings)
    trainer.observe(rows, **shape)
    trainer.refit("first")
    return trainer


def test_the_first_model_waits_for_its_rows():
    trainer = Trainer()
    trainer.observe(39)
    assert trainer.policy.due(1e6) is None
    assert "39 of the 40" in trainer.refit("request").verdict
    trainer.observe(1)
    assert trainer.policy.due(0) == "first"
    model = trainer.refit("first", 7.0).model
    assert (model.version, model.reason, model.created, model.rows) == (1, "first", 7.0, 40)
    assert model.examples[0][0] == "e"


def test_the_schedule_needs_both_time_and_new_rows():
    trainer = started()
    assert trainer.policy.due(1000) is None
    trainer.observe(10)
    assert [trainer.policy.due(now) for now in (59, 60)] == [None, "schedule"]
    outcome = trainer.refit("schedule", 60)
    assert outcome.model is None
    assert "stays" in outcome.verdict
    assert outcome.sse == pytest.approx(trainer.current.sse, rel=0.1)
    assert trainer.policy.due(200) is None


def test_rows_stand_in_for_time_only_in_a_backlog_whose_clock_stands_still():
    trainer = Trainer()
    trainer.observe(4000)
    trainer.refit("first")
    trainer.observe(1500)
    assert trainer.policy.due(0.5) is None
    assert trainer.policy.due(0.5, is_backlog=True) == "schedule"
    assert trainer.policy.due(15, is_backlog=True) is None


@pytest.mark.parametrize(("k", "calm", "enough"), [(4, 4000, 1000), (60, 8000, 3000), (4, 28_000, 4000)])
def test_a_backlog_is_refitted_less_often_with_many_clusters_or_after_a_long_calm(k, calm, enough):
    trainer = started(f"model.k={k}", "refit.on_drift=false", rows=calm)
    trainer.observe(enough - 50)
    assert trainer.policy.due(0, is_backlog=True) is None
    trainer.observe(100)
    assert trainer.policy.due(0, is_backlog=True) == "schedule"


def test_history_counts_toward_growth_but_not_toward_the_schedule_or_drift():
    trainer = started("refit.every=100")
    trainer.observe(500, (4,), blocks=5, history=True)
    assert trainer.policy.due(0) is None
    trainer.observe(1500, history=True)
    assert trainer.policy.due(0) == "growth"


def test_never_leaves_the_first_model_alone():
    trainer = started("refit.every=never", rows=100)
    trainer.observe(1000)
    assert trainer.policy.due(1e9) is None


def test_drift_refits_on_the_rows_since_the_change():
    trainer = started()
    trainer.observe(100, blocks=5)
    trainer.observe(100, (0, 1, 2, 4), blocks=3)
    assert [trainer.policy.due(now) for now in (1, 3)] == [None, "drift"]
    assert trainer.policy.state(3) is State.ALARMED
    outcome = trainer.refit("drift", 3)
    assert 280 < outcome.rows <= 300
    assert 4500 <= outcome.changed_at < 4520
    assert (trainer.policy.due(4), trainer.policy.state(4)) == (None, State.STEADY)


def test_one_burst_of_outliers_changes_nothing():
    trainer = started()
    trainer.observe(300, (4,))
    for now in range(1, 9):
        if reason := trainer.policy.due(now):
            assert trainer.refit(reason, now).model is None
        trainer.observe(500)
    assert trainer.policy.state(9) is State.STEADY


@pytest.mark.parametrize("trickle", [0, 2])
@pytest.mark.parametrize("burst", [(4,), (0, 1, 2, 4)])
def test_a_burst_is_drift_when_the_stream_does_not_move_on_from_it(burst, trickle):
    trainer = started()
    trainer.observe(400, burst)
    reasons = []
    for now in range(1, 5):
        reasons.append(trainer.policy.due(now))
        trainer.observe(trickle)
    assert reasons == [None, None, "drift", "drift"]
    trainer.refit("drift", 4)
    assert trainer.ids(CENTRES[[4]])[0] > 3


def test_a_burst_that_has_passed_does_not_hide_the_next_change():
    trainer = started()
    trainer.observe(100, (0, 1, 2, 3, 4), blocks=3)
    trainer.observe(300)
    assert [trainer.policy.due(now) for now in (1, 3)] == [None, "drift"]
    assert trainer.refit("drift", 3).model is None
    trainer.observe(100, (0, 1, 2, 3, 0, 1, 2, 3, 5), blocks=10)
    assert "drift" in [trainer.policy.due(now) for now in (4, 6)]


def test_a_second_smaller_burst_is_drift_too():
    trainer = started()
    for now, rows, present in ((1, 900, (0, 1, 2, 4)), (10, 300, (0, 1, 4, 5))):
        trainer.observe(rows, present)
        assert [trainer.policy.due(now + passed) for passed in (0, 2)] == [None, "drift"]
        trainer.refit("drift", now + 2)
    assert trainer.ids(CENTRES[4:]) == [4, 5]


def test_a_burst_is_not_lost_to_a_fit_that_was_running_or_to_a_name():
    trainer = Trainer()
    trainer.observe(4000)
    job = trainer.policy.job("first", 0)
    trainer.observe(400, (0, 1, 2, 4))
    outcome = run_refit(job)
    trainer.policy.finished(outcome, 0)
    trainer.adopt(outcome.model)
    assert trainer.policy.due(1) is None
    trainer.adopt(with_name(trainer.current, 0, "first", 1))
    assert trainer.policy.due(3) == "drift"


@pytest.mark.parametrize("place", [(100, 0), (0, 4.5)])
def test_a_refit_stretches_no_cluster_over_a_few_rows_from_elsewhere(place):
    trainer = started("refit.on_drift=false", "model.scale=none")
    centres = np.array([*CENTRES[:4] + 0.3, place])
    trainer.observe(4000, centres=centres)
    trainer.observe(12, (4,), centres=centres, deviation=0.1)
    model = trainer.refit("schedule").model
    labels = model.predict(centres)
    assert labels.outlier[4] or labels.cluster[4] == 4
    assert not set(labels.cluster[:4]) & {4}


def test_noise_that_no_model_can_fit_raises_the_alarm_once_and_costs_no_rows():
    trainer = started()

    def noisy_reasons():
        for now in range(18):
            rows = blobs(trainer.rng, DAY, 200)[0]
            rows[::30] = 1e30
            trainer.policy.observe(rows, np.zeros(200), np.ones(200), np.full(200, None))
            if reason := trainer.policy.due(now):
                yield reason, trainer.refit(reason).model

    assert list(noisy_reasons()) == [("drift", None)]
    assert trainer.policy.rows == 7600


def test_a_pinned_model_is_never_replaced():
    trainer = started()
    trainer.adopt(with_pin(trainer.current, True, 0))
    trainer.policy.reconfigure(configured("model.k=5"))
    trainer.observe(2000, (4, 5), blocks=5)
    assert trainer.policy.due(1000) is None
    assert "pinned" in trainer.refit("request").verdict
    trainer.adopt(with_pin(trainer.current, False, 0))
    assert trainer.policy.due(1000) == "config"


def test_changing_k_splits_and_merges_under_the_old_ids():
    trainer = started()
    ids = trainer.ids()
    trainer.adopt(with_name(trainer.current, ids[0], "origin", 0))
    trainer.policy.reconfigure(configured("model.k=5"))
    assert trainer.policy.due(0) == "config"
    (split,) = trainer.refit("config").model.identity.changes
    assert (split.kind, split.after) == ("split", (*split.before, 4))
    assert trainer.policy.due(0) is None
    trainer.policy.reconfigure(configured())
    (merged,) = trainer.refit("config").model.identity.changes
    assert (merged.kind, merged.before, merged.after) == ("merged", split.after, split.before)
    assert trainer.ids() == ids
    trainer.policy.reconfigure(configured("model.k=3"))
    trainer.refit("config")
    trainer.policy.reconfigure(configured())
    assert [change.kind for change in trainer.refit("config").model.identity.changes] == ["returned"]
    assert trainer.ids() == ids
    assert dict(trainer.current.identity.names)[ids[0]] == "origin"


@pytest.mark.parametrize(
    "change", ["seed=1", "model.scale=none", "model.metric=manhattan", "model.algorithm=gmm", "model.k=auto"]
)
def test_other_options_are_published_with_the_same_ids(change):
    trainer = started(rows=1000)
    ids = trainer.ids()
    trainer.policy.reconfigure(configured(change))
    assert trainer.policy.due(0) == "config"
    assert trainer.refit("config").model.version == 2
    assert (trainer.ids(), trainer.current.identity.changes) == (ids, ())
    assert trainer.policy.due(0) is None


def test_a_restart_with_other_options_refits_once_the_window_is_back():
    restarted = Trainer("model.k=3")
    restarted.adopt(started().current)
    assert restarted.policy.due(0) is None
    restarted.observe(1000, history=True)
    assert restarted.policy.due(0) == "config"


def test_failures_are_retried_ever_more_slowly():
    trainer = Trainer()
    trainer.observe(100)
    for now, wait in ((0, 5), (5, 10), (15, 20)):
        trainer.policy.job("first", now)
        trainer.policy.finished(RefitOutcome.failed("first", "it crashed"), now)
        assert [trainer.policy.due(now + passed) for passed in (wait - 1, wait)] == [None, "first"]


def test_a_routine_refit_looks_at_a_bounded_sample_and_a_requested_one_at_the_whole_window():
    trainer = started(rows=40_000)
    assert [trainer.refit(reason).rows for reason in ("schedule", "request")] == [JUDGED_ROWS, 40_000]


def test_a_window_of_wide_rows_is_bounded_by_its_bytes():
    policy = RefitPolicy(configured(), FeatureSpec(4096))
    policy.observe(np.zeros((5000, 4096)), np.zeros(5000), np.ones(5000), np.full(5000, None))
    assert policy.rows == WINDOW_NUMBERS // 4096 == 4096


@pytest.mark.parametrize("factor", [0.6, 10])
def test_stale_radii_are_refreshed(factor):
    trainer = started()
    radii = trainer.current.radii
    trainer.adopt(replace(trainer.current, radii=factor * radii))
    assert "radii" in trainer.refit("request").verdict
    np.testing.assert_allclose(trainer.current.radii, radii, rtol=0.2)


def test_a_stale_scaler_is_refreshed():
    trainer = started("model.scale=standard")
    current, ids = trainer.current, trainer.ids()
    scaler = replace(current.scaler, spread=current.scaler.spread * 4)
    preprocessor, predictor = replace(current.preprocessor, scaler=scaler), current.predictor.moved(current.centres / 4)
    trainer.adopt(replace(current, preprocessor=preprocessor, predictor=predictor, radii=current.radii / 4))
    assert "scales" in trainer.refit("request").verdict
    np.testing.assert_allclose(trainer.current.scaler.spread, current.scaler.spread, rtol=0.05)
    assert trainer.ids() == ids


def test_a_newcomer_is_not_taken_for_noise_when_its_model_loses_the_race_to_a_name():
    trainer = started()
    trainer.observe(900, (0, 1, 2, 4))
    assert [trainer.policy.due(now) for now in (1, 3)] == [None, "drift"]
    trainer.lose_race("drift", 3)
    trainer.adopt(with_name(trainer.current, 0, "first", 3), 3)
    assert trainer.policy.due(4) == "drift"
    trainer.refit("drift", 4)
    assert trainer.ids(CENTRES[[4]]) == [4]


def test_a_tracked_model_that_lost_the_race_is_not_mistaken_for_the_winner():
    trainer = started()
    trainer.observe(2000, centres=CENTRES + 0.4)
    assert trainer.policy.due(1) == "drift"
    lost = trainer.lose_race("drift", 1)
    assert lost.verdict == "the centres have moved"
    trainer.adopt(replace(trainer.current, version=2, reason="drift", identity=lost.model.identity), 1)
    assert trainer.policy.state(1) is State.STEADY


def test_tracked_versions_keep_a_name_and_follow_an_unpin():
    trainer = started()
    for now, act in enumerate([lambda model: with_name(model, 0, "first", 0), lambda model: with_pin(model, True, 0)]):
        trainer.adopt(act(trainer.current), now)
        trainer.observe(1500, centres=CENTRES + 0.3 * (now + 1))
        if trainer.current.pinned:
            trainer.adopt(with_pin(trainer.current, False, 0), now)
        model = trainer.refit(trainer.policy.due(now + 1), now + 1).model
        assert (model.reason, model.pinned, model.identity.names) == ("drift", False, ((0, "first"),))


def after_an_accident(before=lambda trainer: None):
    trainer = started("model.scale=none")
    trainer.observe(900, (0, 1, 2, 4))
    assert [trainer.policy.due(now) for now in (30, 32)] == [None, "drift"]
    outcome = run_refit(trainer.policy.job("drift", 32))
    trainer.policy.finished(outcome, 32)
    before(trainer)
    trainer.adopt(outcome.model, 32)
    return trainer


def test_a_restored_model_is_not_pinned_though_its_unpin_was_never_seen():
    trainer = after_an_accident(lambda trainer: trainer.adopt(with_pin(trainer.current, True, 0), 32))
    trainer.observe(1000)
    outcome = trainer.refit(trainer.policy.due(34), 34)
    assert "fits again" in outcome.verdict
    assert not outcome.model.pinned


def test_no_model_under_old_options_is_restored_after_a_request_has_applied_new_ones():
    trainer = after_an_accident()
    trainer.policy.reconfigure(configured("model.scale=none", "model.outlier_quantile=0.95"))
    trainer.refit("request", 33)
    trainer.observe(1000)
    trainer.policy.due(34)
    assert trainer.policy.job("drift", 34).challenger is None


def test_only_the_newest_rows_are_gone_through_after_a_long_pin(monkeypatch):
    trainer = started()
    trainer.adopt(with_pin(trainer.current, True, 0))
    trainer.observe(3 * JUDGED_ROWS)
    trainer.adopt(with_pin(trainer.current, False, 0))
    seen = []
    monkeypatch.setattr(Monitor, "observe", lambda self, rows, first, standby: seen.append((first, len(rows))))
    trainer.policy.due(1)
    assert seen == [(4000 + 2 * JUDGED_ROWS, JUDGED_ROWS)]


def test_two_rare_clusters_with_no_row_in_the_window_can_make_room_for_a_newcomer():
    shape = {"centres": np.array([[0, 0], [50, 0], [0, 50], [0, 58], [200, 200.0]]), "deviation": 0.01}
    trainer = Trainer("model.scale=none")
    for count, present in ((12, (2,)), (12, (3,)), (8000, (0, 1))):
        trainer.observe(count, present, **shape)
    trainer.refit("first")
    trainer.policy.reconfigure(configured("model.scale=none", "refit.window=600"))
    trainer.observe(200, (0, 1, 4), **shape)
    assert [trainer.policy.due(now) for now in (2, 5)] == [None, "drift"]
    assert [change.kind for change in trainer.refit("drift", 5).model.identity.changes] == ["born", "merged"]
    assert trainer.ids(shape["centres"])[4] == 4


@pytest.mark.parametrize(("rows", "more", "is_refitted"), [(200, 199, False), (200, 200, True), (4000, 4000, False)])
def test_only_a_young_model_is_fitted_afresh_when_its_rows_have_doubled(rows, more, is_refitted):
    trainer = started("model.k=auto", rows=rows)
    trainer.observe(more)
    assert bool(with_more_rows(trainer.policy.job("growth", 0), trainer.current)) == is_refitted


@pytest.mark.parametrize("is_settled", [False, True])
def test_a_long_steady_stream_keeps_ids_that_a_small_gain_would_have_moved(is_settled):
    centres = np.array([[0, 0], [4, 0], [40, 0], [40, 6.0]])
    trainer = started("model.k=3", "model.scale=none", present=(0, 1, 2), centres=centres)
    trainer.observe(16_000, centres=centres)
    job = trainer.policy.job("schedule", 0)
    job = replace(job, sample=trainer.policy.window.sample(since=4000), first=0, is_settled=is_settled)
    assert (run_refit(job).model is None) == is_settled
