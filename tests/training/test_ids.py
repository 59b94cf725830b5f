"""Ids across `fit(previous=...)` and an operator's commands."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from stream_cluster import Model, fit
from stream_cluster.clustering.model.identity import Anchor, Dormant, Identity, Remembered
from stream_cluster.errors import UsageError
from stream_cluster.limits import MIB
from stream_cluster.training.ids.operator_actions import (
    imported,
    recovered,
    rolled_back,
    with_lineage,
    with_name,
    with_pin,
)
from tests.support.streams import CENTRES, blobs


def rows_of(*present, seed=0):
    return blobs(np.random.default_rng(seed), present, 800)[0]


def ids_at(model, *centres):
    return model.predict(CENTRES[list(centres)]).cluster.tolist()


def kinds(model):
    return sorted(change.kind for change in model.identity.changes)


def refitted(current, *present):
    """As the stream's own trainer would, and not as a fork."""
    model = fit(rows_of(*present), k=len(present), previous=current)
    return replace(model, identity=replace(model.identity, forked_at=None))


@pytest.fixture
def first():
    return with_lineage(fit(rows_of(0, 1, 2), k=3, scale="none"), "stream")


def test_previous_keeps_ids_and_options_and_retires_what_has_gone(first):
    model = fit(rows_of(0, 1, 5, seed=1), previous=first)
    assert ids_at(model, 0, 1, 5) == [*ids_at(first, 0, 1), 3]
    assert (model.options, model.version, kinds(model)) == (first.options, 2, ["born", "died"])
    assert model.to_bytes() == fit(rows_of(0, 1, 5, seed=1), previous=first).to_bytes()
    again = fit(rows_of(0, 1, 2, seed=2), previous=Model.from_bytes(model.to_bytes()))
    assert ids_at(again, 0, 1, 2) == ids_at(first, 0, 1, 2)


@pytest.mark.parametrize(
    "options", [{"algorithm": "dbscan"}, {"algorithm": "hierarchical"}, {"scale": "standard"}, {"k": "auto"}]
)
def test_ids_cross_to_other_options_and_back(first, options):
    other = fit(rows_of(0, 1, 2, seed=1), previous=first, **options)
    back = fit(rows_of(0, 1, 2, seed=2), previous=other, algorithm="kmeans", k=3)
    assert ids_at(other, 0, 1, 2) == ids_at(back, 0, 1, 2) == ids_at(first, 0, 1, 2)


def test_a_data_frames_columns_are_matched_by_name():
    frame = pd.DataFrame(rows_of(0, 1, 2), columns=["x", "y"])
    model = fit(frame, k=3)
    assert ids_at(fit(frame[["y", "x"]], previous=model), 0, 1, 2) == ids_at(model, 0, 1, 2)
    with pytest.raises(UsageError, match="'y'"):
        fit(frame.rename(columns={"y": "z"}), previous=model)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([[1, 2]], {}, r"model\.k is required"),
        ([1, 2, 3], {"k": 2}, "table"),
        (np.empty((0, 2)), {"k": 2}, "no rows"),
        (np.empty((5, 0)), {"k": 2}, "no features"),
        ([[1, 2], [3]], {"k": 2}, "equally many"),
        ([["a", "b"]], {"k": 2}, "real numbers"),
        ([[1, 2], [3, np.nan]], {"k": 2}, "row 1 has nan in column 1"),
        ([[1, 2]], {"k": 0}, "whole number"),
        ([[1, 2]], {"k": 1, "scal": "none"}, "scale"),
        ([[1, 2]], {"k": 1, "seed": -1}, "seed"),
        ([[1, 2]], {"k": 1, "previous": "model.bin"}, r"Model\.load"),
        (np.zeros((1, 4097)), {"k": 1}, "4,096"),
    ],
)
def test_fit_names_what_is_wrong(rows, options, message):
    with pytest.raises(UsageError, match=message):
        fit(rows, **options)


def test_previous_must_have_as_many_features(first):
    with pytest.raises(UsageError, match="3 features"):
        fit(np.zeros((9, 3)), previous=first)


def test_a_rollback_brings_old_ids_back_and_frees_none(first):
    named = with_name(first, ids_at(first, 2)[0], "east", 1)
    current = with_name(refitted(named, 0, 1, 5), 3, "far", 2)
    back = rolled_back(current, first, 9)
    assert (back.version, back.pinned, back.reason, back.created) == (current.version + 1, True, "rollback", 9)
    assert (back.identity.ids, back.identity.lineage, kinds(back)) == (
        first.identity.ids,
        "stream",
        ["died", "returned"],
    )
    assert dict(back.identity.names)[ids_at(first, 2)[0]] == "east"
    assert ids_at(refitted(back, 0, 1, 4), 4) == [4]
    returned = refitted(back, 0, 1, 5)
    assert (ids_at(returned, 5), dict(returned.identity.names)[3]) == ([3], "far")


def test_an_import_into_an_empty_topic_keeps_the_files_ids(first):
    file = refitted(first, 0, 1, 5)
    model = imported(None, file, 9)
    assert (model.identity.ids, model.identity.next_id, model.version, model.pinned) == (file.identity.ids, 4, 1, True)


@pytest.mark.parametrize("options", [{"k": 3}, {"k": 3, "algorithm": "gmm"}, {"algorithm": "dbscan"}])
def test_an_import_from_elsewhere_takes_the_heads_ids_for_the_same_clusters(first, options):
    model = imported(first, fit(rows_of(5, 2, 0, seed=3), seed=1, **options), 9)
    assert ids_at(model, 0, 2, 5) == [*ids_at(first, 0, 2), 3]
    assert (model.identity.lineage, model.pinned, kinds(model)) == ("stream", True, ["born", "died"])
    assert Model.from_bytes(model.to_bytes()).identity == model.identity


