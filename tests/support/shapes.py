"""Rows of known shapes, each with its true cluster, in random order."""

import numpy as np

from stream_cluster import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.replay import Replay


def rings(count, seed=0, noise=0.05):
    rng = np.random.default_rng(seed)
    truth, angle = rng.integers(2, size=count), rng.uniform(0, 2 * np.pi, count)
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    return circle * np.array([0.4, 1.0])[truth, None] + rng.normal(0, noise, (count, 2)), truth


def scattered_centres(k, dimensions, gap, seed=0):
    """Random centres, no two of which are within `gap`."""
    rng, centres = np.random.default_rng(seed), np.empty((0, dimensions))
    half_side = gap * max(k ** (1 / dimensions), 1.5) / max(1, np.sqrt(dimensions) / 2)
    while len(centres) < k:
        centre = rng.uniform(-half_side, half_side, dimensions)
        if (np.linalg.norm(centres - centre, axis=1) > gap).all():
            centres = np.vstack([centres, centre])
    return centres


def around(centres, count, seed=0, shares=None):
    """Unit normal noise around each centre."""
    rng, centres = np.random.default_rng(seed), np.asarray(centres, float)
    truth = rng.choice(len(centres), count, p=None if shares is None else np.divide(shares, np.sum(shares)))
    rows = rng.normal(size=(count, centres.shape[1]))
    for cluster, centre in enumerate(centres):
        rows[truth == cluster] += centre
    return rows, truth


def replayed(rows, *settings):
    """The cluster that a replay with these `key=value` settings gives each row, and the replay."""
    replay = Replay(Config.load(overrides=settings), FeatureSpec(rows.shape[1]), rate=1000)
    return np.concatenate([labels.cluster for labels, _ in (*replay.feed(rows), *replay.finish())]), replay
