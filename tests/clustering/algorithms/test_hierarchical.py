from dataclasses import replace

import numpy as np
import pytest
from scipy.cluster.hierarchy import is_valid_linkage, linkage
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score as agreement

from stream_cluster import Model, fit
from stream_cluster.clustering.algorithms import hierarchical
from tests.support.shapes import around, rings, scattered_centres

LINKAGES = ["ward", "single", "complete", "average"]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("method", LINKAGES)
def test_small_inputs_are_labelled_as_scikit_learn_labels_them(method, metric):
    metric = "euclidean" if method == "ward" else metric
    rows = np.random.default_rng(len(metric)).normal(size=(700, 3))
    model = fit(rows, k=7, algorithm="hierarchical", linkage=method, metric=metric, scale="none")
    theirs = AgglomerativeClustering(7, linkage=method, metric=metric).fit_predict(rows)
    assert agreement(model.predict(rows).cluster, theirs) == 1
    assert len(model.predictor.targets) < len(rows)


@pytest.mark.parametrize("count", [5, 400])
def test_the_dendrogram_is_the_top_of_the_tree(count):
    rows, _ = around(scattered_centres(4, 2, 8), count)
    model = Model.from_bytes(fit(rows, k=4, algorithm="hierarchical", scale="none").to_bytes())
    top, leaves = model.dendrogram, min(count, 64)
    assert is_valid_linkage(top.merges)
    np.testing.assert_allclose(top.merges[:, 2], linkage(rows, "ward")[1 - leaves :, 2])
    np.testing.assert_allclose(np.bincount(top.leaf_clusters, top.leaf_shares), model.shares)
    under = [{cluster} for cluster in top.leaf_clusters]
    for left, right in top.merges[:, :2].astype(int):
        under.append(under[left] | under[right])
    assert sum(len(clusters) > 1 for clusters in under) == 3


def test_a_dendrogram_that_is_no_tree_is_refused():
    top = fit(rings(50)[0], k=2, algorithm="hierarchical").dendrogram
    for broken in (replace(top, merges=top.merges[::-1]), replace(top, leaf_clusters=top.leaf_clusters + 1)):
        with pytest.raises(ValueError, match="dendrogram"):
            broken.check(2)


@pytest.mark.parametrize("method", LINKAGES)
def test_a_large_input_is_sampled(monkeypatch, method):
    monkeypatch.setattr(hierarchical, "MOST_ROWS", 1000)
    rows, truth = around(scattered_centres(5, 4, 14), 20_000)
    labels = fit(rows, k=5, algorithm="hierarchical", linkage=method, scale="none").predict(rows)
    assert agreement(labels.cluster, truth) == 1
    assert labels.outlier.mean() < 0.02


def test_a_stray_row_does_not_join_two_rings_at_a_refit():
    model = fit(rings(500)[0], k=2, algorithm="hierarchical", linkage="single")
    rows, truth = rings(500, seed=1)
    model = fit(np.vstack([rows, [2, 2]]), previous=model)
    assert sorted(model.ids) == [0, 1]
    assert agreement(model.predict(rows).cluster, truth) == 1


def test_outliers_are_judged_by_the_shape_and_not_the_centre():
    model = fit(rings(2000)[0], k=2, algorithm="hierarchical", linkage="single")
    assert model.predict(rings(2000, seed=1)[0]).outlier.mean() < 0.01
    assert model.predict([[0, 0], [1.5, 0]]).outlier.all()
