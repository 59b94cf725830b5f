"""A model for each value of `input.group`, without a broker."""

from dataclasses import replace
from itertools import compress

import msgpack
import numpy as np
import polars as pl
import pytest

from stream_cluster import Config, Model, fit
from stream_cluster.cli.descriptions import print_model
from stream_cluster.errors import UsageError
from stream_cluster.features.codes import code_of
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.features.tables import read_columns
from stream_cluster.training.groups import fit as group_fit
from stream_cluster.training.groups import ids, policy, roster
from stream_cluster.training.groups.sampling import GroupSampler
from stream_cluster.training.ids.operator_actions import accepted, with_lineage, with_name, with_pin
from stream_cluster.training.replay import Replay
from stream_cluster.worker.models import log
from stream_cluster.worker.models.log import MODEL_KEY, ForeignRecord, ModelLog

CORNERS = np.array([[0.0, 0.0], [6.0, 0.0], [0.0, 6.0]])


def readings(devices, seed=0, shift=0.0):
    """Each device has three states, in units and about a level of its own. Gives the frame and the states."""
    devices, rng = np.asarray(devices), np.random.default_rng(seed)
    states = rng.integers(3, size=len(devices))
    rows = (CORNERS[states] + shift + rng.normal(0, 0.3, (len(devices), 2))) * (1 + devices[:, None] % 5)
    rows += 100 * devices[:, None]
    return pl.DataFrame({"device": [f"d{each}" for each in devices], "x": rows[:, 0], "y": rows[:, 1]}), states


def config_of(*overrides):
    return Config.load(overrides=["input.features=x,y", "input.group=device", "model.k=3", *overrides])


class Stream:
    def __init__(self, *overrides, rate=100):
        config = config_of(*overrides)
        self.features, self.models = FeatureSpec.of_input(config.input), []
        self.replay = Replay(config, self.features, rate, on_model=self.models.append)

    def feed(self, frame):
        rows = read_columns(frame.to_dict(), self.features, self.features.vocabulary)
        list(self.replay.feed(rows))
        return self.replay.model


def values(model):
    return sorted(member.value for member in model.groups.members.values())


def assert_finds_the_states(model, devices):
    frame, states = readings(np.repeat(devices, 60), seed=99)
    pairs = set(zip(frame["device"], states.tolist(), model.predict(frame).cluster.tolist(), strict=True))
    assert len(pairs) == len({cluster for *_, cluster in pairs}) == 3 * len(devices)


@pytest.fixture(scope="module")
def fitted():
    return with_lineage(fit(readings(np.arange(600) % 4)[0], k=3, group="device"), "history")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine"},
        {"metric": "manhattan", "scale": "standard"},
        {"scale": "log"},
        {"missing": "mean"},
        {"algorithm": "gmm"},
        {"algorithm": "hierarchical"},
        {"categorical": ["kind"]},
    ],
    ids=str,
)
def test_a_mixed_block_gets_the_labels_that_each_group_would_get_alone(options):
    def frame_of(devices, seed):
        frame, states = readings(devices, seed)
        if "missing" in options:
            frame = frame.with_columns(x=frame["x"].scatter([5, 6, 7], None))
        return frame.with_columns(kind=pl.Series(states).cast(pl.String)) if "categorical" in options else frame

    known, new = frame_of(np.arange(450) % 3, 0), frame_of(np.arange(200) % 4, 1)
    model = Model.from_bytes(fit(known, k=3, group="device", **options).to_bytes())
    labels = model.predict(new, ["score", "why"])
    for device in ("d0", "d1", "d2", "d3"):
        own = new["device"].to_numpy() == device
        alone = fit((known if device == "d3" else known.filter(device=device)).drop("device"), k=3, **options)
        first = 0 if device == "d3" else model.group(device).ids.min()
        expected = alone.predict(new.filter(own), ["score", "why"])
        np.testing.assert_array_equal(labels.cluster[own], expected.cluster + first)
        np.testing.assert_array_equal(labels.distance[own], expected.distance)
        np.testing.assert_array_equal(labels.outlier[own], expected.outlier)
        np.testing.assert_array_equal(labels.score[own], expected.score)
        assert list(compress(labels.why, own)) == expected.why


