"""What every predictor does, and the labels that it gives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.predictors.reasons import Reasons
from stream_cluster.clustering.preprocessing.scaler import Scaler

NOISE = -1


@dataclass(slots=True)
class Labels:
    """An entry for each row. `distance` is in the model's metric, after scaling. Noise is cluster -1."""

    cluster: Integers
    distance: Floats
    outlier: Flags
    probability: Floats | None = None
    # These are None unless they were asked for.
    score: Floats | None = None
    names: Mapping[int, str] | None = None  # Of the clusters that have one.
    reasons: Reasons | None = None

    @property
    def why(self) -> list[list[dict[str, Any]]] | None:
        """For each row, up to three of `feature`, `value` and `typical`."""
        return self.reasons.plain() if self.reasons else None

    @property
    def name(self) -> list[str | None] | None:
        """The name of each row's cluster."""
        return None if self.names is None else list(map(self.names.get, self.cluster.tolist()))


# Overwrites the labels of unscaled features, and says whether all were finite. Threads may share one.
LabelWriter = Callable[[Floats, Labels], bool]


class Predictor(Protocol):
    """Assigns scaled points to clusters, which it knows only by position."""

    @property
    def centres(self) -> Floats:
        """(k, d), k >= 1."""

    @property
    def targets(self) -> Floats:
        """What distances are measured to."""

    def assign(self, points: Floats) -> tuple[Integers, Floats]:
        """Each point's cluster, or NOISE, and its distance."""

    def label_writer(self, scaler: Scaler, ids: Integers, radii: Floats) -> LabelWriter:
        """The hot path: scales, assigns and flags outliers, with everything laid out beforehand."""

    def landmarks(self, position: int) -> Floats:
        """A few points by which a cluster can be known again."""

    def moved(self, centres: Floats) -> Self:
        """The same shapes about other centres."""

    def subset(self, positions: Integers) -> Self:
        """Only these clusters, in this order."""

    def joined(self, other: Self) -> Self:
        """These clusters, and then the other's."""

    def check(self) -> None:
        """Raise ValueError unless the parts fit together. The kernels rely on this to stay within their arrays."""
