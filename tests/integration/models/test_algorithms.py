"""Each algorithm through a real worker: a first model, a refit, and labels that the named models would give."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as agreement

from tests.support.shapes import around, rings
from tests.support.workers import events


def three_blobs(count):
    return around([[20, 0], [0, 20], [-14, -14]], count)


CASES = {
    "kmeans cosine": (three_blobs, {"algorithm": "kmeans", "metric": "cosine", "k": 3}),
    "auto manhattan": (three_blobs, {"metric": "manhattan", "k": "auto"}),
    "gmm": (three_blobs, {"algorithm": "gmm", "k": 3}),
    "dbscan": (rings, {"algorithm": "dbscan", "k": None}),
    "single linkage": (rings, {"algorithm": "hierarchical", "linkage": "single", "k": 2}),
}


@pytest.mark.parametrize(("shape", "options"), CASES.values(), ids=CASES)
def test_an_algorithm_labels_a_stream_and_keeps_its_ids_through_a_refit(deployment, shape, options):
    rows, truth = shape(2000)
    rows[-1] = [500, -500]
    deployment.kafka.create(deployment.topic, partitions=2)
    deployment.configure(**{f"model__{key}": value for key, value in options.items()})
    deployment.send(events(rows[:1000]))
    worker = deployment.start()
    deployment.until_caught_up()

    # A new seed is published whatever its score, where a steady stream would get no second version.
    deployment.configure(seed=1)
    version = deployment.until(lambda: [v for v, model in deployment.models().items() if model.seed == 1])[0]
    deployment.until(lambda: worker.metric("model_version") >= version)
    deployment.send(events(rows[1000:], first_id=1000))
    deployment.until_caught_up()
    assert worker.stop() == 0

    labels, models = sorted(deployment.labels(), key=lambda label: label["id"]), deployment.models()
    assert [label["id"] for label in labels] == list(range(len(rows)))
    assert labels[0]["model"] < version <= labels[-1]["model"]
    for label, row in zip(labels, rows, strict=True):
        expected = models[label["model"]].predict([row])
        assert (label["cluster"], label["outlier"]) == (expected.cluster[0], expected.outlier[0])
        assert label["distance"] == pytest.approx(expected.distance[0], rel=1e-5, abs=1e-9)
        if options.get("algorithm") == "gmm":
            assert label["probability"] == pytest.approx(expected.probability[0], rel=1e-5)
        else:
            assert "probability" not in label

    cluster = np.array([label["cluster"] for label in labels])
    assert set(cluster) - {-1} == set(truth)
    assert agreement(cluster[:-1], truth[:-1]) > 0.98
    assert labels[-1]["outlier"]
    assert (cluster[-1] == -1) == (options.get("algorithm") == "dbscan")
