"""Merges the pairs of clusters that add least to the SSE (Ward, 1963)."""

import math

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.neighbours import neighbours
from stream_cluster.clustering.distances.simd import squared_gap
from stream_cluster.kernels.jit import kernel

# Among more numbers than this, a cluster looks for its partner only among the neighbours of its first parts.
_MOST_VALUES_TO_SCAN = 16_384
_NEIGHBOURS = 8


def merged(centres: Floats, mass: Floats, k: int) -> tuple[Floats, Floats, Floats]:
    """Merge the cheapest pairs until `k` are left. Return their centres and mass, and what each merge cost."""
    count = len(centres)
    centres, mass, prices = centres.copy(), mass + 1e-300, np.empty(max(count - k, 0))
    is_local = centres.size > _MOST_VALUES_TO_SCAN and count <= _NEIGHBOURS * k
    near = neighbours(centres, np.arange(count), centres, 1 + _NEIGHBOURS) if is_local else np.empty((count, 0), int)
    _merge_cheapest(centres, mass, near, np.arange(count), np.full(count, -1), np.zeros(count), prices)
    return centres[mass > 0], mass[mass > 0], prices


@kernel
def _merge_cheapest(
    centres: Floats, mass: Floats, near: Integers, owner: Integers, partner: Integers, price: Floats, paid: Floats
) -> None:
    """Merge a pair, in place, for each entry of `paid`. The absorbed get a mass of 0.

    For each centre: `owner` starts as its own number, `partner` as -1 and `price` as 0.
    """
    count, merges = len(centres), 0
    next_part, offered = owner.copy(), np.empty(count, np.int64)  # A cluster's parts form a ring.
    while merges < len(paid):
        cheapest = _cheapest(price)
        other = partner[cheapest]
        if other < 0:
            # No merge makes another cheaper, so a stale price is a lower bound, and is renewed only when it leads.
            for centre in offered[: _candidates(cheapest, near, owner, next_part, offered)]:
                pull = mass[centre] * (mass[cheapest] / (mass[centre] + mass[cheapest]))
                offer = min(pull * squared_gap(centres, cheapest, centres, centre), 1e308)
                if partner[cheapest] < 0 or offer < price[cheapest]:
                    partner[cheapest], price[cheapest] = centre, offer
            continue
        paid[merges] = price[cheapest]
        kept, absorbed = min(cheapest, other), max(cheapest, other)
        share = mass[absorbed] / (mass[kept] + mass[absorbed])
        for feature in range(centres.shape[1]):
            centres[kept, feature] += share * (centres[absorbed, feature] - centres[kept, feature])
        mass[kept] += mass[absorbed]
        mass[absorbed], price[absorbed] = 0.0, math.inf
        next_part[kept], next_part[absorbed] = next_part[absorbed], next_part[kept]
        for centre in range(count):
            partner[centre] = -1 if (partner[centre] == kept) | (partner[centre] == absorbed) else partner[centre]
            owner[centre] = kept if owner[centre] == absorbed else owner[centre]
        partner[kept] = -1
        merges += 1


@kernel(inline="always")
def _cheapest(price: Floats) -> int:
    """The first of the lowest. Prices are not negative, so their bits compare as they do, which vectorises."""
    bits = price.view(np.int64)
    lowest, first = bits[0], 0
    for centre in range(len(bits)):
        lowest = min(lowest, bits[centre])
    while bits[first] != lowest:
        first += 1
    return first


@kernel(inline="always")
def _candidates(cluster: int, near: Integers, owner: Integers, next_part: Integers, offered: Integers) -> int:
    """List in `offered` the owners of the neighbours of the cluster's parts, or else all others. Return how many."""
    found, part = 0, cluster
    while near.shape[1]:
        for rank in range(near.shape[1]):
            if owner[near[part, rank]] != cluster and found < len(offered):
                offered[found] = owner[near[part, rank]]
                found += 1
        part = next_part[part]
        if part == cluster:
            break
    if not found:
        for centre in range(len(owner)):
            if owner[centre] == centre and centre != cluster:
                offered[found] = centre
                found += 1
    return found
