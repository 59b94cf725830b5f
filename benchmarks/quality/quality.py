"""How far each k-means ends above the lowest SSE, as a mean over five seeds, without scaling.

Where no lowest SSE is known, the yardstick is scikit-learn's KMeans with ten starts.
"""

import faiss
import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks.clustering_tools import arguments, data_sets, print_header, print_row
from stream_cluster import fit

SEEDS = range(5)


def faiss_centres(rows: np.ndarray, k: int, seed: int) -> np.ndarray:
    peer = faiss.Kmeans(rows.shape[1], k, seed=seed)
    peer.train(rows.astype(np.float32))
    return peer.centroids.astype(np.float64)


FITTERS = {
    "stream-cluster": lambda rows, k, seed: fit(rows, k=k, seed=seed, scale="none").centroids,
    "with algorithm = kmeans": lambda rows, k, seed: (
        fit(rows, k=k, seed=seed, scale="none", algorithm="kmeans").centroids
    ),
    "MiniBatchKMeans": lambda rows, k, seed: MiniBatchKMeans(k, random_state=seed).fit(rows).cluster_centers_,
    "KMeans": lambda rows, k, seed: KMeans(k, random_state=seed).fit(rows).cluster_centers_,
    "faiss": faiss_centres,
}


def sse(rows: np.ndarray, centres: np.ndarray) -> float:
    return float(np.square(pairwise_distances_argmin_min(rows, centres)[1]).sum())


def main() -> None:
    folder = arguments(__doc__, takes_data=True).data
    print_header("data", "yardstick", *FITTERS)
    for name, rows, k, best in data_sets(folder):
        yardstick = best or np.mean([KMeans(k, n_init=10, random_state=seed).fit(rows).inertia_ for seed in SEEDS])
        means = (np.mean([sse(rows, fitter(rows, k, seed)) for seed in SEEDS]) for fitter in FITTERS.values())
        print_row(name, f"{yardstick:.5g}", *(f"{mean / yardstick - 1:+.2%}" for mean in means))


if __name__ == "__main__":
    main()
