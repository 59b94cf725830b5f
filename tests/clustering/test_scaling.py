import json

import numpy as np
import pytest
from scipy.stats import zscore

from stream_cluster.clustering.fit import fit_model
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.preprocessing.scaler import Scaler
from stream_cluster.clustering.preprocessing.tails import Tails
from stream_cluster.config import Config
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from tests.support.blobs import blobs, fitted, same_partition


def test_z_scores_worked_out_on_paper():
    scaler = fitted([[1, 10], [3, 50]], k=1).scaler
    np.testing.assert_allclose(scaler.transform([[1, 10], [5, 30]]), [[-1, -1], [3, 0]], atol=1e-12)


def test_the_log_keeps_the_sign():
    rows = np.array([[-(np.e - 1)], [np.e - 1]])
    scaler = fitted(rows, k=1, scale="log").scaler
    np.testing.assert_allclose(scaler.transform([[0], [1 - np.e**3]]), [[0], [-3]], atol=1e-12)
    np.testing.assert_allclose(scaler.inverse(scaler.transform(rows)), rows)


@pytest.mark.parametrize("scale", ["auto", "standard", "log", "none"])
@pytest.mark.parametrize("offset", [1e4, 1.7e9])
def test_a_large_offset_costs_no_precision(scale, offset):
    truth = np.arange(900) % 3
    rows = offset + 5.0 * truth[:, None] + np.random.default_rng(0).normal(0, 0.2, (900, 2))
    model = fitted(rows, k=3, scale=scale)
    assert same_partition(model.predict(rows).cluster, truth)
    assert sorted(model.centroids[:, 0] - offset) == pytest.approx([0, 5, 10], abs=0.05)


@pytest.mark.parametrize("factor", [1e-200, 1e200, 1e306])
def test_z_scores_work_at_any_magnitude(factor):
    rows, _ = blobs(300, 3, 3)
    plain, magnified = (fitted(each, k=3).predict(each) for each in (rows, rows * factor))
    np.testing.assert_allclose(magnified.distance, plain.distance)


@pytest.mark.parametrize("values", [[0.0], [1.7e9], [0.3, 0.1 + 0.2]])
def test_a_constant_column_changes_nothing(values):
    rows, _ = blobs(300, 3, 4)
    wider = np.column_stack([rows, np.resize(values, 300)])
    model = fitted(wider, k=4)
    np.testing.assert_allclose(model.predict(wider).distance, fitted(rows, k=4).predict(rows).distance)
    assert model.centroids[:, 3] == pytest.approx(values[0])
    assert not model.deviations[:, 3].any()


@pytest.mark.parametrize("scale", ["auto", "standard", "log"])
def test_hash_buckets_stay_counts(scale):
    rows = np.column_stack([np.arange(100.0), (np.arange(100) > 0) * 2**47])
    model = fitted(rows, k=2, scale=scale, features=FeatureSpec(1, categorical=("city",), hash_buckets=2))
    np.testing.assert_array_equal(model.preprocessor.transform(rows)[:, 1:], [[1, 0]] + [[0, 1]] * 99)
    assert not model.warnings


@pytest.mark.parametrize("scale", ["auto", "standard", "none"])
def test_nan_is_filled_with_the_mean_when_asked(scale):
    rows = [[1, np.nan, np.nan], [3, 10, np.nan], [np.nan, 20, np.nan]]
    model = fitted(rows, k=1, scale=scale, features=FeatureSpec(3, missing="mean"))
    assert model.centroids[0] == pytest.approx([2, 15, 0])
    assert model.predict([[np.nan] * 3]).distance == pytest.approx([0], abs=1e-12)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("count", [10, 5000])
def test_a_value_that_is_not_finite_is_named_and_poisons_nothing(value, count):
    rows, _ = blobs(count, 3, 2)
    rows[7, 1] = value
    with pytest.raises(UsageError, match=f"row 7 has {value} in column 1"):
        fitted(rows, k=2)


