"""The middle of a cluster under the Manhattan metric: the weighted median of each feature."""

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.kernels.jit import kernel
from stream_cluster.runtime.threads import in_chunks

_SORT_WORK = 500  # For each value, in the units of `in_chunks`.


class Medians:
    """Sorts each feature once, after which the medians of any clustering take one pass."""

    def __init__(self, points: Floats, weights: Floats) -> None:
        self._points, self._weights = points, weights
        self._orders = np.empty(points.shape[::-1], np.uint32)

        def sort_features(start: int, stop: int) -> None:
            for feature in range(start, stop):
                self._orders[feature] = points[:, feature].argsort()

        in_chunks(sort_features, points.shape[1], _SORT_WORK * len(points), fewest_rows=1)

    def move(self, centres: Floats, index: Integers, mass: Floats) -> None:
        """Move each centre that has members to their medians. `mass` is the weight of each one's members."""
        _move_to_medians(self._points, self._weights, self._orders, index, mass, centres)


@kernel
def _move_to_medians(
    points: Floats, weights: Floats, orders: NDArray[np.uint32], index: Integers, mass: Floats, centres: Floats
) -> None:
    to_go = np.empty(len(centres))  # The weight still to pass on the way up to each median.
    for feature in range(len(orders)):
        for centre in range(len(centres)):
            to_go[centre] = mass[centre] / 2
        for rank in range(len(points)):
            point = orders[feature, rank]
            centre = index[point]
            before = to_go[centre]
            to_go[centre] = before - weights[point]
            if before >= 0 and to_go[centre] <= 0:
                # Where the halves balance exactly, the median lies midway between two points.
                value = points[point, feature]
                centres[centre, feature] = value if before > 0 else (centres[centre, feature] + value) / 2
