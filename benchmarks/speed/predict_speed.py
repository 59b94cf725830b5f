"""The time that `Model.predict` takes for a row, beside scikit-learn's KMeans, a flat faiss index and SuperKMeans.

The peers get rows that are already scaled, the last two as float32. `predict` takes float64, scales it, and
also gives each row's exact distance and whether it is an outlier.
"""

import faiss
import numpy as np
from sklearn.cluster import KMeans

from benchmarks.clustering_tools import arguments, gaussians, median_seconds, print_header, print_row, super_kmeans
from stream_cluster import Model, fit

SHAPES = ((4, 8), (16, 16), (64, 64), (384, 256), (768, 1024))  # Features and clusters.
BATCHES = (1, 100, 8000, 1_000_000)
MOST_VALUES = 64_000_000


def compare(model: Model, rows: np.ndarray) -> None:
    k, dimensions = model.centres.shape
    points = model.scaler.transform(rows)
    narrow = points.astype(np.float32)
    kmeans = KMeans(k, init=model.centres, n_init=1, max_iter=1).fit(model.centres)
    index = faiss.IndexFlatL2(dimensions)
    centres, brute_force = model.centres.astype(np.float32), super_kmeans(k, dimensions)
    index.add(centres)

    jobs = (
        lambda _: model.predict(rows),
        lambda _: kmeans.predict(points),
        lambda _: index.search(narrow, 1),
        lambda _: brute_force.assign(narrow, centres),
    )
    ours, *peers = (median_seconds(job) / len(rows) * 1e9 for job in jobs)
    shape = (str(dimensions), str(k), f"{len(rows):,}")
    print_row(*shape, f"{ours:,.1f}", *(f"{peer:,.1f} ({peer / ours:.1f}x)" for peer in peers))


def main() -> None:
    arguments(__doc__, takes_data=False)
    print_header("features", "k", "rows a call", "stream-cluster, ns a row", "scikit-learn", "faiss", "SuperKMeans")
    for dimensions, k in SHAPES:
        batches = [batch for batch in BATCHES if batch * dimensions <= MOST_VALUES]
        rows = gaussians(max(batches), dimensions, k)
        model = fit(rows[: 7 * k], k=k)
        for batch in batches:
            compare(model, rows[:batch])


if __name__ == "__main__":
    main()
