"""Clusters that have run out of events.

With a fixed k, a plain fit would spend a vanished cluster's centre on cutting a survivor in two. Instead the cluster is
dormant: it keeps its place and id until its events return, a newcomer needs the place, or `refit.remember` passes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.constants import FACTOR, FEWEST_MEMBERS
from stream_cluster.training.ids.anchors import dormant_flags, usual_shares
from stream_cluster.training.statistics import EVIDENCE, count_behind, rate_evidence


@dataclass(frozen=True, slots=True)
class Activity:
    """Each array has an entry for each cluster."""

    shares: Floats  # Of the newest rows, where those show that it has changed; else as the model has it.
    is_dormant: Flags
    absence: Floats  # The evidence that it has lost its events, whether or not that is enough.

    @classmethod
    def of(cls, rows: Assignment, autocorrelation: float) -> Self:
        model, count = rows.model, len(rows)
        usual, was_dormant = usual_shares(model), dormant_flags(model)
        # Each cluster is looked for among as many of the newest rows as it takes to tell.
        looked_at = np.minimum(FACTOR * EVIDENCE * autocorrelation / usual.clip(min=1e-9), count).round()
        is_looked_at = np.arange(count) >= count - looked_at[rows.member_of]
        seen, expected = rows.sizes(is_looked_at.astype(float)), usual * looked_at
        evidence = rate_evidence(seen, expected) / autocorrelation
        has_faded = FACTOR * seen <= expected
        has_changed = (has_faded | (seen >= FACTOR * expected)) & (evidence >= EVIDENCE)
        is_dormant = has_faded & (was_dormant | has_changed) | was_dormant & (seen == 0)
        for position in np.flatnonzero(is_dormant).tolist():
            # A cluster that has only become rare still has rows all around its centre. Its neighbours' strays don't.
            members = rows.members(position)
            behind = count_behind(members, model.centres[position])
            is_present = 2 * behind >= FEWEST_MEMBERS and 2 * FACTOR * behind >= len(members)
            is_dormant[position] = not (is_present and seen[position] > 0 and _is_even(rows, position, seen, looked_at))
        shares = np.where(has_changed | was_dormant, seen / looked_at, model.shares) * ~is_dormant
        return cls(shares, is_dormant, np.where(is_dormant, np.inf, evidence * has_faded))


def _is_even(rows: Assignment, position: int, seen: Floats, looked_at: Floats) -> bool:
    """Whether the cluster's members came at about the newest rows' rate, and so are not those from before it faded."""
    rate = np.count_nonzero(rows.member_of == position) / len(rows)
    return bool(rate <= 2 * seen[position] / looked_at[position])
