"""Fits that choose the scaler and k afresh, and pay no price for the ids that they move."""

from stream_cluster.clustering.fit import fit_model
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.constants import ENOUGH_MEMBERS, FACTOR, JUDGED_ROWS
from stream_cluster.training.ids.lineage import inherit
from stream_cluster.training.refit.evidence import Proposal
from stream_cluster.training.refit.jobs import RefitJob, is_young


def from_scratch(
    job: RefitJob, verdict: str, *, start: Model | None, search: bool = True, is_provisional: bool = False
) -> Proposal:
    sample, part, current = job.sample, slice(job.first, None), job.current
    rows, weights = sample.rows[part], sample.weights[part]
    model = fit_model(
        rows,
        job.options,
        seed=job.seed,
        features=job.features,
        weights=weights,
        start=start,
        search=search,
        event_ids=sample.event_ids[part],
    )
    if current is not None:
        model = inherit(current, model, rows, weights, job.clock, is_moving=job.is_moving)
    if current is not None and is_provisional:
        # What a young model's clusters were, and where, is not worth keeping.
        unnamed = set(current.identity.ids) - dict(current.identity.names).keys()
        remembered = tuple(gone for gone in model.identity.remembered if gone.id not in unnamed)
        model = model.with_identity(anchors=(), remembered=remembered)
    return Proposal(model, verdict)


def with_more_rows(job: RefitJob, current: Model) -> Proposal | None:
    """What few rows chose has no claim to stay once they have doubled: a young model's clusters, or too low a k."""
    rows, clusters, young = len(job.sample) - job.first, len(current.ids), is_young(current)
    if rows < 2 * current.rows or (young and current.identity.dormant):
        return None
    verdict = "it has seen twice the rows"
    # Many clusters that touch, such as topics, look like a few until there are enough rows of each.
    may_be_coarse = job.options.k == "auto" and job.reason == "growth" and rows < JUDGED_ROWS
    if not isinstance(job.options.k, int) and (young or may_be_coarse):
        fresh = from_scratch(job, verdict, start=None, is_provisional=young)
        is_ill_founded = young and current.rows < ENOUGH_MEMBERS * clusters
        if is_ill_founded or len(fresh.model.ids) >= (clusters if young else FACTOR * clusters):
            return fresh
    return from_scratch(job, verdict, start=current, is_provisional=True) if young else None
