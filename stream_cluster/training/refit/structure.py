"""Telling real clusters from arbitrary cuts. Any cut lowers the SSE; only a real one has a gap to show for it."""

from dataclasses import dataclass

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.ids.overlap import Overlap, main_source
from stream_cluster.training.window.events import has_ceased, newer_half

# Ashman's D, the gap between two means over their pooled deviation. The halves of one Gaussian score 2.7, those of a
# uniform spread 3.5.
APART = 3.8
SMALLEST_CLUSTER = 3
FEWEST_TO_PROJECT = 6
MOST_ROWS_COMPARED = 1000
BLURRED_SHARE = 0.1


@dataclass(frozen=True, slots=True)
class Structure:
    """Compares the ways in which two models divide the same scaled `points`."""

    points: Floats
    weights: Floats

    def newcomers(self, old: Assignment, new: Assignment) -> tuple[int, int]:
        """How many of the clusters that only `new` has are real, and how many are cuts, strays or bygone."""
        overlap = Overlap.of(old, new, self.weights)
        ancestors, sources = overlap.ancestors(old.model.identity.ids), overlap.sources()
        added = [position for position in range(len(new.model.ids)) if position not in ancestors]
        needless: set[frozenset[int]] = set()
        for position in added:
            members = np.flatnonzero(new.member_of == position)
            if len(members) < SMALLEST_CLUSTER or self._is_bygone(members):
                needless.add(frozenset([position]))
                continue
            neighbour = _nearest_other(new, position)
            is_born = main_source(sources[position], overlap.new_sizes[position]) is None
            if not (is_born and neighbour not in added) and not self._are_apart(new, position, neighbour):
                needless.add(frozenset([position, neighbour]))
        return len(added) - len(needless), len(needless)

    def blurs(self, old: Assignment, new: Assignment) -> bool:
        """Whether `new` mixes two clusters of `old` that lie apart."""
        overlap = Overlap.of(old, new, self.weights)
        for sources in overlap.sources().values():
            mixed = [source for source, weight in sources.items() if weight > BLURRED_SHARE * overlap.old_sizes[source]]
            mixed.sort(key=sources.__getitem__, reverse=True)
            if any(self._are_apart(old, mixed[0], other) for other in mixed[1:]):
                return True
        return False

    def _is_bygone(self, members: Integers) -> bool:
        rows = len(self.weights)
        is_outlived = members[-1] < newer_half(self.weights) or rows - members[-1] > len(members)
        return bool(is_outlived) and has_ceased(members, rows)

    def _are_apart(self, placed: Assignment, first: int, second: int) -> bool:
        groups = [
            self.points[np.flatnonzero(placed.member_of == side)[-MOST_ROWS_COMPARED:]] for side in (first, second)
        ]
        fewest = min(map(len, groups))
        if fewest < FEWEST_TO_PROJECT:
            return fewest > 1 and _are_out_of_reach(placed.model, first, second)
        # With many features, some direction parts any two groups. So half of the rows choose it, and the rest judge.
        spread = np.concatenate(groups).var(axis=0)
        origin = (groups[0].mean(axis=0) + groups[1].mean(axis=0)) / 2
        projected: list[list[Floats]] = [[], []]
        for half in (0, 1):
            gap = groups[0][half::2].mean(axis=0) - groups[1][half::2].mean(axis=0)
            direction = np.divide(gap, spread, out=np.zeros_like(gap), where=spread > 0)
            direction /= direction @ gap or 1
            for side in (0, 1):
                projected[side].append((groups[side][1 - half :: 2] - origin) @ direction)
        one, other = map(np.concatenate, projected)
        deviation = np.sqrt((one.var(ddof=1) + other.var(ddof=1)) / 2)
        return bool(one.mean() - other.mean() > APART * (1 + 2 / fewest) * deviation)


def _are_out_of_reach(model: Model, first: int, second: int) -> bool:
    """Whether the point midway between two centres would be an outlier of both."""
    middle = model.centres[[first, second]].mean(axis=0, keepdims=True)
    return bool(model.locate(model.scaler.inverse(middle)).outlier[0])


def _nearest_other(placed: Assignment, position: int) -> int:
    squares = np.square(placed.model.centres - placed.model.centres[position]).sum(axis=1)
    squares[position] = np.inf
    return int(squares.argmin())
