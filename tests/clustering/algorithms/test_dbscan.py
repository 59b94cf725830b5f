import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score as agreement

from stream_cluster import Model, fit
from stream_cluster.clustering.algorithms import dbscan, prototypes
from stream_cluster.errors import UsageError
from tests.support.shapes import around, rings, scattered_centres


def test_core_border_and_noise_worked_out_by_hand():
    rows = [[0], [1], [2], [10], [11], [12], [20]]
    model = fit(rows, algorithm="dbscan", eps=1, min_samples=3, scale="none")
    labels = model.predict([*rows, [1.9], [2.1]])
    left, right = labels.cluster[[0, 3]]
    assert {left, right} == {0, 1}
    assert labels.cluster.tolist() == [left] * 3 + [right] * 3 + [-1, left, -1]
    assert (labels.outlier == (labels.cluster == -1)).all()


@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 0.5), ("manhattan", 0.7), ("cosine", 0.002)])
@pytest.mark.parametrize("seed", range(4))
def test_core_points_and_noise_are_scikit_learns(metric, eps, seed):
    rows, _ = around(scattered_centres(4, 3, 4, seed), 1500, seed)
    rows = np.vstack([rows, rows[:200]])  # A repeated row counts each time.
    min_samples = [1, 3, 6, 12][seed]
    theirs = DBSCAN(eps=eps, min_samples=min_samples, metric=metric).fit(rows)
    model = fit(rows, algorithm="dbscan", eps=eps, min_samples=min_samples, metric=metric, scale="none")
    ours, core = model.predict(rows).cluster, theirs.core_sample_indices_
    assert agreement(ours[core], theirs.labels_[core]) == 1
    assert ((ours == -1) == (theirs.labels_ == -1)).all()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("count", [400, 3000])
@pytest.mark.parametrize("seed", range(3))
def test_an_estimated_eps_parts_two_rings(metric, count, seed):
    model = fit(rings(count, seed)[0], algorithm="dbscan", metric=metric)
    rows, truth = rings(1000, seed + 10)
    assert len(model.ids) == 2
    assert agreement(model.predict(rows).cluster, truth) > 0.95
    assert model.predict([[1.5, 0], [3, 3]]).cluster.tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("dimensions", "metric"),
    [(2, "euclidean"), (16, "euclidean"), (64, "euclidean"), (16, "manhattan"), (64, "cosine")],
)
def test_an_estimated_eps_finds_clusters_among_noise(dimensions, metric):
    centres = scattered_centres(5, dimensions, 10 + dimensions / 4)
    rows, truth = around(centres, 1500)
    rows[:75], truth[:75] = np.random.default_rng(1).uniform(centres.min(), centres.max(), (75, dimensions)), -1
    model = fit(rows, algorithm="dbscan", metric=metric)
    assert len(model.ids) == 5
    assert agreement(model.predict(rows).cluster, truth) > 0.95


@pytest.mark.parametrize("dimensions", [2, 10])
def test_one_cloud_is_one_cluster_and_says_so(dimensions):
    model = fit(np.random.default_rng(0).random((1000, dimensions)), algorithm="dbscan")
    assert len(model.ids) == 1
    assert "small model.eps" in model.warnings[0]


def test_the_estimates_give_the_same_clusters_when_set():
    rows, _ = rings(600)
    estimated = fit(rows, algorithm="dbscan")
    given = fit(rows, algorithm="dbscan", **estimated.estimated)
    assert agreement(given.predict(rows).cluster, estimated.predict(rows).cluster) > 0.98


def test_the_clusters_are_the_same_from_refit_to_refit():
    model = None
    for seed in range(12):
        model = fit(rings(600, seed)[0], algorithm="dbscan", previous=model)
        assert sorted(model.ids) == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_clusters_of_uneven_density_and_a_rare_one_are_found_in_noise(seed):
    rng = np.random.default_rng(seed)
    truth = np.repeat([0, 1, 2, 3, -1], [3000, 3000, 3000, 20, 300])
    centres, spreads = np.array([[0, 0], [1, 0], [12, 0], [60, 60], [0, 0]]), np.array([0.1, 0.1, 1.5, 0.1, 0])
    rows = centres[truth] + spreads[truth, None] * rng.normal(size=(len(truth), 2))
    rows[truth == -1] = rng.uniform(-20, 30, (300, 2))
    model = Model.from_bytes(fit(rows, algorithm="dbscan", scale="none").to_bytes())
    assert sorted(model.predict(centres[:4]).cluster) == [0, 1, 2, 3] == sorted(model.ids)
    assert agreement(model.predict(rows).cluster, truth) > 0.95


@pytest.mark.parametrize("given", [{}, {"eps": 0.1, "min_samples": 40}])
def test_a_large_input_is_sampled_and_its_model_bounded(monkeypatch, given):
    monkeypatch.setattr(dbscan, "MOST_WORK", 4 * 2000**2)
    monkeypatch.setattr(prototypes, "MOST_PROTOTYPES", 100)
    rows, truth = rings(20_000, noise=0.04)
    model = fit(rows, algorithm="dbscan", scale="none", **given)
    assert len(model.predictor.targets) == 100
    assert agreement(model.predict(rows).cluster, truth) > 0.98


@pytest.mark.parametrize(
    ("rows", "given"), [(rings(100)[0], {"eps": 1e-6}), (np.eye(3).repeat(30, axis=0), {"min_samples": 100})]
)
def test_all_noise_is_labelled_so_with_advice(rows, given):
    model = fit(rows, algorithm="dbscan", **given)
    assert (model.predict(rows).cluster == -1).all()
    assert "raise model.eps" in model.warnings[0]


def test_too_many_clusters_are_refused():
    with pytest.raises(UsageError, match="limit of 4,096"):
        fit(rings(4200)[0], algorithm="dbscan", eps=1e-9, min_samples=1)
