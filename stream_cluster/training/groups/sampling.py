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


class GroupSampler:
    """Takes one event in `stride`, but all of a group's first events, and the n-th with a chance of `quota` in n."""

    def __init__(self, config: Config) -> None:
        self._fewest = config.refit.rows_needed(config.model)
        clusters = config.model.k if isinstance(config.model.k, int) else _USUAL_CLUSTERS
        self._most = ENOUGH_MEMBERS * clusters // 2  # With those that follow, these rows are worth twice as many.
        self._rng = np.random.default_rng(config.seed)
        self._counts = np.zeros((_TABLES, _COUNTERS), np.float32)
        self._evenly = 0.0  # Rows that the stride alone would have taken since the counts were halved.
        self._groups = 0

    def choose(self, rows: Floats, candidates: Integers, stride: float) -> tuple[Integers, Floats]:
        """Some of the `candidates`, which are numbers of rows, and the events that each stands for."""
        quota = max(min(self._most, _FAVOURED_ROWS // max(self._groups, 1)), self._fewest)
        self._evenly += len(candidates) / stride
        if self._evenly > quota * max(self._groups, 1):  # So quiet groups get about as many rows as busy ones.
            self._counts *= 0.5
            self._counts[self._counts < 0.5] = 0
            self._evenly, self._groups = 0, min(int(np.count_nonzero(self._counts[0])), MAX_GROUPS)
        weights = np.empty(len(candidates))
        self._groups = _weigh(rows, candidates, self._counts, self._groups, quota, float(stride), weights)
        chosen = np.flatnonzero(self._rng.random(len(weights)) * weights < 1)
        return candidates[chosen], weights[chosen]


@entry
def _weigh(
    rows: Floats, candidates: Integers, counts: Singles, groups: int, quota: int, stride: float, weights: Floats
) -> int:
    """Count each candidate, write one over its chance to `weights`, and return the new number of groups."""
    for at in range(len(candidates)):
        value = rows[candidates[at], rows.shape[1] - 1]
        code = int(value) if value >= 0 else 0
        one, other = code % _COUNTERS, code // _COUNTERS % _COUNTERS
        count = min(counts[0, one], counts[1, other])
        # Past the limit there will be no model for a new group, so its events are not favoured.
        if count == 0 and groups >= 2 * MAX_GROUPS:
            weights[at] = stride
            continue
        groups += count == 0
        counts[0, one], counts[1, other] = max(counts[0, one], count + 1), max(counts[1, other], count + 1)
        weights[at] = min(max((count + 1) / quota, 1), stride)
    return groups
