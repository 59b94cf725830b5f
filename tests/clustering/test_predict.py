import tracemalloc
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from stream_cluster import fit
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.clustering.model.identity import Identity
from stream_cluster.clustering.predictors.prototypes import Prototypes
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.runtime import threads
from tests.support.blobs import all_distances, blobs, fitted
from tests.support.cpus import lesser_cpus, pass_on

METRICS = ["euclidean", "cosine", "manhattan"]


@pytest.mark.parametrize(("metric", "expected"), [("euclidean", [5, 1]), ("manhattan", [7, 1]), ("cosine", [0.2, 0])])
def test_distances_worked_out_on_paper(metric, expected):
    rows = {"cosine": [[3, 4], [7, 0]]}.get(metric, [[3, 104], [101, 0]])
    model = fitted([[0, 100], [100, 0]], k=2, metric=metric, scale="none")
    labels = model.predict(rows)
    assert labels.distance == pytest.approx(expected)
    assert model.centroids[labels.cluster].argmax(axis=1).tolist() == [1, 0]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("seed", range(40))
def test_nearest_is_float64_brute_force_at_any_shape_offset_and_scale(metric, seed):
    rng = np.random.default_rng(seed)
    count, k = rng.integers(1, 200), rng.integers(1, 70)
    dimensions = rng.choice([1, 2, 3, 7, 8, 9, 16, 31, 100, 385])
    offset, scale = rng.choice([0, 1e4, 1.7e9]), rng.choice([1e-3, 1, 1e6])
    centres = rng.normal(size=(k, dimensions))
    centres[0] *= rng.choice([1, 1e3, 1e12])  # One far centre leaves float32 no digits for the others.
    # Points all but midway between two centres are the close calls.
    pairs = centres[rng.integers(k, size=(2, count))]
    points = pairs.mean(axis=0) + (pairs[0] - pairs[1]) * 10.0 ** rng.uniform(-9, 0, (count, 1))
    points, centres = ((array * scale + offset) * 10.0 ** (60 * (seed % 3 - 1)) for array in (points, centres))

    index, distance = nearest(points, centres, metric)
    exact = all_distances(points, centres, metric)
    np.testing.assert_allclose(exact[np.arange(count), index], exact.min(axis=1), rtol=1e-12)
    np.testing.assert_allclose(distance, exact.min(axis=1), rtol=1e-12)


def test_an_exact_tie_goes_to_the_first_centre_in_any_batch():
    centres = np.array([[5.0], [1.0], [-1.0], [1.0]])
    assert nearest(np.zeros((1, 1)), centres)[0].tolist() == [1]
    assert set(nearest(np.zeros((50, 1)), centres)[0]) == {1}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("scale", ["standard", "log", "none"])
def test_labels_are_brute_force_on_the_scaled_rows(metric, scale):
    rows, _ = blobs(1500, 11, 9, spread=1)
    model = fitted(rows, k=9, metric=metric, scale=scale)
    points = np.sign(rows) * np.log1p(np.abs(rows)) if scale == "log" else rows
    points = points if scale == "none" else (points - points.mean(axis=0)) / points.std(axis=0)
    exact = all_distances(points, model.centres, metric)
    labels = model.predict(rows)
    np.testing.assert_array_equal(labels.cluster, exact.argmin(axis=1))
    np.testing.assert_allclose(labels.distance, exact.min(axis=1), rtol=1e-9)
    np.testing.assert_allclose(model.scaler.transform(model.centroids), model.centres, atol=1e-12)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dimensions", [3, 20, 130])
def test_results_do_not_depend_on_batching_to_the_last_bit(metric, dimensions):
    rows, _ = blobs(700, dimensions, 12, spread=0.5)
    model = fitted(rows, k=12, metric=metric, scale="log")
    whole = model.predict(rows)
    for size in (1, 2, 33, 257):
        parts = [model.predict(rows[start : start + size]) for start in range(0, len(rows), size)]
        for field in ("cluster", "distance", "outlier"):
            np.testing.assert_array_equal(np.concatenate([getattr(p, field) for p in parts]), getattr(whole, field))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("scale", ["standard", "none"])
@pytest.mark.parametrize("huge", [1e30, -1e300, 1.7e308])
def test_a_huge_value_is_an_outlier_at_a_finite_distance(metric, scale, huge):
    rows = blobs(600, 6, 3)[0] * 1e-3
    model = fitted(rows, k=3, metric=metric, scale=scale)
    before = model.predict(rows[:40])
    rows[7, 2] = rows[8] = huge
    labels = model.predict(rows[:40])
    assert np.isfinite(labels.distance).all()
    assert labels.outlier[[7, 8]].all()
    assert set(labels.cluster) == {0, 1, 2}
    np.testing.assert_array_equal(labels.distance[9:], before.distance[9:])


def test_cosine_ignores_length_and_puts_a_zero_row_at_right_angles():
    rows, _ = blobs(300, 5, 3)
    model = fitted(np.vstack([rows, np.zeros((5, 5))]), k=3, metric="cosine")
    for factor in (1e-250, 1e100):
        np.testing.assert_allclose(model.predict(rows * factor).distance, model.predict(rows).distance, atol=1e-14)
    zero = model.predict(np.zeros((1, 5)))
    assert (zero.distance.tolist(), zero.outlier.tolist()) == ([1.0], [True])


