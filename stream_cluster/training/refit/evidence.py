"""What one refit knows: the job's rows as the current model sees them, and how to fit some of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stream_cluster.clustering.arrays import Integers
from stream_cluster.clustering.fit import fit_model
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.ids.anchors import at_anchors
from stream_cluster.training.refit.dormancy import Activity
from stream_cluster.training.refit.jobs import RefitJob


@dataclass(frozen=True, slots=True)
class Proposal:
    """A model with its ids, and what speaks for it. `since` is the row at which the stream changed, if it did."""

    model: Model
    verdict: str
    since: int | None = None


class Evidence:
    def __init__(self, job: RefitJob, current: Model) -> None:
        self.job, self.current = job, current
        self.rows, self.weights = job.sample.rows, job.sample.weights
        self.assigned = Assignment.of_rows(current, self.rows)
        self.relevant = np.arange(job.first, len(self.rows))
        self.recent = self.assigned.at(slice(job.first, None))
        self.autocorrelation = self.assigned.autocorrelation
        self.last_fit = current

    @cached_property
    def anchored(self) -> Assignment:
        """By what each id meant when it was given."""
        return Assignment.of(at_anchors(self.current, is_moving=self.job.is_moving), self.assigned.points)

    def activity(self, first: int) -> Activity:
        return Activity.of(self.anchored.at(slice(first, None)), self.autocorrelation)

    def fit(
        self,
        chosen: Integers,
        k: int | None,
        start: Model | None,
        *,
        search: bool = False,
        rescale: bool = False,
        steps: int | None = None,
    ) -> Model:
        """A fit of these rows, in the current space unless `rescale`. With `k` None, as the options say."""
        job = self.job
        changed = {"k": k} if k and job.options.k else {}
        self.last_fit = fit_model(
            self.rows[chosen],
            job.options.model_copy(update=changed | ({"max_iter": steps} if steps else {})),
            seed=job.seed,
            features=job.features,
            weights=self.weights[chosen],
            start=start,
            search=search or start is None,
            preprocessor=None if rescale else self.current.preprocessor,
            event_ids=job.sample.event_ids[chosen],
        )
        return replace(self.last_fit, options=job.options)
