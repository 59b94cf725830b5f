"""Which cluster of a new model continues which of the old: by shared members where there are rows, else by place."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.assignment import NOBODY, Assignment, commonest
from stream_cluster.training.constants import FACTOR
from stream_cluster.training.ids.anchors import usual_shares

Pair = tuple[int, int]  # Positions: in the old model, in the new.


@dataclass(frozen=True)
class Overlap:
    """The weight of the members that two models' clusters share. An outlier is a member of nothing."""

    old_ids: Sequence[int]
    shared: dict[Pair, float]
    cores: dict[Pair, float]  # Likewise, of the most typical half of each old cluster.
    old_sizes: Floats
    new_sizes: Floats

    @classmethod
    def of(cls, old: Assignment, new: Assignment, weights: Floats | None = None) -> Self:
        weights = np.ones(len(old)) if weights is None else weights
        sizes = old.sizes(weights)
        # Events that have joined a cluster lie farther out than its own, and are not of its core however many they are.
        usual = usual_shares(old.model) * weights.sum()
        core_sizes = np.where(usual > 0, np.minimum(sizes, usual), sizes) / 2
        order = np.lexsort((old.distance, old.member_of))
        order = order[old.member_of[order] != NOBODY]
        nearer = np.cumsum(weights[order]) - weights[order] - (np.cumsum(sizes) - sizes)[old.cluster[order]]
        core = order[nearer < core_sizes[old.cluster[order]]]
        shared, cores = (_cross(old, new, weights, rows) for rows in (order, core))
        return cls(old.model.identity.ids, shared, cores, sizes, new.sizes(weights))

    def sources(self) -> dict[int, dict[int, float]]:
        """For each new cluster, the weight that it has from each old one."""
        sources: dict[int, dict[int, float]] = defaultdict(dict)
        for (old, new), weight in self.shared.items():
            sources[new][old] = weight
        return sources

    def ancestors(self) -> dict[int, int]:
        """For each new cluster that continues an old one, that one.

        An id goes with its core, to a cluster that is made of its members about as much as of anything else. Where two
        go to one cluster, the older survives.
        """
        sources, claims = self.sources(), {}
        wholes = np.bincount([old for old, _ in self.cores], list(self.cores.values()), len(self.old_ids))
        for (old, new), core in self.cores.items():
            unexplained = self.new_sizes[new] - sum(sources[new].values())
            largest = max(*sources[new].values(), unexplained / FACTOR)
            if FACTOR * core >= wholes[old] and 2 * self.shared[old, new] >= largest:
                is_piece = 2 * core <= wholes[old]
                claims[old, new] = is_piece, -core * is_piece, self.old_ids[old]
        return {new: old for old, new in first_come(sorted(claims, key=claims.__getitem__))}


def _cross(old: Assignment, new: Assignment, weights: Floats, rows: Integers) -> dict[Pair, float]:
    both, width = rows[~new.outlier[rows]], len(new.model.ids)
    codes, index = np.unique(old.cluster[both] * width + new.cluster[both], return_inverse=True)
    totals = np.bincount(index, weights[both])
    return {divmod(code, width): total for code, total in zip(codes.tolist(), totals.tolist(), strict=True)}


def first_come(claims: Sequence[Pair]) -> list[Pair]:
    """The claims, best first, whose two sides no better one has taken."""
    granted: dict[int, int] = {}
    taken: set[int] = set()
    for old, new in claims:
        if old not in granted and new not in taken:
            granted[old] = new
            taken.add(new)
    return list(granted.items())


def main_source(sources: Mapping[int, float], size: float) -> int | None:
    """Where most of a cluster's members come from, unless most come from nowhere."""
    return max(sources, key=sources.__getitem__) if 2 * sum(sources.values()) > size else None


def recognise(clusters: Sequence[Floats], model: Model) -> dict[Pair, float]:
    """For clusters given by their scaled landmarks, the model's cluster in the same place, and how alike: 0 to 1."""
    found = {}
    for index, landmarks in enumerate(clusters):
        placed = Assignment.of(model, landmarks)
        offset = np.sqrt(placed.squared(placed.distance) / placed.squared(model.radii[placed.cluster]).clip(min=1e-300))
        # One landmark is a centre, and must be near the other centre. Several are members, and need only be members.
        is_centre = len(landmarks) == 1 and len(model.predictor.targets) == len(model.ids)
        cluster = np.where(is_centre & (offset > 0.5), NOBODY, placed.member_of)
        position = commonest(cluster)
        if position != NOBODY and (inside := cluster == position).mean() > 0.5:
            found[index, position] = float(inside.mean() / (1 + offset[inside].mean()))
    return found
