"""What each id meant when it was given.

Matching each version only with the last would let an id walk from one kind of event to another in small steps. So a
cluster whose centre moves leaves an anchor behind, which stays for as long as events keep coming there.
"""

from dataclasses import replace

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats
from stream_cluster.clustering.model.identity import Anchor
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.rows import blocks_of
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.constants import FACTOR
from stream_cluster.training.statistics import EVIDENCE


def usual_shares(model: Model) -> Floats:
    """What each cluster had when it last had events."""
    shares = model.shares.copy()
    for dormant in model.identity.dormant:
        shares[model.identity.ids.index(dormant.id)] = dormant.share
    return shares


def dormant_flags(model: Model) -> Flags:
    return np.isin(model.ids, [dormant.id for dormant in model.identity.dormant])


def movers(model: Model) -> set[int]:
    """The ids whose events have moved on from where the id was given."""
    return {anchor.id for anchor in model.identity.anchors if anchor.has_moved}


def at_anchors(model: Model, *, is_moving: bool = False) -> Model:
    """The model with each centre at its anchor. While clusters are on the move, those that have moved go by none."""
    anchors = [anchor for anchor in model.identity.anchors if anchor.place and not (is_moving and anchor.has_moved)]
    if not anchors:
        return model
    position, centres = {cluster: position for position, cluster in enumerate(model.identity.ids)}, model.centres.copy()
    places = np.array([np.frombuffer(anchor.place, "<f8") for anchor in anchors])
    centres[[position[anchor.id] for anchor in anchors]] = model.scaler.transform(places)
    return replace(model, predictor=model.predictor.moved(centres))


def anchored(rows: Assignment) -> Model:
    """The rows' model, with the anchors lifted whose events have moved on with the centre."""
    model = rows.model
    if not model.identity.anchors:
        return model
    places, is_behind = at_anchors(model).centres, ~rows.outlier
    moves, cluster = model.centres - places, np.maximum(rows.cluster, 0)
    # Where a cluster has moved, the side that it left is empty. Where others have joined it, that side is as it was.
    for block in blocks_of(rows.points):
        own = cluster[block]
        is_behind[block] &= np.einsum("ij,ij->i", rows.points[block] - places[own], moves[own]) <= 0
    behind, expected = np.bincount(cluster, is_behind, len(places)), len(rows) * model.shares
    has_moved = (2 * FACTOR * behind <= expected) & (expected >= 2 * EVIDENCE) & (2 * rows.sizes() >= expected)
    moved = set(model.ids[has_moved].tolist())
    anchors = tuple(Anchor(each.id, b"", True) if each.id in moved else each for each in model.identity.anchors)
    return model.with_identity(anchors=anchors)
