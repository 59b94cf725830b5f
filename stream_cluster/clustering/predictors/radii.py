"""How far out a row may lie before it is an outlier.

A cluster of 10 says nothing of its farthest thousandth: one new event in 11 lies beyond all its members. So the radius
comes by peaks over a threshold. Each cluster gives the distance beyond which a tenth of it lies, and by how much those
members exceed that. How such excesses thin out is learnt from all clusters together, whatever the metric.
"""

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers, Metric
from stream_cluster.kernels.jit import kernel

_TAIL = 0.1
_FAR = 4  # A row at so many times the threshold is no member, and has no say in the radius.
_RIGHT_ANGLE = 0.99  # As 1 - cos, and nearly.
_TELLING_ROWS = 4  # With so many rows beyond a quantile, it can be read off.
_BORROWED_ROWS = 5  # A cluster's excess is estimated as if its tail had this many more rows, of the average cluster.


def nearest_first(distance: Floats) -> Integers:
    """Row numbers by ascending distance, to eight digits or so. Sorting one packed key is far quicker than argsort."""
    row_bits = (1 << len(distance).bit_length()) - 1
    keys = distance.view(np.int64) & ~row_bits
    keys |= np.arange(len(distance))
    keys.sort()
    keys &= row_bits
    return keys


def outlier_radii(
    cluster: Integers,
    distance: Floats,
    weights: Floats,
    k: int,
    quantile: float,
    metric: Metric,
    order: Integers | None = None,
) -> Floats:
    """For each cluster, the distance within which `quantile` of its new events fall. `order` is `nearest_first`'s."""
    order = nearest_first(distance) if order is None else order
    if metric != "cosine":
        return _radii(cluster, distance, weights, k, quantile, order)
    if np.mean(distance >= _RIGHT_ANGLE) > 1 - quantile:
        radii = _radii(cluster, np.sqrt(distance), weights, k, quantile, order) ** 2
    else:
        # Unrelated embeddings are at right angles, so a tail that is extrapolated must not get there: tangents don't.
        near = np.minimum(distance, _RIGHT_ANGLE)
        tangents = _radii(cluster, np.sqrt(near * (2 - near)) / (1 - near), weights, k, quantile, order)
        secants = np.hypot(1, tangents)
        radii = tangents**2 / (secants * (secants + 1))
    return radii * (1 + 1e-12)  # Rounding must not leave out the member that gave the radius.


@np.errstate(all="ignore")
def _radii(cluster: Integers, distance: Floats, weights: Floats, k: int, quantile: float, order: Integers) -> Floats:
    mass, squares = (
        np.bincount(cluster + 1, each, k + 1)[1:].astype(np.float64) for each in (weights, weights * weights)
    )
    members = np.nan_to_num(mass**2 / squares)  # As many equal rows as these are worth.
    share = max(1 - quantile, 1e-9)
    threshold, tail = _farthest(cluster, distance, weights, order, max(_TAIL, share) * mass)
    usual = np.nan_to_num(np.average(threshold, weights=np.maximum(members - 1, 1e-9)))

    is_far = distance[tail] > _FAR * np.maximum(threshold, usual or np.inf)[cluster[tail]]
    tail = tail[~is_far]
    owner, excess = cluster[tail], np.maximum(distance[tail] - threshold[cluster[tail]], 0)
    read_off = np.fmax(_farthest(cluster, distance, weights, tail, share * mass)[0], threshold)

    # The smaller a cluster, the more its own threshold may be low by chance.
    own = np.maximum(members - 1, 0) / (members + 2)
    threshold = np.maximum(threshold, own * threshold + (1 - own) * usual)
    extrapolated = threshold + _reach(owner, excess, weights[tail] * (members / mass)[owner], threshold, members, share)
    # Members pull the centre toward themselves, so new events lie farther from it than they do.
    extrapolated *= 1 + 1 / (members + 2)
    radii: Floats = np.where(members * share >= _TELLING_ROWS, read_off, extrapolated)
    if quantile == 1:
        np.maximum.at(radii, cluster[cluster >= 0], distance[cluster >= 0])
    return radii


def _reach(
    owner: Integers, excess: Floats, weights: Floats, threshold: Floats, members: Floats, share: float
) -> Floats:
    """How far past its threshold each cluster has `share` of its events left. The first three go by the tails' rows."""
    rows, total = (np.bincount(owner, each, len(members)) for each in (weights, weights * excess))
    # Where hardly any cluster has a tail, one as long as that of a bell curve in two features is assumed.
    relative = ((total / threshold)[threshold > 0].sum() + 0.2) / (rows[threshold > 0].sum() + 1)
    evidence = rows + _BORROWED_ROWS
    scale = (total + _BORROWED_ROWS * relative * threshold) / evidence

    # Each row is measured by the scale that its cluster would have without it, as a new event is.
    others = (scale[owner] * evidence[owner] - weights * excess) / np.maximum(evidence[owner] - weights, 1)
    # If it has all the excess there is, only rounding is left of that scale, and may be of either sign.
    multiples = np.sort(np.where(others > 1e-9 * excess, excess / others, 0)[excess > 0])[::-1]
    wanted = np.minimum(share * (members + 1) / (rows + 1), 1)  # The share of the tail that lies beyond the radius.
    # Past what the rows can tell, the tail is taken to be exponential.
    told = min(_TELLING_ROWS / (len(multiples) + 1), 1)
    ranks = np.arange(1, len(multiples) + 2) / (len(multiples) + 1)
    reach: Floats = np.interp(np.maximum(wanted, told), ranks, np.append(multiples, 0))
    # Its scale is a guess from so many rows, which makes it heavier.
    freedom = rows.sum() + _BORROWED_ROWS
    reach += freedom * np.expm1(np.log(np.maximum(told / wanted, 1)) / freedom)
    reach *= scale
    return reach


def _farthest(
    cluster: Integers, distance: Floats, weights: Floats, order: Integers, mass: Floats
) -> tuple[Floats, Integers]:
    """The distance beyond which each cluster has that `mass`, and the rows of `order` beyond it, nearest first."""
    edge, rows = np.zeros(len(mass)), np.empty(len(order), np.int64)
    count = _walk_inward(cluster, distance, weights, order, mass * (1 + 1e-12), edge, rows)
    return edge, rows[:count][::-1].copy()


@kernel
def _walk_inward(
    cluster: Integers, distance: Floats, weights: Floats, order: Integers, to_pass: Floats, edge: Floats, rows: Integers
) -> int:
    """Use up `to_pass` (k,), writing `edge` (k,) and the `rows` that were passed, whose number is returned."""
    count, unsettled = 0, len(edge)
    for rank in range(len(order) - 1, -1, -1):
        row = order[rank]
        own = cluster[row]
        if own >= 0 and to_pass[own] >= 0:
            to_pass[own] -= weights[row]
            if to_pass[own] >= 0:
                rows[count] = row
                count += 1
            else:
                edge[own] = distance[row]
                unsettled -= 1
                if unsettled == 0:
                    break
    return count
