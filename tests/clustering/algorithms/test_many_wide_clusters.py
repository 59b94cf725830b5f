import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from sklearn.cluster import KMeans

from stream_cluster.clustering.algorithms.kmeans import activity, lloyd
from stream_cluster.clustering.algorithms.kmeans.ward import merged
from stream_cluster.clustering.distances.neighbours import neighbours
from tests.support.blobs import all_distances, blobs, fitted, same_partition


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("seed", range(20))
def test_neighbours_are_float64_brute_force(metric, seed):
    rng = np.random.default_rng(seed)
    k, dimensions = rng.integers(1, 90), rng.choice([1, 2, 9, 100])
    points, centres = rng.normal(size=(70, dimensions)), rng.normal(size=(k, dimensions))
    centres[0] *= rng.choice([1, 1e4, 1e12])  # One far centre leaves float32 no digits for the others.
    points[0] *= 1e40
    rows = rng.integers(70, size=50)
    found = neighbours(points, rows, centres, 5, manhattan=metric == "manhattan")
    exact = all_distances(points[rows], centres, metric)
    np.testing.assert_allclose(np.take_along_axis(exact, found, 1), np.sort(exact)[:, :5], rtol=1e-12)
    assert all(len(set(each)) == min(k, 5) for each in found)


@pytest.mark.parametrize(
    ("metric", "has_ties"), [("euclidean", False), ("cosine", False), ("manhattan", False), ("manhattan", True)]
)
@pytest.mark.parametrize("seed", range(3))
def test_steps_that_look_only_at_the_centres_that_moved_end_where_whole_steps_do(metric, has_ties, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    points, weights = rng.normal(size=(3000, 5)) @ rng.normal(size=(5, 70)), rng.uniform(0.1, 3, 3000)
    points /= np.linalg.norm(points, axis=1, keepdims=True) if metric == "cosine" else 1
    points = np.sign(points) if has_ties else points
    start = points[rng.integers(3000, size=300)]  # Some come twice, and so are left empty at first.
    monkeypatch.setattr(activity, "nearest_gaps", Mock(wraps=activity.nearest_gaps))
    quick = lloyd.refine(points, weights, start, metric, max_iter=12, tol=1e-9)
    assert activity.nearest_gaps.call_count >= 4
    monkeypatch.setattr(activity.Activity, "reassign", lambda *_: False)
    whole = lloyd.refine(points, weights, start, metric, max_iter=12, tol=1e-9)
    assert (quick.index.tolist(), quick.iterations) == (whole.index.tolist(), whole.iterations)
    for name in ("centres", "gaps", "mass", "costs"):
        np.testing.assert_allclose(getattr(quick, name), getattr(whole, name), atol=1e-9)


def test_merging_a_few_clusters_is_scipys_ward():
    centres = np.random.default_rng(0).normal(size=(60, 5))
    np.testing.assert_allclose(merged(centres, np.ones(60), 1)[2], linkage(centres, "ward")[:, 2] ** 2 / 2)


@pytest.mark.parametrize("spread", [0, 10])
def test_merging_among_neighbours_costs_about_what_ward_does(spread):
    centres = blobs(600, 40, 30, spread=spread)[0]
    left, mass, paid = merged(centres, np.ones(600), 100)
    assert (len(left), mass.sum()) == (100, 600)
    np.testing.assert_allclose(mass @ left, centres.sum(axis=0))
    assert paid.sum() == pytest.approx((linkage(centres, "ward")[:500, 2] ** 2 / 2).sum(), rel=0.01)


def test_a_cluster_that_has_used_up_its_neighbours_merges_with_any_other():
    groups = np.vstack([blobs(400, 50, 20)[0], blobs(20, 50, 20, seed=1)[0]])
    mass = np.concatenate([np.full(400, 1e-6), np.ones(20)])
    left, left_mass, _ = merged(np.vstack([groups, groups[400:] * 9, groups[400:] * -9]), np.r_[mass, np.ones(40)], 60)
    assert len(left) == 60
    assert left_mass.min() >= 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_every_one_of_many_wide_clusters_is_found(metric):
    rows, truth = blobs(3000, 96, 150, spread=2)
    assert same_partition(fitted(rows, k=150, metric=metric).predict(rows).cluster, truth)


def test_clusters_that_shade_into_each_other_get_a_lower_sse_than_k_means_plus_plus():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 12)) @ rng.normal(size=(12, 96))
    assert fitted(rows, k=150, scale="none").sse < KMeans(150, random_state=0).fit(rows).inertia_


def test_fewer_distinct_wide_rows_than_clusters():
    rows = np.tile(blobs(30, 96, 30)[0], (50, 1))
    assert len(fitted(rows, k=100).centres) == 30


def test_a_fit_of_many_clusters_holds_about_one_copy_of_the_rows():
    rows = blobs(50_000, 128, 400)[0]
    fitted(rows[:1000], k=60)
    tracemalloc.start()
    fitted(rows, k=400, scale="none")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * rows.nbytes
