import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score as agreement
from sklearn.mixture import GaussianMixture

from stream_cluster import Model, fit
from stream_cluster.clustering.algorithms import gmm
from stream_cluster.clustering.distances.gaussians import Gaussians
from stream_cluster.clustering.fit import fit_model
from stream_cluster.config import ModelConfig
from stream_cluster.errors import UsageError
from tests.support.shapes import around, scattered_centres

COVARIANCES = ["full", "diag", "spherical"]


def random_mixture(covariance, dimensions, rng, k=5):
    """Gaussians, their centres, and their shares and covariance matrices."""
    if covariance == "full":
        roots = rng.normal(size=(k, dimensions, 2 * dimensions))
        matrices = stored = roots @ roots.swapaxes(1, 2) / dimensions
    else:
        stored = rng.uniform(0.5, 2, (k, dimensions if covariance == "diag" else 1))
        matrices = np.eye(dimensions) * stored[:, None, :]
    shares = rng.dirichlet(np.ones(k))
    return Gaussians.of(dimensions, shares, stored), rng.normal(size=(k, dimensions)), shares, matrices


@pytest.mark.parametrize("dimensions", [1, 2, 5, 16, 37])
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_labels_match_scipy_and_do_not_depend_on_the_batch(covariance, dimensions):
    rng = np.random.default_rng(dimensions)
    gaussians, centres, shares, matrices = random_mixture(covariance, dimensions, rng)
    points = rng.normal(size=(301, dimensions))
    densities = [multivariate_normal(*pair).logpdf(points) for pair in zip(centres, matrices, strict=True)]
    expected = np.log(shares)[:, None] + densities

    whole = component, distance, probability = gaussians.assign(points, centres)
    np.testing.assert_allclose(gaussians.log_densities(points, centres), expected, rtol=1e-10)
    assert (component == expected.argmax(axis=0)).all()
    np.testing.assert_allclose(probability, softmax(expected, axis=0).max(axis=0), rtol=1e-9)
    np.testing.assert_allclose(distance, np.linalg.norm(points - centres[component], axis=1))
    for size in (1, 7, 130):
        parts = [gaussians.assign(points[first : first + size], centres) for first in range(0, len(points), size)]
        np.testing.assert_array_equal(np.concatenate(parts, axis=1), whole)


@pytest.mark.parametrize("covariance", ["diag", "spherical"])
@pytest.mark.parametrize(("apart", "unit"), [(0.3, 1), (1, 1), (1e4, 1), (1, 1e-25), (1, 1e25)])
def test_ruling_out_components_in_float32_changes_no_label(covariance, apart, unit):
    rng = np.random.default_rng(0)
    gaussians, centres, *_ = random_mixture(covariance, 48, rng, k=40)
    gaussians = Gaussians(48, gaussians.log_weights, gaussians.whiteners / unit)
    centres *= apart
    centres[20:] = centres[:20] + rng.normal(0, 0.2, (20, 48))  # Close calls, however far from the origin.
    points, centres = around(centres, 200)[0] * unit, centres * unit
    one_by_one = [gaussians.assign(point[None], centres) for point in points]
    np.testing.assert_array_equal(np.concatenate(one_by_one, axis=1), gaussians.assign(points, centres))


def test_gaussians_of_the_wrong_shape_are_refused():
    gaussians, centres, *_ = random_mixture("full", 3, np.random.default_rng(0))
    gaussians.check(5, 3)
    for clusters, dimensions in [(4, 3), (5, 6)]:
        with pytest.raises(ValueError, match="shape"):
            gaussians.check(clusters, dimensions)
    with pytest.raises(ValueError, match="positive definite"):
        Gaussians(3, gaussians.log_weights, -gaussians.whiteners).check(5, 3)
    with pytest.raises(ValueError, match="shape"):
        gaussians.assign(np.zeros((2, 4)), centres)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_the_fit_reaches_scikit_learns_optimum(covariance):
    rows, truth = around([[0, 0], [4, 0], [2, 5]], 1500)
    rows[truth == 2] = (rows[truth == 2] - [2, 5]) @ [[2, 0.6], [0, 0.5]] + [2, 5]
    theirs = GaussianMixture(3, covariance_type=covariance, tol=1e-8, max_iter=500, random_state=0).fit(rows)
    model = fit(rows, k=3, algorithm="gmm", covariance=covariance, scale="none", tol=1e-8, max_iter=500)
    labels = model.predict(rows)
    assert model.converged
    assert agreement(labels.cluster, theirs.predict(rows)) > 0.995
    np.testing.assert_allclose(labels.probability, theirs.predict_proba(rows).max(axis=1), atol=0.01)


