"""Follows each cluster's centre, with no window to tune.

It keeps each cluster's decayed sums at a ladder of half-lives, which give a mean and a linear trend at each rung, and
believes the rung that has lately predicted the rows best. It always moves: only publishing is subject to a test.
"""

from dataclasses import replace

import numpy as np

from stream_cluster.clustering.algorithms.kmeans.lloyd import add_up
from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.distances.simd import squared_gap
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.predictors.centroids import Centroids
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.jit import kernel
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.constants import FACTOR, FEWEST_MEMBERS, HALF_LIVES, LEAST_GAIN, RECENT_ROWS
from stream_cluster.training.statistics import EVIDENCE

MASS, AGE, AGE_SQUARED = range(3)  # Of `_moments`. Ages are in rows.
PLAIN, AGED = range(2)  # Of `_sums`.
LEVEL, TREND = range(2)  # Of `_losses`.
LEAD = 2  # With MASS and AGE, of `_lines`.


class Tracker:
    def __init__(self, recent: Assignment, earlier: "Tracker | None" = None) -> None:
        """Start at a model's centres. How quickly the stream moves carries over from an `earlier` tracker."""
        self._model = model = recent.model
        count = len(model.ids)
        # A rung is of no use if it holds only a few rows for each cluster.
        self._half_lives = np.array([rows for rows in HALF_LIVES if rows >= FACTOR * count], float)
        means = model.centres
        if not isinstance(model.predictor, Centroids) or model.options.metric != "euclidean":
            means = _cluster_means(recent)[0]
        self._offsets = model.centres - means  # A median, a direction or a shape moves as its members' mean does.
        known_from = min(model.rows, earlier.half_life) if earlier else model.rows
        mass = np.maximum(np.outer(np.minimum(self._half_lives, known_from), model.shares), 1)
        self._moments = np.stack([mass, 0 * mass, 0 * mass])
        self._sums = np.zeros((2, *mass.shape, means.shape[1]))
        self._sums[PLAIN] = mass[..., None] * means
        self._ages = np.zeros(count)  # How long ago each cluster's sums were last brought up to date.
        self._activity = np.ones(count)  # Each cluster's recent rows, over those that its share would give it.
        self._losses = np.zeros((2, len(self._half_lives)))
        if earlier is not None and earlier._losses.shape == self._losses.shape:
            self._losses = earlier._losses

    @property
    def half_life(self) -> float:
        """The longest memory that does as well as any, without a trend."""
        return float(self._half_lives[self._losses[LEVEL] <= (1 + LEAST_GAIN) * self._losses[LEVEL].min()][-1])

    def model(self, ahead: float) -> Model:
        """The model with the centres that are expected so many rows ahead."""
        kind, rung = map(int, np.unravel_index(self._losses.argmin(), self._losses.shape))
        centres, busy = self._model.centres.copy(), np.flatnonzero(self._is_as_busy())
        _forecast(self._sums, self._lines(ahead)[kind, rung], rung, busy, self._offsets, centres)
        return replace(self._model, predictor=self._model.predictor.moved(centres))

    def published(self, model: Model) -> None:
        """One of this tracker's models, or another with the same centres, has become the current one."""
        self._model = model

    def observe(self, block: Assignment) -> None:
        """Score each rung on a block, as assigned by `model`, and then learn from it."""
        rows = len(block)
        means, counts = _cluster_means(block)
        seen = np.flatnonzero(counts)
        self._ages += rows
        misses = np.zeros_like(self._losses)
        _add_misses(self._sums, self._lines(-rows / 2), seen, means, counts, misses)
        within = _spread(block.points, block.pulling, block.cluster, means)
        self._losses = self._losses * 0.5 ** (2 * rows / RECENT_ROWS) + misses + within
        self._learn(seen, means, counts, rows)

        expected = rows * self._model.shares
        keep = np.exp(-expected / (FACTOR * EVIDENCE))
        self._activity = keep * self._activity + (1 - keep) * counts / np.maximum(expected, 1e-300)

    def _is_as_busy(self) -> Flags:
        """A cluster that moves keeps its events. One that loses or gains many is left for a refit to explain."""
        is_as_busy: Flags = np.abs(np.log(self._activity.clip(min=1e-9))) < np.log(FACTOR) / 2
        is_known: Flags = self._moments[MASS, -1] >= FEWEST_MEMBERS
        return np.logical_and(is_as_busy & is_known, self._model.shares > 0)

    def _lines(self, ahead: float) -> Floats:
        """What `_expected` needs of each cluster beside its sums: (LEVEL and TREND, rungs, clusters, 3)."""
        mass, age, age_squared = self._moments
        mean_age = age / mass
        # The ridge is a prior that a centre moves by about its cluster's deviation in a half-life.
        ridge = np.square(self._half_lives[:, None])
        lines = np.zeros((2, *mass.shape, 3))
        lines[..., MASS], lines[..., AGE] = mass, age
        lines[TREND, ..., LEAD] = (mean_age + self._ages + ahead) / (age_squared - age * mean_age + ridge)
        return lines

    def _learn(self, seen: Integers, means: Floats, counts: Floats, rows: int) -> None:
        passed, (mass, age, age_squared), new = self._ages[seen], self._moments[:, :, seen], counts[seen]
        keep, middle = 0.5 ** (self._ages / self._half_lives[:, None]), rows / 2
        _add_block(self._sums, seen, keep, self._ages, means, counts, middle)
        keep = keep[:, seen]
        self._moments[:, :, seen] = (
            keep * mass + new,
            keep * (age + passed * mass) + new * middle,
            keep * (age_squared + 2 * passed * age + passed * passed * mass) + new * middle * middle,
        )
        self._ages[seen] = 0


