"""Which fresh fit of a table is best, and whether it is worth a version, and with that a relabelling."""

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.constants import TABLE_CHANGE, TABLE_GAIN
from stream_cluster.training.refit.evidence import Proposal
from stream_cluster.training.refit.jobs import RefitJob
from stream_cluster.training.refit.scratch import from_scratch


def refit_table(job: RefitJob, current: Model) -> tuple[Proposal | None, Model]:
    """The model to publish, if any, and the best fit."""
    has_grown = len(job.sample) >= 2 * current.rows

    def fit(start: Model | None, *, search: bool = True) -> Model:
        return from_scratch(job, "", start=start, search=search, is_provisional=has_grown).model

    fitted = fit(None if has_grown else current)
    if job.options.traits.warm_starts and not job.options.traits.has_probability:  # K-means, whose loss is its SSE.
        others = [fit(None)] if isinstance(job.options.k, int) and not has_grown else []
        fitted = _best_fit(fit(current, search=False), [fitted, *others])
    fitted = fitted.with_identity(anchors=())  # An id goes with its keys.
    verdict = _difference(current, fitted, job.sample.rows)
    return Proposal(fitted, verdict) if verdict else None, fitted


def _best_fit(local: Model, searched: list[Model]) -> Model:
    """Of fits to the same rows. Data without gaps has many nearly equal cuts, so a search must beat local steps."""
    best = min(searched, key=lambda model: model.sse)
    return local if len(local.ids) == len(best.ids) and local.sse * (1 - TABLE_GAIN) <= best.sse else best


def _difference(current: Model, fitted: Model, rows: Floats) -> str | None:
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
