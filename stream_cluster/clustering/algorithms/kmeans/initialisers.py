"""First centres, for the values of `model.init` other than k-means++. Each picks among weighted points."""

import math

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.samples import draw

MOST_CANDIDATES = 2048  # `density` compares every pair, so it looks at no more points than this, or than k.
CELLS_FOR_A_CENTRE = 4


def pick_centres(points: Floats, weights: Floats, k: int, method: str, rng: np.random.Generator) -> Floats:
    """At most `k` centres, by the method `random`, `density` or `grid`."""
    if len(points) <= k:
        return points.copy()
    return {"random": _random, "density": _density_peaks, "grid": _fullest_cells}[method](points, weights, k, rng)


def _random(points: Floats, weights: Floats, k: int, rng: np.random.Generator) -> Floats:
    return points[draw(weights, k, rng)]


def _density_peaks(points: Floats, weights: Floats, k: int, rng: np.random.Generator) -> Floats:
    """The points that are both dense and far from any denser point (Rodriguez and Laio's density peaks)."""
    candidates = draw(weights, max(k, MOST_CANDIDATES), rng)
    points, weights = points[candidates], weights[candidates]
    centred = points - points.mean(axis=0)
    norms = np.einsum("ij,ij->i", centred, centred)
    squares = np.maximum(norms[:, None] + norms - 2 * (centred @ centred.T), 0)

    # The bandwidth takes in about half of the points that a cluster would have.
    rank = max(1, len(points) // (2 * k))
    bandwidth = np.median(np.partition(squares, rank, axis=1)[:, rank]) or squares.mean() or 1.0
    density = np.exp(-squares / bandwidth) @ weights

    order = np.argsort(-density, kind="stable")
    denser = np.tri(len(points), k=-1, dtype=bool)
    gap = np.min(squares[np.ix_(order, order)], axis=1, where=denser, initial=np.inf)
    return points[order[np.argsort(-density[order] * gap, kind="stable")[:k]]]


def _fullest_cells(points: Floats, weights: Floats, k: int, rng: np.random.Generator) -> Floats:
    """The means of grid cells that are full and far from the cells already taken."""
    cell = _cells(points, CELLS_FOR_A_CENTRE * k, rng)
    mass = np.bincount(cell, weights)
    means = np.zeros((len(mass), points.shape[1]))
    np.add.at(means, cell, points * (weights / mass[cell])[:, None])

    taken = [int(mass.argmax())]
    gap = np.full(len(mass), np.inf)
    while len(taken) < min(k, len(mass)):
        gap = np.minimum(gap, np.square(means - means[taken[-1]]).sum(axis=1))
        taken.append(int((mass * gap).argmax()))
    return means[taken]


def _cells(points: Floats, wanted: int, rng: np.random.Generator) -> Integers:
    """Number each point's cell in a grid whose longest side is halved until `wanted` cells are occupied.

    Only occupied cells are ever held, so the number of features does not matter.
    """
    offsets = points - points.min(axis=0)
    # A grid that starts at a random corner gives each of `n_init` starts different cells.
    sides = 1.25 * offsets.max(axis=0)
    offsets += 0.2 * sides * rng.random(len(sides))
    cell = np.zeros(len(points), np.int64)
    finest = sides.max() * math.sqrt(np.finfo(float).eps)
    while cell.max() + 1 < min(wanted, len(points)) and sides.max() > finest:
        axis = sides.argmax()
        sides[axis] /= 2
        upper_half = (offsets[:, axis] // sides[axis]).astype(np.int64) % 2
        cell = np.unique(2 * cell + upper_half, return_inverse=True)[1]
    return cell
