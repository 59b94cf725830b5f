"""Clusters of any shape: a point belongs to the owner of the nearest prototype."""

import math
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
    eps: float = math.inf  # A point farther than this from every prototype is noise.

    def assign(self, points: Floats) -> tuple[Integers, Floats]:
        target, distance = nearest(points, self.targets, self.metric)
        return np.where(distance > self.eps, NOISE, self.owners[target]), distance

    def label_writer(self, scaler: Scaler, ids: Integers, radii: Floats) -> LabelWriter:
        return nearest_target_writer(self.targets, self.metric, scaler, ids[self.owners], radii[self.owners], self.eps)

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
        return replace(self, centres=self.centres[positions], targets=self.targets[is_kept], owners=owners[is_kept])

    def joined(self, other: Self) -> Self:
        return replace(
            self,
            centres=np.concatenate([self.centres, other.centres]),
            targets=np.concatenate([self.targets, other.targets]),
            owners=np.concatenate([self.owners, other.owners + len(self.centres)]),
        )

    def check(self) -> None:
        if self.owners.ndim != 1 or self.targets.shape != (len(self.owners), self.centres.shape[1]):
            raise ValueError("the prototypes do not match their owners or the centres in shape")
        if not np.array_equal(np.unique(self.owners), np.arange(len(self.centres))):
            raise ValueError("a prototype has no cluster, or a cluster no prototype")
        if not self.eps >= 0:
            raise ValueError("eps is negative")
