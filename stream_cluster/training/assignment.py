"""Where a model puts scaled points, and the one loss by which two models are compared."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.predictors.mixture import Mixture
from stream_cluster.training.constants import FAR, ID_PRICE, LEAST_GAIN, RECENT_ROWS
from stream_cluster.training.statistics import autocorrelation

NOBODY = -1


def commonest(clusters: Integers) -> int:
    """The position that comes most often, which may be NOBODY, as it is if there are none."""
    return int(np.bincount(clusters + 1, minlength=1).argmax()) - 1


@dataclass(frozen=True)
class Assignment:
    """`cluster` holds positions in the model, not ids."""

    model: Model
    points: Floats
    cluster: Integers
    distance: Floats

    @classmethod
    def of(cls, model: Model, points: Floats) -> Self:
        return cls(model, points, *model.predictor.assign(points))

    @classmethod
    def of_rows(cls, model: Model, rows: Floats) -> Self:
        return cls.of(model, model.preprocessor.transform(rows))

    def __len__(self) -> int:
        return len(self.cluster)

    def at(self, chosen: Flags | Integers | slice) -> Self:
        return type(self)(self.model, self.points[chosen], self.cluster[chosen], self.distance[chosen])

    @cached_property
    def outlier(self) -> Flags:
        return np.asarray((self.distance > self.model.radii[self.cluster]) | (self.cluster == NOBODY))

    @cached_property
    def is_far(self) -> Flags:
        return self.squared(self.distance) > self._cap

    @cached_property
    def pulling(self) -> Integers:
        """The points that pull a centre: neither far nor noise."""
        return np.flatnonzero(~self.is_far & (self.cluster != NOBODY))

    @cached_property
    def member_of(self) -> Integers:
        """Each point's cluster, or NOBODY for noise and outliers."""
        return np.where(self.outlier, NOBODY, self.cluster)

    def members(self, position: int) -> Floats:
        """The newest points of a cluster."""
        return self.points[np.flatnonzero(self.member_of == position)[-RECENT_ROWS:]]

    def sizes(self, weights: Floats | None = None) -> Floats:
        """The number, or the weight, of each cluster's members."""
        return np.bincount(self.member_of + 1, weights, len(self.model.ids) + 1)[1:].astype(np.float64)

    @cached_property
    def autocorrelation(self) -> float:
        """Of which cluster comes next, or of where in its cluster a point lies."""
        near = np.flatnonzero(~self.is_far)[-2 * RECENT_ROWS :]
        # One change in the stream looks like rows that repeat each other, but only in the half that holds it.
        halves = [(self.points[half], self.model.centres[self.cluster[half]]) for half in np.array_split(near, 2)]
        return min(autocorrelation(centres, points - centres) for points, centres in halves)

    def squared(self, distance: Floats) -> Floats:
        """Distances as squares of lengths. A cosine distance is one already."""
        return distance if self.model.options.metric == "cosine" else np.square(distance.clip(max=1e100))

    @cached_property
    def _cap(self) -> Floats:
        # A cluster of one repeated row has no size to measure by.
        radii = self.model.radii
        return FAR**2 * self.squared(np.where(radii > 0, radii, radii.max()))[self.cluster]

    def gains(self, challenger: Self, is_moved: Flags | Floats | bool = False) -> Floats:
        """What a challenger saves on each point, less its price."""
        return self.savings(challenger) - LEAST_GAIN - ID_PRICE * is_moved

    def savings(self, challenger: Self) -> Floats:
        """What a challenger in the same space saves on each point, as a share of the mean loss."""
        cap, predictor, other = self._cap, self.model.predictor, challenger.model.predictor
        loss = np.minimum(self.squared(self.distance), cap)
        unit = max(loss.mean(), 1e-100 * cap.max(), 1e-300)  # Rows that lie on their centres have no loss.
        saved: Floats = (loss - np.minimum(self.squared(challenger.distance), cap)) / unit
        if isinstance(predictor, Mixture) and isinstance(other, Mixture):
            # A Gaussian's log density changes by d / 2 times the share by which its squared error does.
            before, after = (
                np.logaddexp.reduce(each.gaussians.log_densities(self.points, each.centres), axis=0).clip(min=-1e150)
                for each in (predictor, other)
            )
            saved = np.where(self.is_far & challenger.is_far, 0, (2 * (after - before) / self.points.shape[1]))
            saved = saved.clip(-cap / unit, cap / unit)
        return saved
