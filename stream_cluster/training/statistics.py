"""The statistics that refits decide by. `autocorrelation` is how many rows in a row tell no more than one would."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stream_cluster.clustering.arrays import Flags, Floats
from stream_cluster.training.constants import FACTOR, RECENT_ROWS, SIGNIFICANCE

EVIDENCE = SIGNIFICANCE**2 / 2  # The log likelihood ratio that is as rare by chance.


def autocorrelation(*series: Floats) -> float:
    """The largest among these (n, d) series, from how much closer neighbours are than any two rows (von Neumann)."""
    times = [1.0]
    for rows in series:
        if len(rows) > 2 and (steps := np.square(np.diff(rows, axis=0)).sum(axis=1).mean()) > 0:
            times.append(float(4 * rows.var(axis=0).sum() / steps - 1))
    return max(times)


def rate_evidence(count: ArrayLike, expected: ArrayLike) -> Floats:
    """The log likelihood ratio against Poisson counts with these expectations."""
    seen, mean = np.asarray(count, np.float64), np.asarray(expected, np.float64).clip(min=1e-300)
    evidence: Floats = seen * np.log(seen.clip(min=1e-300) / mean) - seen + mean
    return evidence


@dataclass(frozen=True, slots=True)
class Rise:
    """From row `start` on, hits come at the rate `after`, where from row `first` they had come at `before`."""

    first: int
    start: int
    before: float
    after: float


def find_rise(is_hit: Flags, bar: float) -> Rise | None:
    """The likeliest point at which the odds of a hit rose several times, if the evidence reaches `bar`.

    If they came, went and came again, only a later stretch shows that. So each is tried, of half the length in turn.
    """
    first = 0
    while len(is_hit) - first > 2 * EVIDENCE:
        if rise := _rise(is_hit[first:], bar):
            return Rise(first, first + rise.start, rise.before, rise.after)
        first += (len(is_hit) - first) // 2
    return None


def _rise(is_hit: Flags, bar: float) -> Rise | None:
    starts = np.flatnonzero(is_hit[1:]) + 1
    if not len(starts):
        return None
    rows, later = len(is_hit), np.arange(len(starts), 0, -1)
    earlier, rate = np.count_nonzero(is_hit) - later, is_hit.mean()
    hits, tries = np.array([earlier, later]), np.array([starts, rows - starts])
    evidence = (rate_evidence(hits, rate * tries) + rate_evidence(tries - hits, (1 - rate) * tries)).sum(axis=0)
    best = int(evidence.argmax())
    rise = Rise(0, int(starts[best]), earlier[best] / starts[best], later[best] / (rows - starts[best]))
    is_steep = rise.after * (1 - rise.before) >= FACTOR * rise.before * (1 - rise.after)
    return rise if evidence[best] >= bar and is_steep else None


def has_ceased(is_hit: Flags, autocorrelation: float) -> bool:
    """Whether the silence since the last hit is too long for the rate at which they came."""
    hits = np.flatnonzero(is_hit)
    return bool((len(is_hit) - 1 - hits[-1]) * (len(hits) - 1) > EVIDENCE * autocorrelation * (hits[-1] - hits[0] + 1))


def separation(one: Floats, other: Floats) -> float:
    """Ashman's D of two groups of points, along the line between them, less what so few rows could give by chance."""
    groups = one[-RECENT_ROWS:], other[-RECENT_ROWS:]
    if (fewest := min(map(len, groups))) < 2:
        return 0.0
    # With many features, some direction parts any two groups. So half of the rows choose it, and the rest judge.
    spread = groups[0].var(axis=0) + groups[1].var(axis=0) + np.concatenate(groups).var(axis=0) / FACTOR
    origin = groups[0].mean(axis=0)
    projected: list[list[Floats]] = [[], []]
    for half in (0, 1):
        gap = groups[0][half::2].mean(axis=0) - groups[1][half::2].mean(axis=0)
        direction = np.divide(gap, spread, out=np.zeros_like(gap), where=spread > 0)
        direction /= direction @ gap or 1
        for side in (0, 1):
            projected[side].append((groups[side][1 - half :: 2] - origin) @ direction)
    first, second = map(np.concatenate, projected)
    deviation = math.sqrt((first.var(ddof=1) + second.var(ddof=1)) / 2)
    return float((first.mean() - second.mean()) / max(deviation, 1e-300) / (1 + 2 / fewest))


def count_behind(points: Floats, place: Floats) -> int:
    """How many points lie on the far side of `place` from their mean: half of them, if they are centred on it."""
    offsets = points - place
    # Each is judged by the mean of the others, as in many features a point would tip the mean its own way.
    return int(np.count_nonzero(np.einsum("ij,ij->i", offsets, offsets.sum(axis=0) - offsets) <= 0))
