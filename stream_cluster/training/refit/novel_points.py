"""Keeping a cluster from being stretched over rows that are not its own.

A plain fit hands a few far newcomers to the nearest cluster. They are then its members: no alarm is raised for them,
and when they part from it, they may take its id. So they stay outliers until they earn a cluster of their own.
"""

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.config import ModelConfig
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.ids.overlap import Overlap

FAR_RADII = 2.0
RIM_RADII, RIM_SHARE = 1.25, 0.1  # A cluster that moves or widens has more than this share of its outliers on its rim.
CROWD = 6  # So many strangers may be a cluster.


def follows_shapes(options: ModelConfig) -> bool:
    """Whether clusters are chains of neighbours, which reach as far as their rows do and never across a gap."""
    return options.algorithm == "dbscan" or options.linkage == "single"


def strangers(placed: Assignment, rows: Floats) -> Flags:
    """The outliers that lie far out, beyond a gap, or where a remembered cluster stood."""
    model = placed.model
    if follows_shapes(model.options):
        return np.zeros(len(rows), np.bool_)
    is_past_rim = placed.beyond(RIM_RADII)
    past_rim, on_rim = (
        np.bincount(placed.cluster[chosen], minlength=len(model.ids))
        for chosen in (is_past_rim, placed.outlier & ~is_past_rim)
    )
    has_gap = (past_rim >= CROWD * placed.echo) & (on_rim < RIM_SHARE * (past_rim + on_rim))
    is_far = placed.beyond(FAR_RADII) | (is_past_rim & has_gap[placed.cluster])
    # One outlier is enough to carry off a cluster that has next to no members.
    is_far |= placed.outlier & (placed.member_weights(np.ones(len(rows))) < CROWD)[placed.cluster]
    # A cluster of one repeated row has no size to measure by.
    return (is_far & (model.radii[placed.cluster] > 0)) | bygones(placed, rows)


def bygones(placed: Assignment, rows: Floats) -> Flags:
    """The outliers that are nearer to a remembered cluster than to any of the model's."""
    model, is_bygone = placed.model, np.zeros(len(rows), np.bool_)
    if model.identity.remembered and placed.outlier.any():
        places = np.concatenate([gone.rows(rows.shape[1]) for gone in model.identity.remembered])
        anchors = np.concatenate([model.predictor.targets, model.preprocessor.transform(places)])
        closest = nearest(model.preprocessor.transform(rows[placed.outlier]), anchors, model.options.metric)[0]
        is_bygone[placed.outlier] = closest >= len(model.predictor.targets)
    return is_bygone


def intruders(before: Assignment, after: Assignment, is_stranger: Flags, weights: Floats) -> Flags:
    """The strangers to `before` that `after` puts in one of its clusters, rather than in a new one."""
    continued = Overlap.of(before, after, weights).ancestors(before.model.identity.ids)
    return is_stranger & np.isin(after.cluster, list(continued))


def without(weights: Floats, is_left_out: Flags) -> Floats:
    """No weight for these rows, unless they are all that there is."""
    return weights if is_left_out.all() else weights * ~is_left_out
