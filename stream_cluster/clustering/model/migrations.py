"""Each released format, as the next one. A migration takes and gives the plain map under `model`."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from stream_cluster.limits import MAX_FEATURES

Stored = dict[str, Any]

# Format 1 wrote every option. `scale` is left out here, as it is always stored.
_DEFAULTS_1 = {
    "algorithm": "minibatch-kmeans",
    "k": None,
    "k_min": 2,
    "k_max": 32,
    "metric": "euclidean",
    "init": "k-means++",
    "n_init": 1,
    "max_iter": 100,
    "tol": 1e-4,
    "batch_size": None,
    "eps": None,
    "min_samples": None,
    "linkage": "ward",
    "covariance": "full",
    "outlier_quantile": 0.999,
}


def _from_1(model: Stored) -> Stored:
    predictor = {"type": "centroids", "centres": model["centres"]}
    if model["gaussians"] is not None:
        predictor |= {"type": "mixture", **model["gaussians"]}
    elif model["prototypes"] is not None:
        predictor |= {"type": "prototypes", "prototypes": model["prototypes"], "owners": model["owners"]}
        # There was one eps for all. The radii, a float for each cluster, give the shape.
        shape, radii = model["radii"]
        eps = model["reach"]
        predictor["eps"] = None if eps is None else [shape, struct.pack("<d", eps) * (len(radii) // 8)]
    logged = model["scaler"]["logged"]  # How many of the first columns.
    if not 0 <= logged <= MAX_FEATURES:
        raise ValueError("the scaler is out of range")
    inputs, identity = model["features"], model["identity"]
    widest = float(np.frombuffer(model["radii"][1], "<f8").max())
    remembered = [gone | {"radius": widest, "was_merged": False} for gone in identity["remembered"]]
    return model | {
        "scaler": model["scaler"] | {"logged": list(range(logged)), "tails": None},
        "options": {key: value for key, value in model["options"].items() if _DEFAULTS_1.get(key, ...) != value},
        "identity": identity | {"dormant": identity["resting"], "remembered": remembered, "anchors": []},
        "featurizer": {"inputs": inputs, "categories": [], "buckets": inputs["hash_buckets"], "dates": []},
        "predictor": predictor,
        "profile": None,
    }


MIGRATIONS: dict[int, Callable[[Stored], Stored]] = {1: _from_1}