def test_predict_gives_ids_and_locate_gives_positions():
    rows, _ = blobs(90, 2, 3)
    model = replace(fitted(rows, k=3), identity=Identity((40, 7, 19), 41))
    assert model.predict(model.centroids).cluster.tolist() == [40, 7, 19]
    assert model.locate(model.centroids).cluster.tolist() == [0, 1, 2]


def test_many_prototypes_label_by_their_owner_and_leave_noise_past_the_reach():
    model = fitted([[0.0], [10.0]], k=2, scale="none")
    model = replace(
        model, predictor=Prototypes(model.centres, "euclidean", np.c_[[0.0, 5, 10]], np.array([1, 0, 1]), np.ones(2))
    )
    labels = replace(model, radii=np.ones(2)).predict([[0.5], [5], [11], [7.5]])
    assert labels.cluster.tolist() == [1, 0, 1, -1]
    assert labels.outlier.tolist() == [False, False, False, True]


def test_any_layout_or_type_of_rows_is_taken():
    rows = blobs(100, 4, 3)[0].round()
    model = fitted(rows, k=3)
    frozen = rows.copy()
    frozen.flags.writeable = False
    strided = np.repeat(rows, 2, axis=1)[:, ::2]
    for same in (
        rows.tolist(),
        rows.astype("f4"),
        rows.astype(">f8"),
        rows.astype(int),
        rows.T.copy().T,
        frozen,
        strided,
    ):
        np.testing.assert_array_equal(model.predict(same).distance, model.predict(rows).distance)
    assert len(model.predict(np.empty((0, 4))).cluster) == 0


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 2, 3]], "3 features, but the model has 2"),
        (np.ones(2), "a row for each event"),
        ([[1, 2], [3]], "equally many"),
        (np.array([["a", "b"]]), "real numbers"),
        (np.ones((1, 2), complex), "complex"),
        ([[1, 2], [1, np.nan]], "row 1 has nan in column 1"),
        ([[np.inf, 2]], "row 0 has inf in column 0"),
    ],
)
def test_bad_rows_are_refused_in_words(metric, rows, message):
    with pytest.raises(UsageError, match=message):
        fitted(blobs(30, 2, 2)[0], k=2, metric=metric).predict(rows)


def test_a_model_fitted_without_gaps_can_be_told_to_fill_them():
    model = fitted([[0, 1], [2, 3]], k=1)
    filling = model.reading(FeatureSpec(2, missing="mean"))
    assert filling.predict([[np.nan, np.nan]]).distance.tolist() == [0]


def test_a_small_job_starts_no_thread(monkeypatch):
    pool, asked = threads._pool, []
    monkeypatch.setattr(threads, "available_cpus", lambda: 2)
    monkeypatch.setattr(threads, "_pool", lambda: asked.append(True) or pool())
    rows, _ = blobs(8000, 16, 16)
    model = fitted(rows, k=16)
    model.predict(rows)
    assert not asked
    model.predict(np.tile(rows, (10, 1)))
    assert asked


def test_categories_are_spread_into_columns_a_chunk_at_a_time_on_one_core(monkeypatch):
    monkeypatch.setattr("stream_cluster.clustering.model.labels.available_cpus", lambda: 1)
    monkeypatch.setattr(threads, "available_cpus", lambda: 1)
    rng = np.random.default_rng(0)
    names = {column: [f"v{each}" for each in rng.integers(60, size=60_000)] for column in "abc"}
    table = pl.DataFrame({"x": rng.normal(size=60_000), **names}).cast(dict.fromkeys("abc", pl.Categorical))
    model = fit(table[:3000], k=4)
    model.predict(table)
    tracemalloc.start()
    model.predict(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(table) * model.centroids.shape[1] * 8 / 4


@lesser_cpus
def test_the_kernels_are_right_on_a_cpu_without_wide_vectors(cpu, tmp_path):
    brute_force = f"{__file__}::test_nearest_is_float64_brute_force_at_any_shape_offset_and_scale"
    pass_on(cpu, tmp_path, brute_force, __file__.replace("test_predict", "test_shortlist"))


def test_a_data_frames_columns_are_found_by_name():
    rows = np.array([[0.0, 9], [9, 0]])
    model = fitted(rows, k=2, features=FeatureSpec(2, ("a", "b")))
    frame = pl.DataFrame({"id": ["x", "y"], "b": rows[:, 1], "a": rows[:, 0]})
    assert model.predict(frame).cluster.tolist() == model.predict(rows).cluster.tolist()
    with pytest.raises(UsageError, match="no column 'a'"):
        model.predict(frame.drop("a"))


@pytest.mark.parametrize(
    ("rows", "cause"), [(np.ma.masked_equal([[1, -999]], -999), "nan in column 1"), (csr_array([[1, 2]]), "sparse")]
)
def test_masked_and_sparse_rows_are_refused(rows, cause):
    with pytest.raises(UsageError, match=cause):
        fitted([[0, 9], [9, 0]], k=2).predict(rows)
