"""From rows that end in a group's code to their labels, each by its group's model or else by the shared one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.labels import RowLabels
from stream_cluster.clustering.model.members import Groups, Member
from stream_cluster.clustering.model.parts import ModelParts
from stream_cluster.clustering.predictors.centroids import Centroids
from stream_cluster.clustering.predictors.predictor import Labels
from stream_cluster.clustering.predictors.stack import MOST_NUMBERS, Layer, Stack
from stream_cluster.clustering.preprocessing.scaler import with_logs
from stream_cluster.clustering.rows import as_rows, refuse_non_finite
from stream_cluster.clustering.scores.stack import ScoreStack, packed
from stream_cluster.errors import UsageError
from stream_cluster.features.code_index import CodeIndex, split_by_group

Part = TypeVar("Part")


class GroupLabels:
    """Call it with rows. Small models of centroids share a kernel; any other is called for its own rows."""

    def __init__(self, model: ModelParts, groups: Groups, load: Callable[[Member], ModelParts]) -> None:
        self._shared, self._load, self._members = model, load, list(groups.members.values())
        self._inputs = model.preprocessor.featurizer.inputs
        self._index = CodeIndex(len(self._members))
        self._index.add(groups.members)
        found = [*self._of_each("layer", _layer_of)]
        is_stacked = [layer is not None and kind == found[-1][0] for kind, layer in found]
        self._layers = _numbered(is_stacked)
        layers = [layer for (_, layer), is_in in zip(found, is_stacked, strict=True) if layer and is_in]
        width, fills_nan = model.predictor.centres.shape[1], self._inputs.missing == "mean"
        self._stack = Stack(layers, width, model.options.metric, fills_nan=fills_nan) if layers else None
        self._is_whole = all(is_stacked)
        self._of_shared = _labels_of(model)

    def __call__(self, rows: ArrayLike) -> Labels:
        table = as_rows(rows)
        if table.shape[1] != self._inputs.dimensions + 1:
            raise UsageError("the model has groups, so pass a data frame or events that have the group's field")
        count, positions = len(table), self._index.find(table)
        # A group that is yet to be refitted after a change of algorithm may have no probability of its own.
        probability = np.ones(count) if self._shared.options.traits.has_probability else None
        labels = Labels(np.empty(count, np.int64), np.empty(count), np.empty(count, np.bool_), probability)
        layers = self._layers[positions]
        if self._stack and not self._stack.write(
            with_logs(table, self._shared.preprocessor.scaler.logged), layers, labels
        ):
            refuse_non_finite(table[:, :-1], nan_is_filled=self._inputs.missing == "mean")
        if not self._is_whole:
            for member, at in self.split(table, np.flatnonzero(layers < 0)):
                self._fill(member, table[at, :-1], labels, at)
        return labels

    def scores(self, rows: Floats) -> tuple[Floats, Integers]:
        """The rows' scores, and the numbers of those that their own model has yet to score."""
        stack, layers = self._score_stack
        layers = layers[self._index.find(rows)]
        return stack(rows, layers), np.flatnonzero(layers < 0)

    @cached_property
    def _score_stack(self) -> tuple[ScoreStack, Integers]:
        found = [*self._of_each("baseline", lambda own: packed(own.baseline))]
        stack = ScoreStack([layer for layer in found if layer is not None], self._inputs.dimensions)
        return stack, _numbered([layer is not None for layer in found])

    def _of_each(self, key: str, work: Callable[[ModelParts], Part]) -> Iterator[Part]:
        """The shared model comes last, where the position of an unknown group, -1, finds it."""
        for member in self._members:
            if key not in member.cache:
                member.cache[key] = work(self._load(member))
            yield member.cache[key]
        yield work(self._shared)

    def split(self, rows: Floats, chosen: Integers) -> Iterator[tuple[Member | None, Integers]]:
        """The `chosen` row numbers, by their model. None is the shared one."""
        order, parts = split_by_group(self._index.find(rows)[chosen])
        return ((None if position < 0 else self._members[position], chosen[order[part]]) for position, part in parts)

    def _fill(self, member: Member | None, rows: Floats, labels: Labels, at: Integers) -> None:
        own = (self._of_member(member) if member else self._of_shared)(rows)
        labels.cluster[at], labels.distance[at], labels.outlier[at] = own.cluster, own.distance, own.outlier
        if labels.probability is not None and own.probability is not None:
            labels.probability[at] = own.probability

    def _of_member(self, member: Member) -> RowLabels:
        if (key := f"labels {self._inputs.missing}") not in member.cache:
            model = self._load(member)
            inputs = replace(model.preprocessor.featurizer.inputs, missing=self._inputs.missing)
            member.cache[key] = _labels_of(replace(model, preprocessor=model.preprocessor.reading(inputs)))
        labels: RowLabels = member.cache[key]
        return labels


def _numbered(is_stacked: list[bool]) -> Integers:
    return np.where(is_stacked, np.cumsum(is_stacked) - 1, -1)


def _labels_of(model: ModelParts) -> RowLabels:
    return RowLabels(model, np.array(model.identity.ids, np.int64))


def _layer_of(model: ModelParts) -> tuple[object, Layer | None]:
    """What the layers of one stack must have in common, and the model as a layer if it can be one."""
    scaler, centres = model.preprocessor.scaler, model.predictor.centres
    kind = model.options.metric, scaler.logged, centres.shape[1]
    is_plain = isinstance(model.predictor, Centroids) and not model.preprocessor.featurizer.inputs.categorical
    if not is_plain or centres.size > MOST_NUMBERS:
        return kind, None
    return kind, Layer.of(scaler, centres, np.array(model.identity.ids, np.int64), model.radii)
