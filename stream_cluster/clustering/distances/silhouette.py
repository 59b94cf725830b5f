"""The mean silhouette (Rousseeuw, 1987), at a cost that does not grow with the square of the rows.

A plain sample misleads: it misses small clusters, or leaves them one member. Here every cluster is sampled, and counts
by its true weight.
"""

import math

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers, Metric
from stream_cluster.clustering.distances.neighbours import neighbours
from stream_cluster.clustering.distances.simd import gap
from stream_cluster.kernels.jit import kernel

_FEWEST_SCORED = 4  # In each cluster.
_FEWEST_PEERS = 32  # A scored row is compared with this many members of a cluster.
_RIVALS = 3  # How many other clusters it is compared with: those with the nearest centres.


def silhouette(
    points: Floats, weights: Floats, cluster: Integers, centres: Floats, metric: Metric, rows: int = 1000
) -> float:
    """From -1 to 1, and 0 for a single cluster. Noise, cluster -1, is left out. About so many `rows` are scored."""
    k, shifted = len(centres), cluster + 1
    sizes = np.bincount(shifted, minlength=k + 1)[1:]
    if np.count_nonzero(sizes) < 2:
        return 0.0
    mass = np.bincount(shifted, weights, k + 1)[1:]
    shares = mass / mass.sum()
    scored = np.minimum(sizes, np.maximum(rows * shares, _FEWEST_SCORED).astype(np.int64))
    if sizes.sum() <= rows:
        scored = sizes.copy()
    peers = max(_FEWEST_PEERS, _FEWEST_PEERS * rows // int(scored.sum()))
    edges = np.zeros(k + 1, np.int64)
    np.minimum(sizes, np.maximum(scored, 4 * peers)).cumsum(out=edges[1:])
    pool = np.empty(edges[-1], np.int64)
    _fill_pool(cluster, sizes, edges, np.zeros(k, np.int64), edges[:-1].copy(), pool)

    scored[sizes == 1] = 0
    owners = np.repeat(np.arange(k), scored)
    turns = np.arange(len(owners)) - (scored.cumsum() - scored)[owners]
    places = edges[owners] + turns * np.diff(edges)[owners] // scored[owners]
    manhattan, occupied, scores = metric == "manhattan", np.flatnonzero(sizes), np.zeros(len(places))
    rivals = occupied[neighbours(points, pool[places], centres[occupied], 1 + _RIVALS, manhattan=manhattan)]
    _score(points, weights, pool, edges, places, owners, rivals, peers, manhattan, metric == "euclidean", scores)
    totals, masses = (np.bincount(owners, each * weights[pool[places]], k) for each in (scores, 1))
    scores = totals / np.where(masses > 0, masses, 1)
    return min(max(float((scores * shares).sum()), -1.0), 1.0)


@kernel
def _fill_pool(
    cluster: Integers, sizes: Integers, edges: Integers, credit: Integers, free: Integers, pool: Integers
) -> None:
    """Fill `pool[edges[c]:edges[c + 1]]` with evenly spaced members of each cluster c. `credit` starts at zero."""
    for row in range(len(cluster)):
        own = cluster[row]
        if own >= 0:
            credit[own] += edges[own + 1] - edges[own]
            if credit[own] >= sizes[own]:
                credit[own] -= sizes[own]
                pool[free[own]] = row
                free[own] += 1


@kernel
def _score(
    points: Floats,
    weights: Floats,
    pool: Integers,
    edges: Integers,
    places: Integers,
    owners: Integers,
    rivals: Integers,
    peers: int,
    manhattan: bool,
    take_root: bool,
    scores: Floats,
) -> None:
    """Write the silhouettes of the points at those `places` in the pool. A point's `rivals` may include its owner."""
    for turn in range(len(places)):
        place, own = places[turn], owners[turn]
        within, between, compared = 0.0, math.inf, 0
        for rank in range(-1, rivals.shape[1]):
            other = own if rank < 0 else rivals[turn, rank]
            if (rank >= 0 and other == own) or compared > _RIVALS:
                continue
            compared += 1
            start, count = edges[other], edges[other + 1] - edges[other]
            # Each point meets other peers, spread over the cluster, so that the errors of sampling cancel.
            stride = max(count // peers, 1)
            position = (place * 7919) % count
            length = peer_mass = 0.0
            for _ in range(min(peers, count)):
                peer = np.uint64(pool[np.uint64(start + position)])
                weight = 0.0 if start + position == place else weights[peer]
                measured = gap(points, pool[place], points, peer, manhattan)
                length += weight * (math.sqrt(measured) if take_root else measured)
                peer_mass += weight
                position += stride if position + stride < count else stride - count
            if other == own:
                within = length / peer_mass
            else:
                between = min(between, length / peer_mass)
        if max(within, between) > 0:
            scores[turn] = (between - within) / max(within, between)
