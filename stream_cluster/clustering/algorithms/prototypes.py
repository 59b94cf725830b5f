"""Clusters of any shape, held as a bounded set of labelled points. An event takes the label of the nearest."""

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers, Metric
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.clustering.distances.sweeps import from_chord, measure_from
from stream_cluster.limits import MIB

MOST_PROTOTYPES = 4096
MOST_FLOATS = 8 * MIB // 8 // 3  # Each event is compared with all of them.


def most_prototypes(dimensions: int) -> int:
    return min(MOST_PROTOTYPES, MOST_FLOATS // dimensions)


def choose_prototypes(
    points: Floats,
    cluster: Integers,
    metric: Metric,
    *,
    least: int,
    anchors: Integers | None = None,
    reach: Floats | float = np.inf,
) -> Integers:
    """The indices of points that label all of `points` as `cluster` does, or of as many as a model has room for.

    Each pick serves the point that is farthest from those picked so far, among the wrongly labelled if there are any.
    Picking goes on to `least` even when all are right, for the sake of new points. `anchors` gives the point to pick
    on behalf of each point (default: itself). A point beyond `reach`, as `measure_from` measures, is wrongly labelled.
    """
    anchors = np.arange(len(points)) if anchors is None else anchors
    picks = anchors[np.unique(cluster, return_index=True)[1]].tolist()
    most = max(len(picks), most_prototypes(points.shape[1]))
    columns, distances = points.T.copy(), np.empty(len(points))
    gap, label = np.full(len(points), np.inf), np.empty_like(cluster)
    unserved = np.ones(len(points), bool)
    for count in range(1, most + 1):
        pick = picks[count - 1]
        measure_from(points[pick], columns, len(points), metric == "manhattan", distances)
        closer = distances < gap
        gap[closer], label[closer] = distances[closer], cluster[pick]
        unserved &= anchors != pick
        if count < len(picks) or count == most:
            continue
        wrong = unserved & ((label != cluster) | (gap > reach))
        needs = gap * (wrong if wrong.any() or count >= least else unserved)
        if not needs.any():
            break
        picks.append(anchors[needs.argmax()])
    return np.array(picks, np.int64)


def gaps_to_others(points: Floats, picks: Integers, metric: Metric) -> Floats:
    """Each point's distance to the nearest prototype but itself, which is what a new point like it would have."""
    gaps = nearest(points, points[picks], metric)[1]
    columns, distances = points[picks].T.copy(), np.empty(len(picks))
    for position, pick in enumerate(picks if len(picks) > 1 else ()):
        measure_from(points[pick], columns, len(picks), metric == "manhattan", distances)
        distances[position] = np.inf
        gaps[pick] = from_chord(distances.min(), metric)
    return gaps


def cluster_means(points: Floats, weights: Floats, cluster: Integers, metric: Metric) -> Floats:
    """The weighted mean of each of the clusters 0, 1, ..., of which none is empty; its direction under cosine."""
    mass = np.bincount(cluster, weights)
    means = np.zeros((len(mass), points.shape[1]))
    np.add.at(means, cluster, points * (weights / mass[cluster])[:, None])
    if metric == "cosine":
        lengths = np.linalg.norm(means, axis=1, keepdims=True)
        means /= np.where(lengths > 0, lengths, 1)
    return means
