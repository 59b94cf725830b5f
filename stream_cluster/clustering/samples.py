"""Weighted samples of rows."""

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers


def draw(weights: Floats, size: int, rng: np.random.Generator) -> Integers:
    """Ascending indices of `size` different rows, the heavier the likelier; of all rows if there are no more."""
    if len(weights) <= size:
        return np.arange(len(weights))
    arrivals = rng.exponential(size=len(weights)) / weights
    return np.sort(np.argpartition(arrivals, size)[:size])
