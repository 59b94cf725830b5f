from dataclasses import replace

import numpy as np

from stream_cluster.cli.descriptions import print_model
from stream_cluster.clustering.fit import fit_model
from stream_cluster.clustering.model.identity import Change, Dormant, Identity
from stream_cluster.config import ModelConfig
from stream_cluster.features.spec import FeatureSpec


def test_a_model_is_described_with_its_names_traits_and_changes(capsys):
    rows = np.array([[20.0, 5]] * 30 + [[60.0, 5]] * 10)
    model = fit_model(
        rows,
        ModelConfig(k=2),
        seed=0,
        features=FeatureSpec(2, ("age", "flat")),
        event_ids=["young"] * 30 + ["old"] * 10,
    )
    ids = (3, 9) if model.centroids[0, 0] < 40 else (9, 3)
    changes = (Change("split", (3,), (3, 9)), Change("died", (4,), ()))
    identity = Identity(ids, 10, names=((9, "retired\x1b[2J"),), changes=changes)
    print_model(replace(model, identity=identity, version=17, reason="drift", pinned=True))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "Model 17 (drift, pinned): 2 clusters from 40 rows of 2 features"
    assert lines[2:] == [
        "",
        "Cluster 3: 75.0%",
        "  low  age  20  (overall 30, -0.6 sd)",
        "  typical: young",
        "",
        'Cluster 9 "retired\\x1b[2J": 25.0%',
        "  high age  60  (overall 30, +1.7 sd)",
        "  typical: old",
        "",
        "Changes: 3 split into 3, 9; 4 died",
    ]


def test_a_dormant_cluster_is_marked(capsys):
    model = fit_model([[0], [0], [5], [5]], ModelConfig(k=2), seed=0)
    print_model(replace(model, identity=replace(model.identity, dormant=(Dormant(1, since=0.0),))))
    headings = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Cluster")]
    assert headings == ["Cluster 0: 50.0%", "Cluster 1: dormant, with no events for now"]


def test_examples_that_are_texts_get_a_line_each(capsys):
    print_model(fit_model([[0], [1], [5]], ModelConfig(k=1), seed=0, event_ids=["a, b", "c d", "e"]))
    assert capsys.readouterr().out.splitlines()[-3:] == ["  typical: c d", "           a, b", "           e"]
