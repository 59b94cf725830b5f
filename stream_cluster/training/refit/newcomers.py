"""Finds groups of events that a model has no cluster for.

A real newcomer is seldom far from everything, and any cut of a cluster lowers the loss, so neither tells. What does is
time: a newcomer's rows were not there before. One that was always there counts if it lies far outside all clusters.
"""

from dataclasses import dataclass

import numpy as np

from stream_cluster.clustering.algorithms.kmeans.lloyd import add_up, refine
from stream_cluster.clustering.algorithms.kmeans.seeds import first_centres
from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.clustering.preprocessing.scaler import on_sphere
from stream_cluster.training.assignment import NOBODY, Assignment, commonest
from stream_cluster.training.constants import (
    APART,
    ENOUGH_MEMBERS,
    FACTOR,
    FAR,
    FEWEST_MEMBERS,
    ONE_BELL,
    PROPOSALS,
    RECENT_ROWS,
)
from stream_cluster.training.ids.anchors import movers, usual_shares
from stream_cluster.training.statistics import EVIDENCE, find_rise, has_ceased, separation

_STEPS = 4  # Lloyd's steps for the proposals, among centres that stay where they are.


@dataclass(frozen=True, slots=True)
class Newcomer:
    rows: Integers  # Its members, from `since` on.
    since: int
    is_apart: bool
    has_risen: bool  # Else it was always there.


def find_newcomers(rows: Assignment, first: int, autocorrelation: float, rng: np.random.Generator) -> list[Newcomer]:
    """Among the rows from `first` on. Those before it only show what the stream was like."""
    newest = max(first, len(rows) - max(RECENT_ROWS, ENOUGH_MEMBERS * len(rows.model.ids)))
    numbers = np.arange(len(rows))
    # In many features a seed draws the rows that placed it, so only the even ones place it and the odd ones judge.
    looked_at = np.flatnonzero(((numbers >= newest) & (numbers % 2 == 0)) | (rows.outlier & (numbers >= first)))
    seeds = _proposals(rows.at(looked_at), rng)
    if not len(seeds):
        return []
    cell = _cells(rows, seeds)
    judged = (_judged(rows, cell == seed, first, autocorrelation, fewest=2) for seed in range(len(seeds)))
    groups = _joined(rows.points, [found.rows for found in judged if found])
    if not groups:
        return []
    # Several proposals may have shared one newcomer, so each is placed and judged again by itself.
    seeds = _refined(rows.at(looked_at), np.array([rows.points[group].mean(axis=0) for group in groups]))
    cell = _cells(rows, seeds)
    judged = (_judged(rows, cell == seed, first, autocorrelation, FEWEST_MEMBERS) for seed in range(len(seeds)))
    return sorted(filter(None, judged), key=lambda newcomer: -len(newcomer.rows))