@pytest.mark.parametrize("scale", ["auto", "standard", "none"])
@pytest.mark.parametrize("value", [1e30, -1.7e308, -9999, 2**31 - 1])
@pytest.mark.parametrize(("count", "wild"), [(30, 1), (300, 4), (20_000, 100)])
def test_sentinels_move_neither_the_scaler_nor_a_centroid(scale, value, count, wild):
    rows, _ = blobs(count, 3, 3)
    clean = fitted(rows[wild:], k=3, scale=scale)
    rows[:wild, 1] = value
    model = Model.from_bytes(fitted(rows, k=3, scale=scale).to_bytes())
    np.testing.assert_allclose(model.scaler.spread, clean.scaler.spread)
    np.testing.assert_allclose(np.sort(model.centroids, axis=0), np.sort(clean.centroids, axis=0))
    assert model.predict(rows[:wild]).outlier.all()
    assert f"left {wild} row" in model.warnings[0]


def test_scattered_junk_is_left_out_while_a_small_distant_cluster_is_kept():
    rng = np.random.default_rng(0)
    rows, truth = blobs(10_000, 3, 3, spread=50)
    rows[:10] = rng.uniform(-1e6, 1e6, (10, 3))
    rows[10:30], truth[10:30] = rng.normal(size=(20, 3)) + np.array([5000, 0, 0]), 3
    labels = fitted(rows, k=4).predict(rows)
    assert labels.outlier[:10].all()
    assert not labels.outlier[10:30].any()
    assert same_partition(labels.cluster[10:], truth[10:])


