from types import SimpleNamespace

import numpy as np
import pytest

from stream_cluster import fit
from stream_cluster.clustering.fit import survey_k
from stream_cluster.clustering.selection.survey import _best
from stream_cluster.config import ModelConfig
from stream_cluster.errors import UsageError
from tests.support.shapes import around, replayed, rings, scattered_centres


def chosen(rows, **options):
    return len(fit(rows, k="auto", **{"k_max": 16, "scale": "none", **options}).ids)


@pytest.mark.parametrize("dimensions", [1, 2, 5, 40])
@pytest.mark.parametrize("k", [2, 5, 12])
def test_uneven_clusters_are_counted(k, dimensions):
    shares = np.random.default_rng(k).uniform(1, 6, k)
    assert chosen(around(scattered_centres(k, dimensions, 7, seed=k), 1500, shares=shares)[0]) == k


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "kmeans"},
        {"metric": "manhattan"},
        {"metric": "cosine"},
        *({"algorithm": "gmm", "covariance": shape} for shape in ("full", "diag", "spherical")),
        *({"algorithm": "hierarchical", "linkage": way} for way in ("ward", "single", "complete", "average")),
    ],
    ids=str,
)
def test_every_algorithm_that_takes_k_can_choose_it(options):
    assert chosen(around(12 * np.eye(5), 800)[0], **options) == 5


def test_clusters_are_not_taken_for_the_groups_that_they_form():
    assert chosen(around([[0, 0], [8, 0], [0, 8], [200, 200], [208, 200]], 1500)[0]) == 5


@pytest.mark.parametrize(("current_k", "expected"), [(0, 60), (6, 60), (40, 60), (110, 110)])
def test_many_touching_topics_are_not_taken_for_their_fields(current_k, expected):
    """The curves of sentence embeddings: a slight bend at a few broad fields, and a plateau far beyond it."""
    silhouettes = {
        1: 0,
        2: 0.12,
        5: 0.17,
        6: 0.19,
        7: 0.17,
        20: 0.18,
        40: 0.2,
        60: 0.22,
        80: 0.23,
        110: 0.23,
        250: 0.22,
    }
    common = {"separation": 2.0, "is_lopsided": False, "copies": SimpleNamespace(distinct_rows=6000)}
    trials = [
        SimpleNamespace(k=k, silhouette=silhouette, sse=k**-0.3 * min(k, 6) ** -0.15, **common)
        for k, silhouette in silhouettes.items()
    ]
    assert _best(trials, set(), ModelConfig.of(k="auto"), current_k).k == expected


def test_a_small_cluster_counts():
    assert chosen(around([[0, 0], [9, 0], [0, 9], [30, 30]], 30_000, shares=[1, 1, 1, 0.01])[0], k_max=8) == 4


def test_a_large_k_is_found_between_the_strides():
    lattice = 12 * np.stack(np.divmod(np.arange(83), 10), axis=1)
    assert chosen(around(lattice, 3000)[0], k_min=60, k_max=100) == 83


def test_single_linkage_counts_rings():
    assert chosen(rings(800)[0], algorithm="hierarchical", linkage="single") == 2


def test_a_mixture_counts_stretched_clusters():
    rows = around([[0, 0], [0, 16]], 1500)[0] * [6, 1]
    rows[:500] = around([[60, 0]], 500, seed=1)[0] * [1, 12]
    assert chosen(rows, algorithm="gmm") == 3


@pytest.mark.parametrize("dimensions", [1, 2, 6])
def test_one_cloud_is_one_cluster_where_that_is_allowed(dimensions):
    assert chosen(around(np.zeros((1, dimensions)), 1000)[0], k_min=1) == 1


def test_k_stays_within_its_bounds_and_warns_at_the_top():
    rows, _ = around(scattered_centres(8, 3, 10), 1000)
    capped = fit(rows, k="auto", k_max=5)
    assert len(capped.ids) == 5
    assert "model.k_max (5)" in capped.warnings[0]
    assert not fit(rows, k="auto", k_max=12).warnings
    assert chosen(rows, k_min=10) >= 10


@pytest.mark.parametrize("distinct", [150, 600])
def test_a_table_whose_rows_come_again_and_again_has_the_clusters_of_the_table(distinct):
    rng = np.random.default_rng(0)
    table = 3 * np.eye(6)[rng.integers(3, size=distinct)] + rng.normal(size=(distinct, 6))
    assert len(fit(rng.choice(table, 20 * distinct), k="auto", scale="none").ids) == 3


@pytest.mark.parametrize(("k", "flags", "noise"), [(3, 9, 0.05), (4, 12, 0.1), (5, 20, 0.05)])
def test_the_commonest_patterns_of_flags_are_not_each_a_cluster(k, flags, noise):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.eye(k, dtype=bool), flags // k, axis=1)[rng.integers(k, size=8000)]
    assert len(fit(1.0 * (rows ^ (rng.random(rows.shape) < noise)), k="auto").ids) == k


