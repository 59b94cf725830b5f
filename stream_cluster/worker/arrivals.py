"""How fast events arrive, which tells a backlog from a live stream. No I/O."""

from collections import deque

import numpy as np

SPAN_S = 5  # A flow that has lasted this long is a stream, and a shorter one a burst.
_RESOLUTION_S = 0.1


class Arrivals:
    """Follows a count that grows, such as the sum of some partitions' end offsets."""

    def __init__(self) -> None:
        self.rate = 0.0  # What each of the last few seconds added to it, at least.
        self.recent = 0.0  # What those seconds added together.
        self._seen: deque[tuple[float, int]] = deque(maxlen=round(SPAN_S / _RESOLUTION_S) + 2)

    def note(self, total: int, now: float) -> None:
        if self._seen and now - self._seen[-1][0] < _RESOLUTION_S:
            return
        self._seen.append((now, total))
        times, totals = np.array(self._seen).T
        each_second = np.diff(np.interp(now + np.arange(-SPAN_S, 1), times, totals)).clip(min=0)
        self.rate, self.recent = float(each_second.min()), float(each_second.sum())
