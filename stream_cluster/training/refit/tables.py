"""Whether a fresh fit of a table is worth a version, and with that a relabelling."""

import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.constants import TABLE_CHANGE


def difference(current: Model, fitted: Model, rows: Floats) -> str | None:
    """What `fitted`, which has its ids, says of the table that `current` does not."""
    if set(fitted.identity.ids) != set(current.identity.ids):
        return "the table has other clusters"
    before, after = current.label(rows), fitted.label(rows)
    if (moved := np.mean(before.cluster != after.cluster)) >= TABLE_CHANGE:
        return f"it moves {moved:.1%} of the keys"
    if np.mean(before.outlier != after.outlier) >= TABLE_CHANGE + 1 - current.options.outlier_quantile:
        return "the outlier radii have gone stale"
    shares = [model.shares[np.argsort(model.ids)] for model in (current, fitted)]
    if np.abs(shares[0] - shares[1]).sum() / 2 >= TABLE_CHANGE or len(rows) >= 2 * current.rows:
        return "the clusters' sizes have changed"
    return None
