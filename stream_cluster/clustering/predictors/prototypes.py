"""Clusters of any shape: a point belongs to the owner of the nearest prototype."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers, Metric
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.clustering.predictors.nearest_target import nearest_target_writer
from stream_cluster.clustering.predictors.predictor import NOISE, LabelWriter
from stream_cluster.clustering.preprocessing.scaler import Scaler, on_sphere

_LANDMARKS = 8


@dataclass(frozen=True, eq=False)
class Prototypes:
    centres: Floats
    metric: Metric
    targets: Floats  # (p, d): the prototypes.
    owners: Integers  # (p,): each prototype's cluster.
    eps: Floats | None = None  # (k,): a point farther than this from its nearest prototype is noise.

    @property
    def _limits(self) -> Floats:
        return np.full(len(self.owners), np.inf) if self.eps is None else self.eps[self.owners]

    def assign(self, points: Floats) -> tuple[Integers, Floats]:
        target, distance = nearest(points, self.targets, self.metric)
        return np.where(distance > self._limits[target], NOISE, self.owners[target]), distance

    def label_writer(self, scaler: Scaler, ids: Integers, radii: Floats) -> LabelWriter:
        owners = self.owners
        return nearest_target_writer(self.targets, self.metric, scaler, ids[owners], radii[owners], self._limits)

    def landmarks(self, position: int) -> Floats:
        own: Floats = self.targets[self.owners == position]
        return own[:: -(-len(own) // _LANDMARKS)]

    def moved(self, centres: Floats) -> Self:
        centres = on_sphere(centres, self.metric)
        targets = on_sphere(self.targets + (centres - self.centres)[self.owners], self.metric)
        return replace(self, centres=centres, targets=targets)

    def subset(self, positions: Integers) -> Self:
        moved_to = np.full(len(self.centres), NOISE)
        moved_to[positions] = np.arange(len(positions))
        owners = moved_to[self.owners]
        is_kept = owners != NOISE
        return replace(
            self,
            centres=self.centres[positions],
            targets=self.targets[is_kept],
            owners=owners[is_kept],
            eps=None if self.eps is None else self.eps[positions],
        )

    def joined(self, other: Self) -> Self:
        return replace(
            self,
            centres=np.concatenate([self.centres, other.centres]),
            targets=np.concatenate([self.targets, other.targets]),
            owners=np.concatenate([self.owners, other.owners + len(self.centres)]),
            eps=None if self.eps is None or other.eps is None else np.concatenate([self.eps, other.eps]),
        )

    def check(self) -> None:
        if self.owners.ndim != 1 or self.targets.shape != (len(self.owners), self.centres.shape[1]):
            raise ValueError("the prototypes do not match their owners or the centres in shape")
        if not np.array_equal(np.unique(self.owners), np.arange(len(self.centres))):
            raise ValueError("a prototype has no cluster, or a cluster no prototype")
        if self.eps is not None and (self.eps.shape != (len(self.centres),) or self.eps.min() < 0):
            raise ValueError("eps is negative, or does not match the clusters")
