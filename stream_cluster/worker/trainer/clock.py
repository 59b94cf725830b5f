"""One clock for the stream, made from the timestamps of partitions whose own clocks may be wrong. No I/O.

A partition that is idle or starts late is out of step with the others at one end of a stretch. One whose clock is
wrong is out of step at both ends, in the same direction, and is shifted by the smaller of the two differences.
"""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stream_cluster.clustering.arrays import Floats

TOLERANCE_S = 5  # Clocks that differ by less are left as they are.
_NEIGHBOURS = 2  # On each side of a timestamp, which together outvote a wild one.


class Extent(NamedTuple):
    """A partition's part of a stretch: its first and last timestamps in seconds, and how many events it has."""

    first: float
    last: float
    events: int

    def less(self, skew: float) -> "Extent":
        return Extent(self.first - skew, self.last - skew, self.events)


def without_wild(stamps: Floats) -> Floats:
    """The timestamps, with each that is far from the median of its neighbours replaced by that."""
    gaps = np.abs(np.diff(stamps))
    if len(stamps) <= _NEIGHBOURS or gaps.max() <= TOLERANCE_S:
        return stamps
    width = min(2 * _NEIGHBOURS + 1, len(stamps) - 1 + len(stamps) % 2)
    usual = np.pad(np.median(sliding_window_view(stamps, width), axis=1), width // 2, "edge")
    far = TOLERANCE_S + width * np.quantile(gaps, 0.25, method="lower")  # In a slow partition all are far apart.
    return np.where(np.abs(stamps - usual) > far, usual, stamps)


def shared_error(at_start: float, at_end: float) -> float:
    """What two differences have in common, if that is past the tolerance."""
    error = min(at_start, at_end, key=abs)
    return error if at_start * at_end > 0 and abs(error) > TOLERANCE_S else 0.0


def outline(extents: Iterable[Extent], wall: float) -> tuple[float, float]:
    """When a stretch begins and ends, by the partitions that hold the median event if ranked by their ends."""
    ranked = sorted(extents, key=lambda extent: extent.last)
    ranked = [extent for extent in ranked if extent.last <= wall + TOLERANCE_S] or ranked
    passed = np.cumsum([extent.events for extent in ranked])
    last = ranked[int(np.searchsorted(passed, passed[-1] / 2, "right"))].last
    return min(extent.first for extent in ranked if abs(extent.last - last) <= TOLERANCE_S), last


class StreamClock:
    """Seconds that never go back, nor ahead of the wall clock. `begin` each stretch, `correct` it, then `advance`."""

    def __init__(self) -> None:
        self.now = -math.inf  # Until the first event.
        self._skews: dict[int, float] = {}
        self._extents: Mapping[int, Extent] = {}
        self._reached: dict[int, float] = {}  # The corrected time of each partition's latest event in this stretch.
        self._end = self._ticked_at = math.inf

    def begin(self, extents: Mapping[int, Extent], wall: float) -> None:
        """Take the extents of the next stretch."""
        self._extents, self._reached, self._end = extents, {}, wall
        if not extents:
            return
        live = [each for each, extent in extents.items() if max(wall - extent.first, extent.last - wall) < TOLERANCE_S]
        self._skews |= dict.fromkeys(live, 0.0)  # What agrees with the wall clock is right.
        first, last = outline((extents[each].less(self._skews.get(each, 0)) for each in live or extents), wall)
        self._end = max(min(last, wall), self.now)
        if self.now == -math.inf:
            for each, extent in extents.items():
                self._skews[each] = shared_error(extent.first - first + last - self._end, extent.last - self._end)
                self._reached[each] = min(extent.first - self._skews[each], self._end)

    def correct(self, partition: int, stamps: Floats) -> Floats:
        """The times of a partition's next events, which never fall, for merging them with other partitions'."""
        stamps, skew = without_wild(stamps), self._skews.get(partition, 0.0)
        first, last, _ = self._extents.get(partition, (-math.inf, self._end + skew, 0))
        times, reached = stamps - skew, self._reached.get(partition, -math.inf)
        for index in [0, *(np.flatnonzero(np.abs(np.diff(stamps)) > TOLERANCE_S) + 1).tolist()]:
            jump = times[index] - (times[index - 1] if index else max(reached, self.now))
            error = shared_error(jump, last - skew - self._end)
            # A clock that is put right again before the stretch ends shows only by leaving it.
            outside = times[index] - error - self._end if jump > 0 else first - stamps[index]
            if outside > TOLERANCE_S and TOLERANCE_S < abs(jump) < math.inf:
                error = jump
            if error:
                times[index:] -= error
                skew += error
        times = np.maximum.accumulate(np.maximum(times, reached))
        self._skews[partition], self._reached[partition] = skew, times[-1]
        return times

    def advance(self, times: Floats, wall: float) -> Floats:
        """Move on through merged events, and give their times on this clock."""
        times = np.maximum.accumulate(np.maximum(np.minimum(times, wall), self.now))
        self.now, self._ticked_at = float(times[-1]), wall
        return times

    def idle(self, wall: float) -> None:
        """With nothing to read, time passes as it does on the wall."""
        self.now = max(self.now, min(self.now + wall - self._ticked_at, wall))
        self._ticked_at = wall