def test_an_import_matches_named_features_in_any_order():
    current = fit(pd.DataFrame(rows_of(0, 2, 3), columns=["x", "y"]), k=3)
    model = imported(current, fit(pd.DataFrame(rows_of(0, 2)[:, ::-1], columns=["y", "x"]), k=2), 9)
    assert model.predict(CENTRES[[0, 2], ::-1]).cluster.tolist() == ids_at(current, 0, 2)
    np.testing.assert_allclose(model.identity.remembered[0].rows(2), CENTRES[[3], ::-1], atol=0.2)


def test_an_id_given_offline_does_not_collide_with_one_given_on_the_stream(first):
    current, offline = refitted(first, 0, 1, 4), fit(rows_of(0, 1, 5), previous=first)
    assert ids_at(current, 4) == ids_at(offline, 5) == [3]
    assert ids_at(imported(current, offline, 9), 0, 1, 5) == [*ids_at(first, 0, 1), 4]


def test_pins_and_names_are_versions_without_changes(first):
    pinned = with_pin(first, True, 1)
    named = with_name(pinned, 1, " big spenders ", 2)
    assert (named.version, named.pinned, named.identity.changes) == (3, True, ())
    assert dict(named.identity.names)[1] == "big spenders"
    assert with_name(named, 1, "", 3).identity.names == ()
    for cluster, text, message in ((7, "x", "no cluster 7"), (1, "x" * 201, "limit"), (1, "\udcff", "UTF-8")):
        with pytest.raises(UsageError, match=message):
            with_name(first, cluster, text, 0)


@pytest.mark.parametrize("seed", range(3))
def test_an_id_never_changes_its_meaning_whatever_happens(first, seed):
    rng, history, meanings = np.random.default_rng(seed), [first], {}
    for _ in range(30):
        current, present = history[-1], rng.choice(6, rng.integers(2, 5), replace=False).tolist()
        old = history[rng.integers(len(history))]
        match rng.integers(4):
            case 0:
                model = rolled_back(current, old, 0)
            case 1:
                model = imported(current, fit(rows_of(*present), k=len(present), scale="none"), 0)
            case 2:
                model = imported(current, fit(rows_of(*present), k=len(present), previous=old), 0)
            case _:
                model = refitted(current, *present)
        history.append(Model.from_bytes(model.to_bytes()))
        assert model.identity.next_id >= current.identity.next_id
        for cluster, centroid in zip(model.identity.ids, model.centroids, strict=True):
            meaning = np.linalg.norm(CENTRES - centroid, axis=1).argmin()
            assert meanings.setdefault(cluster, meaning) == meaning


def test_the_memory_of_clusters_is_bounded():
    rng, model = np.random.default_rng(0), None
    for _ in range(5):
        rows = blobs(rng, range(12), 150, 10 * rng.normal(size=(12, 4096)))[0]
        model = fit(rows, k=12, scale="none", previous=model)
    assert model.identity.next_id == 60
    assert 20 < len(model.identity.remembered) < 48
    assert sum(len(gone.landmarks) for gone in model.identity.remembered) <= MIB
    assert {gone.id for gone in model.identity.remembered} >= set(range(36, 48))


@pytest.mark.parametrize(
    "identity",
    [
        Identity((0, 1, 1), 3),
        Identity((0, 1, 2), 2),
        Identity((0, 1, 2), 9, anchors=(Anchor(5),)),
        Identity((0, 1, 2), 9, anchors=(Anchor(1, bytes(8)),)),
        Identity((0, 1, 2), 9, dormant=(Dormant(5, 0.0),)),
        Identity((0, 1, 2), 9, remembered=(Remembered(2, 0.0, 0, bytes(16)),)),
        Identity((0, 1, 2), 9, remembered=(Remembered(5, 0.0, 0, bytes(15)),)),
        Identity((0, 1, 2), 9, remembered=(Remembered(5, np.nan, 0, bytes(16)),)),
        Identity((0, 1, 2), 9, remembered=(Remembered(5, 0.0, 0, b"\xff" * 16),)),
    ],
)
def test_a_corrupt_identity_is_refused_on_load(first, identity):
    with pytest.raises(UsageError):
        Model.from_bytes(replace(first, identity=identity).to_bytes())


def test_a_model_that_takes_up_a_lost_history_reuses_no_id_that_it_gave_by_itself(first):
    offline = fit(rows_of(0, 1, 5), previous=first)
    model = recovered(offline, "stream", version=7, next_id=5)
    assert (ids_at(offline, 5), model.version) == ([3], 8)
    assert ids_at(model, 0, 1, 5) == [*ids_at(first, 0, 1), 5]
    assert sorted(recovered(offline, "another", version=7, next_id=5).identity.ids) == [5, 6, 7]


def test_a_merged_id_is_anchored_to_the_whole_and_the_other_is_remembered_as_merged(first):
    merged = fit(rows_of(0, 1, 2), k=2, previous=first)
    ((heir,), (gone,)) = merged.identity.changes[0].after, merged.identity.remembered
    assert kinds(merged) == ["merged"]
    assert heir not in [anchor.id for anchor in merged.identity.anchors]
    assert gone.was_merged
    assert not refitted(first, 0, 1).identity.remembered[0].was_merged
