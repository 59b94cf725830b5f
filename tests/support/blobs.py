"""Seeded Gaussian clusters, and the plain answers that the fast code is held to."""

import numpy as np
from scipy.spatial.distance import cdist

from stream_cluster.clustering.fit import fit_model
from stream_cluster.config import ModelConfig

_FIT_ARGUMENTS = ("features", "weights", "start", "search", "preprocessor", "event_ids", "on_step")


def blobs(rows, dimensions, k, *, spread=10.0, seed=0):
    """Rows of unit deviation about `k` centres, dealt out in turn, and each row's cluster."""
    rng = np.random.default_rng(seed)
    truth = np.arange(rows) % k
    return rng.normal(0, spread, (k, dimensions))[truth] + rng.normal(size=(rows, dimensions)), truth


def fitted(rows, *, seed=0, **options):
    arguments = {name: options.pop(name) for name in _FIT_ARGUMENTS if name in options}
    return fit_model(rows, ModelConfig.of(**options), seed=seed, **arguments)


def all_distances(points, centres, metric):
    return cdist(points, centres, {"manhattan": "cityblock"}.get(metric, metric))


def same_partition(labels, truth):
    return len(set(zip(labels.tolist(), truth.tolist(), strict=True))) == len(set(labels)) == len(set(truth))
