"""Models that commit 3bab9f4 stored still load, and mean what they meant. Only the public API is used."""

import json
from pathlib import Path

import msgpack
import numpy as np
import pytest

from stream_cluster import Model

FOLDER = Path(__file__).parent / "format1"
FILES = sorted((FOLDER / "models").glob("*.model"))


def assert_same_labels(model, rows, expected):
    labels = model.predict(np.array(rows, float))
    assert labels.cluster.tolist() == expected["cluster"]
    assert labels.outlier.tolist() == expected["outlier"]
    # The last digits depend on the processor.
    np.testing.assert_allclose(labels.distance, expected["distance"], rtol=1e-9, atol=1e-12)
    if expected["probability"] is None:
        assert labels.probability is None
    else:
        np.testing.assert_allclose(labels.probability, expected["probability"], rtol=1e-9, atol=1e-12)


def assert_same_clusters(model, expected):
    summary, clusters = model.summary(), expected["clusters"]
    assert model.ids.tolist() == [cluster["id"] for cluster in clusters]
    assert [cluster["name"] for cluster in summary["clusters"]] == [cluster["name"] for cluster in clusters]
    np.testing.assert_allclose(model.centroids, [cluster["centroid"] for cluster in clusters], rtol=1e-12, atol=1e-12)
    for key in ("version", "pinned", "algorithm", "metric", "scale", "features", "changes"):
        assert summary[key] == expected[key], key


def test_no_model_file_is_missing():
    assert len(FILES) == 77


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_model_file_gives_the_same_labels_and_clusters(path):
    model, case = Model.load(path), json.loads(path.with_suffix(".json").read_bytes())
    assert_same_labels(model, case["rows"], case["labels"])
    assert_same_clusters(model, case["summary"])


def test_the_models_of_a_topic_give_the_same_labels_and_clusters(tmp_path):
    topic = msgpack.unpackb((FOLDER / "models-topic.msgpack").read_bytes())
    values = [record["value"] for record in topic["records"] if record["key"] == b"model"]
    for value, summary, labels in zip(values, topic["history"], topic["labels"], strict=True):
        (tmp_path / "model").write_bytes(value)
        model = Model.load(tmp_path / "model")
        assert_same_labels(model, topic["rows"], labels)
        assert_same_clusters(model, summary)
