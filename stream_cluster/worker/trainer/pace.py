"""How many events each row that the trainer reads should stand for, and how often it can refit. No I/O."""

import math

from stream_cluster.worker.arrivals import Arrivals

_ROWS_PER_S, _NUMBERS_PER_S = 2000, 256_000  # Sampling a number costs far more than labelling it.
_ENOUGH_WITHIN_S = 4  # However wide the rows, what a refit needs after a change is read in this time.
_WHOLE_S = 25  # A backlog of this many seconds' budget is read whole, and at least as much of a larger one ...
_HUGE_EVENTS = 1_000_000  # ... up to this size.
_CALM_S = 3  # The stride grows by one with each such budget of events that bring no new model ...
_SHRINK = 4  # ... and each new model divides it by this.
_DOUBLING_S = 30  # It doubles in this time while the trainer is behind, so that it always catches up.
_REFIT_SHARE = 0.25  # Of the time in which a backlog's events would arrive, its refits may take this much.
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 0.25


class Pace:
    """A live stream is read within a budget of rows a second. A steady backlog costs the logarithm of its size."""

    def __init__(self, dimensions: int, rows_needed: int) -> None:
        self.arrivals = Arrivals()
        self._budget = max(min(_ROWS_PER_S, _NUMBERS_PER_S / dimensions), rows_needed / _ENOUGH_WITHIN_S)
        self._calm_stride = self._widest = 1.0
        self._behind_since = self._refit_s = self._events_since_refit = 0.0

    @property
    def can_refit(self) -> bool:
        """In a backlog. It must shrink while the stream goes on, so refits get only a share of the time."""
        return self._events_since_refit * _REFIT_SHARE >= self.arrivals.rate * self._refit_s

    def begin(self, events: int, now: float) -> None:
        """The trainer turns to so many events that wait."""
        events_ahead = max(events, self.arrivals.recent)
        self._widest = max(events_ahead / (_WHOLE_S * self._budget), 1) if events_ahead < _HUGE_EVENTS else math.inf
        if events <= max(self.arrivals.rate, self._budget) or not self._behind_since:
            self._behind_since = now

    def stride(self, now: float) -> float:
        doublings = min((now - self._behind_since) // _DOUBLING_S, 30)
        return float(max(min(self._calm_stride, self._widest), self.arrivals.rate / self._budget) * 2**doublings)

    def passed(self, events: float) -> None:
        self._calm_stride = min(self._calm_stride + events / (_CALM_S * self._budget), self._widest)
        self._events_since_refit += events

    def refitted(self, seconds: float) -> None:
        self._refit_s, self._events_since_refit = seconds, 0

    def changed(self, share: float = 1) -> None:
        """So much of the stream has a new model."""
        self._calm_stride = max(self._calm_stride / _SHRINK**share, 1)

    def pause_s(self, step: int) -> float:
        """How long a trainer that has caught up may rest: until about `step` more rows are there for it."""
        rows_per_s = min(max(self.arrivals.rate, 1), self._budget)
        return min(max(step / rows_per_s, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)
