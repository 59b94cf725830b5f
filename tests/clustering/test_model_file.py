import json
import os
import pickle
import random
from dataclasses import replace

import msgpack
import numpy as np
import pytest

from stream_cluster.clustering.model.identity import Dormant, Identity, Remembered
from stream_cluster.clustering.model.model import Model
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.limits import MAX_MODEL_BYTES
from tests.support.blobs import blobs, fitted

ROWS = blobs(40, 2, 2)[0]
KINDS = {
    "k-means": {"k": 2, "features": FeatureSpec(2, ("a", "b"), missing="mean"), "scale": "log"},
    "cosine": {"k": 2, "metric": "cosine"},
    "gmm": {"k": 2, "algorithm": "gmm"},
    "dbscan": {"algorithm": "dbscan", "metric": "manhattan"},
    "hierarchical": {"k": 2, "algorithm": "hierarchical"},
}
ODD_VALUES = [None, True, -1, 0, 1, 3, 2**63, -(2**63), 0.5, -1.0, 1e308, float("nan"), "", "x", b"", [], {}, [[]]]


@pytest.fixture(scope="module")
def models():
    models = {kind: fitted(ROWS, **options) for kind, options in KINDS.items()}
    gone = Remembered(1, 5.0, landmarks=ROWS[:2].tobytes())
    identity = Identity((4, 2), 9, "lineage", ((4, "big spenders"),), (Dormant(2, 1.0),), (gone,))
    return models | {"named": replace(models["k-means"], identity=identity, version=17, pinned=True)}


def packed(array):
    return [list(np.shape(array)), np.asarray(array).tobytes()]


@pytest.mark.parametrize("kind", [*KINDS, "named"])
def test_a_model_comes_back_the_same(models, kind, tmp_path):
    model = models[kind]
    expected = model.predict(ROWS)
    model.save(tmp_path / "model")
    for copy in (Model.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.to_bytes() == model.to_bytes()
        assert (copy.summary(), copy.options, copy.features) == (model.summary(), model.options, model.features)
        np.testing.assert_equal(copy.predict(ROWS).cluster, expected.cluster)
        np.testing.assert_equal(copy.predict(ROWS).distance, expected.distance)


def test_the_file_is_a_plain_msgpack_map_with_a_format_number(models):
    stored = msgpack.unpackb(models["named"].to_bytes())
    assert (stored["format"], stored["model"]["version"]) == (2, 17)
    assert stored["model"]["predictor"]["centres"] == packed(models["named"].centres)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a stream-cluster model"),
        (b"id,x\n1,2\n", "not a stream-cluster model"),
        (pickle.dumps({"format": 1}), "not a stream-cluster model"),
        (b"\x82\xa6format\x01\xa5model" + b"\x91" * 100_000 + b"\x00", "not a stream-cluster model|corrupt"),
        (b"\x82\xa6format\x01\xa5model\xdd\xff\xff\xff\xff", "cut short"),
        (msgpack.packb({"format": 3}), "format 3.*upgrade stream-cluster"),
        (msgpack.packb({"format": 1}), "corrupt"),
        pytest.param(bytes(MAX_MODEL_BYTES + 1), "past the limit", id="too large"),
    ],
    ids=range(8),
)
def test_what_is_not_a_model_is_refused_in_words(data, message):
    with pytest.raises(UsageError, match=message):
        Model.from_bytes(data)


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("cosine", {"centres": packed(np.ones((2, 3)))}, "centres have the shape"),
        ("cosine", {"centres": packed(np.full((2, 2), np.nan))}, "not finite"),
        ("cosine", {"centres": packed(np.full((2, 2), 1e200))}, "out of range"),
        ("cosine", {"radii": packed(np.ones(1))}, "radii have the shape"),
        ("cosine", {"sse": float("inf")}, "not finite"),
        ("cosine", {"version": -1}, "version"),
        ("cosine", {"identity": {"ids": [1, 1]}}, "twice"),
        ("cosine", {"options": {"k": 2}}, "does not match the metric"),
        ("cosine", {"options": {"k": 2, "metric": "cosine", "later": 1}}, "option 'later'.*upgrade stream-cluster"),
        ("cosine", {"options": {"algorithm": "later"}}, "algorithm 'later'.*upgrade stream-cluster"),
        ("dbscan", {"prototypes": packed(np.ones((1, 2))), "owners": packed([99])}, "has no cluster"),
        ("dbscan", {"eps": packed([-1.0])}, "negative"),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(models, kind, changes, message):
    stored = msgpack.unpackb(models[kind].to_bytes())
    model = stored["model"]
    for key, value in changes.items():
        holder = model if key in model else model["predictor"]
        holder[key] = holder[key] | value if key == "identity" else value
    with pytest.raises(UsageError, match=message):
        Model.from_bytes(msgpack.packb(stored))