def test_a_weight_counts_as_that_many_rows():
    rows, _ = around([[0, 0], [4, 0]], 600)
    weights = np.random.default_rng(0).integers(1, 4, len(rows))
    options = ModelConfig.of(k=2, algorithm="gmm", scale="none", tol=1e-10, max_iter=1000)
    weighted = fit_model(rows, options, seed=0, weights=weights)
    repeated = fit_model(rows.repeat(weights, axis=0), options, seed=0)
    np.testing.assert_allclose(np.sort(weighted.centroids, axis=0), np.sort(repeated.centroids, axis=0), atol=1e-3)


@pytest.mark.parametrize("scale", ["standard", "none"])
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_collinear_constant_and_offset_columns(covariance, scale):
    rows, truth = around([[0, 0], [12, 0], [0, 12]], 1200)
    rows = np.column_stack([rows, rows[:, 0], rows @ [1, -1], np.full(len(rows), 0.1)]) + np.array([1.7e9, 0, 0, 0, 0])
    labels = fit(rows[:600], k=3, algorithm="gmm", covariance=covariance, scale=scale).predict(rows)
    assert agreement(labels.cluster, truth) > 0.99
    assert np.isfinite(labels.probability).all()


def test_more_features_than_rows_still_labels_new_rows():
    rows, truth = around(scattered_centres(3, 60, 20), 1000, shares=[6, 2, 2])
    assert agreement(fit(rows[:100], k=3, algorithm="gmm").predict(rows).cluster, truth) == 1


def test_an_absurd_event_is_an_outlier_with_finite_numbers():
    labels = fit(around([[0, 0], [9, 0]], 200)[0], k=2, algorithm="gmm").predict([[1e300, -1e300]])
    assert labels.outlier[0] and np.isfinite(labels.distance[0]) and 0 <= labels.probability[0] <= 1


def test_a_warm_start_keeps_shapes_that_kmeans_would_cut_across():
    def cigars(seed):
        rows, truth = around([[0, 0], [0, 10]], 1000, seed)
        return rows * [40, 1], truth

    options = ModelConfig.of(k=2, algorithm="gmm", scale="none")
    start = fit(cigars(0)[0], k=2, algorithm="gmm")
    rows, truth = cigars(1)
    for search in (False, True):
        model = fit_model(rows, options, seed=0, start=start, search=search)
        assert agreement(model.predict(rows).cluster, truth) == 1
        assert model.iterations <= 3


def test_a_sample_keeps_a_rare_cluster_and_its_share(monkeypatch):
    monkeypatch.setattr(gmm, "MOST_ROWS", 1000)
    rows, truth = around([[0, 0], [12, 0], [60, 60]], 20_000, shares=[0.5, 0.498, 0.002])
    model = fit(rows, k=3, algorithm="gmm", scale="none")
    assert agreement(model.predict(rows).cluster, truth) == 1
    assert np.exp(model.predictor.gaussians.log_weights.min()) == pytest.approx(0.002, rel=0.5)


def test_steps_are_reported_and_max_iter_holds():
    steps, options = [], ModelConfig.of(k=3, algorithm="gmm", max_iter=4, tol=0)
    model = fit_model(around([[0, 0]], 500)[0], options, seed=0, on_step=steps.append)
    assert (len(steps), model.iterations, model.converged) == (4, 4, False)
    np.testing.assert_allclose(steps[-1].centres, model.centroids)


def test_a_model_past_the_size_limit_is_refused_before_the_fit():
    rows = np.random.default_rng(0).normal(size=(40, 768))
    with pytest.raises(UsageError, match=r'limit of 64 MiB.*covariance = "diag"'):
        fit(rows, k=29, algorithm="gmm")
    assert len(Model.from_bytes(fit(rows, k=3, algorithm="gmm").to_bytes()).ids) == 3
