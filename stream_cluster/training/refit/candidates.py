"""Fitted candidates for a stream whose clusters are all still there, and the price that each must pay."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stream_cluster.clustering.model.model import Model
from stream_cluster.training.assignment import Assignment, commonest
from stream_cluster.training.constants import APART, ENOUGH_MEMBERS, FACTOR
from stream_cluster.training.ids.anchors import dormant_flags
from stream_cluster.training.ids.lineage import inherit
from stream_cluster.training.ids.overlap import Overlap
from stream_cluster.training.refit.evidence import Evidence, Proposal
from stream_cluster.training.refit.holdout import has_stale_radii, held_out, is_significant
from stream_cluster.training.statistics import separation


class Candidates:
    """Dormant clusters and those with too few rows to fit are carried along as they are."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence, self._job, self._current = evidence, evidence.job, evidence.current
        recent = evidence.recent
        is_active = ~dormant_flags(self._current) & (recent.sizes() >= FACTOR)
        self._active, self._idle = np.flatnonzero(is_active), np.flatnonzero(~is_active)
        # Far rows pull nothing, but noise is for an algorithm that has it to judge.
        is_kept = ~recent.is_far | self._job.options.traits.has_noise
        self._rows = evidence.relevant[is_kept & ~np.isin(recent.member_of, self._idle)]
        is_held = held_out(len(self._rows), evidence.autocorrelation)
        self._fitted, self._held = self._rows[~is_held], evidence.assigned.at(self._rows[is_held])

    def best(self) -> Proposal | None:
        job, evidence, current = self._job, self._evidence, self._current
        if not len(self._active) or 2 * len(self._rows) < min(ENOUGH_MEMBERS * len(self._active), current.rows):
            return None
        start = current.subset(self._active)
        local = evidence.fit(self._fitted, len(self._active), start)
        stepped = Assignment.of(local, self._held.points)
        for searched in self._searched(local):
            other = Assignment.of(searched, self._held.points)
            # Clusters that are on the move are beaten by any fit of their past, so that fit must be beaten too.
            is_better = self._gain(self._held, other) and self._gain(stepped, other) and not self._mixes_clusters(other)
            if is_better or (isinstance(job.options.k, int) and len(searched.ids) > len(local.ids)):
                return self._completed(searched, "other clusters have a lower loss on held-out rows")
        if not job.is_moving and (gain := self._gain(self._held, stepped)):
            return self._completed(local, f"its loss on held-out rows is {min(gain, 1):.1%} lower, after its price")
        if has_stale_radii(self._held, stepped, evidence.autocorrelation):
            return self._described_again(start, "the outlier radii have gone stale")
        if job.is_moving and job.reason == "schedule" and current.reason == "drift":
            return self._described_again(start, "the clusters have moved since they were last described")
        return (job.search and job.may_rescale and self._rescaled(local)) or self._relabelled()

    def _searched(self, local: Model) -> Iterator[Model]:
        """Other clusters: by the swap search and, under `k = "auto"`, by parting one that has a gap in it."""
        options, k = self._job.options, len(local.ids)
        if not options.traits.warm_starts:
            yield local
        elif self._job.search:
            wanted = options.k - len(self._idle) if isinstance(options.k, int) else k
            yield self._evidence.fit(self._fitted, wanted, local, search=True)
        if options.k == "auto" and len(self._current.ids) < options.k_max:
            split = self._evidence.fit(self._fitted, k + 1, local)
            before, after = (Assignment.of(each, self._held.points) for each in (local, split))
            overlap = Overlap.of(before, after)
            for piece in set(range(len(split.ids))) - overlap.ancestors().keys():
                others = [other for other in range(len(split.ids)) if other != piece]
                neighbour = others[np.square(split.centres[others] - split.centres[piece]).sum(axis=1).argmin()]
                if separation(after.members(piece), after.members(neighbour)) >= APART:
                    yield split

    def _gain(self, incumbent: Assignment, challenger: Assignment) -> float:
        """The share of the loss that is saved beyond the price, or 0 if that could be chance."""
        ancestors = Overlap.of(incumbent, challenger).ancestors()
        ancestor = np.array([*(ancestors.get(new, -2) for new in range(len(challenger.model.ids))), -1])
        # Where refits have had their chance and the stream has not changed since, people rely on the ids as they are.
        price = FACTOR if self._job.is_settled and self._job.may_rescale and not self._job.is_moving else 1.0
        gains = incumbent.gains(challenger, price * (ancestor[challenger.cluster] != incumbent.cluster))
        return float(gains.mean()) if is_significant(gains, self._evidence.autocorrelation) else 0

    def _mixes_clusters(self, challenger: Assignment) -> bool:
        """Whether it gives up a cluster that lies apart. The loss would let a rare one go for a cut of a large one."""
        overlap = Overlap.of(self._held, challenger)
        ancestors, rows = overlap.ancestors(), self._evidence.assigned.at(self._rows)
        for lost in set(self._active.tolist()) - set(ancestors.values()):
            heir = ancestors.get(commonest(Assignment.of(challenger.model, rows.members(lost)).cluster))
            if heir is None or separation(rows.members(lost), rows.members(heir)) >= APART:
                return True
        return False

    def _completed(self, candidate: Model, verdict: str) -> Proposal:
        """After local steps on all the rows."""
        return Proposal(self._with_ids(self._evidence.fit(self._rows, len(candidate.ids), candidate)), verdict)

    def _described_again(self, start: Model, verdict: str) -> Proposal:
        """New radii and profiles about the same centres, which no candidate has paid to move."""
        model = self._evidence.fit(self._rows, len(start.ids), start, steps=1)
        if self._job.options.traits.warm_starts and len(model.ids) == len(start.ids):
            model = replace(model, predictor=model.predictor.moved(start.centres), converged=start.converged)
        return Proposal(self._with_ids(model), verdict)

    def _with_ids(self, model: Model) -> Model:
        evidence, current = self._evidence, self._current
        rows, weights = evidence.rows[self._rows], evidence.weights[self._rows]
        model = inherit(current, model, rows, weights, self._job.clock, self._idle, is_moving=self._job.is_moving)
        return replace(model, rows=max(model.rows, current.rows))

    def _rescaled(self, local: Model) -> Proposal | None:
        """Scale is calibration: it is renewed when it has gone stale, if that leaves the events their ids."""
        evidence, current = self._evidence, self._current
        if len(self._idle):
            return None
        model = evidence.fit(self._rows, len(local.ids), local, rescale=True)
        rows = evidence.rows[self._rows]
        featurizer = current.preprocessor.featurizer
        has_same_features = featurizer.names == model.preprocessor.featurizer.names
        if not (has_same_features and current.scaler.differs_from(model.scaler, featurizer.transform(rows))):
            return None
        model = self._with_ids(model)
        moved = (model.predict(rows).cluster != current.predict(rows).cluster).mean()
        is_harmless = not model.identity.changes and moved * FACTOR**2 <= 1
        return Proposal(model, "the features' scales have changed") if is_harmless else None

    def _relabelled(self) -> Proposal | None:
        """The same clusters under other ids, if an id has crept from its own events to others."""
        if not self._current.identity.anchors or self._job.is_moving:
            return None
        model = self._with_ids(self._current.subset(self._active))
        if model.identity.ids[: len(self._active)] == tuple(self._current.ids[self._active]):
            return None
        return Proposal(model, "an id had drifted from its own events to others")
