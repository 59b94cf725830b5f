"""Noticing that a model has stopped fitting the stream, and where that began.

Page's CUSUM (1954) on the rate of outliers. The usual rate is learnt from the stream, so that steady noise, heavy tails
and the tight radii of a young model are not taken for a change.
"""

import math

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.refit.novel_points import FAR_RADII, bygones
from stream_cluster.training.window.events import has_ceased

ALARM = 16.0  # A log likelihood ratio: by chance, about once in a billion independent rows.
SUSPICION = ALARM / 4
LOOKS = 3  # The fewest blocks that can raise the alarm, so that no single burst does ...
PATIENCE_SECONDS = 2  # ... unless the stream has not moved on from it after this long.
RISE = 4  # A change makes outliers at least this many times as common ...
LEAST_RATE = 0.01  # ... and at least this common.
MEMORY_ROWS = 10_000  # About how far back the usual rate looks.
LONG_RUN = 10
# How many radii out, and the lowest rate at which rows are assumed to lie there.
LEVELS = ((1.0, 2e-3), (FAR_RADII, 5e-4))


class DriftWatch:
    """Watches one model. `reference` holds rows that it is known to fit, and `newest` some that came in a row."""

    def __init__(self, model: Model, reference: Floats, newest: Floats) -> None:
        self._model = model
        self.measure_echo(newest)
        placed = Assignment.of(model, reference)
        placed = placed.at(~bygones(placed, reference))  # If those come back, that is a change.
        # A new row lies beyond all m earlier members of its cluster once in m + 1 times, whatever the distribution.
        unseen = len(model.ids) * self.echo / max(model.rows, 1)
        self._levels = [(radii, _Cusum(max(floor, unseen / radii**4), placed.beyond(radii))) for radii, floor in LEVELS]

    @property
    def is_suspicious(self) -> bool:
        return any(cusum.evidence >= SUSPICION for _, cusum in self._levels)

    @property
    def changed_at(self) -> int | None:
        """The number of the first row after the change, once the alarm is raised."""
        return next((cusum.changed_at for _, cusum in self._levels if cusum.changed_at is not None), None)

    def measure_echo(self, newest: Floats) -> None:
        self.echo = Assignment.of(self._model, newest).echo

    def observe(self, rows: Floats, first_number: int) -> None:
        placed = Assignment.of(self._model, rows)
        for radii, cusum in self._levels:
            cusum.observe(placed.beyond(radii), first_number, self.echo)

    def has_waited(self, now: float) -> bool:
        """Whether outliers enough for an alarm have gone unanswered for a while. That raises it, if nothing has."""
        return sum(cusum.has_waited(now) for _, cusum in self._levels) > 0

    def accept(self) -> None:
        """No better model was found: take the stream as it now is for the usual."""
        for _, cusum in self._levels:
            cusum.accept()


class _Cusum:
    def __init__(self, floor: float, reference: Flags) -> None:
        self.evidence = 0.0
        self.changed_at: int | None = None
        self._floor = floor
        self._usual_hits, self._usual_rows = float(np.count_nonzero(reference)), float(max(len(reference), 1))
        self._hits: list[int] = []  # The numbers of the rows that were hits, since the evidence last stood at zero.
        self._rows = 0
        self._run = 0
        self._end = 0  # The number of the next row.
        self._unbounded = 0.0  # The evidence, if one block could give any amount.
        self._waiting_since: float | None = None

    @property
    def _usual(self) -> float:
        return max(self._floor, (self._usual_hits + math.sqrt(self._usual_hits)) / self._usual_rows)

    def observe(self, is_hit: Flags, first_number: int, echo: float) -> None:
        hits = np.flatnonzero(is_hit).tolist()
        gained, fresh = self._weigh(hits, len(is_hit), echo)
        most = min(self.evidence + ALARM / (LOOKS - 0.5), 2 * ALARM)
        self.evidence = max(0, min(max(self.evidence + gained, fresh), most))
        self._unbounded = max(0, min(max(self._unbounded + gained, fresh), 2 * ALARM))
        self._hits += [first_number + hit for hit in hits]
        self._rows += len(is_hit)
        self._end = first_number + len(is_hit)
        if self.evidence == 0:
            self._learn(keep=MEMORY_ROWS / (MEMORY_ROWS + self._rows))
        elif self.evidence >= ALARM:
            self._raise_alarm()
        del self._hits[:-MEMORY_ROWS]

    def has_waited(self, now: float) -> bool:
        # The stream has moved on from a burst once as many rows have followed it as it had hits.
        if self._unbounded < ALARM or self._end - self._hits[-1] > len(self._hits):
            self._waiting_since = None
            return False
        if self._waiting_since is None:
            self._waiting_since = now
        if now - self._waiting_since < PATIENCE_SECONDS:
            return False
        self.evidence = self._unbounded
        self._raise_alarm()
        return True

    def accept(self) -> None:
        if self.changed_at is None and self.evidence < SUSPICION:
            return
        hits = np.array(self._hits)
        if has_ceased(hits[hits >= min(self.changed_at or 0, hits[-1])], self._end):
            # To take a passing burst for the usual would hide the next change.
            self._hits, self._rows = [], 0
            self._learn(keep=1)
        else:
            self._learn(keep=0)

    def _weigh(self, hits: list[int], rows: int, echo: float) -> tuple[float, float]:
        """What a block adds to the evidence, and the evidence at its end if there was none before it."""
        raised = max(RISE * self._usual, LEAST_RATE)
        drain, reward = (raised - self._usual) / echo, math.log(raised / self._usual)
        gained, lowest, last, run = 0.0, 0.0, -1, self._run
        for hit in hits:
            # Neighbours often share a source, so each further hit in a run says less.
            run = run + 1 if hit == last + 1 else 1
            gained -= drain * (hit - last - 1)
            lowest = min(lowest, gained)
            gained += reward / max(min(run, LONG_RUN), echo) - drain / min(run, LONG_RUN)
            last = hit
        self._run = run if last == rows - 1 else 0
        gained -= drain * (rows - 1 - last)
        return gained, gained - lowest

    def _learn(self, keep: float) -> None:
        self._usual_hits = keep * self._usual_hits + len(self._hits)
        self._usual_rows = keep * self._usual_rows + self._rows
        self.evidence, self.changed_at, self._hits, self._rows = 0.0, None, [], 0
        self._unbounded, self._waiting_since = 0.0, None

    def _raise_alarm(self) -> None:
        """Date the change to the hit from which a higher rate is likeliest."""
        if self.changed_at is None:
            hits = np.arange(len(self._hits), 0, -1)
            expected = self._usual * (self._end - np.array(self._hits))
            self.changed_at = self._hits[int(np.argmax(hits * np.log(hits / expected) - hits + expected))]
