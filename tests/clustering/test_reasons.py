"""`why` and `name`, on rows whose reasons can be worked out on paper."""

from dataclasses import replace

import numpy as np
import pytest

from stream_cluster import fit
from stream_cluster.clustering.predictors.reasons import Reasons
from stream_cluster.errors import UsageError
from tests.support.watching import customers, successor


def why(model, event):
    return model.predict([event], ["why"]).why[0]


@pytest.mark.parametrize(
    "options",
    [
        {"k": 2},
        {"k": 2, "metric": "manhattan"},
        {"k": 2, "metric": "cosine"},
        {"k": 2, "algorithm": "gmm"},
        {"k": 2, "algorithm": "hierarchical"},
        {"algorithm": "dbscan", "eps": 3},
    ],
    ids=str,
)
def test_a_member_is_explained_by_the_runner_up_and_an_outlier_by_its_own_cluster(options):
    rows = np.random.default_rng(0).normal(0, 0.5, (800, 3)) + np.tile([[20, 5, 0], [20, 5, 10]], (400, 1))
    model = fit(rows, scale="none", **options)
    labels = model.predict(np.array([[20, 5.3, 10.1], [20, -25, 10.1]]), ["why"])
    member, outlier = labels.why
    assert labels.outlier.tolist() == [False, True]
    assert member[0] == {"feature": "features[2]", "value": 10.1, "typical": pytest.approx(10, abs=1)}
    assert outlier[0] == {"feature": "features[1]", "value": -25, "typical": pytest.approx(5, abs=1.5)}


@pytest.mark.parametrize(("k", "dimensions"), [(4, 5), (30, 40)], ids=["few", "product"])
def test_the_reasons_are_the_largest_terms_of_the_margin(k, dimensions):
    rows = np.random.default_rng(1).normal(1e6, 1, (700, dimensions))
    model = fit(rows, k=k, scale="none")
    labels = model.predict(rows, ["why"])
    squares = np.square(rows[:, None] - model.centroids)
    for terms, is_outlier, reasons in zip(squares, labels.outlier, labels.why, strict=True):
        own, rival = terms.sum(axis=1).argsort()[:2]
        says = terms[own] if is_outlier else terms[rival] - terms[own]
        expected = [f"features[{at}]" for at in np.argsort(-says)[:3] if says[at] > 0.05 * says.max()]
        assert [reason["feature"] for reason in reasons] == expected


def test_categories_dates_and_gaps_read_as_they_were_given():
    model = fit(customers(), k=2, missing="mean")
    reasons = {each["feature"]: each for each in why(model, {"spend": 100, "plan": "pro", "joined": "2024-06-03"})}
    assert reasons["plan"] == {"feature": "plan", "value": "pro", "typical": "pro"}
    assert reasons["joined"] == {"feature": "joined", "value": "2024-06-03", "typical": "2024-06-05"}
    assert reasons["spend"]["typical"] == pytest.approx(100, abs=1)
    odd = why(model, {"spend": 100, "plan": "unheard of", "joined": "2024-06-05T12:30:00Z"})
    assert odd == [{"feature": "plan", "value": "(other)", "typical": "pro"}]
    assert (
        why(model, {"spend": 100, "plan": "pro", "joined": "2031-01-02T03:04:05Z"})[0]["value"]
        == "2031-01-02T03:04:05Z"
    )
    assert why(model, {"spend": None, "plan": "pro", "joined": "2024-06-05"})[0]["value"] is None


def test_the_reasons_of_several_models_can_be_gathered():
    events = customers()[:6]
    models = fit(customers(), k=2), fit([{"spend": event["spend"]} for event in customers()], k=1)
    parts = [(np.arange(at, 6, 2), model.predict(events[at::2], ["why"]).reasons) for at, model in enumerate(models)]
    assert Reasons.gathered(6, parts).plain() == [why(models[at % 2], event) for at, event in enumerate(events)]


def test_a_label_has_only_the_fields_that_are_asked_for():
    model = fit(customers(), k=2)
    model = replace(successor(model, names=((1, "big"),)))
    plain, named = model.predict(customers()[:2]), model.predict(customers()[:2], ["name"])
    assert (plain.name, plain.score, plain.why, named.score) == (None, None, None, None)
    assert dict(zip(named.cluster.tolist(), named.name, strict=True)) == {0: None, 1: "big"}
    with pytest.raises(UsageError, match="no optional field 'reason'"):
        model.predict(customers(), ["reason"])
