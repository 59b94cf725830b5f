"""What default settings make of real data whose classes are known: as a table, as a steady stream, and with newcomers.

Only k is set, to the number of classes. A stream is a table's rows in random order, with its columns of numbers.
"""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from benchmarks.clustering_tools import EVENTS_A_SECOND, arguments, print_header, print_row
from stream_cluster import Config, Model, fit
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.replay import Replay

SMALL_TABLES = ("tables/wine", "tables/wdbc", "tables/ecoli")
LARGE_TABLES = ("tables/nsl_kdd", "benchmark/shuttle", "benchmark/pendigits", "benchmark/letter")
SEEDS = range(5)
WARM_UP_EVENTS, STEADY_EVENTS, EVENTS_WITH_NEWCOMER = 5000, 25_000, 5000
MOST_NEWCOMERS = 10  # For each table.


def load(folder: Path, name: str) -> tuple[pl.DataFrame, np.ndarray]:
    table = pl.read_csv(folder / f"{name}.csv.gz", infer_schema_length=None)
    return table.drop("label"), table["label"].to_numpy()


def table_scores(table: pl.DataFrame, truth: np.ndarray) -> np.ndarray:
    """The adjusted Rand index of `fit`, and of KMeans on z-scores with a column for each category, by seed."""
    k, z_scores = len(np.unique(truth)), scale(table.to_dummies(pl.selectors.string()).to_numpy())
    ours = [fit(table, k=k, seed=seed).predict(table).cluster for seed in SEEDS]
    theirs = [KMeans(k, n_init=10, random_state=seed).fit_predict(z_scores) for seed in SEEDS]
    return np.array([[adjusted_rand_score(truth, labels) for labels in runs] for runs in (ours, theirs)])


def models(k: int | str, earlier: np.ndarray, later: np.ndarray, count: int) -> list[Model]:
    """The model after a stream drawn from `earlier`, and each version during `count` more events from `later`."""
    rng, versions = np.random.default_rng(0), []
    replay = Replay(Config(model={"k": k}), FeatureSpec(earlier.shape[1]), EVENTS_A_SECOND, versions.append)
    replay.feed(rng.choice(earlier, WARM_UP_EVENTS))
    del versions[:-1]
    replay.feed(rng.choice(later, count))
    return versions


def share_that_changes_id(rows: np.ndarray, k: int | str) -> float:
    """The share of the rows to which any later version gives another id than the model after the warm-up does."""
    labels = np.array([model.predict(rows).cluster for model in models(k, rows, rows, STEADY_EVENTS)])
    return float((labels != labels[0]).any(axis=0).mean())


def gets_new_id(rows: np.ndarray, is_newcomer: np.ndarray, k: int | str) -> bool:
    """Whether most rows of a class that joins the stream end up under ids that were not there before it."""
    versions = models(k, rows[~is_newcomer], rows, EVENTS_WITH_NEWCOMER)
    return np.isin(versions[-1].predict(rows[is_newcomer]).cluster, versions[0].ids).mean() < 0.5


def main() -> None:
    folder = arguments(__doc__, takes_data=True).data
    print_header("table", "k", "stream-cluster", "its worst seed", "KMeans on z-scores")
    for name in SMALL_TABLES + LARGE_TABLES:
        table, truth = load(folder, name)
        ours, theirs = table_scores(table, truth)
        scores = (f"{score:.3f}" for score in (ours.mean(), ours.min(), theirs.mean()))
        print_row(Path(name).name, str(len(np.unique(truth))), *scores)
    print()
    print_header("stream", "k", "rows that change id", "newcomers with a new id")
    for name in LARGE_TABLES:
        table, truth = load(folder, name)
        rows, classes = table.select(pl.selectors.numeric()).to_numpy().astype(np.float64), np.unique(truth)
        for k in (len(classes), "auto"):
            found = [gets_new_id(rows, truth == label, k) for label in classes[:MOST_NEWCOMERS]]
            print_row(Path(name).name, str(k), f"{share_that_changes_id(rows, k):.1%}", f"{sum(found)} of {len(found)}")


if __name__ == "__main__":
    main()
