"""Answers to clusters that come and go. Every other cluster stays exactly as it is."""

from dataclasses import replace
from functools import reduce

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.identity import Change, Dormant
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.predictors.mixture import Mixture
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.constants import ONE_BELL, SIGNIFICANCE
from stream_cluster.training.ids.anchors import dormant_flags, movers, usual_shares
from stream_cluster.training.ids.lineage import inherit, number, returning, with_ids
from stream_cluster.training.refit.dormancy import Activity
from stream_cluster.training.refit.evidence import Evidence, Proposal
from stream_cluster.training.refit.newcomers import Newcomer, find_newcomers
from stream_cluster.training.statistics import separation


def answer_changes(evidence: Evidence) -> Proposal | None:
    return answer_newcomers(evidence) or _with_activity(evidence) or _with_merger(evidence)


def answer_newcomers(evidence: Evidence) -> Proposal | None:
    job = evidence.job
    rng = np.random.default_rng([job.seed, int(job.sample.numbers[-1])])
    if newcomers := find_newcomers(evidence.anchored, job.first, evidence.autocorrelation, rng):
        since = max(newcomer.since for newcomer in newcomers)
        answer = _with_newcomers if job.options.traits.needs_k else _fitted_with_newcomers
        if model := answer(evidence, newcomers, since):
            is_change = any(newcomer.has_risen for newcomer in newcomers) or job.reason == "drift"
            return Proposal(model, "it has found a new cluster", since if is_change else None)
    return None


class _Edit:
    """The current clusters, with some dropped, merged or added."""

    def __init__(self, evidence: Evidence, activity: Activity) -> None:
        self._evidence, self._activity = evidence, activity
        self._base = replace(evidence.anchored.model, shares=activity.shares)
        self.kept = list(range(len(self._base.ids)))
        self._fitted: list[tuple[Model, int | None]] = []  # Each with the position whose id it takes.
        self._risen: list[Model] = []  # Those of the fitted whose events have only just begun.
        self._changes: list[Change] = []

    def __len__(self) -> int:
        return len(self.kept) + len(self._fitted)

    def drop(self, position: int) -> None:
        self.kept.remove(position)
        self._changes.append(Change("died", (self._base.identity.ids[position],), ()))

    def merge(self, pair: tuple[int, int]) -> None:
        evidence, ids, shares = self._evidence, self._base.identity.ids, self._base.shares
        elder, younger = sorted(pair, key=ids.__getitem__)
        heir = elder if 2 * shares[elder] >= shares[younger] else younger
        members = evidence.relevant if evidence.job.is_moving else np.arange(len(evidence.rows))
        members = members[np.isin(evidence.anchored.member_of[members], pair)]
        # Two rare clusters may have no row in the window.
        merged = evidence.fit(members, 1, None) if len(members) else self._base.subset(np.array([heir]))
        self.kept = [position for position in self.kept if position not in pair]
        self._fitted.append((replace(merged, shares=shares[list(pair)].sum(keepdims=True)), heir))
        self._changes.append(Change("merged", (ids[elder], ids[younger]), (ids[heir],)))

    def add(self, newcomer: Newcomer) -> None:
        share = len(newcomer.rows) / (len(self._evidence.rows) - newcomer.since)
        self._fitted.append((replace(self._evidence.fit(newcomer.rows, 1, None), shares=np.array([share])), None))
        if newcomer.has_risen:
            self._risen.append(self._fitted[-1][0])

    def dormant(self) -> list[Dormant]:
        current, clock = self._evidence.current, self._evidence.job.clock
        earlier, usual = {each.id: each for each in clock.aged(current.identity.dormant)}, usual_shares(current)
        return [
            earlier.get(cluster) or Dormant(cluster, clock.now, 0, min(float(usual[position]), 1))
            for position in self.kept
            if self._activity.is_dormant[position]
            for cluster in [current.identity.ids[position]]
        ]

    def model(self, first: int) -> Model:
        """With its ids. The rows from `first` on show which of the added clusters were there before."""
        evidence, current, clock = self._evidence, self._evidence.current, self._evidence.job.clock
        parts = [self._base.subset(np.array(self.kept))] if self.kept else []
        parts += [part for part, _ in self._fitted]
        model = reduce(Model.joined, parts)
        sources = [*self.kept, *(source for _, source in self._fitted)]
        known = {new: current.identity.ids[old] for new, old in enumerate(sources) if old is not None}
        added = [new for new, old in enumerate(sources) if old is None]
        risen = [new for new, (part, _) in enumerate(self._fitted, len(self.kept)) if part in self._risen]
        returned = returning(current, Assignment.of(model, evidence.assigned.points[first:]), added, clock, risen)
        ids = number(known | returned, len(sources), current.identity.next_id)
        arrivals = [Change("returned" if new in returned else "born", (), (ids[new],)) for new in added]
        # The newcomers' shares were measured, and the others share the rest.
        is_added = np.isin(np.arange(len(sources)), added)
        rest = (current.shares.sum() - model.shares[is_added].sum()) / max(model.shares[~is_added].sum(), 1e-300)
        model = replace(model, shares=model.shares * np.where(is_added, 1, max(rest, 0)), rows=current.rows)
        model = with_ids(current, model, ids, [*arrivals, *self._changes], clock, self.dormant())
        if isinstance(mixture := model.predictor, Mixture):
            shares = usual_shares(model).clip(min=1e-12)
            gaussians = replace(mixture.gaussians, log_weights=np.log(shares / shares.sum()))
            return replace(model, predictor=replace(mixture, gaussians=gaussians))
        return model