def _proposals(rows: Assignment, rng: np.random.Generator) -> Floats:
    """The centres of the rows that the model serves worst."""
    depth = rows.distance.clip(max=1e100) / rows.model.radii[rows.cluster].clip(min=1e-200)
    worst: Floats = rows.points[(depth > np.quantile(depth, 1 - 1 / FACTOR, method="lower")) | rows.outlier]
    if len(worst) < FEWEST_MEMBERS:
        return worst[:0]
    weights, count = np.ones(len(worst)), min(max(PROPOSALS, len(rows.model.ids) // 2), len(worst) // 3)
    seeds = first_centres(worst, weights, count, "k-means++", rng)
    return _refined(rows, refine(worst, weights, seeds, "euclidean", max_iter=_STEPS, tol=0).centres)


def _refined(rows: Assignment, seeds: Floats) -> Floats:
    for _ in range(_STEPS):
        cell = _cells(rows, seeds)
        seeds = add_up(rows.points, (cell != NOBODY).astype(np.float64), seeds, np.maximum(cell, 0))[0]
    return seeds


def _cells(rows: Assignment, seeds: Floats) -> Integers:
    """The seed that would take each row from the model, if any would."""
    metric = rows.model.options.metric
    seed, distance = nearest(rows.points, on_sphere(seeds, metric), metric)
    seed[distance >= rows.distance] = NOBODY
    # Far rows on a seed's side of the model are not its members, and it is the newest that say how far is far.
    for position in range(len(seeds)):
        if len(own := np.flatnonzero(seed == position)):
            typical = np.median(rows.squared(distance[own[-FEWEST_MEMBERS:]]))
            seed[own[rows.squared(distance[own]) > (FAR * FACTOR) ** 2 * typical]] = NOBODY
    return seed


def _joined(points: Floats, groups: list[Integers]) -> list[Integers]:
    """Join the groups that have no gap between them, nearest first."""
    while len(groups) > 1:
        pairs = ((one, other) for other in range(len(groups)) for one in range(other))
        gap, one, other = min((separation(points[groups[a]], points[groups[b]]), a, b) for a, b in pairs)
        if gap >= APART:
            break
        groups[one] = np.sort(np.concatenate([groups[one], groups.pop(other)]))
    return groups


def _judged(rows: Assignment, is_inside: Flags, first: int, autocorrelation: float, fewest: int) -> Newcomer | None:
    newest = np.flatnonzero(is_inside)[-ENOUGH_MEMBERS:]
    if not len(newest := newest[newest >= first]):
        return None
    parent, is_outside = commonest(rows.cluster[newest]), rows.is_far[newest].mean() > 0.5
    is_rest = (rows.member_of == parent) & ~is_inside
    # A part of a cluster rises whenever the whole does, so it is measured against the rest of that cluster.
    among = np.flatnonzero((is_inside | is_rest | is_outside) & ((np.arange(len(rows)) % 2 == 1) | rows.outlier))
    # Each proposal and each row has its try, so the bar is twice the usual, but for the few groups that are far out.
    rise = find_rise(is_inside[among], EVIDENCE * autocorrelation * (1 if is_outside else 2))
    since = max(int(among[rise.start]) if rise else 0, first)
    members = since + np.flatnonzero(is_inside[since:])
    if not (rise or is_outside) or len(members) < fewest * autocorrelation:
        return None
    rest = rows.points[since + np.flatnonzero(is_rest[since:])]
    gap = separation(rows.points[members], rest) if len(rest) >= FEWEST_MEMBERS else APART * is_outside
    is_new = gap >= APART and rows.outlier[members].mean() > 0.5
    if rise and not is_new:
        # The front of a cluster that is known to move is no newcomer.
        has_moved = rows.model.ids[parent] in movers(rows.model)
        is_added = _adds_events(rows, is_inside, parent, int(among[rise.first]), int(among[rise.start]))
        is_new = (is_added and not (has_moved and gap < ONE_BELL)) or _has_jumped(rows, members, parent)
    if not is_new or has_ceased(is_inside[since:], autocorrelation):
        return None
    return Newcomer(members, since, bool(gap >= APART), rise is not None)


def _adds_events(rows: Assignment, is_inside: Flags, parent: int, first: int, start: int) -> bool:
    """Whether the rows are more events than the parent had, and not its own that have moved or come back."""
    is_rest = (rows.cluster == parent) & ~is_inside
    (inside, rest), (inside_now, rest_now) = (
        (is_inside[part].mean(), is_rest[part].mean()) for part in (slice(first, start), slice(start, None))
    )
    before = max(rest, usual_shares(rows.model)[parent] - inside) / max(1 - inside, 1e-9)
    after = rest_now / max(1 - inside_now, 1e-9)
    return bool(before - after < (inside_now - inside) / 2 and after < 2 * before)


def _has_jumped(rows: Assignment, members: Integers, parent: int) -> bool:
    """Whether the first members lie apart from the parent's last, which have dwindled: a move leaves a trail."""
    parents = np.flatnonzero(rows.member_of == parent)
    last = parents[parents < members[0]][-ENOUGH_MEMBERS // 2 :]
    later = np.setdiff1d(parents[parents > members[0]], members)
    gap = separation(rows.points[members[: ENOUGH_MEMBERS // 2]], rows.points[last])
    return gap >= ONE_BELL and 2 * len(later) <= len(members)
