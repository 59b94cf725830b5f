"""Follows each cluster's centre, with no window to tune.

It keeps each cluster's decayed sums at a ladder of half-lives, which give a mean and a linear trend at each rung, and
believes the rung that has lately predicted the rows best. It always moves: only publishing is subject to a test.
"""

from dataclasses import replace

import numpy as np

from stream_cluster.clustering.algorithms.kmeans.lloyd import add_up
from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.predictors.centroids import Centroids
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.constants import FACTOR, FEWEST_MEMBERS, HALF_LIVES, LEAST_GAIN, RECENT_ROWS
from stream_cluster.training.statistics import EVIDENCE

MASS, AGE, AGE_SQUARED = range(3)  # Of `_moments`. Ages are in rows.
PLAIN, AGED = range(2)  # Of `_sums`.
LEVEL, TREND = range(2)  # Of `_losses`.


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
        centres = self._predicted(slice(rung, rung + 1), slice(None), ahead)[kind, 0] + self._offsets
        centres = np.where(self._is_as_busy()[:, None], centres, self._model.centres)
        return replace(self._model, predictor=self._model.predictor.moved(centres))

    def published(self, model: Model) -> None:
        """One of this tracker's models, or another with the same centres, has become the current one."""
        self._model = model

    def observe(self, block: Assignment) -> None:
        """Score each rung on a block, as assigned by `model`, and then learn from it."""
        rows = len(block)
        means, counts = _cluster_means(block)
        seen = np.flatnonzero(counts)
        means, mass = means[seen], counts[seen]
        self._ages += rows
        misses = np.square(self._predicted(slice(None), seen, -rows / 2) - means).sum(axis=-1) @ mass
        near = block.pulling
        within = np.square(block.points[near] - means[np.searchsorted(seen, block.cluster[near])]).sum()
        self._losses = self._losses * 0.5 ** (2 * rows / RECENT_ROWS) + misses + within
        self._learn(seen, means, mass, rows)

        expected = rows * self._model.shares
        keep = np.exp(-expected / (FACTOR * EVIDENCE))
        self._activity = keep * self._activity + (1 - keep) * counts / np.maximum(expected, 1e-300)

    def _is_as_busy(self) -> Flags:
        """A cluster that moves keeps its events. One that loses or gains many is left for a refit to explain."""
        is_as_busy: Flags = np.abs(np.log(self._activity.clip(min=1e-9))) < np.log(FACTOR) / 2
        is_known: Flags = self._moments[MASS, -1] >= FEWEST_MEMBERS
        return np.logical_and(is_as_busy & is_known, self._model.shares > 0)

    def _predicted(self, rungs: slice, clusters: Integers | slice, ahead: float) -> Floats:
        """(LEVEL and TREND, rungs, clusters, features)."""
        mass, age, age_squared = self._moments[:, rungs][:, :, clusters, None]
        plain, aged = self._sums[:, rungs][:, :, clusters]
        level, mean_age = plain / mass, age / mass
        # The ridge is a prior that a centre moves by about its cluster's deviation in a half-life.
        ridge = np.square(self._half_lives[rungs, None, None])
        slope = (aged - age * level) / (age_squared - age * mean_age + ridge)
        return np.stack([level, level - slope * (mean_age + self._ages[clusters, None] + ahead)])

    def _learn(self, seen: Integers, means: Floats, counts: Floats, rows: int) -> None:
        passed, (mass, age, age_squared) = self._ages[seen], self._moments[:, :, seen]
        keep, middle = 0.5 ** (passed / self._half_lives[:, None]), rows / 2
        self._moments[:, :, seen] = (
            keep * mass + counts,
            keep * (age + passed * mass) + counts * middle,
            keep * (age_squared + 2 * passed * age + passed * passed * mass) + counts * middle * middle,
        )
        plain, aged = self._sums[:, :, seen]
        keep, added = keep[..., None], counts[:, None] * means
        self._sums[:, :, seen] = keep * plain + added, keep * (aged + passed[:, None] * plain) + added * middle
        self._ages[seen] = 0


def _cluster_means(rows: Assignment) -> tuple[Floats, Floats]:
    """Each cluster's mean and count, without far rows. One that has no rows gets its centre."""
    counted = rows.pulling
    return add_up(rows.points[counted], np.ones(len(counted)), rows.model.centres, rows.cluster[counted])
