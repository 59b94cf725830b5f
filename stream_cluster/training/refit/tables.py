"""Which fresh fit of a table is best, and whether it is worth a version, and with that a relabelling."""

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.constants import TABLE_CHANGE, TABLE_GAIN


def best_fit(local: Model, searched: list[Model]) -> Model:
    """Of fits to the same rows. Data without gaps has many nearly equal cuts, so a search must beat local steps."""
    best = min(searched, key=lambda model: model.sse)
    return local if len(local.ids) == len(best.ids) and local.sse * (1 - TABLE_GAIN) <= best.sse else best


def difference(current: Model, fitted: Model, rows: Floats) -> str | None:
    """What `fitted`, which has its ids, says of the table that `current` does not."""
    before, after = current.label(rows), fitted.label(rows)
    moved, has_grown = np.mean(before.cluster != after.cluster), len(rows) >= 2 * current.rows
    # Ward's merging takes no local steps, and cuts nearly the same rows in another way each time.
    is_ward = fitted.options.algorithm == "hierarchical" and fitted.options.linkage == "ward"
    if is_ward and moved >= TABLE_CHANGE and len(fitted.ids) == len(current.ids) and not has_grown:
        points = Assignment.of_rows(fitted, rows).points
        if _sse(points, before.cluster) <= _sse(points, after.cluster):
            return None
    if set(fitted.identity.ids) != set(current.identity.ids):
        return "the table has other clusters"
    if moved >= TABLE_CHANGE:
        return f"it moves {moved:.1%} of the keys"
    if np.mean(before.outlier != after.outlier) >= TABLE_CHANGE + 1 - current.options.outlier_quantile:
        return "the outlier radii have gone stale"
    shares = [model.shares[np.argsort(model.ids)] for model in (current, fitted)]
    if np.abs(shares[0] - shares[1]).sum() / 2 >= TABLE_CHANGE or has_grown:
        return "the clusters' sizes have changed"
    return None


def _sse(points: Floats, clusters: Integers) -> float:
    return sum(
        float(own.var(axis=0).sum()) * len(own) for own in (points[clusters == id] for id in np.unique(clusters))
    )
