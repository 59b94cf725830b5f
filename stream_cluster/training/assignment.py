"""Where a model puts rows, and which of them it counts as its clusters' members."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.model.model import Model

NOBODY = -1
FEWEST_FOR_ECHO = 20
STRETCHES = 8


@dataclass(frozen=True)
class Assignment:
    """`cluster` holds positions in the model, not ids."""

    model: Model
    cluster: Integers
    distance: Floats
    outlier: Flags

    @classmethod
    def of(cls, model: Model, rows: Floats) -> Self:
        labels = model.locate(rows)
        return cls(model, labels.cluster, labels.distance, labels.outlier)

    def at(self, chosen: Flags | slice) -> Self:
        return type(self)(self.model, self.cluster[chosen], self.distance[chosen], self.outlier[chosen])

    def beyond(self, radii: float) -> Flags:
        """The outliers that lie more than so many radii out."""
        if radii == 1 or not self.outlier.any():
            return self.outlier
        return self.outlier & (self.distance > radii * self.model.radii[self.cluster])

    @cached_property
    def member_of(self) -> Integers:
        """Each row's cluster, or NOBODY for noise and outliers."""
        return np.where(self.outlier, NOBODY, self.cluster)

    @cached_property
    def run_length(self) -> float:
        """How many rows in a row tell no more than one would: 1 where each row's cluster is independent of the last."""
        shares = np.bincount(self.cluster + 1) / max(len(self.cluster), 1)
        expected_switches = len(self.cluster) * (1 - shares @ shares)
        return max(1.0, float(expected_switches / (1 + np.count_nonzero(np.diff(self.cluster)))))

    @cached_property
    def echo(self) -> float:
        """As `run_length`, for how far out rows lie in their clusters: above 1 where a source repeats itself."""
        members = np.flatnonzero(~self.outlier & (self.model.radii[self.cluster] > 0))
        depth = self.distance[members] / self.model.radii[self.cluster[members]]
        steps = np.diff(depth)
        if len(depth) < FEWEST_FOR_ECHO or not steps.any():
            return 1.0
        # Clusters that come in runs are no echo, so each is measured about its own mean.
        cluster = self.cluster[members]
        depth -= (np.bincount(cluster, depth) / np.bincount(cluster).clip(min=1))[cluster]
        echo = max(1.0, float(2 * (depth @ depth) / (steps @ steps)))
        if echo < 2:
            return echo
        # Jitter within a run hides its length from neighbours, but not from the sums of long stretches.
        sums = np.bincount(np.arange(len(depth)) * STRETCHES // len(depth), depth)
        return max(echo, float((sums @ sums) / (depth @ depth)))

    def squared(self, distance: Floats) -> Floats:
        """Distances as squares of lengths. A cosine distance is one already."""
        return distance if self.model.options.metric == "cosine" else np.square(distance.clip(max=1e100))

    def member_weights(self, weights: Floats) -> Floats:
        """The weight of each cluster's members."""
        return np.bincount(self.member_of + 1, weights, len(self.model.ids) + 1)[1:].astype(np.float64)
