"""Whole streams through `Replay`: what becomes of the ids."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from stream_cluster.config import Config
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.replay import Replay
from tests.support.streams import CENTRES, blobs, replay_phases

DAY, NIGHT = (0, 1, 2, 3), (0, 1)
SHORT = ("refit.window=1m", "refit.every=15s")


def stream(rate, phases, *settings, seed=0, centres=CENTRES):
    rng = np.random.default_rng(seed)
    return replay_phases([blobs(rng, some, int(seconds * rate), centres) for some, seconds in phases], rate, *settings)


@pytest.mark.parametrize("rate", [8, 200])
def test_a_steady_stream_keeps_its_ids_and_soon_gets_no_more_versions(rate):
    early, late = stream(rate, [(DAY, 600), (DAY, 3200)], "model.k=4")
    assert early.refits + late.refits >= 60
    assert early.ids == late.ids
    assert sorted(late.ids.values()) == [0, 1, 2, 3]
    assert len(early.wrong) == len(late.wrong) == 0
    assert len(late.models) <= 1
    assert "drift" not in [model.reason for model in early.models + late.models]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rate", [10, 1000])
def test_a_newcomer_gets_a_new_id_within_ten_seconds_and_the_old_cluster_its_own_when_it_returns(rate, seed):
    phases = [(DAY, 130 + 17 * seed), ((0, 1, 2, 4), 130), (DAY, 70)]
    before, between, after = stream(rate, phases, "model.k=4", seed=seed)
    assert between.ids == {0: before.ids[0], 1: before.ids[1], 2: before.ids[2], 4: 4}
    assert between.wrong.max() < 10 * rate
    assert set(between.truth[between.wrong]) == {4}
    assert between.changes == [
        {"kind": "born", "from": [], "to": [4]},
        {"kind": "died", "from": [before.ids[3]], "to": []},
    ]
    assert after.ids == before.ids
    assert {"kind": "returned", "from": [], "to": [before.ids[3]]} in after.changes


@pytest.mark.parametrize(("rate", "hours"), [(1, 8), (60, 1.2)])
def test_clusters_that_vanish_for_a_night_are_labelled_right_from_the_mornings_first_event(rate, hours):
    day, night, morning = stream(rate, [(DAY, 900), (NIGHT, 3600 * hours), (DAY, 300)], "model.k=4")
    assert night.ids == {0: day.ids[0], 1: day.ids[1]}
    assert morning.ids == day.ids
    assert len(night.wrong) == len(morning.wrong) == 0
    assert {rest.id for rest in night.models[-1].identity.dormant} == {day.ids[2], day.ids[3]}
    assert morning.models[-1].identity.dormant == ()


@pytest.mark.parametrize(
    "options",
    [
        "k=auto",
        "k=4 algorithm=gmm",
        "k=4 algorithm=hierarchical",
        "k=4 metric=manhattan",
        "k=4 scale=none",
        "algorithm=dbscan",
    ],
)
def test_every_algorithm_keeps_ids_through_a_swap_and_a_night(options):
    phases = [(DAY, 90), ((0, 1, 2, 5), 120), (NIGHT, 120), (DAY, 120)]
    day, swapped, night, morning = stream(15, phases, *SHORT, *(f"model.{option}" for option in options.split()))
    assert len(set(day.ids.values())) == 4
    assert swapped.ids[5] not in day.ids.values()
    assert swapped.ids == {0: day.ids[0], 1: day.ids[1], 2: day.ids[2], 5: swapped.ids[5]}
    assert night.ids == {0: day.ids[0], 1: day.ids[1]}
    assert morning.ids == day.ids


def test_when_two_vanish_and_one_appears_no_survivor_is_cut():
    day, night, morning = stream(50, [(DAY, 100), ((0, 1, 5), 200), (DAY, 100)], "model.k=4")
    assert night.ids == {0: day.ids[0], 1: day.ids[1], 5: 4}
    assert set(night.truth[night.wrong]) == {5}
    assert morning.ids == day.ids


@pytest.mark.parametrize("remember", ["1m", "1000"])
def test_an_id_is_not_given_back_after_the_remembered_span(remember):
    phases = [(DAY, 90), ((0, 1, 2), 300), (DAY, 90)]
    day, night, morning = stream(20, phases, "model.k=4", f"refit.remember={remember}", *SHORT)
    assert night.models[-1].identity.dormant == ()
    assert len(night.models[-1].ids) == 4
    assert morning.ids[3] > 3
    assert day.ids[3] not in morning.ids.values()


def test_without_drift_refits_the_schedule_still_gives_a_newcomer_its_own_id():
    before, after = stream(20, [(DAY, 90), ((0, 1, 2, 5), 120)], "model.k=4", "refit.on_drift=false", *SHORT)
    assert "drift" not in [model.reason for model in after.models]
    assert after.ids[5] not in before.ids.values()


def scattered(rng, count, dimensions):
    """Centres that lie well apart, in no pattern."""
    places = rng.choice(4**dimensions, count, replace=False)
    return 8.0 * np.column_stack(np.unravel_index(places, [4] * dimensions)) + rng.normal(size=(count, dimensions))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("k", "dimensions"), [(3, 6), (12, 3)])
def test_among_unequal_clusters_a_newcomer_takes_the_place_of_the_one_that_vanished(k, dimensions, seed):
    rng = np.random.default_rng(seed)
    centres = scattered(rng, k + 1, dimensions)
    centres[k] = centres[0] * 8 - 84  # Far out, often on the side of the one that vanishes.
    others = np.repeat(range(1, k), rng.integers(1, 7, k - 1)).tolist()
    # The one that vanishes is common. A rare one can't be told from another rare one that is missing by chance.
    phases = [([cluster] * 6 + others, seconds) for cluster, seconds in ((0, 70), (k, 40), (0, 40))]
    before, between, after = stream(50, phases, f"model.k={k}", seed=seed, centres=centres)
    assert between.ids == {true: before.ids[true] for true in range(1, k)} | {k: before.models[-1].identity.next_id}
    assert between.wrong.max() < 10 * 50
    assert set(between.truth[between.wrong]) == {k}
    assert after.ids == before.ids


@pytest.mark.parametrize("setting", ["refit.on_drift=true", "refit.on_drift=false", "model.k=auto"])
@pytest.mark.parametrize("seed", range(2))
def test_an_id_keeps_its_meaning_while_clusters_come_and_go(seed, setting):
    rng = np.random.default_rng(seed)
    phases = [(rng.choice(7, count, replace=False), 150) for count in (3, 3, 2, 3, 1, 3, 3)]
    meanings = {}
    for phase in stream(20, phases, "model.k=3", setting, seed=seed, centres=scattered(rng, 7, 3)):
        assert all(meanings.setdefault(cluster, true) == true for true, cluster in phase.ids.items())
    assert len(set(meanings.values())) == len(meanings)


def test_auto_k_is_steady_and_grows_with_the_stream():
    centres = np.array([[0, 0], [20, 10], [10, 20], [30, 0], [10, 0], [0, 10], [30, 20]], float)
    phases = [(range(3), 30), (range(3), 400), (range(4), 100), (range(7), 100)]
    _, steady, grown, full = stream(30, phases, "model.k=auto", "model.k_max=7", centres=centres)
    assert steady.changes == []
    assert len(steady.wrong) == 0
    assert steady.ids.items() < grown.ids.items() < full.ids.items()
    assert len(set(full.ids.values())) == len(full.models[-1].ids) == 7
    assert any("k_max" in warning for warning in full.models[-1].warnings)


@pytest.mark.parametrize("options", ["algorithm=dbscan", "algorithm=hierarchical linkage=single k=2"])
def test_two_rings_keep_two_ids(options):
    rng = np.random.default_rng(0)
    truth, angle = rng.integers(2, size=7000), rng.uniform(0, 2 * np.pi, 7000)
    rows = (1 + 2 * truth + 0.1 * rng.normal(size=7000))[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    settings = ["refit.window=1500", "refit.every=500", *(f"model.{option}" for option in options.split())]
    _, later = replay_phases([(rows[:1000], truth[:1000]), (rows[1000:], truth[1000:])], 100, *settings)
    assert later.refits >= 10
    assert set(later.cluster) - {-1} == set(later.ids.values())
    assert len(set(later.ids.values())) == 2
    assert len(later.wrong) < 0.01 * len(later.truth)


def test_clusters_that_circle_into_each_others_places_keep_their_ids():
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=20_000)
    angle = np.linspace(0, 2 * np.pi, len(truth)) + truth * np.pi / 2
    rows = 5 * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(size=(len(truth), 2))
    settings = ("model.k=4", "refit.window=500", "refit.every=100", "refit.min_events=500")
    (whole,) = replay_phases([(rows, truth)], 1000, *settings)
    assert adjusted_rand_score(truth, whole.cluster) > 0.99


@pytest.mark.parametrize("rate", [30, 1000])
def test_a_far_cluster_of_two_in_a_thousand_is_found_and_never_evicted(rate):
    present = [0, 1, 2] * 166 + [4]
    early, late = stream(rate, [(present, 15_000 / rate), (present, 30_000 / rate)], "model.k=4", "refit.every=1500")
    assert late.ids == early.ids
    assert len(set(late.ids.values())) == 4
    assert (late.changes, len(late.wrong)) == ([], 0)


def test_wild_rows_and_heavy_tails_raise_no_drift():
    rng = np.random.default_rng(0)
    rows, truth = blobs(rng, DAY, 60_000, deviation=0)
    rows += 0.2 * rng.standard_t(3, rows.shape)
    rows[rng.random(len(rows)) < 0.003, 0] = 1e30
    early, late = replay_phases([(rows[:5000], truth[:5000]), (rows[5000:], truth[5000:])], 100, "model.k=4")
    assert late.ids == early.ids
    assert late.changes == []
    assert "drift" not in [model.reason for model in late.models]


@pytest.mark.parametrize(("run", "rate"), [(10, 40), (40, 2000)])
def test_sources_that_repeat_themselves_raise_no_drift(run, rate):
    rng = np.random.default_rng(0)
    rows, truth = (np.repeat(column, run, axis=0) for column in blobs(rng, DAY, 3000))
    rows += 0.05 * rng.normal(size=rows.shape)
    first = 300 * run
    early, late = replay_phases([(rows[:first], truth[:first]), (rows[first:], truth[first:])], rate, "model.k=4")
    assert late.ids == early.ids
    assert "drift" not in [model.reason for model in late.models]


def test_among_many_wide_clusters_one_newcomer_is_noticed_and_nothing_else():
    centres = np.random.default_rng(1).normal(size=(65, 128))
    before, after = stream(1000, [(range(64), 25), (range(1, 65), 8)], "model.k=64", centres=centres)
    assert "drift" not in [model.reason for model in before.models]
    assert after.ids == {true: before.ids[true] for true in range(1, 64)} | {64: before.models[-1].identity.next_id}
    assert set(after.truth[after.wrong]) == {64}


def replayed(rows, sizes, *settings):
    replay = Replay(Config.load(None, ["model.k=4", *settings]), FeatureSpec(2), 1000)
    blocks = [block for part in np.array_split(rows, sizes) for block in replay.feed(part)] + list(replay.finish())
    versions = np.concatenate([np.full(len(labels.cluster), version) for labels, version in blocks])
    return np.concatenate([labels.distance for labels, _ in blocks]), versions


def test_replay_labels_every_row_alike_however_they_are_fed():
    rng = np.random.default_rng(0)
    rows = blobs(rng, DAY, 3011)[0] + np.linspace(0, 4, 3011)[:, None]
    settings = ("refit.window=300", "refit.every=100", "refit.min_events=200", "refit.on_drift=false")
    distance, versions = replayed(rows, 1, *settings)
    assert len(distance) == len(rows)
    assert versions[0] == versions[299] == 1 < versions[-1]
    assert not ((np.flatnonzero(np.diff(versions)) + 1) % 100).any()
    np.testing.assert_array_equal(replayed(rows, 97, *settings), (distance, versions))


def test_replay_says_when_there_are_too_few_rows_for_a_model():
    with pytest.raises(UsageError, match=r"needs 40 rows.*has 12.*refit\.min_events"):
        replayed(np.zeros((12, 2)), 1)


def test_a_stream_of_one_repeated_row_fills_its_k_once_it_varies():
    rng = np.random.default_rng(0)
    same = (np.zeros((200, 2)), np.zeros(200, int))
    flat, varied = replay_phases([same, blobs(rng, DAY, 2000)], 100, "model.k=4")
    assert len(flat.models[-1].ids) == 1
    assert len(set(varied.ids.values())) == 4
