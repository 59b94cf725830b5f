"""Tests that may be asked after every block of rows: Page's CUSUM (1954), in two forms. Rows go by their numbers."""

import math

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats
from stream_cluster.training.constants import ENOUGH_MEMBERS, FACTOR, PATIENCE, RAREST, RECENT_ROWS, SIGNIFICANCE
from stream_cluster.training.statistics import EVIDENCE


class PairedTest:
    """Whether a challenger gains on the current model, over the rows since it was last no better."""

    def __init__(self) -> None:
        self.since = self.rows = 0
        self._total = self._squares = 0.0

    def observe(self, gains: Floats, first: int) -> None:
        totals = self._total + np.cumsum(gains)
        lowest = int(totals.argmin())
        if totals[lowest] <= 0:
            self.since, self.rows, self._total, self._squares = first + lowest + 1, 0, 0.0, 0.0
            gains = gains[lowest + 1 :]
        self.rows += len(gains)
        self._total += float(gains.sum())
        self._squares += float(gains @ gains)

    def reaches(self, standard_errors: float, autocorrelation: float) -> bool:
        return self._total > standard_errors * math.sqrt(self._squares * autocorrelation)


class OutlierAlarm:
    """Whether outliers have become several times as common. The usual rate is learnt, so steady noise is no change."""

    def __init__(self, usual: float) -> None:
        self.since = 0
        self._usual = max(usual, RAREST)
        self._evidence = 0.0
        self._hits = self._rows = 0  # Since the evidence last stood at zero.
        self._lately = 0.0  # The rate among the newest rows.
        self._suspicious_at: float | None = None

    @property
    def is_suspicious(self) -> bool:
        return self._evidence >= SIGNIFICANCE

    def observe(self, is_outlier: Flags, first: int, autocorrelation: float) -> None:
        steps = (math.log(FACTOR) * is_outlier - (FACTOR - 1) * self._usual) / autocorrelation
        keep = 1 - 1 / ENOUGH_MEMBERS
        ages = np.flatnonzero(is_outlier[::-1])
        self._lately = keep ** len(steps) * self._lately + (1 - keep) * float(np.sum(keep**ages))
        totals = self._evidence + np.cumsum(steps)
        lowest = int(totals.argmin())
        self._evidence = min(float(totals[-1] - min(totals[lowest], 0)), FACTOR * EVIDENCE)
        if totals[lowest] <= 0:
            rows, hits = self._rows + lowest + 1, self._hits + int(is_outlier[: lowest + 1].sum())
            self._learn(hits, rows, memory=RECENT_ROWS / RAREST**0.5)
            self.since, is_outlier = first + lowest + 1, is_outlier[lowest + 1 :]
        self._hits += int(is_outlier.sum())
        self._rows += len(is_outlier)

    def is_raised(self, now: float) -> bool:
        if not self.is_suspicious:
            self._suspicious_at = None
            return False
        if self._suspicious_at is None:
            self._suspicious_at = now
        has_lasted = now - self._suspicious_at >= PATIENCE or self._rows >= RECENT_ROWS
        return has_lasted and self._evidence >= 2 * EVIDENCE

    def accept(self) -> None:
        """No better model was found: take the stream as it now is for the usual."""
        # To take a burst that has passed for the usual would hide the next change.
        has_ceased = 2 * self._lately < self._hits / max(self._rows, 1)
        self._learn(self._hits, self._rows, memory=1e9 if has_ceased else 1)
        self._evidence = 0.0

    def _learn(self, hits: int, rows: int, memory: float) -> None:
        self._usual = max((memory * self._usual + hits) / (memory + rows), RAREST)
        self._hits = self._rows = 0
