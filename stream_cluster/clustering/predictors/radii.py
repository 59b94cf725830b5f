"""How far out a row may lie before it is an outlier."""

from functools import cache
from statistics import NormalDist

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.kernels.jit import kernel

MASS, MASS_SQUARED, SUM, SQUARES = range(4)  # Rows of `moments`.
_BORROWED_ROWS = 3  # A cluster's spread is estimated as if it had this many more members, of the average cluster.
_WIDEST_VARIATION = 1.5  # Of deviation over mean; past it the gamma's cube-root approximation fails.


def nearest_first(distance: Floats) -> Integers:
    """Row numbers by ascending distance, to eight digits or so. Sorting one packed key is far quicker than argsort."""
    row_bits = (1 << len(distance).bit_length()) - 1
    keys = distance.view(np.int64) & ~row_bits
    keys |= np.arange(len(distance))
    keys.sort()
    keys &= row_bits
    return keys


def outlier_radii(
    cluster: Integers, distance: Floats, weights: Floats, k: int, quantile: float, order: Integers | None = None
) -> Floats:
    """For each cluster, the distance within which `quantile` of its events fall. `order` is `nearest_first`'s.

    A cluster of 10 says nothing of its farthest thousandth: one new event in 11 lies beyond all its members. So where
    there are too few members to read the quantile off, it is extrapolated from the distances' mean and deviation.
    """
    radii, moments = np.zeros(k), np.zeros((4, k))
    order = nearest_first(distance) if order is None else order
    _measure(cluster, distance, weights, order, quantile, moments, radii)
    with np.errstate(all="ignore"):
        members = np.nan_to_num(moments[MASS] ** 2 / moments[MASS_SQUARED])  # As many equal rows as these are worth.
        is_small = members * (1 - quantile) < 1
        if is_small.any():
            radii[is_small] = np.fmax(radii, _extrapolated(moments, members, quantile))[is_small]
    return radii


def _extrapolated(moments: Floats, members: Floats, quantile: float) -> Floats:
    """The quantile of a gamma distribution with each cluster's moments, by Wilson and Hilferty's approximation."""
    mean, square = moments[SUM:] / np.maximum(moments[MASS], 1e-300)
    variance = np.maximum(square - mean * mean, 0)
    freedom = np.maximum(members - 1, 0)
    # Members pull the centre toward themselves, so new events lie farther from it than they do.
    mean = mean * np.sqrt((members + 1) / np.maximum(freedom, 0.1))
    pooled_mean = (freedom * mean).sum() / freedom.sum()
    variation = np.where(square > 0, variance / (square - variance), 0)
    pooled_variation = (freedom * variation).sum() / freedom.sum()

    own = freedom / (freedom + _BORROWED_ROWS)
    mean = np.maximum(mean, own * mean + (1 - own) * pooled_mean)
    third = np.minimum(np.sqrt(own * variation + (1 - own) * pooled_variation), _WIDEST_VARIATION) / 3
    z = _normal_quantile(quantile)
    z += (z**3 + z) / (4 * (freedom + _BORROWED_ROWS))  # Toward Student's t, as the deviation is itself a guess.
    radii: Floats = mean * (1 - third**2 + z * third) ** 3
    return radii


@cache
def _normal_quantile(quantile: float) -> float:
    return NormalDist().inv_cdf(min(quantile, 1 - 1e-9))


@kernel
def _measure(
    cluster: Integers,
    distance: Floats,
    weights: Floats,
    order: Integers,
    quantile: float,
    moments: Floats,
    radii: Floats,
) -> None:
    """Add each cluster's `moments` (4, k), and raise `radii` (k,) to its weighted quantile. Noise is passed over."""
    for row in range(len(cluster)):
        own, weight = cluster[row], weights[row]
        if own >= 0:
            moments[MASS, own] += weight
            moments[MASS_SQUARED, own] += weight * weight
            moments[SUM, own] += weight * distance[row]
            moments[SQUARES, own] += weight * distance[row] * distance[row]
    to_pass, unsettled = np.empty(len(radii)), 0
    for own in range(len(radii)):
        to_pass[own] = (1 - quantile) * moments[MASS, own] * (1 + 1e-12)
        unsettled += moments[MASS, own] > 0
    for rank in range(len(order) - 1, -1, -1):
        row = order[rank]
        own = cluster[row]
        if own >= 0 and to_pass[own] >= 0:
            to_pass[own] -= weights[row]
            radii[own] = distance[row]
            unsettled -= to_pass[own] < 0
            if unsettled == 0:
                break