@pytest.mark.parametrize(("k", "values"), [(40, 1), (50, 4)])
def test_many_clusters_of_a_few_repeated_rows_are_counted(k, values):
    rng = np.random.default_rng(0)
    rows = rng.choice((30 * rng.normal(size=(k, 6))).round(), 5000)
    rows[:, 0] += rng.integers(values, size=len(rows))
    assert len(fit(rows, k="auto").ids) == k


def test_neighbouring_ratings_are_not_apart():
    rng = np.random.default_rng(0)
    kinds = np.array([[1, 1, 5, 3], [5, 3, 1, 1], [1, 5, 3, 5]])[rng.integers(3, size=8000)]
    assert len(fit((kinds + rng.choice([-1, 0, 0, 0, 1], kinds.shape)).clip(1, 5), k="auto").ids) == 3


@pytest.mark.parametrize("distinct", [1, 2, 5])
def test_repeated_rows_give_a_cluster_each(distinct):
    model = fit(np.repeat(np.eye(5)[:distinct], 30, axis=0), k="auto", k_min=3)
    assert len(model.ids) == model.estimated["k"] == distinct
    assert any("not 3: there are too few distinct rows" in warning for warning in model.warnings) == (distinct < 3)


def test_k_is_steady_where_the_rows_leave_it_open():
    model, ks = None, set()
    for seed in range(8):
        model = fit(np.random.default_rng(seed).random((1500, 3)), k="auto", k_max=12, previous=model)
        ks.add(len(model.ids))
    assert len(ks) == 1


def test_k_follows_a_cluster_that_comes_and_goes_but_not_a_few_strays():
    three, four = [[0, 0], [9, 0], [0, 9]], [[0, 0], [9, 0], [0, 9], [15, 15]]
    model = fit(around(three, 900)[0], k="auto", k_max=8)
    assert len(fit(np.vstack([around(three, 900, 1)[0], [[15, 15]] * 2]), previous=model).ids) == 3
    grown = fit(around(four, 900, 2, shares=[3, 3, 3, 1])[0], previous=model)
    assert sorted(grown.ids) == [0, 1, 2, 3]
    assert sorted(fit(around(three, 900, 3)[0], previous=grown).ids) == [0, 1, 2]


def test_k_grows_on_a_stream_when_a_new_cluster_persists():
    centres = [[0, 0], [9, 0], [0, 9], [15, 15]]
    later, truth = around(centres, 3000, seed=1)
    rows = np.vstack([around(centres[:3], 2000)[0], later])
    cluster, replay = replayed(rows, "model.k=auto", "refit.every=500", "refit.window=2000", "refit.min_events=200")
    assert sorted(replay.model.ids) == [0, 1, 2, 3]
    assert ((cluster[-1000:] == 3) == (truth[-1000:] == 3)).all()


def test_the_survey_has_the_curves_and_agrees_with_auto():
    rows, _ = around(scattered_centres(5, 3, 9), 1000)
    progress = []
    survey = survey_k(rows, ModelConfig.of(k_max=9), seed=0, on_progress=lambda *counts: progress.append(counts))
    assert survey.ks == tuple(range(2, 10))
    assert survey.elbow == survey.recommended == chosen(rows, k_max=9, scale="standard") == 5
    assert list(survey.sse) == sorted(survey.sse, reverse=True)
    at_five = fit(rows, k=5)
    assert (survey.sse[3], survey.silhouette[3]) == pytest.approx((at_five.sse, at_five.silhouette), rel=0.01)
    assert progress[-1][0] == progress[-1][1] == len(progress)


def test_dbscan_has_no_k_to_survey():
    with pytest.raises(UsageError, match="no k to choose"):
        survey_k(rings(50)[0], ModelConfig.of(algorithm="dbscan"), seed=0)


def test_the_default_range_does_not_decide_the_answer():
    lattice = 12 * np.stack(np.divmod(np.arange(70), 10), axis=1)
    assert len(fit(around(lattice, 3000)[0], k="auto", scale="none").ids) == 70


def test_the_survey_says_why_and_how_firmly():
    apart = survey_k(around(scattered_centres(5, 3, 9), 1000)[0], ModelConfig(), seed=0)
    assert (apart.firmness, apart.reason) == ("clear", "Each of 5 clusters is clearly apart from every other.")
    cloud = survey_k(np.random.default_rng(0).normal(size=(2000, 4)), ModelConfig(), seed=0)
    assert cloud.firmness == "weak"
    assert "The clusters touch" in cloud.reason
    assert 4 <= cloud.elbow <= 12
