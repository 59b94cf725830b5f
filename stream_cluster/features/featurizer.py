"""From a decoded row to the model's features. The two need not be equally wide."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Featurizer:
    """It is learnt in a fit and stored with the model."""

    inputs: FeatureSpec

    @classmethod
    def fit(cls, inputs: FeatureSpec, rows: Floats, weights: Floats) -> Self:
        return cls(inputs)

    @property
    def names(self) -> list[str]:
        """A name for each feature, for people to read."""
        return self.inputs.column_names

    @property
    def dimensions(self) -> int:
        return self.inputs.dimensions

    def transform(self, rows: Floats) -> Floats:
        """(n, inputs.dimensions) to (n, dimensions). The result may be `rows` itself."""
        return rows

    def translate(self, features: Floats, source: "Featurizer") -> Floats:
        """The features that `source` gave, as this one would have them."""
        order = column_order(source.inputs, self.inputs)
        return features if order == sorted(order) else features[:, order]

    def lacks_features_of(self, fresh: "Featurizer") -> bool:
        """Whether one that was fitted on newer rows tells apart what this one can't."""
        return not set(fresh.names) <= set(self.names)


def column_order(source: FeatureSpec, target: FeatureSpec) -> list[int]:
    """The columns of `source`'s rows, in the order in which `target` has them."""
    if (source.numeric, source.hash_buckets) != (target.numeric, target.hash_buckets):
        raise UsageError(f"there are {source.dimensions} features where the other model has {target.dimensions}")
    if source.names is None or target.names is None or source.names == target.names:
        return list(range(source.dimensions))
    if sorted(source.names) != sorted(target.names):
        raise UsageError(f"the features are {list(source.names)}, but the other model's are {list(target.names)}")
    return [*map(source.names.index, target.names), *range(source.numeric, source.dimensions)]
