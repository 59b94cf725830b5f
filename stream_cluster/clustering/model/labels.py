"""From rows in the input's units to their labels, on as many cores as the job is worth."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.parts import ModelParts
from stream_cluster.clustering.predictors.predictor import Labels
from stream_cluster.clustering.rows import as_rows, refuse_non_finite
from stream_cluster.runtime.cpus import available_cpus
from stream_cluster.runtime.threads import in_chunks, is_small, row_work

_CACHED_VALUES = 1 << 18  # This many fit the CPU's cache, so chunks help only if there are other cores.


class RowLabels:
    """Call it with rows. It is safe to share between threads."""

    def __init__(self, model: ModelParts, ids: Integers) -> None:
        self._featurizer, scaler = model.preprocessor.featurizer, model.preprocessor.scaler
        self._fills_nan = self._featurizer.inputs.missing == "mean"
        scaler = scaler if self._fills_nan else replace(scaler, fill=None)
        self._write = model.predictor.label_writer(scaler, ids, model.radii)
        self._has_probability = model.options.traits.has_probability
        self._shapes = [(self._featurizer.inputs.dimensions,), (self._featurizer.dimensions,)]
        self._row_work = row_work(self._featurizer.dimensions, len(model.predictor.targets))
        self._cached_rows = _CACHED_VALUES // self._featurizer.dimensions

    def __call__(self, rows: ArrayLike) -> Labels:
        # An array of another type is converted a chunk at a time, which keeps it in the cache.
        is_table = type(rows) is np.ndarray and rows.shape[1:] in self._shapes
        table = np.asarray(rows) if is_table else self._featurizer.transform(as_rows(rows))
        count = len(table)
        probability = np.empty(count) if self._has_probability else None
        labels = Labels(np.empty(count, np.int64), np.empty(count), np.empty(count, np.bool_), probability)
        if is_small(count, self._row_work) or (count <= self._cached_rows and available_cpus() == 1):
            all_finite = self._fill(table, labels)
        else:

            def fill_range(start: int, stop: int) -> bool:
                return self._fill(table[start:stop], _view(labels, slice(start, stop)))

            all_finite = all(in_chunks(fill_range, count, self._row_work))
        if not all_finite:
            refuse_non_finite(self._featurizer.transform(as_rows(table)), nan_is_filled=self._fills_nan)
        return labels

    def _fill(self, rows: Floats, labels: Labels) -> bool:
        return self._write(self._featurizer.transform(as_rows(rows)), labels)


def _view(labels: Labels, part: slice) -> Labels:
    probability = None if labels.probability is None else labels.probability[part]
    return Labels(labels.cluster[part], labels.distance[part], labels.outlier[part], probability)
