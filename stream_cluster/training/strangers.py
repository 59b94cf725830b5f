"""Keeping a cluster from being stretched over rows that lie far outside it.

A plain fit hands a few far newcomers to the nearest cluster. They are then its members: no alarm is raised for them,
and when they part from it, they may take its id. So they stay outliers until they earn a cluster of their own.
"""

from collections.abc import Callable

import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model import Model
from stream_cluster.config import ModelConfig
from stream_cluster.training.matching import Overlap
from stream_cluster.training.placement import Placement

FAR_RADII = 2.0


def follows_shapes(options: ModelConfig) -> bool:
    """Whether clusters are chains of neighbours, which reach as far as their rows do and never across a gap."""
    return options.algorithm == "dbscan" or options.linkage == "single"


def unstretched(fit: Callable[[Floats], Model], before: Placement, rows: Floats, weights: Floats) -> Model:
    """`fit(weights)`, with no weight on the far rows that would join a cluster of the head. `before` is the head's."""
    model, head = fit(weights), before.model
    # A cluster of one repeated row has no size to measure by.
    is_far = before.beyond(FAR_RADII) & (head.radii[before.cluster] > 0)
    if follows_shapes(head.options) or not is_far.any():
        return model
    after = Placement.of(model, rows)
    continued = Overlap.of(before, after, weights).ancestors(head.identity.ids)
    is_stranger = is_far & np.isin(after.cluster, list(continued))
    return fit(weights * ~is_stranger) if (is_stranger & ~after.outlier).any() else model