def _cluster_means(rows: Assignment) -> tuple[Floats, Floats]:
    """Each cluster's mean and count, without far rows. One that has no rows gets its centre."""
    weights = np.zeros(len(rows))
    weights[rows.pulling] = 1
    return add_up(rows.points, weights, rows.model.centres, np.maximum(rows.cluster, 0))


@inlined
def _expected(plain: float, aged: float, mass: float, age: float, lead: float) -> float:
    """The level, and as much of the least-squares slope as `lead` asks for."""
    level = plain / mass
    return level - (aged - age * level) * lead


@entry
def _forecast(sums: Floats, lines: Floats, rung: int, clusters: Integers, offsets: Floats, centres: Floats) -> None:
    """Overwrite the `centres` of these clusters. `lines` are those of one kind and rung."""
    for cluster in clusters:
        plain, aged, line = sums[PLAIN, rung, cluster], sums[AGED, rung, cluster], lines[cluster]
        centre, offset, mass, age, lead = centres[cluster], offsets[cluster], line[MASS], line[AGE], line[LEAD]
        for feature in range(len(centre)):
            centre[feature] = _expected(plain[feature], aged[feature], mass, age, lead) + offset[feature]


@kernel(_nrt=False, fastmath={"reassoc"})
def _add_misses(sums: Floats, lines: Floats, seen: Integers, means: Floats, counts: Floats, misses: Floats) -> None:
    """Add to `misses`, (LEVEL and TREND, rungs), the squared error of each forecast of the `seen` clusters' rows."""
    for rung in range(misses.shape[1]):
        for cluster in seen:
            plain, aged, mean = sums[PLAIN, rung, cluster], sums[AGED, rung, cluster], means[cluster]
            for kind in range(len(misses)):
                line, miss = lines[kind, rung, cluster], 0.0
                for feature in range(len(mean)):
                    expected = _expected(plain[feature], aged[feature], line[MASS], line[AGE], line[LEAD])
                    miss += (expected - mean[feature]) ** 2
                misses[kind, rung] += counts[cluster] * miss


@entry
def _add_block(
    sums: Floats, seen: Integers, keep: Floats, passed: Floats, means: Floats, counts: Floats, middle: float
) -> None:
    """Age the `seen` clusters' sums by the rows that have `passed`, and add those of a block that is `middle` old."""
    for rung in range(len(keep)):
        for cluster in seen:
            plain, aged, mean = sums[PLAIN, rung, cluster], sums[AGED, rung, cluster], means[cluster]
            kept, older, count = keep[rung, cluster], passed[cluster], counts[cluster]
            for feature in range(len(mean)):
                aged[feature] = kept * (aged[feature] + older * plain[feature]) + count * mean[feature] * middle
                plain[feature] = kept * plain[feature] + count * mean[feature]


@entry
def _spread(points: Floats, chosen: Integers, cluster: Integers, means: Floats) -> float:
    total = 0.0
    for point in chosen:
        total += squared_gap(points, point, means, cluster[point])
    return total
