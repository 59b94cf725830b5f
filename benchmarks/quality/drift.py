"""How well each method follows a drifting stream: one adjusted Rand index over all its labels.

A switch of ids therefore counts as an error. Each row is labelled before it is learnt from, but for the first few.
The first column has default settings, except that coordinates are not scaled. The others scale nothing and start on
500 rows. A peer that has a setting for how fast it forgets gets the best of three on each stream.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
from river import cluster
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks.clustering_tools import EVENTS_A_SECOND, arguments, print_header, print_row
from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.replay import Replay

FIRST_ROWS, BATCH_ROWS = 500, 100
WINDOW_RATE = 1000  # The default of `stream-cluster replay`.
RIVER_STEPS = (0.01, 0.05, 0.5)
SPARK_DECAYS = (0.1, 0.5, 0.9)


def batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(FIRST_ROWS, len(rows), BATCH_ROWS))


def first_fit(rows: np.ndarray, k: int) -> KMeans:
    return KMeans(k, n_init=10, random_state=0).fit(rows[:FIRST_ROWS])


def replayed(rows: np.ndarray, config: Config, rate: float) -> np.ndarray:
    replay = Replay(config, FeatureSpec(rows.shape[1]), rate)
    blocks = [block for batch in batches(rows) for block in replay.feed(batch)]
    return np.concatenate([labels.cluster for labels, _ in [*blocks, *replay.finish()]])


def with_defaults(rows: np.ndarray, k: int) -> Iterator[np.ndarray]:
    """The streams of two columns are points in a plane, whose axes have one unit and so need no scaling."""
    scale = {"scale": "none"} if rows.shape[1] == 2 else {}
    yield replayed(rows, Config(model={"k": k, **scale}), EVENTS_A_SECOND)


def with_window(rows: np.ndarray, k: int) -> Iterator[np.ndarray]:
    refit = {"window": FIRST_ROWS, "every": BATCH_ROWS, "min_events": FIRST_ROWS}
    yield replayed(rows, Config(model={"k": k, "scale": "none"}, refit=refit), WINDOW_RATE)


def river(rows: np.ndarray, k: int) -> Iterator[np.ndarray]:
    """River's KMeans, which learns from every row at once. It is given scikit-learn's centres to start from."""
    start, events = first_fit(rows, k), [dict(enumerate(row)) for row in rows[FIRST_ROWS:].tolist()]
    for step in RIVER_STEPS:
        peer: Any = cluster.KMeans(k, halflife=step, seed=0)
        for position, centre in enumerate(start.cluster_centers_.tolist()):
            peer.centers[position].update(enumerate(centre))
        yield np.concatenate([start.labels_, [peer.learn_predict_one(event) for event in events]])


def spark_rule(rows: np.ndarray, k: int) -> Iterator[np.ndarray]:
    """The update of Spark's StreamingKMeans: the mean of the batch and of the old centre, whose weight decays."""
    start = first_fit(rows, k)
    for decay in SPARK_DECAYS:
        centres, labels = start.cluster_centers_.copy(), [start.labels_]
        mass = np.bincount(start.labels_, minlength=k).astype(float)
        for batch in batches(rows)[1:]:
            labels.append(np.square(batch[:, None] - centres).sum(axis=2).argmin(axis=1))
            members = np.eye(k)[labels[-1]]
            mass = decay * mass + members.sum(axis=0)
            centres += members.T @ (batch - centres[labels[-1]]) / mass.clip(min=1e-16)[:, None]
            heaviest, lightest = mass.argmax(), mass.argmin()
            if mass[lightest] < 1e-8 * mass[heaviest]:  # A dying cluster is replaced by half of the largest.
                mass[[heaviest, lightest]] = (mass[heaviest] + mass[lightest]) / 2
                nudge = 1e-14 * np.abs(centres[heaviest]).clip(min=1)
                centres[[heaviest, lightest]] = centres[heaviest] + nudge, centres[heaviest] - nudge
        yield np.concatenate(labels)


def partial_fit(rows: np.ndarray, k: int) -> Iterator[np.ndarray]:
    start = first_fit(rows, k)
    peer, labels = MiniBatchKMeans(k, init=start.cluster_centers_, n_init=1, random_state=0), [start.labels_]
    first, *later = batches(rows)
    peer.partial_fit(first)
    for batch in later:
        labels.append(peer.predict(batch))
        peer.partial_fit(batch)
    yield np.concatenate(labels)


# Each gives the stream's labels, once for each of its settings.
METHODS: dict[str, Callable[[np.ndarray, int], Iterator[np.ndarray]]] = {
    "default settings": with_defaults,
    "a window of 500": with_window,
    "River": river,
    "Spark's rule": spark_rule,
    "partial_fit": partial_fit,
}


def main() -> None:
    folder = arguments(__doc__, takes_data=True).data
    if not (paths := sorted(folder.glob("*.csv.gz"))):
        raise SystemExit(f"there is no NAME.csv.gz in {folder}")
    print_header("stream", *METHODS)
    scores = []
    for path in paths:
        table = pl.read_csv(path, infer_schema_length=None)
        rows, truth = np.array(table.drop("label").to_numpy(), np.float64, order="C"), table["label"].to_numpy()
        runs = (method(rows, len(np.unique(truth))) for method in METHODS.values())
        scores.append([max(adjusted_rand_score(truth, labels) for labels in settings) for settings in runs])
        print_row(path.name.removesuffix(".csv.gz"), *(f"{score:.3f}" for score in scores[-1]))
    print_row("mean", *(f"{score:.3f}" for score in np.mean(scores, axis=0)))


if __name__ == "__main__":
    main()
