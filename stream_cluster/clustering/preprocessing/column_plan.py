"""How each feature is to be scaled and weighed, from `model.scale` and `model.columns`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats
from stream_cluster.config import ModelConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.featurizer import Featurizer


@dataclass(frozen=True, slots=True)
class ColumnPlan:
    """An entry for each feature. Those that stand for categories are weighed, but not scaled."""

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
            if weighed := {columns[name].weight if name in columns else 1.0 for name in inputs.categorical}:
                if len(weighed) > 1:
                    raise UsageError("model.columns: hashed fields share their buckets, so they need the same weight")
                weights[inputs.numeric :] = weighed.pop()
        return cls(scales != "none", scales == "auto", tuple(np.flatnonzero(scales == "log").tolist()), weights)
