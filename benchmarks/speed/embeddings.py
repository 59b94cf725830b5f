"""`fit` and `predict` on real embeddings, beside SuperKMeans with all rows and 25 iterations.

The folder must hold banking77.csv.gz, whose texts the default embedder turns into vectors.
"""

import numpy as np
import polars as pl

from benchmarks.clustering_tools import arguments, median_seconds, print_header, print_row, super_kmeans
from stream_cluster import fit
from stream_cluster.clustering.distances.nearest import nearest_gaps
from stream_cluster.text.embedder import load_embedder


def compare(rows: np.ndarray, k: int) -> None:
    model, peer = fit(rows, k=k, scale="none"), super_kmeans(k, rows.shape[1])
    theirs, narrow = peer.train(rows), model.centres.astype(np.float32)
    fits = (
        lambda seed: fit(rows, k=k, seed=seed, scale="none"),
        lambda seed: super_kmeans(k, rows.shape[1], seed).train(rows),
    )
    predictions = (lambda _: model.predict(rows), lambda _: peer.assign(rows, narrow))
    times = ([median_seconds(job) for job in jobs] for jobs in (fits, predictions))
    sse, their_sse = (nearest_gaps(rows, centres)[1].sum() for centres in (model.centres, theirs))
    print_row(str(k), *(f"{ours * 1e3:,.1f} ({its / ours:.1f}x)" for ours, its in times), f"{sse / their_sse - 1:+.1%}")


def main() -> None:
    folder = arguments(__doc__, takes_data=True).data
    rows = load_embedder().embed(pl.read_csv(folder / "banking77.csv.gz")["text"].to_list())
    print_header("k", "`fit`, ms", "`predict`, ms", "SSE, to the peer's")
    for k in (20, 256, 1000):
        compare(rows, k)
    chosen = len(fit(rows, k="auto", metric="cosine").ids)
    auto, fixed = (median_seconds(lambda _, k=k: fit(rows, k=k, metric="cosine")) for k in ("auto", chosen))
    print(f'\n`k = "auto"` chooses {chosen}, in the time of {auto / fixed:.1f} fits with that k.')


if __name__ == "__main__":
    main()
