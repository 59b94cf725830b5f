"""The nearest centre of each point, exactly as float64 arithmetic would have it, at float32 speed.

Scores in float32 pick the winner. Where rounding could have changed the order, the contenders are measured again in
float64, as the winner's distance always is. So neither result depends on which other rows are in the batch.
Many wide centres are first tried with a `shortlist`, which gives the same results sooner. Where squared distances
overflow or underflow even in float64, which centre wins is left open.
"""

import math
import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats, Integers, Metric, Singles
from stream_cluster.clustering.distances.rounding import HAS_BYTE_PRODUCTS
from stream_cluster.clustering.distances.shortlist import assign_tile, lay_out, whole_scans
from stream_cluster.clustering.distances.simd import (
    BEST,
    OVERFLOW,
    PANEL,
    RUNNER_UP,
    SIZE,
    TILE,
    UNDERFLOW,
    fill_tile,
    gap,
    score_row,
    score_tile,
)
from stream_cluster.clustering.rows import as_rows
from stream_cluster.kernels.aligned import aligned_empty
from stream_cluster.kernels.decorators import entry
from stream_cluster.kernels.jit import kernel
from stream_cluster.kernels.vectors import CHUNK
from stream_cluster.runtime.threads import in_chunks, row_work

_ROUNDING = 2.0**-24


class Targets(NamedTuple):
    """Centres, with copies in float32 and perhaps in bytes, which are moved to `origin` and shrunk by `zoom`."""

    centres: Floats
    panels: Singles
    in_bytes: tuple[Singles, Singles, Integers]
    origin: Floats
    zoom: float
    manhattan: bool


def nearest(points: Floats, centres: Floats, metric: Metric = "euclidean") -> tuple[Integers, Floats]:
    """The index of each point's nearest centre, and the distance. Under cosine both are of unit length."""
    index, gaps = nearest_gaps(points, centres, manhattan=metric == "manhattan")
    return index, to_distances(gaps, metric)


def to_distances(gaps: Floats, metric: Metric) -> Floats:
    """Convert in place. Between unit vectors, 1 - cos is half of the squared distance."""
    if metric == "euclidean":
        np.sqrt(gaps, out=gaps)
    elif metric == "cosine":
        gaps *= 0.5
    return gaps


def squared_error(distances: Floats, weights: Floats) -> float:
    """The SSE. BLAS is kept out of it, as its sums depend on its number of threads."""
    return min(float(np.einsum("i,i,i", weights, distances, distances)), sys.float_info.max)


def nearest_gaps(points: Floats, centres: Floats, *, manhattan: bool = False) -> tuple[Integers, Floats]:
    """As `nearest`, with Euclidean distances left squared."""
    points, centres = as_rows(points, centres.shape[1]), as_rows(centres)
    if not len(centres):
        raise ValueError("there is no centre to be nearest")
    targets = targets_of(centres, manhattan)
    index, gaps = np.empty(len(points), np.int64), np.empty(len(points))

    def assign_range(start: int, stop: int) -> None:
        assign(points[start:stop], targets, workspace(targets), index[start:stop], gaps[start:stop])

    in_chunks(assign_range, len(points), row_work(points.shape[1], len(centres)), fewest_rows=256)
    return index, gaps


