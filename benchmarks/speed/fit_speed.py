"""The time that `fit` takes beside scikit-learn's MiniBatchKMeans, faiss and SuperKMeans, without scaling.

The first two have their defaults. Each is also made to label the rows that it was given, which `fit` and
scikit-learn do unasked.
"""

from collections.abc import Iterator
from pathlib import Path

import faiss
import numpy as np
from sklearn.cluster import MiniBatchKMeans

from benchmarks.clustering_tools import (
    arguments,
    data_sets,
    gaussians,
    median_seconds,
    print_header,
    print_row,
    super_kmeans,
)
from stream_cluster import fit


def cases(folder: Path) -> Iterator[tuple[str, np.ndarray, int]]:
    for name, rows, k, _ in data_sets(folder):
        yield name, rows, k
    for count, dimensions, k in ((1_000_000, 20, 8), (25_600, 384, 256)):
        yield "Gaussians", gaussians(count, dimensions, k), k


def compare(name: str, rows: np.ndarray, k: int) -> None:
    narrow = rows.astype(np.float32)

    def fit_with_faiss(seed: int) -> None:
        peer = faiss.Kmeans(rows.shape[1], k, seed=seed)
        peer.train(narrow)
        peer.assign(narrow)

    def fit_with_super_kmeans(seed: int) -> None:
        peer = super_kmeans(k, rows.shape[1], seed)
        peer.assign(narrow, peer.train(narrow))

    ours = median_seconds(lambda seed: fit(rows, k=k, seed=seed, scale="none"))
    jobs = (lambda seed: MiniBatchKMeans(k, random_state=seed).fit(rows), fit_with_faiss, fit_with_super_kmeans)
    peers = [median_seconds(job) for job in jobs]
    size = f"{len(rows):,} x {rows.shape[1]}"
    print_row(name, size, str(k), f"{ours * 1e3:.1f}", *(f"{peer * 1e3:.1f} ({peer / ours:.1f}x)" for peer in peers))


def main() -> None:
    folder = arguments(__doc__, takes_data=True).data
    print_header("data", "size", "k", "stream-cluster, ms", "MiniBatchKMeans", "faiss", "SuperKMeans")
    for case in cases(folder):
        compare(*case)


if __name__ == "__main__":
    main()
