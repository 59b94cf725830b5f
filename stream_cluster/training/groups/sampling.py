"""Chooses the events that the trainer learns from, so that busy groups don't starve the quiet ones. No I/O."""

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers, Singles
from stream_cluster.config import Config
from stream_cluster.kernels.decorators import entry
from stream_cluster.limits import MAX_GROUPS
from stream_cluster.training.constants import ENOUGH_MEMBERS

_FAVOURED_ROWS = 1_000_000  # About as many as the groups' windows hold together.
_USUAL_CLUSTERS = 16
_COUNTERS = 1 << 18  # Groups are counted by a hash. Of 10,000, one in 26 shares a counter in one table ...
_TABLES = 2  # ... and one in 700 in both (a count-min sketch).
READ_PER_ROW = 16  # Events that are read for each row of the stride, to find those of quiet groups among them.


class GroupSampler:
    """Takes all of a group's first events. After those it takes one event in `stride`, or more of a quiet group's:
    as many as it would get if all groups were equally busy."""

    def __init__(self, config: Config) -> None:
        self._fewest = config.refit.rows_needed(config.model)
        clusters = config.model.k if isinstance(config.model.k, int) else _USUAL_CLUSTERS
        self._most = ENOUGH_MEMBERS * clusters // 2  # With those that follow, these rows are worth twice as many.
        self._rng = np.random.default_rng(config.seed)
        self._counts = np.zeros((_TABLES, _COUNTERS), np.float32)
        self._counted = 0.0  # The events that `_counts` holds.
        self._evenly = 0.0  # Rows that the stride alone would have taken since the counts were halved.
        self._groups = 0
        self._calm = 0  # Events that were read since the last of a group that lacked the rows for a model.

    def skim(self, stride: float) -> float:
        """One in how many events need be read. Only an event itself tells its group, so all while one lacks rows."""
        return max(stride / READ_PER_ROW, 1) if self._calm > self._groups else 1

    def favour(self, codes: Integers) -> None:
        """Take the next events of these groups as if they were their first."""
        for table, counters in zip(self._counts, (codes % _COUNTERS, codes // _COUNTERS % _COUNTERS), strict=True):
            table[counters] = table[counters].clip(max=1)

    def choose(self, rows: Floats, candidates: Integers, stride: float, skim: float = 1) -> tuple[Integers, Floats]:
        """Some of the `candidates`, which are numbers of rows, and the events that each stands for.

        The candidates themselves are one event in `skim`.
        """
        groups = max(self._groups, 1)
        quota = max(min(self._most, _FAVOURED_ROWS // groups), self._fewest)
        self._counted += len(candidates)
        self._evenly += len(candidates) * skim / stride
        if self._evenly > quota * groups:  # Follow the traffic, and let quiet groups renew their rows.
            self._counts *= 0.5
            self._counts[self._counts < 0.5] = 0
            self._groups = min(int(np.count_nonzero(self._counts[0])), MAX_GROUPS)
            self._counted, self._evenly = self._counted / 2, 0
        counts = np.empty(len(candidates))
        self._groups = _count(rows, candidates, self._counts, self._groups, counts)
        weights = (stride * counts * self._groups / max(self._counted, 1)).clip(skim, max(stride, skim))
        # Until the windows could be full, there is room for all that a busy group's first models need.
        weights[counts <= (quota if self._counted > _FAVOURED_ROWS else max(quota, self._most))] = skim
        lacking = np.flatnonzero(counts <= self._fewest)
        self._calm = len(counts) - int(lacking[-1]) - 1 if len(lacking) else self._calm + len(counts)
        chosen = np.flatnonzero(self._rng.random(len(weights)) * weights < skim)
        return candidates[chosen], weights[chosen]


@entry
def _count(rows: Floats, candidates: Integers, sketch: Singles, groups: int, counts: Floats) -> int:
    """Add each candidate to the `sketch`, write its group's count to `counts`, and return the new number of groups."""
    for at in range(len(candidates)):
        value = rows[candidates[at], rows.shape[1] - 1]
        code = int(value) if value >= 0 else 0
        one, other = code % _COUNTERS, code // _COUNTERS % _COUNTERS
        count = min(sketch[0, one], sketch[1, other])
        # Past the limit there will be no model for a new group, so its events are not favoured.
        if count == 0 and groups >= 2 * MAX_GROUPS:
            counts[at] = np.inf
            continue
        groups += count == 0
        sketch[0, one], sketch[1, other] = max(sketch[0, one], count + 1), max(sketch[1, other], count + 1)
        counts[at] = count + 1
    return groups
