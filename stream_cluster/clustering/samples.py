"""Weighted samples of rows."""

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers


def draw(weights: Floats, size: int, rng: np.random.Generator) -> Integers:
    """Ascending indices of `size` different rows, the heavier the likelier; of all rows if there are no more."""
    if len(weights) <= size:
        return np.arange(len(weights))
    arrivals = rng.exponential(size=len(weights)) / weights
    return np.sort(np.argpartition(arrivals, size)[:size])


def resample(weights: Floats, size: int) -> Integers:
    """At most `size` ascending indices that stand for the rows without weights: a heavy row may come several times."""
    size = min(size, int(np.count_nonzero(weights)))
    # Steps of the golden ratio place each draw within its slice, so that rows which take turns are all seen.
    marks = np.arange(size) + 0.01 + 0.98 * (np.arange(size) * 0.6180339887498949 % 1)
    totals = np.cumsum(weights)
    drawn: Integers = np.searchsorted(totals, marks * (totals[-1] / size))
    return drawn
