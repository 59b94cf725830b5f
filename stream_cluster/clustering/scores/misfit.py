"""How badly a point fits a place: the log of the product, over its features, of 1 + (offset * gain)^2."""

import math
from typing import Any

from numba import types

from stream_cluster.clustering.arrays import Floats
from stream_cluster.kernels.bits import bits_of, float_of
from stream_cluster.kernels.decorators import inlined
from stream_cluster.kernels.vectors import Array, Vectors, vector_code

LARGEST_TERM = 1e18
_TERMS = 16  # So many can be multiplied without overflow.
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023


@inlined
def misfit_of(points: Floats, row: int, places: Floats, place: int, gains: Floats, mode: int, enough: float) -> float:
    """Infinite as soon as it is seen to be above `enough`. Exponents are added up apart, so one logarithm will do."""
    product, doublings, dimensions = 1.0, 0, points.shape[1]
    for first in range(0, dimensions, _TERMS):
        bits = bits_of(product * _product(points, row, places, place, gains, mode, first))
        more = (bits >> _FRACTION_BITS) - _EXPONENT_BIAS
        product, doublings = float_of(bits - (more << _FRACTION_BITS)), doublings + more
        if doublings * math.log(2) > enough:
            return math.inf
    return doublings * math.log(2) + math.log(product)


@vector_code(types.float64)
def _product(
    code: Vectors, points: Array, row: Any, places: Array, place: Any, gains: Array, mode: Any, first: Any
) -> Any:
    """Of the terms of up to _TERMS features, from `first` on."""
    mask = code.first_lanes(code.sub(points.shape[1], first), _TERMS)
    addresses = points.at(row, first), places.at(place, first), gains.at(mode, first)
    value, centre, gain = (code.read(address, _TERMS, mask) for address in addresses)
    offset = code.fmul(code.fsub(value, centre), gain)
    terms = code.multiply_add(offset, offset, code.splat(1.0, _TERMS))
    return code.across(code.lesser(terms, code.splat(LARGEST_TERM, _TERMS)), code.fmul)
