"""Streams that change, with nothing set but k."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from stream_cluster import fit
from tests.support.streams import CENTRES, blobs, replay_phases

DAY = (0, 1, 2, 3)


def circling(rng, count):
    truth = rng.integers(4, size=count)
    angle = np.linspace(0, np.pi, count) + truth * np.pi / 2
    return 5 * np.column_stack([np.cos(angle), np.sin(angle)]) + 0.8 * rng.normal(size=(count, 2)), truth


@pytest.mark.parametrize(
    "options",
    ["k=4", "k=auto", "k=4 metric=manhattan", "k=4 metric=cosine", "k=4 algorithm=gmm", "k=4 algorithm=hierarchical"],
)
def test_clusters_that_move_into_each_others_places_are_followed_with_no_window_set(options):
    rows, truth = circling(np.random.default_rng(0), 9000)
    (whole,) = replay_phases([(rows, truth)], 50, *(f"model.{option}" for option in options.split()))
    assert adjusted_rand_score(truth[500:], whole.cluster[500:]) > 0.97


def test_frequent_refits_do_not_make_the_tracker_forget_where_the_centres_are_heading():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=6000)
    rows = rng.normal(size=(6000, 2)) + np.outer(4 * truth + np.arange(6000) / 130, [1, 0])
    settings = "model.k=2", "model.scale=none", "refit.window=500"
    seldom, often = (replay_phases([(rows, truth)], 200, *settings, f"refit.every={n}")[0] for n in (5000, 100))
    assert len(often.wrong) < 1.15 * len(seldom.wrong)


FAULTS = {
    "a unit slip": lambda rng, rows: rows * [1, 1000],
    "test vectors": lambda rng, rows: rng.uniform(-100, 100, rows.shape),
    "zeros": lambda rng, rows: rows * 0 - 30,
}


@pytest.mark.parametrize("options", ["k=4", "k=auto", "algorithm=dbscan"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_ids_are_back_soon_after_an_accident(fault, options):
    rng = np.random.default_rng(0)
    day, (rows, truth), calm = (blobs(rng, DAY, count, CENTRES + 20) for count in (8000, 3000, 1500))
    before, _, after = replay_phases([day, (FAULTS[fault](rng, rows), truth), calm], 100, f"model.{options}")
    assert after.ids == before.ids
    assert len(after.models) <= 3


def test_the_ids_are_back_after_an_accident_during_which_a_few_good_rows_kept_one():
    rng = np.random.default_rng(0)
    day, (rows, truth), calm = (blobs(rng, DAY, count, CENTRES + 20) for count in (8000, 3000, 1500))
    rows[(np.arange(3000) % 8 != 0) | (truth != 0)] = -30
    before, _, after = replay_phases([day, (rows, truth), calm], 100, "model.k=auto")
    assert after.ids == before.ids


QUIET_FAULTS = {
    "a stuck row": lambda rows: 0 * rows + np.median(rows, axis=0),
    "zeros": lambda rows: 0 * rows,
    "columns in reverse": lambda rows: rows[:, ::-1],
    "a column that shrinks": lambda rows: rows * [0.001, 1, 1],
}


@pytest.mark.parametrize("k", ["5", "auto"])
@pytest.mark.parametrize("fault", QUIET_FAULTS)
def test_the_ids_are_back_after_an_accident_that_lies_among_long_tailed_clusters(fault, k):
    rng = np.random.default_rng(1)
    sizes = np.array([[1, 1, 1], [12, 1, 2], [1, 14, 1], [3, 2, 15], [15, 12, 1]])
    truth = rng.choice(5, 22_000, p=[0.4, 0.25, 0.15, 0.1, 0.1])
    rows = sizes[truth] * rng.lognormal(0, 0.3, (len(truth), 3))
    day, probe, bad, calm = np.split(rows, [12_000, 13_000, 19_000])
    phases = [(part, truth[: len(part)]) for part in (day, probe, QUIET_FAULTS[fault](bad), calm, probe)]
    _, before, _, _, after = replay_phases(phases, 100, f"model.k={k}")
    assert (before.cluster == after.cluster).mean() > 0.98


@pytest.mark.parametrize("k", ["4", "auto"])
def test_a_newcomer_that_is_seldom_an_outlier_gets_a_new_id_and_its_neighbour_keeps_its_own(k):
    rng = np.random.default_rng(0)
    centres = np.zeros((4, 40))
    centres[1, 0], centres[2, 1], centres[3, 2] = 12, 12, 2.2
    phases = [blobs(rng, (0, 1, 2), 5000, centres), blobs(rng, (0, 1, 2, 3, 3), 4000, centres)]
    before, after = replay_phases(phases, 10, f"model.k={k}", "model.scale=none")
    assert before.models[-1].predict(blobs(rng, (3,), 500, centres)[0]).outlier.mean() < 0.5
    assert after.ids[3] not in before.cluster
    assert after.ids[0] in before.cluster[before.truth == 0][-200:]


def test_under_auto_k_a_cluster_that_parts_is_split_and_merged_again():
    rng = np.random.default_rng(0)
    phases = []
    for gaps in ((0, 0), (0, 4), (4, 4), (4, 0), (0, 0)):
        rows, truth = blobs(rng, DAY, 4000, np.array([[0, 0], [0, 0], [20, 0], [0, 20]], float))
        rows[:, 0] += np.linspace(*gaps, len(rows)) * np.select([truth == 0, truth == 1], [-1, 1])
        phases.append((rows, truth))
    _, _, parted, _, joined = replay_phases(phases, 20, "model.k=auto")
    assert len(set(parted.ids.values())) == 4
    assert joined.ids[0] == joined.ids[1]


def test_auto_k_finds_many_close_clusters_once_it_has_the_rows_for_them():
    rng = np.random.default_rng(0)
    centres = 0.55 * rng.normal(size=(5, 48))[np.arange(150) % 5] + 0.75 * rng.normal(size=(150, 48))
    truth = rng.integers(150, size=14_000)
    rows = centres[truth] + rng.normal(size=(len(truth), 48))
    few, many = replay_phases([(rows[:4000], truth[:4000]), (rows[4000:], truth[4000:])], 100, "model.k=auto")
    assert len(few.models[-1].ids) < 10
    assert adjusted_rand_score(many.truth[-1000:], many.cluster[-1000:]) > 0.9


def test_an_id_does_not_walk_to_other_events_in_small_steps():
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0], [30, 0], [2, 0], [4, 0], [6, 0], [-6, 0]], float)
    model = first = fit(blobs(rng, (0, 1), 2000, centres)[0], k=2, scale="none")
    for visitors in (2, 3, 4):
        model = fit(blobs(rng, (0, 1, 1, visitors, visitors), 2000, centres)[0], previous=model)
    model = fit(blobs(rng, (0, 1, 1, 4, 4), 2000, centres)[0], k=3, previous=model)
    assert model.predict(centres[[0, 1, 4]]).cluster.tolist() == [*first.predict(centres[:2]).cluster, 2]


def test_a_rare_clusters_id_does_not_return_on_a_cluster_that_only_covers_its_place():
    rng = np.random.default_rng(0)
    rare = fit(blobs(rng, [4] * 50 + [0], 2000, deviation=0.1)[0], k=2, scale="none")
    without = fit(blobs(rng, (4,), 500, deviation=0.1)[0], k=1, previous=rare)
    wide = fit(
        np.concatenate([blobs(rng, (4,), 500, deviation=0.1)[0], rng.normal(0, 5, (2000, 2))]), k=2, previous=without
    )
    assert wide.predict(CENTRES[:1]).cluster.tolist() == [2]


def test_chance_makes_no_newcomer_in_many_features():
    rng = np.random.default_rng(0)
    centres = 3 * rng.normal(size=(10, 384))
    _, late = replay_phases([blobs(rng, range(10), count, centres) for count in (4000, 8000)], 20, "model.k=auto")
    assert late.changes == []


def test_a_merged_id_does_not_return_on_a_newcomer_that_outnumbers_its_members():
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0], [3, 0], [40, 0], [40, 2.5], [0, 60], [3.3, 0]], float)
    day = [0] * 6 + [1] + [2, 3] * 4
    phases = [blobs(rng, present, 6000, centres) for present in (day, day + [4] * 4, day + [4] * 4 + [5] * 12)]
    first, second, third = replay_phases(phases, 20, "model.k=4", "model.scale=none")
    assert second.ids[1] == second.ids[0] != first.ids[1]
    assert third.ids[5] not in {*first.cluster, *second.cluster}


def test_the_model_from_before_a_rare_newcomer_is_not_restored_while_that_keeps_coming():
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0], [30, 0], [0, 30], [0, 34]], float)
    day = [0] * 30 + [1] * 30 + [2] * 2
    phases = [blobs(rng, present, 12_000, centres) for present in (day, [*day, 3])]
    for rows, truth in phases:
        rows[truth == 0, 0] *= 4  # The spare centre cuts this one in two, which saves more than the newcomer's does.
    before, after = replay_phases(phases, 10, "model.k=4", "model.scale=none")
    assert after.ids[3] not in before.cluster
    assert [change["kind"] for change in after.changes] == ["born", "merged"]
