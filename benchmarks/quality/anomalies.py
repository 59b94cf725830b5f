"""The ROC AUC of `score` on streams that hold their anomalies, beside IsolationForest and River's HalfSpaceTrees.

Each stream is drawn from a data set whose `label` is 1 for an anomaly. This package and HalfSpaceTrees score each event
before they learn from it. IsolationForest has seen the whole stream. All are judged on its last three quarters.
"""

from pathlib import Path

import numpy as np
import polars as pl
from river import anomaly, preprocessing
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from benchmarks.clustering_tools import arguments, print_header, print_row
from stream_cluster import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.replay import Replay

EVENTS, EVENTS_A_SECOND, CLUSTERS = 20_000, 20, 8


def ours(rows: np.ndarray) -> np.ndarray:
    config = Config(model={"k": CLUSTERS}, output={"fields": ["score"]})
    replay = Replay(config, FeatureSpec(rows.shape[1]), EVENTS_A_SECOND)
    return np.concatenate([labels.score for labels, _ in [*replay.feed(rows), *replay.finish()]])


def isolation_forest(rows: np.ndarray) -> np.ndarray:
    return -IsolationForest(random_state=0).fit(rows).score_samples(rows)


def half_space_trees(rows: np.ndarray) -> np.ndarray:
    trees, scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0), []
    for row in rows.tolist():
        event = dict(enumerate(row))
        scores.append(trees.score_one(event))
        trees.learn_one(event)
    return np.array(scores)


def areas(path: Path) -> list[float]:
    table = pl.read_csv(path, infer_schema_length=None).sample(EVENTS, with_replacement=True, seed=0)
    rows, truth = np.array(table.drop("label").to_numpy(), np.float64, order="C"), table["label"].to_numpy()
    judged = slice(EVENTS // 4, None)
    return [roc_auc_score(truth[judged], each(rows)[judged]) for each in (ours, isolation_forest, half_space_trees)]


def main() -> None:
    paths, found = sorted(arguments(__doc__, takes_data=True).data.glob("*.csv.gz")), []
    print_header("data", "stream-cluster", "IsolationForest", "HalfSpaceTrees")
    for path in paths:
        found.append(areas(path))
        print_row(path.name.removesuffix(".csv.gz"), *(f"{area:.3f}" for area in found[-1]))
    print_row("mean", *(f"{area:.3f}" for area in np.mean(found, axis=0)))


if __name__ == "__main__":
    main()
