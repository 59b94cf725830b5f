"""The mean silhouette (Rousseeuw, 1987), at a cost that does not grow with the square of the rows.

A plain sample misleads: it misses small clusters, or leaves them one member. Here every cluster is sampled, and counts
by its true weight.
"""

import math

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers, Metric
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
        scored = sizes
    peers = max(_FEWEST_PEERS, _FEWEST_PEERS * rows // int(scored.sum()))
    edges = np.zeros(k + 1, np.int64)
    np.minimum(sizes, np.maximum(scored, 4 * peers)).cumsum(out=edges[1:])
    pool, scores = np.empty(edges[-1], np.int64), np.zeros(k)
    _fill_pool(cluster, sizes, edges, np.zeros(k, np.int64), edges[:-1].copy(), pool)
    sample = points.take(pool, axis=0), weights[pool]
    _score(*sample, edges, scored, peers, centres, metric == "manhattan", metric == "euclidean", scores)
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
    edges: Integers,
    scored: Integers,
    peers: int,
    centres: Floats,
    manhattan: bool,
    take_root: bool,
    scores: Floats,
) -> None:
    """Write each cluster's mean silhouette over `scored[c]` of its points, which lie from `edges[c]` to the next."""
    to_centre = np.empty(len(centres))
    for own in range(len(centres)):
        size = edges[own + 1] - edges[own]
        total = mass = 0.0
        for turn in range(scored[own] if size > 1 else 0):
            point = edges[own] + turn * size // scored[own]
            for other in range(len(centres)):
                is_rival = other != own and edges[other + 1] > edges[other]
                to_centre[other] = gap(points, point, centres, other, manhattan) if is_rival else math.inf
            within, between, other = 0.0, math.inf, own
            for _ in range(1 + _RIVALS):
                start, count = edges[other], edges[other + 1] - edges[other]
                # Each point meets other peers, spread over the cluster, so that the errors of sampling cancel.
                stride = max(count // peers, 1)
                position = (point * 7919) % count
                length = peer_mass = 0.0
                for _ in range(min(peers, count)):
                    peer = np.uint64(start + position)
                    weight = 0.0 if start + position == point else weights[peer]
                    measured = gap(points, point, points, peer, manhattan)
                    length += weight * (math.sqrt(measured) if take_root else measured)
                    peer_mass += weight
                    position += stride if position + stride < count else stride - count
                if other == own:
                    within = length / peer_mass
                else:
                    between = min(between, length / peer_mass)
                to_centre[other] = math.inf
                for rival in range(len(centres)):
                    if to_centre[rival] < to_centre[other]:
                        other = rival
                if to_centre[other] == math.inf:
                    break
            if max(within, between) > 0:
                total += weights[point] * (between - within) / max(within, between)
            mass += weights[point]
        scores[own] = total / mass if mass > 0 else 0.0
