"""The clusters that last longest in the tree of all DBSCAN clusterings, as in HDBSCAN (Campello and others, 2013).

scikit-learn's HDBSCAN would build the tree again, and can't count repeated rows, answer that there is one cluster, keep
a rare one, or lean toward the current model. A *level* here is 1 / eps.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers

LEAST_SHARE = 0.01  # A smaller branch is part of its surroundings, unless it is far from them.
FAR = 4  # So many times the eps that holds it together.
# A branch is chance unless its rows are denser than where it joins another: in the mean, by this much in the log, and
# by this much more over the root of their number.
LEAST_CONTRAST, CHANCE = 0.3, 2.0
FIRM = 2.0  # So many times that contrast is beyond doubt.
ISOLATED = 1.5  # Doubtful parts are one cluster if they hold together while eps grows by this factor.
MOST_DOUBTFUL = 6  # Chance makes no more parts than this.
HYSTERESIS = 2.0  # How much longer other clusters must last to displace those of the current model.

Run = tuple[int, int, float]  # Its first point, the one past its last, and the eps at which it joins another.


@dataclass(slots=True)
class _Branch:
    start: int
    stop: int
    rows: int
    level: float  # Of its last step.
    total: float  # The sum over its rows of the level at which each leaves it.
    chosen: list[Run] = field(default_factory=list)  # The best clusters within it.
    stability: float = 0.0  # Theirs.
    parts_at: float = 0.0  # The level at which it falls into those, unless that is beyond doubt.

    def stands_out(self, level: float, doubt: float) -> bool:
        return self.total > self.rows * level * math.exp(doubt * (LEAST_CONTRAST + CHANCE / math.sqrt(self.rows)))


def lasting_runs(
    steps: Floats, counts: Integers, floors: Floats, fewest: int, dimension: float, current: Integers | None
) -> list[Run]:
    """The clusters, as runs of a spanning tree's walk. A later one may lie within an earlier one, and then prevails.

    For each point: the step that reached it, its rows, the least eps that means anything there, and its cluster in the
    current model or -1. No cluster has under `fewest` rows.
    """
    large = max(fewest, LEAST_SHARE * counts.sum())
    # Each branch is found under its first point and under its last.
    ends = [
        _Branch(point, point + 1, rows, level, rows * level)
        for point, (rows, level) in enumerate(zip(counts.tolist(), (1 / floors).tolist(), strict=True))
    ]
    rare: list[Run] = []
    order = 1 + np.argsort(steps[1:], kind="stable")
    for point, eps in zip(order.tolist(), steps[order].tolist(), strict=True):
        level, pair = 1 / eps, (ends[point - 1], ends[point])
        real = [each for each in pair if each.rows >= large]
        if len(real) == 2:
            doubt = math.sqrt(_leaning([(each.start, each.stop, eps) for each in pair], current)) / dimension
            real = [each for each in real if each.chosen or each.stands_out(level, doubt)]
        rare += [
            (each.start, each.stop, eps) for each in pair if fewest <= each.rows < large and each.level > FAR * level
        ]
        rows = pair[0].rows + pair[1].rows
        joined = _Branch(pair[0].start, pair[1].stop, rows, level, rows * level)
        if len(real) == 2:
            is_firm = all(each.stands_out(level, FIRM * doubt) for each in real)
            if not is_firm and all(each.parts_at or not each.chosen for each in real):
                joined.parts_at = level
            for each in real:
                own = each.total - each.rows * level
                is_whole = each.parts_at > ISOLATED * level and len(each.chosen) <= MOST_DOUBTFUL
                if not each.chosen or is_whole or own * _leaning(each.chosen, current) > each.stability:
                    each.chosen, each.stability = [(each.start, each.stop, eps)], max(own, each.stability)
                joined.chosen += each.chosen
                joined.stability += each.stability
        elif (main := real[0] if real else max(pair, key=lambda each: each.rows)).rows >= large:
            joined.total += main.total - main.rows * level
            joined.chosen, joined.stability, joined.parts_at = main.chosen, main.stability, main.parts_at
        ends[joined.start] = ends[joined.stop - 1] = joined
    return (ends[0].chosen or [(0, len(steps), np.inf)]) + rare[::-1]


def _leaning(runs: list[Run], current: Integers | None) -> float:
    """Above 1 if the current model holds these runs as one, and below if it parts them."""
    if current is None:
        return 1.0
    owners = {int(np.bincount(current[start:stop] + 1).argmax()) for start, stop, _ in runs} - {0}
    return 1.0 if not owners else HYSTERESIS if len(owners) == 1 else 1 / HYSTERESIS
