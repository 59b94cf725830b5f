"""Lloyd's later steps move few of many centres, and a point need then be compared only with those.

See Kaukoranta, Fränti and Nevalainen, "A Fast Exact GLA Based on Code Vector Activity Detection", 2000.
"""

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.distances.nearest import nearest_gaps
from stream_cluster.runtime.threads import is_small, row_work

_MOST_WORK = 0.8  # Of a whole step's. The rest pays for the bookkeeping.


def could_pay(points: Floats, k: int) -> bool:
    """Whether it would if no centre moved."""
    return _pays(points, k, 0, 0) and not is_small(len(points), row_work(points.shape[1], k))


def active_centres(points: Floats, k: int, before: Integers, after: Integers) -> Flags | None:
    """Which centres have gained or lost a point between two assignments. None if so many that a whole step is due."""
    has_changed, is_active = before != after, np.zeros(k, np.bool_)
    is_active[before[has_changed]] = is_active[after[has_changed]] = True
    return is_active if _pays(points, k, np.count_nonzero(is_active), is_active[after].mean()) else None


def _pays(points: Floats, k: int, active: int, their_share: float) -> bool:
    """The points are read twice, and about half of those of the active centres are compared with all."""
    width = points.shape[1]
    return row_work(width, active) + row_work(width) < (_MOST_WORK - their_share / 2) * row_work(width, k)


def reassign(points: Floats, centres: Floats, is_active: Flags, index: Integers, gaps: Floats, manhattan: bool) -> None:
    """Bring `index` and `gaps` up to date, after only the active centres have moved."""
    active = np.flatnonzero(is_active)
    if not len(active):
        return
    nearest_active, its_gaps = nearest_gaps(points, centres[active], manhattan=manhattan)
    is_taken = its_gaps < gaps  # No centre that stayed is nearer than a point's own was.
    left = np.flatnonzero(is_active[index] & ~is_taken)
    index[is_taken], gaps[is_taken] = active[nearest_active[is_taken]], its_gaps[is_taken]
    index[left], gaps[left] = nearest_gaps(points.take(left, axis=0), centres, manhattan=manhattan)
