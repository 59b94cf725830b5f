"""Labelling with a Gaussian mixture.

Most kernels turn a tile of rows on its side and give each row a vector lane of its own. Every row gets the same float64
operations in the same order, so its result does not depend, to the last bit, on the rows that came with it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.kernels.jit import kernel

TILE = 128  # Rows that are worked on together.
PADDING = 8  # Lines that are a power of two apart would evict each other from the cache.
WIDE = 32  # From this many features on, one row fills the vectors by itself.
BLOCK = 4  # A triangle is multiplied in squares of this side, whose 16 entries stay in registers.
NEGLIGIBLE_LOG = -25.0  # Odds below exp() of this, about 1e-11, are left out of a probability.
DENSITIES_AT_ONCE = 1 << 16
SCREENED_COMPONENTS, SCREENED_ROWS = 16, 64  # With fewer, a screen costs more than it saves.


@dataclass(frozen=True, eq=False)
class Gaussians:
    """The weights and shapes of a mixture whose means are kept elsewhere, as the model's centres.

    A component's whitener W turns `point - mean` into unit normal noise. `whiteners` has a row for each component:
    1 number (spherical), d numbers (diagonal), or the d (d + 1) / 2 numbers of a lower triangle, line by line (full).
    """

    dimensions: int
    log_weights: Floats
    whiteners: Floats

    @classmethod
    def of(cls, dimensions: int, shares: Floats, covariances: Floats) -> Self:
        """From positive definite covariances: (k, d, d) full, (k, d) diagonal or (k, 1) spherical."""
        if covariances.ndim == 2:
            return cls(dimensions, np.log(shares), 1 / np.sqrt(covariances))
        triangles = np.linalg.inv(np.linalg.cholesky(covariances))[:, *np.tril_indices(dimensions)]
        return cls(dimensions, np.log(shares), np.ascontiguousarray(triangles))

    def check(self, clusters: int, dimensions: int) -> None:
        """Raise ValueError unless this is a mixture of that many components and features."""
        shapes = [(clusters, width) for width in (1, dimensions, triangle_size(dimensions))]
        if self.dimensions != dimensions or self.log_weights.shape != (clusters,) or self.whiteners.shape not in shapes:
            raise ValueError("the Gaussians do not match the centres in shape")
        if not (self._diagonals > 0).all():
            raise ValueError("a Gaussian's covariance is not positive definite")

    def log_densities(self, points: Floats, centres: Floats, screen: "_Screen | None" = None) -> Floats:
        """(k, n): the log of each component's weight times its density at each point.

        With a `screen`, those that are negligible beside a point's highest may be minus infinity.
        """
        if points.shape[1] != self.dimensions or centres.shape != (len(self.log_weights), self.dimensions):
            raise ValueError("the points or the centres do not match the Gaussians in shape")
        points, centres = _writable(points), _writable(centres)
        densities = np.zeros((len(centres), len(points)))
        if self._is_full:
            _full_log_densities(points, centres, self._blocks, self._log_peaks, densities)
        elif self.dimensions < WIDE:
            _diagonal_log_densities(points, centres, self._diagonals, self._log_peaks, densities)
        else:
            if screen:
                densities[screen.negligible(points)] = -np.inf
            _wide_diagonal_log_densities(points, centres, self._diagonals, self._log_peaks, densities)
        return densities

    def assign(self, points: Floats, centres: Floats) -> tuple[Integers, Floats, Floats]:
        """Each point's most probable component, its Euclidean distance to that one's centre, and that probability."""
        points, centres = _writable(points), _writable(centres)
        count = len(points)
        component, distance, probability = np.empty(count, np.int64), np.empty(count), np.empty(count)
        step = max(TILE, DENSITIES_AT_ONCE // len(centres) // TILE * TILE)
        is_many = len(centres) >= SCREENED_COMPONENTS and count >= SCREENED_ROWS
        is_worth_screening = is_many and self.dimensions >= WIDE and not self._is_full
        screen = _Screen(centres, self.whiteners, self._log_peaks) if is_worth_screening else None
        for first in range(0, count, step):
            part = slice(first, first + step)
            densities = self.log_densities(points[part], centres, screen)
            _most_probable(points[part], centres, densities, component[part], distance[part], probability[part])
        return component, distance, probability

    @property
    def _is_full(self) -> bool:
        return bool(self.whiteners.shape[1] > self.dimensions)

    @property
    def deviations(self) -> Floats:
        """(k, d): each feature's standard deviation in each component."""
        if not self._is_full:
            return 1 / self._diagonals
        triangles = np.zeros((len(self.whiteners), self.dimensions, self.dimensions))
        triangles[:, *np.tril_indices(self.dimensions)] = self.whiteners
        deviations: Floats = np.linalg.norm(np.linalg.inv(triangles), axis=2)
        return deviations

    @cached_property
    def _diagonals(self) -> Floats:
        if self._is_full:
            return self.whiteners.take(np.cumsum(np.arange(1, self.dimensions + 1)) - 1, axis=1)
        return np.broadcast_to(self.whiteners, (len(self.whiteners), self.dimensions)).copy()

    @cached_property
    def _log_peaks(self) -> Floats:
        log_determinants: Floats = np.log(self._diagonals).sum(axis=1)
        return self.log_weights + log_determinants - self.dimensions / 2 * math.log(math.tau)

    @cached_property
    def _blocks(self) -> Floats:
        """(k, blocks, BLOCK, BLOCK): the squares on and below each triangle's diagonal, padded with zeros."""
        count, side = len(self.whiteners), -(-self.dimensions // BLOCK)
        squares = np.zeros((count, side * BLOCK, side * BLOCK))
        squares[:, *np.tril_indices(self.dimensions)] = self.whiteners
        tiled = squares.reshape(count, side, BLOCK, side, BLOCK).swapaxes(2, 3)
        return np.ascontiguousarray(tiled[:, *np.tril_indices(side)])


class _Screen:
    """Rules out diagonal or spherical components by matrix products in float32, so that few need measuring exactly."""

    @np.errstate(all="ignore")
    def __init__(self, centres: Floats, scales: Floats, log_peaks: Floats) -> None:
        self._origin, self._log_peaks = centres.mean(axis=0), log_peaks[:, None]
        offsets, precisions = centres - self._origin, scales * scales
        pulls = precisions * offsets
        self._constants = np.einsum("ij,ij->i", pulls, offsets)[:, None]
        self._precisions, self._pulls = precisions.astype(np.float32), pulls.astype(np.float32)

    @np.errstate(all="ignore")
    def negligible(self, points: Floats) -> Flags:
        """(k, n): true only where it is sure, whatever the rounding. An overflow gives NaN, and so false."""
        offsets = np.subtract(points, self._origin, out=np.empty(points.shape, np.float32))
        squares = np.einsum("ij,ij->i", offsets, offsets)[:, None] if self._precisions.shape[1] == 1 else offsets**2
        size = np.dot(self._precisions, squares.T) + self._constants
        estimate = self._log_peaks + self._pulls @ offsets.T - size / 2
        error = size * ((points.shape[1] + 8) * 2.0**-23)
        is_below: Flags = estimate + error < (estimate - error).max(axis=0) + (NEGLIGIBLE_LOG - 1)
        return is_below


def triangle_size(dimensions: int) -> int:
    return dimensions * (dimensions + 1) // 2


def _writable(array: Floats) -> Floats:
    """The one array type that the kernels are compiled for."""
    return array if array.flags.carray and array.dtype == np.float64 else np.array(array, np.float64, order="C")


@kernel
def _turn(rows: Floats, first: int, lanes: int, tile: Floats) -> None:
    """Copy `lanes` rows, from `first` on, into the columns of `tile`."""
    for lane in range(lanes):
        for feature in range(rows.shape[1]):
            tile[feature, lane] = rows[first + lane, feature]


@kernel(fastmath={"contract"})
def _diagonal_log_densities(rows: Floats, means: Floats, scales: Floats, log_peaks: Floats, out: Floats) -> None:
    """Reads `rows` (n, d), `means` and `scales` (k, d) and `log_peaks` (k,). Overwrites `out` (k, n)."""
    tile = np.empty((rows.shape[1], TILE + PADDING))
    squares = np.empty(TILE)
    for first in range(0, len(rows), TILE):
        lanes = min(TILE, len(rows) - first)
        _turn(rows, first, lanes, tile)
        for component in range(len(means)):
            for lane in range(lanes):
                squares[lane] = 0.0
            for feature in range(rows.shape[1]):
                mean, scale = means[component, feature], scales[component, feature]
                for lane in range(lanes):
                    white = (tile[feature, lane] - mean) * scale
                    squares[lane] += white * white
            densities = out[component, first:]
            for lane in range(lanes):
                densities[lane] = log_peaks[component] - 0.5 * squares[lane]


@kernel(fastmath={"contract", "reassoc"})
def _wide_diagonal_log_densities(rows: Floats, means: Floats, scales: Floats, log_peaks: Floats, out: Floats) -> None:
    """As `_diagonal_log_densities`, a row at a time. It passes over the entries of `out` that are minus infinity."""
    for first in range(0, len(rows), BLOCK):
        for component in range(len(means)):
            for row in range(first, min(first + BLOCK, len(rows))):
                if out[component, row] != -np.inf:
                    square = 0.0
                    for feature in range(rows.shape[1]):
                        white = (rows[row, feature] - means[component, feature]) * scales[component, feature]
                        square += white * white
                    out[component, row] = log_peaks[component] - 0.5 * square


@kernel(fastmath={"contract"})
def _full_log_densities(rows: Floats, means: Floats, blocks: Floats, log_peaks: Floats, out: Floats) -> None:
    """Reads `rows` (n, d), `means` (k, d), `Gaussians._blocks` and `log_peaks` (k,). Overwrites `out` (k, n)."""
    side = (rows.shape[1] + BLOCK - 1) // BLOCK
    tile = np.empty((rows.shape[1], TILE + PADDING))
    # Flat, with constant strides, so that the compiler can see that the lines do not overlap.
    offsets = np.zeros(side * BLOCK * TILE)
    white = np.zeros(BLOCK * TILE)
    squares = np.empty(TILE)
    for first in range(0, len(rows), TILE):
        lanes = min(TILE, len(rows) - first)
        _turn(rows, first, lanes, tile)
        for component in range(len(means)):
            for feature in range(rows.shape[1]):
                mean, line = means[component, feature], offsets[feature * TILE :]
                for lane in range(lanes):
                    line[lane] = tile[feature, lane] - mean
            for lane in range(lanes):
                squares[lane] = 0.0
            block = 0
            for down in range(side):
                for across in range(down + 1):
                    _add_product(blocks[component, block], offsets[across * BLOCK * TILE :], lanes, white)
                    block += 1
                for index in range(BLOCK):
                    line = white[index * TILE :]
                    for lane in range(lanes):
                        squares[lane] += line[lane] * line[lane]
                        line[lane] = 0.0
            densities = out[component, first:]
            for lane in range(lanes):
                densities[lane] = log_peaks[component] - 0.5 * squares[lane]


@kernel(inline="always")
def _add_product(block: Floats, offsets: Floats, lanes: int, white: Floats) -> None:
    """white += block @ offsets, where both are the first BLOCK lines of a flat tile."""
    a0, a1, a2, a3 = block[0, 0], block[0, 1], block[0, 2], block[0, 3]
    b0, b1, b2, b3 = block[1, 0], block[1, 1], block[1, 2], block[1, 3]
    c0, c1, c2, c3 = block[2, 0], block[2, 1], block[2, 2], block[2, 3]
    d0, d1, d2, d3 = block[3, 0], block[3, 1], block[3, 2], block[3, 3]
    for a in range(lanes):
        b, c, d = a + TILE, a + 2 * TILE, a + 3 * TILE
        x0, x1, x2, x3 = offsets[a], offsets[b], offsets[c], offsets[d]
        white[a] = white[a] + a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
        white[b] = white[b] + b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3
        white[c] = white[c] + c0 * x0 + c1 * x1 + c2 * x2 + c3 * x3
        white[d] = white[d] + d0 * x0 + d1 * x1 + d2 * x2 + d3 * x3


@kernel(fastmath={"contract", "reassoc"})
def _most_probable(
    rows: Floats, means: Floats, densities: Floats, component: Integers, distance: Floats, probability: Floats
) -> None:
    """Reads `densities` (k, n); overwrites the last three, each (n,). Where every density overflows, probability 0."""
    for row in range(len(rows)):
        best, highest = 0, -np.inf
        for candidate in range(len(means)):
            if densities[candidate, row] > highest:
                best, highest = candidate, densities[candidate, row]
        odds = 1.0
        for candidate in range(len(means)):
            log_odds = densities[candidate, row] - highest
            if candidate != best and log_odds > NEGLIGIBLE_LOG:
                odds += math.exp(log_odds)
        square = 0.0
        for feature in range(rows.shape[1]):
            offset = rows[row, feature] - means[best, feature]
            square += offset * offset
        component[row] = best
        distance[row] = math.sqrt(square)
        probability[row] = 1 / odds if highest > -np.inf else 0.0
