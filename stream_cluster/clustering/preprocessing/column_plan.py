"""How each feature is to be scaled and weighed, from `model.scale` and `model.columns`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats
from stream_cluster.config import ModelConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.featurizer import Featurizer

_LEAST_VARIANCE = 0.1  # About that of a 95 to 5 split. Else the odd event in a steady field would outweigh all.


@dataclass(frozen=True, slots=True)
class ColumnPlan:
    """An entry for each feature. Those that stand for categories are weighed by field, and not scaled one by one."""

    is_scaled: Flags
    is_auto: Flags
    logged: tuple[int, ...]
    weights: Floats

    @classmethod
    def of(cls, options: ModelConfig, featurizer: Featurizer) -> Self:
        inputs = featurizer.inputs
        scales = np.where(np.arange(featurizer.dimensions) < inputs.numeric, options.scale, "none").astype(object)
        weights = np.ones(featurizer.dimensions)
        if options.columns:
            numeric = featurizer.names[: inputs.numeric]
            try:
                columns = options.columns_among(numeric, inputs.categorical)
            except ValueError as error:
                raise UsageError(f"model.columns: {error}") from None
            for position, name in enumerate(numeric):
                if column := columns.get(name):
                    scales[position], weights[position] = column.scale or options.scale, column.weight
            weighed = {name: columns[name].weight if name in columns else 1.0 for name in inputs.categorical}
            if featurizer.buckets and len(set(weighed.values())) > 1:
                raise UsageError("model.columns: hashed fields share their buckets, so they need the same weight")
            for name, weight in weighed.items():
                weights[featurizer.groups.get(name, slice(inputs.numeric, None))] = weight
        if options.scale == "none" and inputs.embedder:  # The size of one coordinate of a unit vector.
            weights[inputs.numeric :] /= np.sqrt(inputs.numeric)
        if options.scale != "none":
            for group, categories in zip(featurizer.groups.values(), featurizer.categories, strict=True):
                weights[group] /= _deviation(np.array([category.share for category in categories]))
        return cls(scales != "none", scales == "auto", tuple(np.flatnonzero(scales == "log").tolist()), weights)


def _deviation(shares: Floats) -> float:
    """Of a field's features together, given its common values' shares. Divided by it, they weigh as one z-score."""
    variance = 1 - np.square(shares).sum() - (1 - shares.sum()) ** 2
    return float(np.sqrt(max(variance, _LEAST_VARIANCE)))
