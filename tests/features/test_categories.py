import json
import pickle
from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import pytest

from stream_cluster import Model, fit
from stream_cluster.config import Config
from stream_cluster.features.codes import code_of
from stream_cluster.features.featurizer import Featurizer
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.features.vocabulary import Vocabulary
from stream_cluster.formats.blocks import join
from stream_cluster.formats.codec import Codec
from stream_cluster.training.ids.operator_actions import imported
from stream_cluster.training.replay import Replay
from stream_cluster.worker.labeller.pipeline import stream_features

RELEASED = sorted((Path(__file__).parents[1] / "stored/format1/models").glob("input-hashed-*.jsonl"))


def decoded(config, features, events):
    """Rows as the trainer gets them."""
    codec, block = Codec(config, features), join(list(map(msgpack.packb, events)))
    found = codec.decode(*block)
    codec.note_names(*block, found)
    return found.rows.copy()


def learnt(plans, **source):
    config = Config(input={"features": ["x"], "categorical": ["plan"], **source})
    features = FeatureSpec.of_input(config.input)
    rows = decoded(config, features, [{"x": 5, "plan": plan} for plan in plans])
    return Featurizer.fit(pickle.loads(pickle.dumps(features)), rows, np.ones(len(rows)))


def rows_of(*plans):
    return np.array([[5, np.nan if plan is None else code_of("plan", plan)] for plan in plans])


def test_common_values_get_a_feature_each_and_the_rare_share_one():
    featurizer = learnt(["pro"] * 300 + ["free"] * 600 + [f"custom {index}" for index in range(100)])
    assert featurizer.names == ["x", "plan=free", "plan=pro", "plan=(other)"]
    assert featurizer.origins[2] == ("plan", "pro")
    np.testing.assert_array_equal(
        featurizer.transform(rows_of("pro", "custom 7", "new", None)),
        [[5, 0, 1, 0], [5, 0, 0, 1], [5, 0, 0, 1], [5, np.nan, np.nan, np.nan]],
    )


def test_no_fit_is_wider_than_the_bound_that_memory_is_planned_by():
    for source in ({}, {"hash_buckets": 500}):
        featurizer = learnt([f"plan {index}" for index in range(100)] * 3, **source)
        assert featurizer.dimensions == featurizer.inputs.widest


def test_centres_are_carried_between_vocabularies_and_hashes():
    old, new = learnt(["a", "b"] * 5), learnt(["b", "c"] * 5)
    hashed = learnt(["a", "b"] * 5, hash_buckets=64)
    centre = np.array([[5, 0.25, 0.75, 0]])
    assert new.translate(centre, old).tolist() == [[5, 0.75, 0, 0.25]]
    counts = hashed.translate(centre, old)
    np.testing.assert_array_equal(counts, np.array([[0.25, 0.75]]) @ hashed.transform(rows_of("a", "b")))
    np.testing.assert_array_equal(old.translate(counts, hashed), centre)
    assert old.lacks_features_of(new) and hashed.lacks_features_of(old)
    assert not old.lacks_features_of(learnt(["a"] * 99 + ["b"] * 99 + ["c"] * 2))


def test_a_flood_of_values_takes_bounded_memory_and_hides_no_common_one():
    vocabulary = Vocabulary()
    for block in range(100):
        codes = np.arange(1000.0) + 1000 * block + 10
        codes[:10] = 1 if block < 50 else 2
        vocabulary.note("user", codes, lambda row, codes=codes: f"{codes[row]:.0f}" + "-" * 1000)
    assert [vocabulary.name_of("user", code)[:2] for code in (1, 2)] == ["1-", "2-"]
    assert len(pickle.dumps(vocabulary)) < 150_000


@pytest.mark.parametrize("width", [2, 100])
def test_a_stream_learns_a_value_that_appears_later(width):
    config = Config(input={"categorical": ["plan"], "dimensions": width}, model={"k": "auto", "scale": "none"})
    features, random = FeatureSpec.of_input(config.input), np.random.default_rng(0)
    plans = ["free", "pro"] * 1000 + ["free", "pro", "team"] * 1500
    events = [{"features": random.normal(0, 0.01, width).tolist(), "plan": plan} for plan in plans]
    models = []
    replay = Replay(config, features, 100, models.append)
    list(replay.feed(decoded(config, features, events)))
    list(replay.finish())
    first, last = (model.predict(events[-3:]).cluster.tolist() for model in (models[0], models[-1]))
    assert models[-1].summary()["features"][width:] == ["plan=free", "plan=pro", "plan=team", "plan=(other)"]
    assert last[:2] == first[:2]
    assert len(set(last)) == 3


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_released_model_reads_its_events_as_it_did_and_hands_its_ids_on(path):
    model, case = Model.load(path.with_suffix(".model")), json.loads(path.with_suffix(".json").read_bytes())
    events = list(map(json.loads, path.read_bytes().splitlines()))
    config = Config(input=case["input"] | {"format": "msgpack"})
    features = stream_features(config, model)
    for labels in (model.reading(features).predict(decoded(config, features, events)), model.predict(events)):
        assert labels.cluster.tolist() == case["labels"]["cluster"]
        np.testing.assert_allclose(labels.distance, case["labels"]["distance"], rtol=1e-9)

    model = replace(model, identity=replace(model.identity, ids=tuple(model.ids[::-1].tolist())))
    events = [event for event, is_outlier in zip(events, case["labels"]["outlier"], strict=True) if not is_outlier]
    following = fit(events * 4, previous=model.reading(features))
    assert ("plan=free" in following.summary()["features"]) == (config.input.hash_buckets is None)
    assert following.predict(events).cluster.tolist() == model.predict(events).cluster.tolist()


def test_an_imported_model_takes_the_ids_of_clusters_that_mix_categories():
    random = np.random.default_rng(0)
    events = [{"x": random.normal(9 * (at % 2)), "y": at % 2, "plan": random.choice(list("abc"))} for at in range(400)]
    current, other = (fit(part, k=2) for part in (events[:200], events[200:]))
    assert imported(current, other, 0).predict(events).cluster.tolist() == current.predict(events).cluster.tolist()
