"""stream-cluster's k-means as a scikit-learn estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from stream_cluster.api import fit_with, options_for, rows_for_fit
from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.rows import as_rows, as_weights
from stream_cluster.errors import UsageError
from stream_cluster.features.tables import columns_of, read_columns
from stream_cluster.features.vocabulary import Vocabulary


class StreamKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """k-means whose labels keep their meaning from one `partial_fit` to the next.

    `n_clusters` is a number or "auto". `window` is how many of the newest rows `partial_fit` learns from. The others
    are the `[model]` options of the same name, and None leaves one at its default; so, unlike scikit-learn's `KMeans`,
    this scales the columns unless `scale="none"`.

    Labels index `cluster_centers_`, which are in the input's units. A cluster that goes leaves its label to the next
    new one; `cluster_ids_[labels]` are the ids that are never used again. `model_` is the `Model` itself.

    >>> StreamKMeans(2).fit([[0], [2], [10], [12]]).cluster_centers_.sum().round().item()
    12.0
    """

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        algorithm: str = "minibatch-kmeans",
        metric: str = "euclidean",
        scale: str | None = None,
        init: str = "k-means++",
        n_init: int | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        batch_size: int | None = None,
        k_min: int | None = None,
        k_max: int | None = None,
        window: int = 10_000,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.algorithm = algorithm
        self.metric = metric
        self.scale = scale
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.batch_size = batch_size
        self.k_min = k_min
        self.k_max = k_max
        self.window = window
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit on all of X, forgetting any earlier fit. A data frame may have categories and dates."""
        rows, self._features = rows_for_fit(self._checked(X, reset=True), None, {})
        return self._learn(rows, _weights(sample_weight, rows), len(rows), None)

    def partial_fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Refit, from the current model, on X and on as many of the rows before it as `window` has room for."""
        if not hasattr(self, "model_"):
            return self.fit(X, sample_weight=sample_weight)
        rows = self._rows(X, self._features.vocabulary)
        kept = slice(-max(self.window, len(rows)), None)
        weights = np.concatenate([self._recent_weights, _weights(sample_weight, rows)])[kept]
        return self._learn(np.concatenate([self._recent, rows])[kept], weights, len(rows), self.model_)

    def predict(self, X: ArrayLike) -> Integers:
        return self._labels(self._fitted_rows(X))

    def transform(self, X: ArrayLike) -> Floats:
        """The distance from each row to each centre, in the model's metric and after scaling."""
        rows = self._fitted_rows(X)
        points = self.model_.preprocessor.transform(rows)
        centres = self.model_.centres[self._positions()]
        metric = self.model_.options.metric
        if metric == "cosine":  # Both are of unit length already, or zero, for which SciPy would give NaN.
            return np.maximum(1 - points @ centres.T, 0)
        distances: Floats = cdist(points, centres, "cityblock" if metric == "manhattan" else "euclidean")
        return distances

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Minus the sum of the squared distances to the nearest centre."""
        rows = self._fitted_rows(X)
        return -float(np.square(self.model_.predict(rows).distance).sum())

    def _checked(self, X: ArrayLike, *, reset: bool) -> Any:
        """A data frame with names stays one, since its columns need not be numbers."""
        if hasattr(X, "columns") and columns_of(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, dtype=np.float64, order="C")

    def _rows(self, X: ArrayLike, vocabulary: Vocabulary | None = None) -> Floats:
        table = self._checked(X, reset=False)
        if (self._features.names is not None or self._features.vector_field) and (columns := columns_of(table)):
            return read_columns(columns, self._features, vocabulary)
        if self._features.categorical:
            raise UsageError("the fit had categories, so X should be a data frame")
        return as_rows(table)

    def _fitted_rows(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "model_")
        return self._rows(X)

    def _learn(self, rows: Floats, weights: Floats, newest: int, previous: Model | None) -> Self:
        options: dict[str, Any] = {name: value for name, value in self.get_params().items() if value is not None}
        k, window, chance = (options.pop(name, None) for name in ("n_clusters", "window", "random_state"))
        if not isinstance(window, Integral) or int(window) < 1:
            raise UsageError(f"window should be a whole number from 1, not {window!r}")
        if self.algorithm not in ("minibatch-kmeans", "kmeans"):
            raise UsageError(f'algorithm should be "minibatch-kmeans" or "kmeans", not {self.algorithm!r}')
        seed = int(chance if isinstance(chance, Integral) else check_random_state(chance).randint(2**31))

        chosen = options_for(previous, {"k": k, **options})
        self.model_: Model = fit_with(
            rows, chosen, seed=seed, features=self._features, previous=previous, weights=weights
        )
        ids = self.model_.ids.tolist()
        self.cluster_ids_: Integers = np.array(_in_their_places(self.cluster_ids_.tolist(), ids) if previous else ids)
        self.cluster_centers_ = self.model_.centroids[self._positions()]
        self.labels_ = self._labels(rows[-newest:])
        self.inertia_, self.n_iter_ = self.model_.sse, self.model_.iterations
        self._n_features_out = len(ids)
        self._recent: Floats = rows[-self.window :].copy()
        self._recent_weights: Floats = weights[-self.window :].copy()
        return self

    def _positions(self) -> Integers:
        """Where the model has each label's cluster."""
        return _find(self.cluster_ids_, self.model_.ids)

    def _labels(self, rows: Floats) -> Integers:
        return _find(self.model_.predict(rows).cluster, self.cluster_ids_)


def _weights(given: ArrayLike | None, rows: Floats) -> Floats:
    """Checked, and on their own scale, so that those of several batches compare."""
    as_weights(given, len(rows))
    return np.ones(len(rows)) if given is None else np.asarray(given, np.float64)


def _find(ids: Integers, among: Integers) -> Integers:
    order = np.argsort(among)
    return order[np.searchsorted(among, ids, sorter=order)]


def _in_their_places(before: list[int], ids: list[int]) -> list[int]:
    """`ids`, with as many as can be at the position that they had `before`."""
    current = set(ids)
    staying = {position: cluster for position, cluster in enumerate(before[: len(ids)]) if cluster in current}
    others = iter(sorted(current - set(staying.values())))
    return [staying[position] if position in staying else next(others) for position in range(len(ids))]