def test_a_refit_keeps_ids_and_gives_a_new_group_unused_ones(fitted):
    later = fit(readings(np.arange(600) % 4 + 1, seed=1)[0], previous=fitted)
    assert values(later) == ["d0", "d1", "d2", "d3", "d4"]
    old = readings(np.arange(100) % 4, seed=2)[0]
    np.testing.assert_array_equal(later.predict(old).cluster, fitted.predict(old).cluster)
    assert later.group("d4").ids.min() >= fitted.identity.next_id


def test_a_group_is_found_by_a_numpy_value(fitted):
    assert fitted.group(np.str_("d1")).ids.tolist() == fitted.group("d1").ids.tolist()
    with pytest.raises(UsageError, match="'7' has no model of its own"):
        fitted.group(np.int64(7))
    with pytest.raises(UsageError, match="the group is an array of 1"):
        fitted.group(["d1"])


def test_what_makes_no_sense_is_refused(fitted):
    with pytest.raises(UsageError, match="can't also be a feature"):
        config_of("input.group=x")
    with pytest.raises(UsageError, match="the model has groups"):
        fitted.predict(np.zeros((1, 2)))
    with pytest.raises(UsageError, match="'d9' has no model of its own"):
        fitted.group("d9")
    with pytest.raises(UsageError, match="'device' is absent"):
        fitted.predict({"x": 1, "y": 2})
    assert "is grouped by 'device'" in fitted.features.mismatch(config_of("input.group=site").input)


def test_a_new_group_is_labelled_by_the_shared_model_until_it_has_the_rows():
    stream = Stream()
    stream.feed(readings(np.arange(300) % 2)[0])
    model = stream.feed(readings([0, 1, 0, 1, 2] * 20, seed=1)[0])
    assert values(model) == ["d0", "d1"]
    assert set(model.predict(readings([2] * 9)[0]).cluster) <= set(model.ids)
    assert_finds_the_states(stream.feed(readings(np.arange(300) % 3, seed=2)[0]), [0, 1, 2])


def test_drift_in_one_group_leaves_the_others_alone():
    stream = Stream()
    before = stream.feed(readings(np.arange(1200) % 2)[0])
    steady, moved = readings([0] * 900, 1)[0], readings([1] * 900, 2, shift=50)[0]
    after = stream.feed(pl.concat([steady, moved])[np.arange(1800).reshape(2, -1).T.ravel()])
    np.testing.assert_array_equal(after.predict(steady).cluster, before.predict(steady).cluster)
    assert before.predict(moved).outlier.all()
    assert after.predict(moved).outlier.mean() < 0.05
    owners = {}
    for model in stream.models:
        for owner, own in [(None, model.ids), *((each.value, each.ids) for each in model.groups.members.values())]:
            assert all(owners.setdefault(int(cluster), owner) == owner for cluster in own)


def test_among_many_groups_each_busy_one_is_refitted_on_schedule():
    stream = Stream("refit.every=2s", "refit.on_drift=false", rate=400)
    stream.feed(readings([*np.arange(1200) % 40, *[0, 1] * 600])[0])
    refitted = []
    for tick in range(20):
        outcome = stream.replay.last_refit
        stream.feed(readings([0, 1] * 50, seed=tick)[0])
        refitted += stream.replay.last_refit.groups if stream.replay.last_refit is not outcome else []
    assert min(refitted.count(code_of("device", busy)) for busy in ("d0", "d1")) >= 2


def test_an_idle_group_is_forgotten_and_its_ids_are_not_given_again():
    stream = Stream("refit.remember=10s")
    first = stream.feed(readings(np.arange(400) % 2)[0])
    assert values(stream.feed(readings([0] * 800, 1)[0])) == ["d0", "d1"]
    assert values(stream.feed(readings([0] * 500, 2)[0])) == ["d0"]
    assert stream.feed(readings([0, 1] * 100, 3)[0]).group("d1").ids.min() >= first.identity.next_id


