"""A point belongs to the nearest centre."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers, Metric
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.clustering.predictors.nearest_target import nearest_target_writer
from stream_cluster.clustering.predictors.predictor import LabelWriter
from stream_cluster.clustering.preprocessing.scaler import Scaler, on_sphere


@dataclass(frozen=True, eq=False)
class Centroids:
    centres: Floats
    metric: Metric

    @property
    def targets(self) -> Floats:
        return self.centres

    def assign(self, points: Floats) -> tuple[Integers, Floats]:
        return nearest(points, self.centres, self.metric)

    def label_writer(self, scaler: Scaler, ids: Integers, radii: Floats) -> LabelWriter:
        return nearest_target_writer(self.centres, self.metric, scaler, ids, radii, np.full(len(ids), np.inf))

    def landmarks(self, position: int) -> Floats:
        return self.centres[position : position + 1]

    def moved(self, centres: Floats) -> Self:
        return replace(self, centres=on_sphere(centres, self.metric))

    def subset(self, positions: Integers) -> Self:
        return replace(self, centres=self.centres[positions])

    def joined(self, other: Self) -> Self:
        return replace(self, centres=np.concatenate([self.centres, other.centres]))

    def check(self) -> None:
        """Centres have no other part to fit."""