@pytest.mark.parametrize("count", [10, 1000])
def test_an_absurd_value_is_left_out_even_of_a_tenth_of_the_rows_or_a_constant_column(count):
    rows = np.column_stack([blobs(count, 2, 2)[0], np.zeros(count)])
    rows[: count // 10, 0] = rows[-1, 2] = 1e30
    assert np.abs(fitted(rows, k=2).centroids).max() < 100


def test_a_rare_flag_and_a_long_tail_are_not_wild():
    rng = np.random.default_rng(0)
    assert not fitted(np.column_stack([rng.exponential(size=5000), rng.random(5000) < 0.005]), k=3).warnings


def test_a_given_scaler_is_kept():
    rows, _ = blobs(100, 2, 2)
    first = fitted(rows, k=2)
    assert fitted(rows * 3, k=2, preprocessor=first.preprocessor).scaler is first.scaler


def awkward_rows(rng):
    count, dimensions = rng.choice([1, 2, 5, 25, 300, 2500]), rng.choice([1, 2, 9])
    makers = [
        lambda: rng.normal(size=count),
        lambda: rng.standard_cauchy(count) ** 3,
        lambda: rng.integers(2, size=count),
        lambda: np.full(count, rng.normal()),
        lambda: rng.normal(size=count) * 10.0 ** rng.integers(-320, 307),
        lambda: rng.normal(size=count) * 10.0 ** rng.integers(-320, 307, count),
        lambda: np.where(rng.random(count) < 0.3, rng.choice([-1.79e308, 1.79e308], count), 1),
    ]
    return np.column_stack([makers[rng.integers(len(makers))]() for _ in range(dimensions)]).astype(float)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("scale", ["auto", "standard", "log", "none"])
def test_any_finite_rows_give_a_model_that_can_be_stored_and_used(metric, scale):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        rows = awkward_rows(rng)
        weights = np.exp(-rng.choice([0, 5, 900]) * np.linspace(0, 1, len(rows)))
        try:
            model = fitted(rows, k=int(rng.choice([1, 3, 20])), metric=metric, scale=scale, weights=weights)
        except UsageError as error:
            assert "every row is zero" in str(error)
            continue
        model = Model.from_bytes(model.to_bytes())
        assert np.isfinite(model.predict(rows).distance).all()
        assert model.shares.sum() == pytest.approx(1, abs=1e-6)
        assert -1 <= model.silhouette <= 1
        json.dumps(model.summary(), allow_nan=False)


def groups_with_a_long_tail(count, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=count)
    return np.c_[10 * np.eye(3)[truth] + rng.normal(size=(count, 3)), rng.lognormal(6, 2, count)], truth


def test_beyond_a_knee_each_doubling_adds_one_step():
    scaler = Scaler(np.zeros(1), np.ones(1), tails=Tails(np.array([-1.0]), np.array([4.0]), np.array([2.0])))
    rows, points = np.c_[[-7.0, -1, 0.3, 6, 10, 14, 18]], np.c_[[-5.0, -1, 0.3, 6, 8, 9, 10]]
    np.testing.assert_array_equal(scaler.transform(rows), points)
    np.testing.assert_array_equal(scaler.inverse(points), rows)


def test_standard_is_a_true_z_score_even_of_a_long_tail():
    rows, _ = groups_with_a_long_tail(5000)
    np.testing.assert_allclose(fitted(rows, k=3, scale="standard").scaler.transform(rows), zscore(rows), atol=1e-9)


def test_a_long_tail_takes_no_centre_in_any_unit():
    rows, truth = groups_with_a_long_tail(5000)
    labels = fitted(rows, k=3).predict(rows)
    assert same_partition(labels.cluster, truth)
    other = rows * [1e-6, 3, -1e4, 1e-9]
    np.testing.assert_allclose(fitted(other, k=3).predict(other).distance, labels.distance, atol=0.01)


def test_scalers_differ_after_a_change_of_unit_but_not_between_samples():
    rows, _ = groups_with_a_long_tail(3000)
    scaler = fitted(rows, k=1).scaler
    for seed in range(1, 11):
        assert not fitted(groups_with_a_long_tail(200, seed)[0], k=1).scaler.differs_from(scaler, rows)
    for factors in ([5, 1, 1, 1], [0.001, 1, 1, 1], [0.1] * 4):
        assert scaler.differs_from(fitted(rows * factors, k=1).scaler, rows * factors)


def test_a_column_has_its_own_scale_and_weight():
    settings = ["model.k=1", "model.columns.User.Income.scale=log", "model.columns.User.Income.weight=2"]
    options = Config.load(None, [*settings, "model.columns.weight.scale=none"]).model
    rows = [[0, 5, 1], [np.e**2 - 1, 7, 3]]
    model = fit_model(rows, options, seed=0, features=FeatureSpec(3, ("User.Income", "weight", "age")))
    model = Model.from_bytes(model.to_bytes())
    np.testing.assert_allclose(model.scaler.transform(rows), [[-2, 5, -1], [2, 7, 1]])
    assert model.options == options


def test_an_unknown_column_is_named():
    with pytest.raises(UsageError, match=r"'incme' is not among the features; did you mean income\?"):
        Config.load(None, ["input.features=age,income", "model.columns={incme = {weight = 2}}"])
    with pytest.raises(UsageError, match="'x' is not among the features"):
        fitted([[1], [2]], k=1, columns={"x": {"weight": 2}})


def test_a_cluster_that_holds_nearly_everything_is_reported():
    rows, _ = blobs(1000, 2, 1)
    assert fitted(rows, k=2).dominant_share is None
    rows[:10] += 500
    model = fitted(rows, k=2)
    assert model.dominant_share == pytest.approx(0.99)
    assert "one cluster holds 99.0% of the rows" in model.warnings[0]


@pytest.mark.parametrize(
    ("count", "features", "small", "huge", "sizes", "least"),
    [(20_000, 4, 100, 15, (600, 1000), 9000), (5000, 8, 400, 100, (8000, 9000), 2300)],
)
def test_huge_values_in_a_column_of_zeros_take_no_cluster_from_two_real_ones(
    count, features, small, huge, sizes, least
):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=count)
    rows = np.c_[4 * truth[:, None] + rng.normal(size=(count, features)), np.zeros(count)]
    rows[: small + huge, -1] = np.r_[rng.integers(1, 6, small), rng.uniform(*sizes, huge)]
    assert np.bincount(fitted(rows, k=2).predict(rows).cluster).min() > least


def test_the_scale_does_not_depend_on_the_order_of_the_rows():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.exponential(size=6000), rng.lognormal(size=6000), rng.normal(size=6000)])
    first, second = (fitted(each, k=1).scaler.transform(rows) for each in (rows, rng.permutation(rows)))
    assert first == pytest.approx(second, abs=1e-6)


@pytest.mark.parametrize("sentinel", [99_999, 1e9])
@pytest.mark.parametrize("noise", [0, 1])
def test_a_sentinel_too_common_to_be_left_out_does_not_erase_its_column(noise, sentinel):
    rng = np.random.default_rng(0)
    is_high = rng.random(5000) < 0.3
    rows = (is_high * rng.normal(20, 2, 5000) + noise * rng.normal(size=5000))[:, None]
    rows[:100] = sentinel
    points, is_high = fitted(rows, k=3).scaler.transform(rows[100:]), is_high[100:]
    assert points[is_high].mean() - points[~is_high].mean() > 0.5
