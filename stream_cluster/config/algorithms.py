"""The algorithms, and what the rest of the program may know of each without loading it."""

from dataclasses import dataclass

_K = ("k", "k_min", "k_max", "outlier_quantile")
_ITERATIVE = (*_K, "init", "n_init", "max_iter", "tol")


@dataclass(frozen=True, slots=True)
class Algorithm:
    module: str  # Under `clustering.algorithms`. It has `fit(problem)`, and may have `choose_k` and `require_room`.
    options: tuple[str, ...]  # Those of `[model]` that it takes, besides the ones that all do.
    warm_starts: bool = True  # It can take local steps from the current model.
    metrics: tuple[str, ...] = ("euclidean", "cosine", "manhattan")
    has_probability: bool = False
    has_noise: bool = False  # Some events belong to no cluster.

    @property
    def needs_k(self) -> bool:
        return "k" in self.options


ALGORITHMS = {
    "minibatch-kmeans": Algorithm("kmeans.minibatch", (*_ITERATIVE, "batch_size")),
    "kmeans": Algorithm("kmeans.full", _ITERATIVE),
    "gmm": Algorithm("gmm", (*_ITERATIVE, "covariance"), metrics=("euclidean",), has_probability=True),
    "dbscan": Algorithm("dbscan", ("eps", "min_samples"), warm_starts=False, has_noise=True),
    "hierarchical": Algorithm("hierarchical", (*_K, "linkage"), warm_starts=False),
}


def algorithms_taking(option: str) -> list[str]:
    """Empty for an option that all take."""
    return [name for name, algorithm in ALGORITHMS.items() if option in algorithm.options]
