"""All that happens to a row before distances are measured: rows become features, and features become points."""

from dataclasses import dataclass, replace
from typing import Self

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.preprocessing.scaler import Scaler
from stream_cluster.clustering.rows import as_table
from stream_cluster.features.featurizer import Featurizer
from stream_cluster.features.spec import FeatureSpec


@dataclass(frozen=True, eq=False)
class Preprocessor:
    featurizer: Featurizer
    scaler: Scaler

    def transform(self, rows: Floats) -> Floats:
        return self.scaler.transform(self.featurizer.transform(as_table(rows)))

    def carry(self, points: Floats, source: "Preprocessor") -> Floats:
        """The points of another model's space, in this one."""
        if source is self:
            return points
        return self.scaler.transform(self.featurizer.translate(source.scaler.inverse(points), source.featurizer))

    def reading(self, inputs: FeatureSpec) -> Self:
        """The same, for inputs that differ only in how they are read."""
        return replace(self, featurizer=replace(self.featurizer, inputs=inputs))
