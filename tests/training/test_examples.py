"""`model.examples` changes what a model keeps of events, and nothing else."""

import numpy as np

from stream_cluster import Config, fit
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.text.documents import documents
from stream_cluster.training.policy import RefitPolicy
from stream_cluster.training.refit.run import run_refit


def test_a_change_of_examples_keeps_every_label_and_ids_never_repeat():
    rng = np.random.default_rng(0)
    policy = RefitPolicy(Config(model={"k": 6}), FeatureSpec(2))
    devices = np.array([f"device-{row % 7}" for row in range(600)], object)
    models = []
    for now, count in enumerate([3, 0, 5]):
        rows = rng.uniform(size=(600, 2))  # With no clusters in the rows, any real refit would move the centres.
        policy.observe(rows, np.full(600, float(now)), np.ones(600), devices)
        policy.reconfigure(Config(model={"k": 6, "examples": count}))
        outcome = run_refit(policy.job(policy.due(now), now))
        policy.finished(outcome, now)
        policy.adopt(outcome.model, now)
        models.append(outcome.model)
        assert [(len(own), len(set(own))) for own in outcome.model.examples] == [(count, count)] * 6
        assert (b"device" in outcome.model.to_bytes()) == (count > 0)
        assert outcome.model.predict(rows).cluster.tolist() == models[0].predict(rows).cluster.tolist()


def test_a_model_without_texts_is_described_by_them_at_its_next_refit():
    rows = np.random.default_rng(0).normal(size=(600, 2)) + np.tile([[0, 0], [20, 0]], (300, 1))
    first = fit(rows, k=2)
    policy = RefitPolicy(Config(model={"k": 2}), FeatureSpec(2, text="body"))
    policy.adopt(first, 0)
    policy.observe(rows, np.zeros(600), np.ones(600), documents(range(600), ["west", "east"] * 300))
    model = run_refit(policy.job("schedule", 1)).model
    assert (model.centres == first.centres).all()
    assert model.summary()["clusters"][model.locate(rows).cluster[1]]["keywords"] == ["east"]
