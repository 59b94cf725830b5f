"""Each algorithm beside scikit-learn's with the same options: agreement with the true classes, memory and speed.

    python -m benchmarks.quality.algorithms FOLDER [--only quality starts k memory labelling] [--features 384]

FOLDER holds NAME.csv.gz for the sets named below, each with a header and with the class in its last column.
"""

import argparse
import subprocess
import sys
import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.cluster import DBSCAN, AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from stream_cluster import fit
from tests.support.shapes import around, scattered_centres

Table = Iterator[tuple[object, ...]]

SEEDS = range(3)
DBSCAN_OPTIONS = {"spiral": (2.0, 3), "chainlink": (0.15, 5), "aggregation": (1.5, 8), "compound": (1.5, 4)}
FULL_WINDOW = """

from stream_cluster import fit
from tests.support.shapes import around, scattered_centres
rows, _ = around(scattered_centres(8, {features}, 30), 100_000)
model = fit(rows, **{options})
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(int(peak.split()[1]) * 1024, len(model.to_bytes()), len(model.ids))
"""


def load(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray, int]:
    table = np.loadtxt(folder / f"{name}.csv.gz", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1], len(np.unique(table[:, -1]))


def agreement(rows: np.ndarray, truth: np.ndarray, **options: object) -> float:
    return adjusted_rand_score(truth, fit(rows, scale="none", **options).predict(rows).cluster)


def quality(arguments: argparse.Namespace) -> Table:
    def line(name: str, method: str, ours: float, theirs: float) -> tuple[object, ...]:
        return name, method, f"{ours:.3f}", f"{theirs:.3f}", f"{ours - theirs:+.3f}"

    yield "data", "method", "adjusted Rand index", "scikit-learn", "difference"
    for name, (eps, min_samples) in DBSCAN_OPTIONS.items():
        rows, truth, _ = load(arguments.folder, name)
        ours = agreement(rows, truth, algorithm="dbscan", eps=eps, min_samples=min_samples)
        theirs = adjusted_rand_score(truth, DBSCAN(eps, min_samples=min_samples).fit_predict(rows))
        yield line(name, f"dbscan, eps {eps}, min_samples {min_samples}", ours, theirs)
        yield name, "dbscan, both estimated", f"{agreement(rows, truth, algorithm='dbscan'):.3f}", "", ""
    for name in ("spiral", "aggregation", "r15", "d31"):
        rows, truth, k = load(arguments.folder, name)
        for linkage in ("ward", "single", "complete", "average"):
            ours = agreement(rows, truth, algorithm="hierarchical", k=k, linkage=linkage)
            theirs = adjusted_rand_score(truth, AgglomerativeClustering(k, linkage=linkage).fit_predict(rows))
            yield line(name, f"hierarchical, {linkage}", ours, theirs)
    for name in ("s4", "d31"):
        rows, truth, k = load(arguments.folder, name)
        for shape in ("full", "diag", "spherical"):
            ours = [agreement(rows, truth, algorithm="gmm", k=k, covariance=shape, seed=seed) for seed in SEEDS]
            peers = (GaussianMixture(k, covariance_type=shape, random_state=seed) for seed in SEEDS)
            theirs = [adjusted_rand_score(truth, peer.fit_predict(rows)) for peer in peers]
            yield line(name, f"gmm, {shape}", np.mean(ours), np.mean(theirs))


def starts(arguments: argparse.Namespace) -> Table:
    yield "option", "clusters of s1 found, by seed"
    rows, truth, k = load(arguments.folder, "s1")
    means = np.array([rows[truth == label].mean(axis=0) for label in np.unique(truth)])
    for key, value in [
        *(("init", init) for init in ("k-means++", "random", "density", "grid")),
        ("metric", "manhattan"),
    ]:
        models = (fit(rows, k=k, seed=seed, **{key: value}) for seed in SEEDS)
        yield f"{key} = {value}", [len(set(model.predict(means).cluster)) for model in models]


def k(arguments: argparse.Namespace) -> Table:
    yield "data", "true k", 'k = "auto", by seed', 'with scale = "none"'
    for name in ("s1", "r15", "d31", "a3", "unbalance"):
        rows, _, true_k = load(arguments.folder, name)
        auto = partial(fit, rows, k="auto", k_max=64)
        yield name, true_k, *([len(auto(seed=s, scale=scale).ids) for s in SEEDS] for scale in ("auto", "none"))


def memory(arguments: argparse.Namespace) -> Table:
    yield f"100,000 rows of {arguments.features} features", "peak of the process, MB", "model, MB", "clusters, of 8"
    for options in (
        {"algorithm": "gmm", "k": 8},
        {"algorithm": "dbscan"},
        {"algorithm": "hierarchical", "k": 8},
        {"k": "auto"},
    ):
        script = FULL_WINDOW.format(features=arguments.features, options=options)
        peak, size, clusters = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
        yield options.get("algorithm", 'k = "auto"'), f"{peak / 1e6:.0f}", f"{size / 1e6:.2f}", clusters


def labelling(_: argparse.Namespace) -> Table:
    yield "gmm, k = 8", "features", "ns a row", "scikit-learn", "ratio"
    for shape in ("full", "diag", "spherical"):
        for features in (4, 16, 64, 384):
            rows, _ = around(scattered_centres(8, features, 6), 2000)
            model = fit(rows, algorithm="gmm", k=8, covariance=shape)
            peer = GaussianMixture(8, covariance_type=shape, random_state=0).fit(rows)
            # Time on all threads, so that using a second core does not count as a gain.
            clock = partial(timeit.repeat, number=1, repeat=5, timer=time.process_time)
            ours, theirs = (
                min(clock(partial(label, rows))) / len(rows) for label in (model.predict, peer.predict_proba)
            )
            yield shape, features, f"{ours * 1e9:,.0f}", f"{theirs * 1e9:,.0f}", f"{theirs / ours:.1f}x"


def main() -> None:
    tables = {table.__name__: table for table in (quality, starts, k, memory, labelling)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--features", type=int, default=384, help="for the memory table")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in arguments.only:
            header, *lines = tables[name](arguments)
            for cells in (header, ["---"] * len(header), *lines):
                print("|", " | ".join(map(str, cells)), "|")
            print(flush=True)


if __name__ == "__main__":
    main()
