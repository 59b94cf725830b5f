"""A fitted model: all that is needed to label rows, to explain the clusters and to refit from them."""

from collections.abc import Collection
from dataclasses import fields, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.model import storage
from stream_cluster.clustering.model.explainer import Explainer
from stream_cluster.clustering.model.group_labels import GroupLabels
from stream_cluster.clustering.model.labels import RowLabels
from stream_cluster.clustering.model.members import Member
from stream_cluster.clustering.model.parts import ModelParts
from stream_cluster.clustering.model.summary import summary_of
from stream_cluster.clustering.predictors.predictor import Labels
from stream_cluster.clustering.predictors.reasons import Reasons
from stream_cluster.clustering.preprocessing.scaler import Scaler
from stream_cluster.clustering.rows import as_rows
from stream_cluster.clustering.scores.radius import scores_by_radius
from stream_cluster.config.output import checked_fields
from stream_cluster.errors import UsageError
from stream_cluster.features.rejection import Rejected
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.features.tables import read_table
from stream_cluster.features.values import Markers, to_category
from stream_cluster.limits import MAX_STORED_BYTES

__all__ = ["Labels", "Model"]
_NEARLY_ALL = 0.95


class Model(ModelParts):
    """Clusters under their ids. Arrays and `examples` have an entry for each cluster, in the order of `ids`.

    With groups, those are the clusters of the shared model, and `group` gives the model of a group.
    """

    def __repr__(self) -> str:
        size = f"{len(self.centres)} clusters, {self.centres.shape[1]} features"
        return f"<Model version {self.version}: {self.options.algorithm}, {size}>"

    def __getstate__(self) -> dict[str, Any]:
        """Leave what is cached out of a copy for another process."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def features(self) -> FeatureSpec:
        """What it reads from an event."""
        inputs = self.preprocessor.featurizer.inputs
        return replace(inputs, group=self.groups.field) if self.groups else inputs

    @property
    def scaler(self) -> Scaler:
        return self.preprocessor.scaler

    @property
    def centres(self) -> Floats:
        """After scaling."""
        return self.predictor.centres

    def reading(self, features: FeatureSpec) -> Self:
        """The same model, for features that differ only in how they are read."""
        # Equal embedders may lie in other places. Otherwise all readers share what the model has laid out.
        if features == self.features and not features.embedder:
            return self
        return replace(self, preprocessor=self.preprocessor.reading(features.ungrouped))

    @property
    def shared(self) -> Self:
        """Without the groups."""
        return self._shared if self.groups else self

    @cached_property
    def _shared(self) -> Self:
        return replace(self, groups=None)

    def group(self, value: str | int | np.generic) -> "Model":
        """The model of one value of `input.group`, as part of this version. Raises `UsageError` if it has none."""
        if self.groups is None:
            raise UsageError(f"model {self.version} has no groups: input.group was not set")
        try:
            text = to_category(value.item() if isinstance(value, np.generic) else value, "the group", Markers())
        except Rejected as rejected:
            raise UsageError(rejected.rejection.message) from None
        own = self.model_of(self.groups.find(text or ""))
        return replace(own, version=self.version, pinned=self.pinned).reading(self.features)

    def model_of(self, member: Member) -> "Model":
        """A group's model as it is stored, with versions of its own."""
        if "model" not in member.cache:
            own = Model.from_bytes(member.data)
            if own.identity.ids != member.ids or own.features.dimensions != self.features.ungrouped.dimensions:
                raise UsageError(f"the model is corrupt: that of the group {member.value!r} does not belong to it")
            member.cache["model"] = own
        model: Model = member.cache["model"]
        return model

    def with_identity(self, **changes: Any) -> Self:
        return replace(self, identity=replace(self.identity, **changes))

    def as_member(self, code: int, value: str, seen: float) -> Member:
        return Member(code, value, seen, self.identity.ids, self.identity.names, self.to_bytes())

    def after(self, earlier: "Model | None") -> Self:
        """The whole model, if this holds only the groups that changed since the version before."""
        return replace(self, groups=self.groups.after(earlier.groups if earlier else None)) if self.groups else self

    def without_examples(self) -> Self:
        model = super().without_examples()
        if self.groups is None:
            return model
        members = self.groups.members.values()
        bare = (self.model_of(each).without_examples().as_member(each.code, each.value, each.seen) for each in members)
        return replace(model, groups=self.groups.having(bare))

    @cached_property
    def ids(self) -> Integers:
        return np.array(self.identity.ids, np.int64)

    @cached_property
    def centroids(self) -> Floats:
        """The centres in the input's units."""
        return self.scaler.inverse(self.centres)

    @property
    def dominant_share(self) -> float | None:
        """The share of a cluster that holds nearly every row, in a model that was meant to tell rows apart."""
        share = float(self.shares.max())
        return share if share >= _NEARLY_ALL and self.options.k != 1 else None

    def predict(self, rows: Any, fields: Collection[str] = ()) -> Labels:
        """Label an array of rows, a data frame, or events in the topic's shape. Raises `UsageError` on a bad one.

        A data frame's columns are found by name, if the model's features have names. A model that embeds text also
        takes a list of texts. `fields` asks for more of each label: `name`, `score` or `why`.
        """
        if type(rows) is not np.ndarray or self.features.missing_values or self.features.embedder:
            rows = read_table(rows, self.features)
        return self.label(rows, fields)

    def label(self, rows: ArrayLike, fields: Collection[str] = ()) -> Labels:
        """As `predict`, for rows that are already read, so that no number in them means "missing"."""
        labels = self._by_id(rows)
        if fields:
            self._add_fields(as_rows(rows), labels, checked_fields(fields))
        return labels

    def _add_fields(self, rows: Floats, labels: Labels, wanted: Collection[str]) -> None:
        if "name" in wanted:
            labels.names = self._names
        if "score" in wanted:
            labels.score = self._scores(rows)
        if "why" in wanted:
            labels.reasons = self.explain(rows, labels.cluster, labels.outlier)

    def _scores(self, rows: Floats) -> Floats:
        if isinstance(groups := self._by_id, GroupLabels):
            scores, left = groups.scores(rows)
            for member, at in groups.split(rows, left):
                scores[at] = (self.model_of(member) if member else self._shared)._scores(rows[at, :-1])
            return scores
        if self.baseline:
            return self.baseline.scores(rows)
        return scores_by_radius(self.locate(rows), self.radii, self.shares, self.options)

    def explain(self, rows: Floats, cluster: Integers, outlier: Flags) -> Reasons:
        """Why rows that are already read have these labels."""
        if not isinstance(groups := self._by_id, GroupLabels):
            return self._explainer(rows, cluster, outlier)
        parts = [
            (at, (self.model_of(member) if member else self._shared).explain(rows[at, :-1], cluster[at], outlier[at]))
            for member, at in groups.split(rows, np.arange(len(rows)))
        ]
        return Reasons.gathered(len(rows), parts)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self)

    @cached_property
    def _names(self) -> dict[int, str]:
        members = self.groups.members.values() if self.groups else ()
        return dict(self.identity.names) | {cluster: name for member in members for cluster, name in member.names}

    def locate(self, rows: ArrayLike) -> Labels:
        """As `predict` on an array, with each cluster's position in place of its id."""
        return self._by_position(rows)

    @cached_property
    def _by_id(self) -> RowLabels | GroupLabels:
        return (
            GroupLabels(self._shared, self.groups, self._shared.model_of) if self.groups else RowLabels(self, self.ids)
        )

    @cached_property
    def _by_position(self) -> RowLabels:
        return RowLabels(self, np.arange(len(self.centres)))

    def summary(self) -> dict[str, Any]:
        """The model for people and scripts to read, ready for JSON."""
        return summary_of(self, self.model_of)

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
    def load(cls, path: str | PathLike[str], *, embedder: str | None = None) -> Self:
        """`embedder` says where the model's embedder is, if that has moved."""
        try:
            with Path(path).open("rb") as file:
                model = cls.from_bytes(file.read(MAX_STORED_BYTES + 1))
            if model.groups and model.groups.is_partial:
                raise UsageError("it holds only the groups that changed; `models export` writes a whole model")
        except OSError as error:
            raise UsageError(f"can't read the model {path}: {error.strerror}") from None
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None
        return model.reading(model.features.with_embedder(embedder)) if embedder else model
