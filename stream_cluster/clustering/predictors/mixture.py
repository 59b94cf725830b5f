"""A point belongs to the likeliest Gaussian."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.gaussians import Gaussians
from stream_cluster.clustering.predictors.predictor import Labels, LabelWriter
from stream_cluster.clustering.preprocessing.scaler import Scaler


@dataclass(frozen=True, eq=False)
class Mixture:
    centres: Floats
    gaussians: Gaussians

    @property
    def targets(self) -> Floats:
        return self.centres

    def assign(self, points: Floats) -> tuple[Integers, Floats]:
        return self.gaussians.assign(points, self.centres)[:2]

    def label_writer(self, scaler: Scaler, ids: Integers, radii: Floats) -> LabelWriter:
        def write(features: Floats, labels: Labels) -> bool:
            assert labels.probability is not None
            component, distance, probability = self.gaussians.assign(scaler.transform(features), self.centres)
            labels.cluster[:] = ids[component]
            labels.distance[:] = distance
            labels.outlier[:] = distance > radii[component]
            labels.probability[:] = probability
            return not np.isnan(distance).any()

        return write

    def landmarks(self, position: int) -> Floats:
        return self.centres[position : position + 1]

    def moved(self, centres: Floats) -> Self:
        return replace(self, centres=centres)

    def subset(self, positions: Integers) -> Self:
        own = self.gaussians
        gaussians = Gaussians(own.dimensions, own.log_weights[positions], own.whiteners[positions])
        return type(self)(self.centres[positions], gaussians)

    def joined(self, other: Self) -> Self:
        """The other's components keep their weights, and these share what is left."""
        own, theirs = self.gaussians, other.gaussians
        left = np.log(max(1 - np.exp(theirs.log_weights).sum(), 1e-9)) - np.logaddexp.reduce(own.log_weights)
        log_weights = np.concatenate([own.log_weights + left, theirs.log_weights])
        gaussians = Gaussians(own.dimensions, log_weights, np.concatenate([own.whiteners, theirs.whiteners]))
        return type(self)(np.concatenate([self.centres, other.centres]), gaussians)

    def check(self) -> None:
        self.gaussians.check(*self.centres.shape)
