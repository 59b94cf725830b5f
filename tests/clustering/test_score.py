"""`score`: its calibration, and what may and may not change what is ordinary."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stream_cluster import Config, Model, fit
from stream_cluster.clustering.renewal import renew
from stream_cluster.clustering.scores.misfit import LARGEST_TERM, misfit_of
from stream_cluster.config import RefitConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.kernels.decorators import entry
from stream_cluster.training.ids.operator_actions import accepted, imported
from stream_cluster.training.policy import RefitPolicy
from stream_cluster.training.refit.run import run_refit
from stream_cluster.training.replay import Replay

CENTRES = 30 * np.eye(6)[:3]
FAR = -30 * np.ones((1, 6))


def draw(rng, count, centres=CENTRES, spreads=1):
    own = rng.integers(len(centres), size=count)
    return centres[own] + rng.normal(size=(count, 6)) * np.broadcast_to(spreads, len(centres))[own, None], own


def score(model, rows):
    return model.predict(rows, ["score"]).score


def config_of(*overrides):
    return Config.load(None, ["model.k=auto", "output.fields=score", "refit.every=10s", *overrides])


def replayed(phases, *overrides):
    """The scores of each phase at 100 events a second, and the models."""
    models = []
    replay = Replay(config_of(*overrides), FeatureSpec(6), 100, models.append)
    scores = np.concatenate([labels.score for labels, _ in [*replay.feed(np.concatenate(phases)), *replay.finish()]])
    return np.split(scores, np.cumsum([len(phase) for phase in phases])[:-1]), models


@pytest.mark.parametrize(
    "options",
    [
        {"k": 3},
        {"k": 4},
        {"k": 3, "metric": "manhattan"},
        {"k": 3, "metric": "cosine"},
        {"k": 3, "algorithm": "gmm"},
        {"k": 3, "algorithm": "hierarchical"},
        {"algorithm": "dbscan"},
    ],
    ids=str,
)
def test_a_score_means_the_same_in_a_tight_and_a_wide_cluster(options):
    rng, spreads = np.random.default_rng(0), [0.2, 1, 2]
    model = fit(draw(rng, 16_000, spreads=spreads)[0], **options)
    rows, own = draw(rng, 60_000, spreads=spreads)
    scores = score(model, rows)
    assert 1 / 2000 < np.mean(scores > 3) < 1 / 500
    for cluster in range(3):
        assert 0.1 / 1.5 < np.mean(scores[own == cluster] > 1) < 0.1 * 1.5
        assert 0.005 < np.mean(scores[own == cluster] > 2) < 0.02
    assert (score(model, CENTRES[:1] + 3) > 3).all()
    assert np.array_equal(score(Model.from_bytes(model.to_bytes()), rows), scores)


def test_one_absurd_value_is_strange_among_many_features_and_more_so_the_farther_it_lies():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(50, 20, 3000), rng.lognormal(size=(3000, 20)), rng.random((3000, 10)) < 0.05])
    rows[0, 0] = 1e5  # One in the training rows excuses no other.
    odd = np.tile(np.median(rows, axis=0), (4, 1))
    odd[:, 0] = 90, 2000, 1e5, -1e7
    scores = score(fit(rows, k=4), odd)
    assert scores[0] < 1
    assert 3 < scores[1] < scores[2] < scores[3]


@pytest.mark.parametrize("kind", ["clustered", "scattered"])
def test_anomalies_in_the_training_rows_stay_strange(kind):
    rng = np.random.default_rng(1)
    odd = draw(rng, 300, FAR)[0] if kind == "clustered" else rng.uniform(-40, 40, (300, 6))
    model = fit(np.concatenate([draw(rng, 9000)[0], odd]), k=6)
    assert np.mean(score(model, odd) > 3) > 0.98
    assert 1 / 2500 < np.mean(score(model, draw(rng, 50_000)[0]) > 3) < 1 / 400


def test_a_feature_that_wanders_counts_for_less_than_one_that_holds_still():
    rows = np.random.default_rng(9).normal(size=(4000, 2))
    rows = rows[np.argsort(rows[:, 0])]
    model = fit(rows, k=1)
    streamed = renew(None, model, rows, np.ones(len(rows)), 0, 0, RefitConfig()).baseline
    steps = np.array([[8.0, 0], [0, 8]])
    assert streamed.scores(steps)[0] < 3 < streamed.scores(steps)[1]
    assert (score(model, steps) > 3).all()  # A file may just be sorted.


@pytest.mark.parametrize("dimensions", [1, 15, 16, 17, 400])
def test_a_misfit_is_the_sum_of_its_logarithms_however_large(dimensions):
    misfit, rng = entry(misfit_of.py_func), np.random.default_rng(dimensions)
    points, places, gains = rng.normal(size=(3, 4, dimensions)) * [[1e-3], [1], [1e3], [1e100]]
    expected = np.log(np.minimum(1 + np.square(np.clip((points - places) * gains, -1e10, 1e10)), LARGEST_TERM)).sum(1)
    for row, whole in enumerate(expected):
        assert misfit(points, row, places, row, gains, row, whole + 1e-9) == pytest.approx(whole, rel=1e-12, abs=1e-12)
        assert misfit(points, row, places, row, gains, row, whole - 1) == np.inf


def test_the_hole_of_a_ring_is_strange():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 3000)
    ring = 10 * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.2, (3000, 2))
    assert score(fit(ring, algorithm="dbscan"), np.zeros((1, 2)))[0] > 3


@pytest.mark.parametrize("rows", [np.ones((1, 2)), np.ones((50, 2)), np.eye(2), np.eye(2)[[0, 1] * 9] * 1e100], ids=len)
def test_degenerate_rows_give_finite_scores_in_order(rows):
    model = Model.from_bytes(fit(rows, k=1, scale="none").to_bytes())
    usual, wild = score(model, np.array([rows.mean(axis=0), [-1e308, -1e308]]))
    assert 0 <= usual < 1 < wild < np.inf


@pytest.mark.parametrize("probation", ["60s", "6000"])
def test_a_newborn_cluster_is_strange_until_it_has_lasted(probation):
    rng = np.random.default_rng(2)
    incident, own = draw(rng, 9000, np.vstack([CENTRES, FAR]))
    (_, scores), models = replayed([draw(rng, 6000)[0], incident], f"refit.probation={probation}")
    assert (scores[:5900][own[:5900] == 3] > 3).all()
    assert np.mean(scores[7000:] > 3) < 0.01
    assert np.mean(scores[own < 3] > 3) < 0.004
    assert len(models[-1].ids) == 4


def test_a_renewal_does_not_restart_the_probation_of_noise():
    rng, ones = np.random.default_rng(8), np.ones(3000)
    model = fit(draw(rng, 3000)[0], algorithm="dbscan")
    baseline, began = model.baseline, model.baseline.began.time
    for minutes in (1, 30, 59):
        rows = np.where(rng.random((3000, 1)) < 0.1, rng.uniform(-99, 99, (3000, 6)), draw(rng, 3000)[0])
        baseline = renew(baseline, model, rows, ones, began + 60 * minutes, 3000, RefitConfig()).baseline
        assert [(each.id, each.since.time) for each in baseline.probation] == [(-1, began + 60)]


def test_an_incident_that_the_tracker_follows_stays_strange():
    rng = np.random.default_rng(3)
    creep = draw(rng, 8000)[0] + np.linspace(0, 12, 8000)[:, None]
    (_, scores), models = replayed([draw(rng, 6000)[0], creep], "model.k=3")
    assert not models[-1].predict(creep[-50:]).outlier.all()
    assert (scores[4000:] > 3).all()


def test_an_incident_that_has_ended_is_not_learnt():
    rng = np.random.default_rng(4)
    usual, odd = draw(rng, 20_000)[0], draw(rng, 1200, FAR)[0]
    (_, _, after, again), _ = replayed([usual[:5000], odd[:1000], usual[5000:], odd[1000:]], "refit.probation=30s")
    assert np.mean(after > 3) < 0.004
    assert (again > 3).all()


def test_what_was_ordinary_by_day_still_is_after_the_night():
    rng = np.random.default_rng(5)
    phases = [draw(rng, 5000)[0], draw(rng, 12_000, -CENTRES)[0], draw(rng, 1000)[0]]
    (_, night, morning), _ = replayed(phases, "refit.probation=30s", "refit.window=30s")
    assert (night[:2900] > 3).all()
    assert np.mean(night[6000:] > 3) < 0.01
    assert np.mean(morning > 3) < 0.01


def test_an_accepted_cluster_is_ordinary_at_once_and_after_the_next_refit():
    rng = np.random.default_rng(6)
    odd = draw(rng, 200, FAR)[0]
    rows = rng.permutation(np.concatenate([draw(rng, 6000)[0], odd]))
    model = imported(fit(draw(rng, 300, 5 * CENTRES[:2] + 100)[0], k=2), fit(rows, k=4), 0)  # Under other ids.
    cluster = int(model.predict(FAR).cluster[0])
    assert [each["id"] for each in model.summary()["clusters"] if each["on_probation"]] == [cluster]
    with pytest.raises(UsageError, match="no cluster 99"):
        accepted(model, 99, 1)
    model = replace(Model.from_bytes(accepted(model, cluster, 1).to_bytes()), pinned=False)
    assert np.median(score(model, odd)) < 1
    renewed = next_model(model, rows, "model.k=4")
    assert (renewed.reason, renewed.baseline.probation) == ("score", ())
    assert np.median(renewed.baseline.main.scores(odd)) < 1


def next_model(model, rows, *overrides):
    policy = RefitPolicy(
        config_of(*overrides).model_copy(update={"model": model.options, "seed": model.seed}), model.features
    )
    policy.adopt(model, 1)
    policy.observe(rows, np.ones(len(rows)), np.ones(len(rows)), np.arange(len(rows)).astype(object), history=True)
    return run_refit(policy.job(policy.due(2), 2)).model


def test_a_model_without_a_baseline_has_a_rough_score_and_soon_a_sound_one():
    rng = np.random.default_rng(7)
    rows = draw(rng, 9000)[0]
    model = replace(fit(rows, k=3), ordinary=None)
    labels = model.predict(rows, ["score"])
    assert np.array_equal(labels.score > 3, labels.outlier)
    renewed = next_model(model, rows)
    assert np.array_equal(renewed.centres, model.centres)
    assert np.mean(score(renewed, rows) > 1) == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "stored/format1/models").glob("*.model")), ids=lambda p: p.stem
)
def test_released_models_give_every_field(path):
    model = Model.load(path)
    labels = model.label(np.full((1, model.features.dimensions), 1e6), ["name", "score", "why"])
    assert np.isfinite(labels.score[0])
    assert labels.why[0]
