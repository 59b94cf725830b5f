"""What holds for mixtures, DBSCAN and hierarchical clustering alike."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as agreement

from stream_cluster import Model, fit
from tests.support.shapes import around, replayed, rings, scattered_centres

OPTIONS = {
    "gmm": {"algorithm": "gmm", "k": 3},
    "gmm diag": {"algorithm": "gmm", "k": 3, "covariance": "diag"},
    "gmm auto": {"algorithm": "gmm", "k": "auto", "k_max": 6},
    "dbscan": {"algorithm": "dbscan"},
    "ward": {"algorithm": "hierarchical", "k": 3},
    "single": {"algorithm": "hierarchical", "k": 3, "linkage": "single"},
    "single auto": {"algorithm": "hierarchical", "k": "auto", "k_max": 6, "linkage": "single"},
}
CENTRES = [[0, 0], [14, 0], [7, 14]]
each_algorithm = pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)


@each_algorithm
def test_a_seed_gives_the_same_bytes_and_they_label_alike(options):
    rows, _ = around(CENTRES, 400)
    model = fit(rows, seed=3, **options)
    assert model.to_bytes() == fit(rows, seed=3, **options).to_bytes()
    ours, loaded = model.predict(rows), Model.from_bytes(model.to_bytes()).predict(rows)
    np.testing.assert_array_equal([ours.cluster, ours.distance], [loaded.cluster, loaded.distance])


@each_algorithm
@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e-20), (0, 1e20)])
def test_offset_and_unit_change_nothing(options, offset, unit):
    rows, truth = around(np.tile(CENTRES, 5), 400)
    rows = rows * unit + offset
    assert agreement(fit(rows, scale="none", **options).predict(rows).cluster, truth) > 0.99


@each_algorithm
@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize("distinct", [1, 2])
def test_fewer_distinct_rows_than_k(options, distinct, repeats):
    rows = np.repeat([[1.0, 2.0], [5.0, 2.0]][:distinct], repeats, axis=0)
    model = Model.from_bytes(fit(rows, **options).to_bytes())
    labels = model.predict(rows)
    assert len(model.ids) == len(set(labels.cluster)) <= distinct
    assert len(model.ids) == distinct or repeats == 1
    assert not labels.outlier.any()


@each_algorithm
def test_a_wild_row_is_an_outlier_and_takes_no_cluster(options):
    rows, truth = around(CENTRES, 400)
    rows[0] = 1e30
    labels = fit(rows, **options).predict(rows)
    assert labels.outlier[0]
    assert agreement(labels.cluster[1:], truth[1:]) > 0.99


@each_algorithm
def test_a_steady_stream_keeps_its_ids(options):
    rows, truth = around(CENTRES, 3000)
    settings = (f"model.{key}={value}" for key, value in options.items())
    cluster, replay = replayed(rows, *settings, "refit.every=250", "refit.window=1000", "refit.min_events=200")
    assert replay.refits >= 10
    assert set(cluster) - {-1} == {0, 1, 2}
    assert agreement(cluster, truth) > 0.97


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "settings", [["model.algorithm=dbscan"], ["model.algorithm=hierarchical", "model.linkage=single", "model.k=2"]]
)
def test_two_rings_keep_two_ids_through_refits(settings, seed):
    rows, truth = rings(6000, seed)
    cluster, replay = replayed(rows, *settings, "refit.every=250", "refit.window=1000", "refit.min_events=300")
    assert replay.refits >= 20
    assert set(cluster) - {-1} == {0, 1}
    assert agreement(cluster, truth) > 0.97


@pytest.mark.parametrize("name", ["gmm diag", "dbscan", "ward"])
def test_a_full_window_needs_little_memory_beyond_its_rows(name):
    rows, truth = around(scattered_centres(3, 32, 30), 100_000)
    tracemalloc.start()
    try:
        model = fit(rows, **OPTIONS[name])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400e6
    assert agreement(model.predict(rows).cluster, truth) > 0.99


@pytest.mark.parametrize("options", [{"k": 3}, OPTIONS["dbscan"]])
def test_a_fit_makes_one_copy_of_its_rows_even_with_a_wild_one(options, monkeypatch):
    monkeypatch.setattr("stream_cluster.clustering.algorithms.dbscan.MOST_WORK", 1e8)
    rows, truth = around(scattered_centres(3, 128, 60), 100_000)
    rows[5, 0] = 1e30
    fit(rows[:100], **options)  # Imports are no part of it.
    tracemalloc.start()
    try:
        model = fit(rows, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.9 * rows.nbytes
    assert all(len(set(truth[list(examples)])) == 1 for examples in model.examples)


@pytest.mark.parametrize("options", [{"algorithm": "dbscan", "eps": 3}, OPTIONS["single"] | {"k": 2}])
@pytest.mark.parametrize(("metric", "sse"), [("euclidean", 8), ("manhattan", 16)])
def test_the_sse_is_about_the_centres_not_the_rows_that_the_model_keeps(options, metric, sse):
    rows = [[0, 0], [1, 1], [2, 2], [20, 20], [21, 21], [22, 22]]
    assert fit(rows, scale="none", metric=metric, **options).sse == pytest.approx(sse)


def test_labelling_imports_neither_scikit_learn_nor_scipys_clustering(tmp_path):
    rows, _ = around(CENTRES, 200)
    for name in ("gmm", "dbscan", "ward"):
        fit(rows, **OPTIONS[name]).save(tmp_path / name)
    script = """
import sys, stream_cluster
for path in sys.argv[1:]:
    stream_cluster.Model.load(path).predict([[0, 0]])
assert not {"sklearn", "scipy.cluster", "scipy.spatial"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], check=True)
