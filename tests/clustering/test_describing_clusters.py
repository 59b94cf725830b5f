import json

import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from stream_cluster.features.spec import FeatureSpec
from tests.support.blobs import blobs, fitted

METRICS = ["euclidean", "cosine", "manhattan"]


@pytest.mark.parametrize("quantile", [0.9, 0.999, 1])
def test_the_quantile_is_the_share_of_each_cluster_within_its_radius(quantile):
    rows, truth = blobs(20_000, 3, 2, spread=100)
    rows[truth == 0] *= 5
    outlier = fitted(rows, k=2, outlier_quantile=quantile).predict(rows).outlier
    assert np.bincount(truth, outlier).tolist() == [round(10_000 * (1 - quantile))] * 2


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dimensions", [2, 4, 100])
def test_a_model_of_30_rows_flags_few_normal_events_and_every_stray(metric, dimensions):
    flagged = []
    for seed in range(20):
        rows, _ = blobs(3030, dimensions, 3, spread=30, seed=seed)
        model = fitted(rows[:30], k=3, metric=metric, scale="none")
        flagged.append(model.predict(rows[30:]).outlier.mean())
        if metric != "cosine":
            strays = model.predict(model.centroids + 12)
            assert strays.outlier[strays.cluster == model.ids].all()
    assert np.mean(flagged) < 0.005


def test_a_cluster_of_one_borrows_the_radius_of_the_others():
    rows = np.vstack([np.random.default_rng(0).normal(size=(15, 2)), [[20, 20]]])
    assert fitted(rows, k=2, scale="none").predict([[21, 20], [35, 20]]).outlier.tolist() == [False, True]


@pytest.mark.parametrize("metric", METRICS)
def test_the_silhouette_of_a_few_rows_is_exact(metric):
    rows, _ = blobs(120, 3, 4, spread=2)
    model = fitted(rows, k=4, metric=metric, scale="none")
    assert model.silhouette == pytest.approx(silhouette_score(rows, model.predict(rows).cluster, metric=metric))


@pytest.mark.parametrize(("k", "shares"), [(3, [0.996, 0.002, 0.002]), (40, None), (5, [0.6, 0.2, 0.1, 0.05, 0.05])])
def test_the_silhouette_of_many_rows_is_close_however_unequal_the_clusters(k, shares):
    rng = np.random.default_rng(0)
    rows = rng.normal(0, 3 if shares is None else 20, (k, 4))[np.sort(rng.choice(k, 4000, p=shares))]
    rows += rng.normal(size=rows.shape)
    model = fitted(rows, k=k, scale="none")
    assert model.silhouette == pytest.approx(silhouette_score(rows, model.predict(rows).cluster), abs=0.015)


def test_one_cluster_has_a_silhouette_of_zero():
    assert fitted([[0], [1]], k=1).silhouette == 0


def test_the_summary_says_what_sets_each_cluster_apart_and_who_is_typical():
    rows = [[20, 5], [22, 5], [27, 5], [60, 5], [63, 5], [64, 5]]
    model = fitted(rows, k=2, features=FeatureSpec(2, ("age", "rooms")), event_ids=list("abcdef"))
    summary = json.loads(json.dumps(model.summary(), allow_nan=False))
    young, old = sorted(summary["clusters"], key=lambda cluster: cluster["centroid"])
    assert summary["features"] == ["age", "rooms"]
    assert (young["examples"], old["examples"]) == (["b", "a", "c"], ["e", "f", "d"])
    ages = np.array(rows)[:, 0]
    expected = {"feature": "age", "z": (23 - ages.mean()) / ages.std(), "value": 23, "overall": ages.mean()}
    assert young["distinctive"] == [pytest.approx(expected | {"kind": "number", "level": "low"})]


def test_examples_are_row_numbers_without_ids_and_skip_wild_rows():
    assert set(fitted([[1e30], [0], [4], [5], [10], [6]], k=1).examples[0]) == {2, 3, 5}


@pytest.mark.parametrize(
    ("event_id", "shown"),
    [
        (np.int64(7), (7,)),
        (None, ()),
        (b"\xff\x01", ("ff01",)),
        (2**70, (str(2**70),)),
        (float("nan"), ("nan",)),
        ({"a": 1}, ("{'a': 1}",)),
        ("x" * 10_000, ("x" * 120,)),
        ("\ud800", ("?",)),
    ],
    ids=range(8),
)
def test_any_event_id_can_be_stored(event_id, shown):
    model = fitted([[0]], k=1, event_ids=[event_id])
    assert type(model).from_bytes(model.to_bytes()).examples == (shown,)


def test_under_cosine_a_feature_that_all_clusters_share_sets_none_apart():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(900, 64)) + 6 * np.eye(64)[np.arange(900) % 3]
    rows[:, -1] = rng.normal(1, 0.05, 900)
    model = fitted(rows, k=3, metric="cosine")
    assert sorted(np.abs(model.deviations).argmax(axis=1)) == [0, 1, 2]
    assert np.abs(model.deviations[:, -1]).max() < 0.5
