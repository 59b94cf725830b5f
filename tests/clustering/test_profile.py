"""A model's figures are the means that a user would work out from its labels."""

from dataclasses import replace

import numpy as np
import pytest

from stream_cluster import Model, fit
from stream_cluster.cli.descriptions import print_model
from stream_cluster.clustering.model.profile import MOST_MEANS
from stream_cluster.features.spec import FeatureSpec
from tests.support.blobs import fitted


def skewed(dimensions):
    rng = np.random.default_rng(0)
    return np.exp(rng.normal(3, 1.5, (3, dimensions))[np.arange(600) % 3] + rng.normal(0, 0.5, (600, dimensions)))


@pytest.mark.parametrize("dimensions", [4, MOST_MEANS + 6])
@pytest.mark.parametrize("options", [{}, {"scale": "log"}, {"metric": "cosine"}, {"metric": "manhattan"}])
def test_figures_are_true_means_whatever_the_scale_and_metric(dimensions, options):
    rows, weights = skewed(dimensions), np.arange(600) % 5
    model = Model.from_bytes(fitted(rows, k=3, weights=weights, **options).to_bytes())
    summary, labels = model.summary(), model.predict(rows).cluster
    np.testing.assert_allclose(summary["means"], np.average(rows, axis=0, weights=weights))
    for cluster in summary["clusters"]:
        means = np.average(rows, axis=0, weights=weights * (labels == cluster["id"]))
        assert cluster["means"] == (pytest.approx(means) if dimensions <= MOST_MEANS else None)
        assert cluster["distinctive"]
        for trait in cluster["distinctive"]:
            at = summary["features"].index(trait["feature"])
            assert (trait["value"], trait["overall"]) == pytest.approx((means[at], summary["means"][at]))

    rejoined = model.subset(np.array([2])).joined(model.subset(np.array([0, 1])))
    rejoined.check()
    assert rejoined.summary()["clusters"][0]["distinctive"] == summary["clusters"][2]["distinctive"]
    np.testing.assert_allclose(rejoined.profile.deviations, model.profile.deviations[[2, 0, 1]], atol=1e-9)


def test_missing_values_are_left_out_of_a_mean():
    rows = [[0, 0, 2], [0, 0, np.nan], [0, 0, 4], [9, 9, 5], [9, 9, 5]]
    summary = fitted(rows, k=2, scale="none", features=FeatureSpec(3, ("a", "b", "c"), missing="mean")).summary()
    assert sorted(cluster["means"] for cluster in summary["clusters"]) == [[0, 0, 3], [9, 9, 5]]


def test_a_cluster_above_most_rows_and_below_their_mean_is_neither_high_nor_low():
    rows = np.repeat([[1.0], [1e3], [1e6]], [70, 20, 10], axis=0)
    clusters = sorted(fitted(rows, k=3, scale="log").summary()["clusters"], key=lambda cluster: cluster["means"])
    assert [cluster["distinctive"][0]["level"] for cluster in clusters] == ["low", "mid", "high"]


def test_a_model_without_means_says_that_it_shows_centres(capsys):
    print_model(replace(fitted(skewed(4), k=3, scale="log"), profile=None))
    assert "The figures are centres" in capsys.readouterr().out


def test_categories_read_as_shares_and_dates_as_dates(capsys):
    free = [
        {"joined": "2020-01-10", "visits": 1, "plan": "free"},
        {"joined": "2020-01-20", "visits": 1, "plan": "free"},
    ]
    paying = [{"joined": "2024-06-01", "visits": 50, "plan": plan} for plan in ("pro", "pro")]
    print_model(fit(free * 30 + paying * 10, k=2, categorical=["plan"]))
    text = " ".join(capsys.readouterr().out.split())
    assert "low joined 2020-01-15 (overall 2021-02-17," in text
    assert "high plan=pro 100.0% (overall 25.0%," in text
    assert "plan: free 100% (overall 75%)" in text
    assert "low plan" not in text


@pytest.mark.parametrize("dimensions", [4, MOST_MEANS + 6])
def test_what_sets_a_cluster_apart_agrees_with_its_means_after_the_centres_were_moved(dimensions):
    model = fitted(skewed(dimensions), k=3)
    moved = Model.from_bytes(replace(model, predictor=model.predictor.moved(model.centres - 3)).to_bytes())
    before, after = ([each["distinctive"] for each in one.summary()["clusters"]] for one in (model, moved))
    assert after == before


def test_a_cluster_that_was_fitted_alone_is_compared_with_the_model_that_it_joins():
    model = fitted([[-1, -1], [-1, 1], [1, -1], [1, 1]], k=2, scale="none")
    newcomer = fitted([[9, -1], [11, 1]], k=1, scale="none")
    (trait,) = model.joined(newcomer).summary()["clusters"][2]["distinctive"]
    assert (trait["level"], trait["value"], trait["overall"], trait["z"]) == ("high", 10, 0, pytest.approx(10))
