"""Lloyd's later steps move few of many centres, and most points need then be compared only with those.

See Kaukoranta, Fränti and Nevalainen, "A Fast Exact GLA Based on Code Vector Activity Detection", 2000.
"""

from collections import deque

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.nearest import nearest_gaps
from stream_cluster.runtime.threads import is_small, row_work

_MOST_WORK = 0.8  # Of a whole step's. The rest pays for the bookkeeping.


class Activity:
    """A centre is active if it gained or lost a point between the last two assignments."""

    def __init__(self, points: Floats, k: int, manhattan: bool) -> None:
        self._points, self._k, self._manhattan = points, k, manhattan
        self._may_pay = self._pays(0, 0) and not is_small(len(points), row_work(points.shape[1], k))
        self._assignments, self._centres = deque[Integers](maxlen=2), np.empty(0)

    def note(self, centres: Floats, index: Integers) -> None:
        """The points have been assigned to these centres, which have yet to move."""
        if self._may_pay:
            self._centres = centres.copy()
            self._assignments.append(index.copy())

    def forget(self) -> None:
        """A centre has moved otherwise than to the middle of its points."""
        self._assignments.clear()

    def reassign(self, centres: Floats, index: Integers, gaps: Floats) -> bool:
        """Bring `index` and `gaps` up to date with the moved centres, or say that a whole assignment costs less."""
        if len(self._assignments) < 2:
            return False
        before, after = self._assignments
        is_active = np.zeros(self._k, np.bool_)
        is_active[before[before != after]] = is_active[after[before != after]] = True
        active, must_look = np.flatnonzero(is_active), is_active[index]
        if not self._pays(len(active), must_look.mean()):
            return False
        centres[~is_active] = self._centres[~is_active]  # With the same points, they moved only by rounding.
        if len(active):
            nearest, its_gaps = nearest_gaps(self._points, centres[active], manhattan=self._manhattan)
            # No centre that stayed is nearer than a point's own was. A tie goes to the first, as in a whole step.
            is_taken = (its_gaps < gaps) | (its_gaps == gaps) & (active[nearest] < index)
            index[is_taken], gaps[is_taken] = active[nearest[is_taken]], its_gaps[is_taken]
            left = np.flatnonzero(must_look & ~is_taken)
            index[left], gaps[left] = nearest_gaps(self._points.take(left, axis=0), centres, manhattan=self._manhattan)
        return True

    def _pays(self, active: int, their_share: float) -> bool:
        """The points are read twice, and about half of those of the active centres are compared with all."""
        width = self._points.shape[1]
        return row_work(width, active) + row_work(width) < (_MOST_WORK - their_share / 2) * row_work(width, self._k)
