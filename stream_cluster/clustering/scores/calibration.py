"""From strangeness to a score: -log10 of the share of ordinary rows that are at least as strange."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.kernels.decorators import entry, inlined

_KNOTS = 16
_TAIL_ROWS = 12  # Fewer rows than this beyond a value don't tell its share, so from there on the tail is a formula.
_LEAST_SCALE = 0.05  # Strangeness has about 1 between its median and its top tenth, unless all rows are the same.


@dataclass(frozen=True, eq=False)
class Calibration:
    """Scores at ascending `values`. Past the last comes a generalised Pareto tail of that `scale`."""

    values: Floats
    scores: Floats
    scale: float

    @classmethod
    def of(cls, strangeness: Floats) -> Self:
        ordered, count = np.sort(strangeness), len(strangeness)
        tail = max(min(_TAIL_ROWS, count // 8), 1)
        values = np.unique(ordered[count - np.geomspace(count, tail, _KNOTS).round().astype(np.int64)])
        scores = np.log10((count + 1) / (count - np.searchsorted(ordered, values)))
        last = ordered[-2 * tail :]
        return cls(values, scores, max(float(last.mean() - last[0]), _LEAST_SCALE))

    def __call__(self, strangeness: Floats) -> Floats:
        scores = np.empty(len(strangeness))
        _calibrate(strangeness, self.values, self.scores, self.scale, scores)
        return scores

    def check(self) -> None:
        if self.values.ndim != 1 or not len(self.values) or self.values.shape != self.scores.shape:
            raise ValueError("the calibration of the score is not a table")
        if not 1e-100 < self.scale < math.inf or max(np.abs(self.values).max(), np.abs(self.scores).max()) > 1e100:
            raise ValueError("the calibration of the score is out of range")


@inlined
def score_at(strangeness: float, values: Floats, scores: Floats, scale: float) -> float:
    """By the parts of a `Calibration`: a straight line between its values."""
    above = 0
    for knot in range(len(values)):
        above += values[knot] < strangeness
    score: float = scores[max(above - 1, 0)]
    if above == len(values):
        # An exponential tail whose scale is a guess from so many rows, which makes it heavier.
        excess = (strangeness - values[above - 1]) / (scale * 2 * _TAIL_ROWS)
        score += 2 * _TAIL_ROWS / math.log(10) * math.log1p(excess)
    elif above:
        score += (scores[above] - score) * (strangeness - values[above - 1]) / (values[above] - values[above - 1])
    return score


@entry
def _calibrate(strangeness: Floats, values: Floats, scores: Floats, scale: float, out: Floats) -> None:
    for row in range(len(strangeness)):
        out[row] = score_at(strangeness[row], values, scores, scale)