def test_past_the_limit_further_groups_use_the_shared_model(monkeypatch):
    monkeypatch.setattr(roster, "MAX_GROUPS", 3)
    monkeypatch.setattr(group_fit, "MAX_GROUPS", 3)
    stream, frame = Stream(), readings(np.arange(500) % 5)[0]
    for model in (stream.feed(frame), fit(frame, k=3, group="device")):
        assert (values(model), model.groups.is_full) == (["d0", "d1", "d2"], True)
        assert set(model.predict(frame.filter(device="d4")).cluster) <= set(model.ids)
    assert sum("more groups than the limit" in str(model.warnings) for model in stream.models) == 1


def test_the_limit_is_no_longer_reported_once_there_is_room(monkeypatch):
    monkeypatch.setattr(roster, "MAX_GROUPS", 3)
    stream = Stream("refit.remember=5s")
    assert stream.feed(readings([*[0, 1] * 50, *range(2, 9), *[0, 1] * 50])[0]).groups.is_full
    assert not stream.feed(readings([0, 1] * 400, seed=1)[0]).groups.is_full


def test_a_disturbed_group_is_named_once_and_its_next_events_are_all_taken():
    stream = Stream("refit.min_events=500")
    stream.feed(readings(np.arange(4000) % 2)[0])
    stream.feed(readings([1] * 50, 2, shift=50)[0])
    disturbed = stream.replay._policy.take_disturbed()
    assert disturbed.tolist() == [code_of("device", "d1")]
    assert not len(stream.replay._policy.take_disturbed())

    sampler, rows = GroupSampler(config_of()), np.resize([*disturbed, 7.0], (20_000, 1))
    sampler.choose(rows, np.arange(len(rows)), 100)
    sampler.favour(disturbed)
    chosen, _ = sampler.choose(rows, np.arange(200), 100)
    assert np.count_nonzero(chosen % 2 == 0) == 100 > 10 * np.count_nonzero(chosen % 2)


def test_sampling_keeps_a_quiet_group_whole_and_weighs_a_busy_one_truly():
    rows = np.where(np.arange(200_000) % 2000 == 0, 7.0, 123_456_789.0)[:, None]
    chosen, weights = GroupSampler(config_of()).choose(rows, np.arange(len(rows)), 100)
    is_quiet = rows[chosen, 0] == 7
    assert weights[is_quiet].tolist() == [1] * 100
    assert len(chosen) < 5000
    assert weights.sum() == pytest.approx(len(rows), rel=0.1)


def test_a_stream_is_skimmed_only_while_no_group_lacks_rows():
    sampler, known = GroupSampler(config_of()), (np.arange(100_000) % 2.0)[:, None]
    assert sampler.skim(160) == 1
    sampler.choose(known, np.arange(10_000), 160)
    assert sampler.skim(160) == 10
    weights = sampler.choose(known, np.arange(4000), 160, 10)[1]
    assert (len(weights), weights.sum()) == pytest.approx((250, 40_000), rel=0.2)
    sampler.choose(np.array([[0], [5.0], [1]]), np.arange(3), 160, 10)
    assert sampler.skim(160) == 1


def test_a_quiet_group_whose_outliers_rise_does_not_wait_for_its_turn(monkeypatch):
    monkeypatch.setattr(policy, "_TURNS_PER_S", 1e-6)
    monkeypatch.setattr(policy, "_LOOK_ROWS_PER_GROUP", 1e6)
    stream = Stream("refit.every=1h")
    stream.feed(readings(np.arange(1000) % 2)[0])
    steady, moved = readings([0] * 1200, 1)[0], readings([1] * 120, 2, shift=50)[0]
    order = np.column_stack([np.arange(1200).reshape(-1, 10), 1200 + np.arange(120)]).ravel()
    assert stream.feed(pl.concat([steady, moved])[order]).predict(moved).outlier.mean() < 0.1