def _edit_without_absent(evidence: Evidence, activity: Activity) -> _Edit:
    """Only a fixed k keeps places for dormant clusters, and only while they are remembered."""
    edit, job = _Edit(evidence, activity), evidence.job
    for dormant in edit.dormant():
        if (not isinstance(job.options.k, int) or job.clock.has_expired(dormant)) and len(edit) > 1:
            edit.drop(evidence.current.identity.ids.index(dormant.id))
    return edit


def _with_newcomers(evidence: Evidence, newcomers: list[Newcomer], since: int) -> Model | None:
    """Give the newcomers, largest first, a free place, that of an absent cluster, or one that a merge frees."""
    options, activity = evidence.job.options, evidence.activity(since)
    most = options.k if isinstance(options.k, int) else options.k_max
    edit, recent, model = _edit_without_absent(evidence, activity), evidence.anchored.at(slice(since, None)), None
    slept = {each.id: each.since for each in evidence.current.identity.dormant}
    for newcomer in newcomers:
        must_gain = False
        if len(edit) >= most:
            absent = [position for position in edit.kept if activity.absence[position] >= SIGNIFICANCE]
            awake = [position for position in edit.kept if position not in absent]
            if absent:
                ids = evidence.current.identity.ids
                edit.drop(min(absent, key=lambda at: (slept.get(ids[at], np.inf), -activity.absence[at])))
            elif len(awake) > 1 and (newcomer.has_risen or not evidence.job.is_settled):
                pair = _cheapest_pair(recent.model.centres, activity.shares, np.array(awake))
                # A place that only cuts one bell in two is better spent on any cluster that is really apart.
                must_gain = not (newcomer.is_apart and separation(*map(evidence.anchored.members, pair)) < ONE_BELL)
                edit.merge(pair)
            else:
                break
        edit.add(newcomer)
        candidate = edit.model(since)
        if must_gain:
            before, after = (Assignment.of(each, recent.points) for each in (model or evidence.current, candidate))
            if before.savings(after).mean() <= 0:
                break
        model = candidate
    return model


def _fitted_with_newcomers(evidence: Evidence, newcomers: list[Newcomer], since: int) -> Model | None:
    """For an algorithm that finds the number of clusters itself: a fit, if that has a cluster for a newcomer."""
    is_dormant, member_of = evidence.activity(since).is_dormant, evidence.assigned.member_of
    rows = np.arange(len(member_of))
    rows = rows[(rows >= since) | ((member_of >= 0) & ~is_dormant[member_of])]
    fitted = evidence.fit(rows, None, evidence.current, search=True)
    model = inherit(evidence.current, fitted, evidence.rows[rows], evidence.weights[rows], evidence.job.clock)
    labels = model.predict(evidence.rows[newcomers[0].rows]).cluster
    is_found = np.isin(labels, [-1, *evidence.current.ids], invert=True).mean() > 0.5
    return replace(model, rows=max(model.rows, evidence.current.rows)) if is_found else None


def _with_activity(evidence: Evidence) -> Proposal | None:
    """A cluster's coming or going is worth a version by itself."""
    current, activity = evidence.current, evidence.activity(evidence.job.first)
    edit = _edit_without_absent(evidence, activity)
    if activity.is_dormant.all():
        return None
    was_dormant = dormant_flags(current)
    has_left = np.isin(np.arange(len(current.ids)), edit.kept, invert=True)
    for news, is_so in (
        ("gets no more events", activity.is_dormant & ~was_dormant),
        ("has lost its place, as it has no events", has_left),
        ("has events again", was_dormant & ~activity.is_dormant),
        ("has a very different share of the events", activity.shares != current.shares),
    ):
        if is_so.any():
            return Proposal(edit.model(evidence.job.first), f"cluster {current.ids[is_so][0]} {news}")
    return None


def _with_merger(evidence: Evidence) -> Proposal | None:
    """Under `k = "auto"`, join a cluster that has moved with the one that it has run into."""
    job, current = evidence.job, evidence.current
    # A centre that a refit has only put in a better place has not run anywhere.
    if job.options.k != "auto" or len(current.ids) <= job.options.k_min or (job.on_drift and not job.is_moving):
        return None
    for mover in map(current.identity.ids.index, sorted(movers(current))):
        squares = np.square(current.centres - current.centres[mover]).sum(axis=1)
        squares[mover] = np.inf
        pair = mover, int(squares.argmin())
        if 0 < separation(*map(evidence.recent.members, pair)) < ONE_BELL:
            edit = _Edit(evidence, evidence.activity(job.first))
            edit.merge(pair)
            return Proposal(edit.model(job.first), "two clusters have run together")
    return None


def _cheapest_pair(centres: Floats, shares: Floats, among: Integers) -> tuple[int, int]:
    """By Ward's criterion."""
    centres, shares = centres[among] - centres[among].mean(axis=0), shares[among].clip(min=1e-12)
    lengths = np.square(centres).sum(axis=1)
    costs = (lengths[:, None] + lengths - 2 * centres @ centres.T) / (1 / shares[:, None] + 1 / shares)
    np.fill_diagonal(costs, np.inf)
    one, other = np.unravel_index(costs.argmin(), costs.shape)
    return int(among[one]), int(among[other])
