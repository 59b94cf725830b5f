"""A categorical field gets a new common value while the stream runs."""

import numpy as np
import pytest

from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.features.tables import read_columns
from stream_cluster.training.replay import Replay

PLANS, BEFORE, AFTER = np.array(["free", "pro", "team"]), 8000, 6000


def replayed(k, columns):
    """The models from the new value's arrival on, and each event's cluster."""
    names = tuple(name for name in columns if name.startswith("x"))
    features, models = FeatureSpec(len(names), names, ("plan", "device")), []
    rows = read_columns(columns, features, features.vocabulary)
    replay = Replay(Config.load(None, [f"model.k={k}"]), features, 1000, models.append)
    labelled = replay.feed(rows[:BEFORE])
    models.clear()
    labelled += [*replay.feed(rows[BEFORE:]), *replay.finish()]
    return models, np.concatenate([labels.cluster for labels, _ in labelled])


def stream(*, is_a_segment):
    rng = np.random.default_rng(0)
    plan = np.r_[rng.integers(2, size=BEFORE), rng.integers(3, size=AFTER)]
    kind = plan if is_a_segment else rng.integers(2, size=len(plan))
    numbers = {f"x{at}": rng.normal(kind == 1, 0.1) for at in range(2 if is_a_segment else 8)}
    return numbers | {"plan": PLANS[plan], "device": np.array(["ios", "web", "tv"])[kind]}


@pytest.mark.parametrize("k", ["auto", 3])
def test_its_segment_gets_one_new_id_with_the_model_that_names_it(k):
    models, cluster = replayed(k, columns := stream(is_a_segment=True))
    assert all("plan=team" in model.summary()["features"] for model in models)
    (born,) = [change.after[0] for model in models for change in model.identity.changes if change.kind == "born"]
    assert born in models[0].ids
    assert ((cluster == born) == (columns["plan"] == "team"))[-AFTER // 2 :].all()


@pytest.mark.parametrize("k", ["auto", 2])
def test_once_it_is_named_it_stays_so_and_no_cluster_dies(k):
    models, _ = replayed(k, stream(is_a_segment=False))
    is_named = ["plan=team" in model.summary()["features"] for model in models]
    assert is_named[-1] and is_named == sorted(is_named)
    assert not [change for model in models for change in model.identity.changes if change.kind == "died"]
