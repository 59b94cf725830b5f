"""Streams at the edges of what the arithmetic allows. Every model that they give must be readable."""

import numpy as np
import pytest

from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.predictors.radii import outlier_radii
from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.assignment import NOBODY, commonest
from stream_cluster.training.replay import Replay
from tests.support.streams import blobs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def published(phases, *settings):
    models = []
    config = Config.load(None, ["refit.every=300", "input.missing=mean", *settings])
    replay = Replay(config, FeatureSpec(2, missing="mean"), 200, lambda model: models.append(model.to_bytes()))
    for rows in phases:
        replay.feed(rows)
        assert not replay.last_refit.has_failed, replay.last_refit.verdict
    return [Model.from_bytes(data) for data in models]


@pytest.mark.parametrize(
    "settings",
    [
        ("model.k=1",),
        ("model.k=auto", "model.scale=none"),
        ("model.k=4", "model.metric=manhattan", "refit.window=5"),
        ("model.k=4", "model.algorithm=gmm", "model.scale=standard"),
        ("model.algorithm=dbscan", "model.scale=standard"),
    ],
    ids=" ".join,
)
def test_repeated_huge_and_missing_values_break_no_refit(settings):
    rng = np.random.default_rng(0)
    day, points = (blobs(rng, (0, 1, 2, 3), 600, deviation=deviation)[0] for deviation in (0.5, 0))
    phases = [points, day * 1e306, day, np.full((600, 2), 3.0), np.where(rng.random(day.shape) < 0.3, np.nan, day)]
    assert len(published(phases, *settings)) > 1


def test_a_model_whose_noise_is_on_probation_can_be_read():
    rng = np.random.default_rng(0)
    day, later = (blobs(rng, (0, 1, 2, 3), 3000)[0] for _ in range(2))
    later[::20] = rng.uniform(-1000, 1000, later[::20].shape)
    models = published([day, later], "model.algorithm=dbscan", "model.eps=0.1", 'output.fields=["score"]')
    assert NOBODY in [each.id for model in models for each in model.baseline.probation]


def test_the_commonest_cluster_may_be_noise():
    assert [commonest(np.array(each, int)) for each in ([2, -1, 2], [-1, 0, -1], [])] == [2, NOBODY, NOBODY]


def test_one_stray_in_each_cluster_of_repeated_rows_leaves_the_radii_in_reason():
    for rows in range(400, 2000, 80):
        for stray in (0.3, 1.7, 2 - 7e-16):
            distance = np.append(np.zeros(rows - 8), np.full(8, stray))
            radii = outlier_radii(np.arange(rows) % 8, distance, np.ones(rows), 8, 0.999, "euclidean")
            assert ((radii >= 0) & (radii < 10 * stray)).all()