@kernel
def targets_of(centres: Floats, manhattan: bool) -> Targets:
    """Lay out `centres`, (k, d) with k >= 1, for scoring. The result refers to them, so they must not change."""
    count, dimensions = centres.shape
    origin = aligned_empty(dimensions, np.float64)
    for feature in range(dimensions):
        origin[feature] = 0.0
    for centre in range(count):
        for feature in range(dimensions):
            origin[feature] += centres[centre, feature] * (1 / count)
    extent = 1e-300
    for centre in range(count):
        for feature in range(dimensions):
            extent = max(extent, abs(centres[centre, feature] - origin[feature]))
    zoom = 1 / extent

    panels = np.empty(((count + PANEL - 1) // PANEL, 1 + dimensions, PANEL), np.float32)
    for centre in range(len(panels) * PANEL):
        group, slot = centre // PANEL, centre % PANEL
        length = 0.0
        for feature in range(dimensions):
            value = (centres[min(centre, count - 1), feature] - origin[feature]) * zoom
            # |x - c|^2 = |x|^2 + |c|^2 - 2 x.c, of which the first term is the same for every centre.
            panels[group, 1 + feature, slot] = value if manhattan else -2 * value
            length += value * value
        panels[group, 0, slot] = math.inf if centre >= count else 0.0 if manhattan else length
    return Targets(centres, panels, lay_out(centres, origin, zoom, manhattan), origin, zoom, manhattan)


@kernel
def workspace(targets: Targets) -> Singles:
    """Room for `assign` to work in: rows of TILE numbers that start on a cache line."""
    count, dimensions = targets.centres.shape
    rows = 4 + dimensions + CHUNK + whole_scans(count)
    return aligned_empty(rows * TILE, np.float32).reshape(rows, TILE)


@kernel(inline="always")
def parts_of(room: Singles, dimensions: int) -> tuple[Singles, Singles, Singles, NDArray[np.int32]]:
    """A workspace's tile, scores, ranking and winners."""
    return room[4:], room[4 + dimensions + CHUNK :], room[1:4], room[0].view(np.int32)


@kernel(inline="always")
def score_error(dimensions: int) -> float:
    """A score's error is within (d + 3) roundings of 2|x||c| + |c|^2. This is that share, for two scores."""
    return 2 * (dimensions + 4) * _ROUNDING


@entry
def assign(points: Floats, targets: Targets, room: Singles, index: Integers, gaps: Floats) -> None:
    """Write each point's nearest centre to `index` and its `gap` to `gaps`. A point with a NaN gets a gap of NaN.

    The caller checks that the points are as wide as the centres, and that the outputs are long enough.
    """
    centres, panels, in_bytes, origin, zoom, manhattan = targets
    dimensions = centres.shape[1]
    tile, scores, ranking, winners = parts_of(room, dimensions)
    # For a few rows: each one's scores lie side by side, where a tile has each centre's.
    narrow, flat_scores, padded = tile.reshape(-1), scores.reshape(-1), len(scores)
    # A contender lies about as near to x as the winner does, so |c| <= |x| + distance, which gives the margin below.
    error = score_error(dimensions)

    for first in range(0, len(points), TILE):
        count = min(TILE, len(points) - first)
        if HAS_BYTE_PRODUCTS and len(in_bytes[0]):  # Numba compiles nothing under a constant that is false.
            part = points[first : first + count]
            if assign_tile(part, centres, in_bytes, origin, zoom, narrow, flat_scores, index[first:], gaps[first:]):
                continue
        is_few = 8 * count <= TILE
        lane_step, centre_step = (padded, 1) if is_few else (1, TILE)
        if is_few:
            for lane in range(count):
                best, size, own_scores = np.float32(math.inf), np.float32(0), flat_scores[lane * padded :]
                for feature in range(dimensions):
                    narrow[feature] = (points[first + lane, feature] - origin[feature]) * zoom
                    size += abs(narrow[feature]) if manhattan else narrow[feature] ** 2
                score_row(narrow, panels, manhattan, own_scores)
                for centre in range(len(centres)):
                    best = min(best, own_scores[centre])
                # With no winner named, the row is treated as a close call.
                ranking[BEST, lane], ranking[RUNNER_UP, lane], ranking[SIZE, lane] = best, best, size
        else:
            fill_tile(tile, points, first, origin, zoom)
            score_tile(tile, panels, manhattan, scores, ranking, winners)
        for lane in range(count):
            row = first + lane
            best, size = ranking[BEST, lane], ranking[SIZE, lane]
            margin = error * (size + best if manhattan else 8 * size + 3 * best) + UNDERFLOW
            is_sound = size < OVERFLOW
            winner, least = 0, math.nan
            if is_sound and ranking[RUNNER_UP, lane] > best + margin:
                winner = winners[lane]
                least = gap(points, row, centres, winner, manhattan)
            else:
                for centre in range(len(centres)):
                    if not is_sound or flat_scores[lane * lane_step + centre * centre_step] <= best + margin:
                        measured = gap(points, row, centres, centre, manhattan)
                        if not measured >= least:
                            winner, least = centre, measured
            index[row] = winner
            gaps[row] = least