def test_where_memory_is_short_a_busy_group_gets_the_larger_window(monkeypatch):
    monkeypatch.setattr(roster, "_WINDOW_BYTES", 1000 * (16 + roster._ROW_BYTES))
    stream = Stream(rate=4000)
    stream.feed(readings(np.where(np.arange(8000) % 2, 0, 1 + np.arange(8000) // 2 % 10))[0])
    busy, *quiet = (len(group.window) for _, group in sorted(groups_of(stream).items()))
    assert busy + sum(quiet) <= 1000
    assert busy > 4 * max(quiet) >= 4 * 30


def groups_of(stream):
    return {group.value: group for group in stream.replay._policy._roster.groups.values()}


def test_an_incident_in_one_group_stays_strange_until_it_is_accepted(capsys):
    stream = Stream("output.fields=score")
    stream.feed(readings(np.arange(2000) % 2)[0])
    frame, states = readings(np.arange(2000) % 2, seed=1)
    is_fault = (frame["device"] == "d1").to_numpy() & (states == 0)
    frame = frame.with_columns(x=frame["x"] - 40 * is_fault)
    model = stream.feed(frame)
    labels = model.predict(frame, ["score"])
    assert labels.score[is_fault].min() > 3 > np.quantile(labels.score[~is_fault], 0.98)
    suspects = sorted(set(labels.cluster[is_fault].tolist()))
    print_model(model)
    assert f"on probation ({len(suspects)}): {suspects[0]} of d1" in capsys.readouterr().out
    assert model.summary()["groups"]["on_probation"] == {"d1": suspects}
    for cluster in suspects:
        model = ids.for_cluster(model, cluster, lambda own: accepted(own, cluster, 50.0))  # noqa: B023
    assert np.quantile(model.predict(frame, ["score"]).score[is_fault], 0.9) < 3


def test_a_name_and_a_rollback_reach_into_a_group(fitted):
    cluster = int(fitted.group("d2").ids[1])
    later = fit(readings(np.arange(600) % 5, seed=1)[0], previous=fitted)
    named = ids.for_cluster(later, cluster, lambda own: with_name(own, cluster, "idle", 5))
    back = Model.from_bytes(ids.rolled_back(named, fitted, 6).to_bytes())
    assert (back.version, back.pinned, values(back)) == (4, True, values(fitted))
    assert back.identity.next_id == later.identity.next_id
    assert back.group("d2").identity.names == ((cluster, "idle"),)
    np.testing.assert_array_equal(back.group("d2").centres, fitted.group("d2").centres)


def test_an_import_keeps_the_ids_of_known_clusters_and_reuses_none(fitted):
    foreign = fit(readings(np.arange(600) % 4 + 2, seed=1)[0][::-1], k=3, group="device")
    model = Model.from_bytes(ids.imported(fitted, foreign, 5).to_bytes())
    known = readings([2, 3] * 50, seed=2)[0]
    np.testing.assert_array_equal(model.predict(known).cluster, fitted.predict(known).cluster)
    assert min(*model.group("d4").ids, *model.group("d5").ids) >= fitted.identity.next_id
    assert_finds_the_states(model, [2, 3, 4, 5])


def test_records_hold_only_the_changed_groups_and_a_trimmed_topic_reads_the_same(fitted, monkeypatch):
    monkeypatch.setattr(log, "KEPT_MODELS", 6)
    writer, records, model, start = ModelLog(), [], fitted, 0
    for step in range(20):
        records.append(writer.to_write(model).to_bytes())
        assert writer.take(step, MODEL_KEY, records[-1]).to_bytes() == model.to_bytes()
        start = writer.trim_point() or start
        reader = ModelLog()
        for offset in range(start, len(records)):
            reader.take(offset, MODEL_KEY, records[offset])
        assert reader.current.to_bytes() == model.to_bytes()
        cluster = int(model.group(f"d{step % 4}").ids[0])
        model = ids.for_cluster(writer.current, cluster, lambda own: with_name(own, cluster, f"{step}", 0.0))  # noqa: B023
    assert start > 0
    assert len(msgpack.unpackb(records[1])["groups"]["members"]) == 1
    with pytest.raises(ForeignRecord, match="only the changes"):
        ModelLog().take(0, MODEL_KEY, records[1])
    assert not writer.to_write(replace(with_pin(writer.current, True, 0), version=99)).groups.is_partial
