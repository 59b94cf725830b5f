"""A fitted model: all that is needed to label rows, to explain the clusters and to refit from them."""

from dataclasses import fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.simd import LARGEST
from stream_cluster.clustering.model import storage
from stream_cluster.clustering.model.labels import RowLabels
from stream_cluster.clustering.model.parts import ModelParts
from stream_cluster.clustering.predictors.predictor import Labels
from stream_cluster.clustering.preprocessing.scaler import Scaler
from stream_cluster.clustering.rows import named_columns
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.limits import MAX_MODEL_BYTES

__all__ = ["Labels", "Model"]

_NOTABLE_Z = 0.25  # A centre nearer than this to the overall mean does not set its cluster apart.


class Model(ModelParts):
    """Clusters under their ids. Arrays and `examples` have an entry for each cluster, in the order of `ids`."""

    def __repr__(self) -> str:
        size = f"{len(self.centres)} clusters, {self.features.dimensions} features"
        return f"<Model version {self.version}: {self.options.algorithm}, {size}>"

    def __getstate__(self) -> dict[str, Any]:
        """Leave what is cached out of a copy for another process."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def features(self) -> FeatureSpec:
        """What it reads from an event."""
        return self.preprocessor.featurizer.inputs

    @property
    def scaler(self) -> Scaler:
        return self.preprocessor.scaler

    @property
    def centres(self) -> Floats:
        """After scaling."""
        return self.predictor.centres

    def reading(self, features: FeatureSpec) -> Self:
        """The same model, for features that differ only in what a missing value does."""
        return replace(self, preprocessor=self.preprocessor.reading(features))

    @cached_property
    def ids(self) -> Integers:
        return np.array(self.identity.ids, np.int64)

    @cached_property
    def centroids(self) -> Floats:
        """The centres in the input's units."""
        return self.scaler.inverse(self.centres)

    def predict(self, rows: ArrayLike) -> Labels:
        """Label (n, features) rows. Raises `UsageError` on a wrong shape or a value that is not finite.

        A data frame's columns are found by name, if the model's features have names.
        """
        if type(rows) is not np.ndarray and self.features.names and not self.features.hash_buckets:
            rows = named_columns(rows, self.features.names)
        return self._by_id(rows)

    def locate(self, rows: ArrayLike) -> Labels:
        """As `predict` on an array, with each cluster's position in place of its id."""
        return self._by_position(rows)

    @cached_property
    def _by_id(self) -> RowLabels:
        return RowLabels(self, self.ids)

    @cached_property
    def _by_position(self) -> RowLabels:
        return RowLabels(self, np.arange(len(self.centres)))

    @cached_property
    def deviations(self) -> Floats:
        """(clusters, features): how many standard deviations each centre lies from the mean of all rows."""
        rounding = 1e-15 * np.abs(self.overall_mean + self.scaler.centre / self.scaler.spread)
        varies = self.overall_deviation > np.maximum(rounding, 1 / LARGEST)
        return (self.centres - self.overall_mean) / np.where(varies, self.overall_deviation, np.inf)

    def distinctive(self, count: int = 5) -> tuple[Integers, Floats]:
        """For each cluster, the features that set it apart most, and their `deviations`."""
        features = np.argsort(-np.abs(self.deviations), axis=1, kind="stable")[:, :count]
        return features, np.take_along_axis(self.deviations, features, axis=1)

    def summary(self) -> dict[str, Any]:
        """The model for people and scripts to read, ready for JSON."""
        plain = ("pinned", "reason", "created", "seed", "rows", "sse", "silhouette", "seconds", "iterations")
        return {
            "version": self.version,
            "algorithm": self.options.algorithm,
            "metric": self.options.metric,
            "scale": self.options.scale,
            **{name: getattr(self, name) for name in plain},
            "converged": self.converged,
            "estimated": dict(self.estimated),
            "warnings": list(self.warnings),
            "features": self.preprocessor.featurizer.names,
            "clusters": self._cluster_summaries(),
            "changes": [change.summary() for change in self.identity.changes],
        }

    def _cluster_summaries(self) -> list[dict[str, Any]]:
        columns, names = self.preprocessor.featurizer.names, dict(self.identity.names)
        features, scores = (array.tolist() for array in self.distinctive())
        means = self.scaler.inverse(self.overall_mean).tolist()
        return [
            {
                "id": cluster,
                "centroid": centroid,
                "share": float(self.shares[position]),
                "name": names.get(cluster),
                "examples": list(self.examples[position]),
                "radius": float(self.radii[position]),
                "distinctive": [
                    {"feature": columns[feature], "z": z, "value": centroid[feature], "overall": means[feature]}
                    for feature, z in zip(features[position], scores[position], strict=True)
                    if abs(z) >= _NOTABLE_Z
                ],
            }
            for position, (cluster, centroid) in enumerate(zip(self.identity.ids, self.centroids.tolist(), strict=True))
        ]

    def to_bytes(self) -> bytes:
        """The model as it is stored, in a file and in Kafka alike. Raises `UsageError` past the size limit."""
        return storage.encode(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read a stored model. Raises `UsageError` on anything else."""
        return storage.decode(data, cls)

    def save(self, path: str | PathLike[str]) -> None:
        try:
            Path(path).write_bytes(self.to_bytes())
        except OSError as error:
            raise UsageError(f"can't write the model to {path}: {error.strerror}") from None

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                return cls.from_bytes(file.read(MAX_MODEL_BYTES + 1))
        except OSError as error:
            raise UsageError(f"can't read the model {path}: {error.strerror}") from None
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None