def test_a_file_that_cannot_be_read_or_written_is_named(models, tmp_path):
    with pytest.raises(UsageError, match=r"can't read .*absent"):
        Model.load(tmp_path / "absent")
    with pytest.raises(UsageError, match=r"can't write .*absent"):
        models["cosine"].save(tmp_path / "absent" / "model")


def test_1024_clusters_of_768_features_are_stored_and_a_model_past_the_limit_is_refused(monkeypatch):
    model = fitted(np.random.default_rng(0).normal(size=(1024, 768)), k=1024)
    assert len(Model.from_bytes(model.to_bytes()).ids) == 1024
    monkeypatch.setattr("stream_cluster.clustering.model.storage.MAX_MODEL_BYTES", 8 << 20)
    with pytest.raises(UsageError, match="limit of 8 MiB"):
        model.joined(model).to_bytes()


def with_mutated_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data))
        removed, added = rng.choice([(1, 1), (1, 1), (1, 1), (8, 8), (0, 1), (1, 0), (rng.randrange(99), 0)])
        data[start : start + removed] = rng.randbytes(added)
    return bytes(data)


def with_mutated_value(data, rng):
    """Well-formed msgpack gets past the parser, to the checks behind it."""
    stored = msgpack.unpackb(data)
    holder, key = stored, "model"
    while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85:
        holder = holder[key]
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    shape = [rng.randrange(4) for _ in range(rng.randint(1, 2))]
    array = packed(np.full(shape, rng.choice([0, 1, -1, 0.0, 1.0, -1.0, 1e-320, 1e149, 1e308])))
    holder[key] = rng.choice([rng.choice(ODD_VALUES), array])
    if rng.random() < 0.1:
        del holder[key]
    return msgpack.packb(stored)


def with_text_keys(pairs):
    """The loader steps over a field that it does not know, even one with keys that a dict can't hold."""
    return {key: value for key, value in pairs if isinstance(key, str)}


@pytest.mark.fuzz
@pytest.mark.timeout(0)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_mutated_model_is_refused_or_works(models):
    rng, originals, accepted = random.Random(0), [model.to_bytes() for model in models.values()], 0
    for _ in range(int(os.environ.get("STREAM_CLUSTER_FUZZ", "10000"))):
        data = rng.choice([with_mutated_bytes, with_mutated_value])(rng.choice(originals), rng)
        try:
            model = Model.from_bytes(data)
        except UsageError:
            continue
        accepted += 1
        reference = msgpack.unpackb(
            data, unicode_errors="replace", strict_map_key=False, object_pairs_hook=with_text_keys, ext_hook=slice
        )
        assert reference["model"]["predictor"]["centres"][1] == model.centres.tobytes()
        labels = model.predict(ROWS[:3])
        assert set(labels.cluster.tolist()) <= {-1, *model.identity.ids}
        assert np.isfinite(labels.distance).all()
        json.dumps(model.summary(), allow_nan=False)
    assert accepted
