import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as agreement

from stream_cluster import fit
from stream_cluster.clustering.algorithms.kmeans.initialisers import pick_centres
from tests.support.shapes import around, scattered_centres

METHODS = ["random", "density", "grid"]


@pytest.mark.parametrize("dimensions", [1, 2, 8, 200])
@pytest.mark.parametrize("method", ["density", "grid"])
def test_the_first_centres_alone_find_every_cluster(method, dimensions):
    centres = scattered_centres(6, dimensions, 20 + dimensions / 2)
    points, _ = around(centres, 600)
    picked = pick_centres(points + 1.7e9, np.ones(600), 6, method, np.random.default_rng(0)) - 1.7e9
    assert sorted(np.linalg.norm(picked[:, None] - centres, axis=2).argmin(axis=1)) == list(range(6))


@pytest.mark.parametrize("method", METHODS)
def test_weight_draws_the_centre(method):
    points, weights = np.arange(20.0)[:, None] ** 2, np.where(np.arange(20) == 13, 1e9, 1)
    assert pick_centres(points, weights, 1, method, np.random.default_rng(0)).item() == pytest.approx(169, abs=30)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [2, 40])
def test_equal_points_give_that_point(method, count):
    picked = pick_centres(np.full((count, 3), 7.0), np.ones(count), 3, method, np.random.default_rng(0))
    assert 1 <= len(picked) <= 3
    np.testing.assert_allclose(picked, 7)


@pytest.mark.parametrize("algorithm", ["minibatch-kmeans", "kmeans", "gmm"])
@pytest.mark.parametrize("method", METHODS)
def test_a_fit_from_each_finds_every_cluster(method, algorithm):
    rows, truth = around(scattered_centres(15, 2, 8), 3000)
    model = fit(rows, k=15, init=method, algorithm=algorithm, scale="none")
    assert agreement(model.predict(rows).cluster, truth) > 0.99
