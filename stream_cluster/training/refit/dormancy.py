"""Clusters that have run out of events.

With a fixed k, a plain fit would spend a vanished cluster's centre on cutting a survivor in two. Instead the cluster
*rests*: it keeps its place and id until its events return, a real newcomer needs the place, or `refit.remember` passes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.model.identity import Dormant
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.assignment import NOBODY, Assignment
from stream_cluster.training.ids.lineage import TRACE, Clock
from stream_cluster.training.refit.novel_points import CROWD
from stream_cluster.training.window.events import newer_half

TELLING_ROWS = 20  # To miss a cluster where this many of its rows were expected is no accident.


@dataclass(frozen=True, slots=True)
class Attendance:
    """Which of a model's clusters still get events. Each array has an entry for each cluster."""

    shares: Floats  # What each had when it last had events.
    absent: Flags  # Next to none of the newest rows are its members ...
    gone: Flags  # ... nor of the older ones.
    certain: Flags  # There were enough rows to tell.
    last_seen: Integers  # The row of its newest member, or -1.
    latest: int  # The row from which the stream is taken to be as it is now.

    @classmethod
    def of(cls, placed: Assignment, weights: Floats, is_stranger: Flags) -> Self:
        model, count = placed.model, len(weights)
        shares = model.shares.copy()
        for rest in model.identity.dormant:
            shares[model.identity.ids.index(rest.id)] = rest.share
        # A cluster is looked for in the newer half of the weight, or since strangers came to ask for a place; and
        # further back if it is rare.
        latest = newer_half(weights)
        if len(crowd := np.flatnonzero(is_stranger[latest:])) >= CROWD:
            latest += int(crowd[len(crowd) // 10])
        newer = np.append(np.cumsum(weights[::-1])[::-1], 0)
        telling = TELLING_ROWS * placed.run_length / np.maximum(shares, 1e-12)
        first = np.clip(count - telling, 0, latest).astype(np.int64)
        is_recent = np.arange(count) >= first[placed.member_of]
        absent = placed.member_weights(weights * is_recent) <= TRACE * shares * newer[first]
        gone = absent & (placed.member_weights(weights) <= TRACE**2 * shares * newer[0])
        last_seen = np.full(len(shares) + 1, -1)
        np.maximum.at(last_seen, placed.member_of, np.arange(count))
        return cls(shares, absent, gone, telling <= count, last_seen[:NOBODY], latest)

    def rests(self, model: Model, clock: Clock) -> dict[int, Dormant]:
        """The absent clusters that keep their places, by position. Those with the best claim come first."""
        earlier = {rest.id: rest for rest in clock.aged(model.identity.dormant)}
        rests = {}
        for position in np.flatnonzero(self.absent).tolist():
            cluster = model.identity.ids[position]
            rest = earlier.get(cluster) or Dormant(cluster, clock.now, 0, min(float(self.shares[position]), 1))
            if not clock.has_expired(rest):
                rests[position] = rest

        def claim(position: int) -> tuple[float, int, bool, float]:
            # With too few rows to tell, the rarest cluster is the likeliest to be missing by mere chance.
            rest, is_certain = rests[position], bool(self.certain[position])
            return -rest.since, -self.last_seen[position], is_certain, -rest.share if is_certain else rest.share

        return {position: rests[position] for position in sorted(rests, key=claim)}


def rows_outside(placed: Assignment, positions: Sequence[int], first: int, is_stranger: Flags) -> Flags:
    """The rows that are no members of these clusters, nor their outliers from before `first`, but for strangers."""
    is_outside = np.ones(len(placed.model.ids) + 1, bool)
    is_outside[list(positions)] = False
    is_outside[NOBODY] = True
    return is_stranger | is_outside.take(np.concatenate([placed.cluster[:first], placed.member_of[first:]]))


def only(model: Model, positions: Sequence[int]) -> Model:
    """The model with only these clusters, in this order, and with ids from 0."""
    return model.subset(np.array(positions, np.int64))


def with_resting(model: Model, current: Model, positions: Sequence[int]) -> Model:
    """`model`, followed by these clusters of `head`, which has the same options and scaler."""
    if not positions:
        return model
    rest = only(current, positions)
    return model.joined(replace(rest, shares=np.zeros(len(positions))))
