"""Which cluster of a new model continues which of the old: by shared members where there are rows, else by place."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.assignment import NOBODY, Assignment

Pair = tuple[int, int]  # Positions: in the old model, in the new.

MAIN_SOURCE_SHARE = 0.1  # To take an id, a cluster has this share of its members from that id ...
OTHER_SOURCE_SHARE = 0.25  # ... or this share, if another gave it more and most of that id's went elsewhere.
ELDER_SHARE = 0.5  # In a merge the older id survives, if it brings at least this share of what the younger does.
LANDMARKS = 8


@dataclass(frozen=True)
class Overlap:
    """The weight of the members that two models' clusters share. An outlier is a member of nothing."""

    shared: dict[Pair, float]
    old_sizes: Floats
    new_sizes: Floats

    @classmethod
    def of(cls, old: Assignment, new: Assignment, weights: Floats) -> Self:
        both = (old.member_of != NOBODY) & (new.member_of != NOBODY)
        width = len(new.model.ids)
        codes, index = np.unique(old.member_of[both] * width + new.member_of[both], return_inverse=True)
        totals = np.bincount(index, weights[both])
        shared = {divmod(code, width): total for code, total in zip(codes.tolist(), totals.tolist(), strict=True)}
        return cls(shared, old.member_weights(weights), new.member_weights(weights))

    def sources(self) -> dict[int, dict[int, float]]:
        """For each new cluster, the weight that it has from each old one."""
        sources: dict[int, dict[int, float]] = defaultdict(dict)
        for (old, new), weight in self.shared.items():
            sources[new][old] = weight
        return sources

    def ancestors(self, old_ids: Sequence[int], taken: Collection[Pair] = ()) -> dict[int, int]:
        """For each new cluster that continues an old one, that one. Positions in `taken` are out of the running."""
        old_taken, new_taken = {old for old, _ in taken}, {new for _, new in taken}
        sources = self.sources()
        claims = {}
        for (old, new), weight in self.shared.items():
            is_main = weight == max(sources[new].values()) or 2 * weight > self.old_sizes[old]
            least = MAIN_SOURCE_SHARE if is_main else OTHER_SOURCE_SHARE
            if weight >= least * self.new_sizes[new] and old not in old_taken and new not in new_taken:
                claims[old, new] = weight
        ancestors = {new: old for old, new in best_assignment(claims)}
        continued = set(ancestors.values())
        for (old, new), weight in claims.items():
            rival = ancestors.get(new)
            if rival is None or old in continued:
                continue
            if old_ids[old] < old_ids[rival] and weight >= ELDER_SHARE * claims[rival, new]:
                ancestors[new] = old
                continued ^= {old, rival}
        return ancestors


def main_source(sources: Mapping[int, float], size: float) -> int | None:
    """Where most of a cluster's members come from, unless most are strangers."""
    return max(sources, key=sources.__getitem__) if 2 * sum(sources.values()) > size else None


def best_assignment(claims: dict[Pair, float]) -> list[Pair]:
    """The pairs, no two with a side in common, whose weights add up to the most."""
    chosen: list[Pair] = []
    while claims and (sure := _sure_pairs(claims)):
        chosen += sure
        olds, news = {old for old, _ in sure}, {new for _, new in sure}
        claims = {(old, new): weight for (old, new), weight in claims.items() if old not in olds and new not in news}
    return chosen + _hungarian(claims) if claims else chosen


def _sure_pairs(claims: dict[Pair, float]) -> list[Pair]:
    """Pairs that outweigh the best two that they would displace, and so belong to a best assignment."""
    by_old: dict[int, list[float]] = defaultdict(lambda: [0.0])
    by_new: dict[int, list[float]] = defaultdict(lambda: [0.0])
    for (old, new), weight in claims.items():
        by_old[old].append(weight)
        by_new[new].append(weight)
    for weights in (*by_old.values(), *by_new.values()):
        weights.sort()
    sure = []
    for (old, new), weight in claims.items():
        if old not in by_old or new not in by_new:
            continue
        if weight == by_old[old][-1] == by_new[new][-1] and weight >= by_old[old][-2] + by_new[new][-2]:
            sure.append((old, new))
            del by_old[old], by_new[new]
    return sure


def _hungarian(claims: dict[Pair, float]) -> list[Pair]:
    from scipy.optimize import linear_sum_assignment  # Slow to import, and few refits come this far.

    olds, rows = np.unique([old for old, _ in claims], return_inverse=True)
    news, columns = np.unique([new for _, new in claims], return_inverse=True)
    table = np.zeros((len(olds), len(news)))
    table[rows, columns] = list(claims.values())
    rows, columns = linear_sum_assignment(table, maximize=True)
    return [pair for pair in zip(olds[rows].tolist(), news[columns].tolist(), strict=True) if pair in claims]


def landmarks(model: Model, position: int) -> Floats:
    """A few rows, in the input's units, by which a cluster can be known again."""
    return model.preprocessor.inverse(model.predictor.landmarks(position))


def recognise(clusters: Sequence[Floats], model: Model) -> dict[Pair, float]:
    """For clusters given by their landmarks, the model's cluster in the same place, and how alike they are: 0 to 1."""
    if not clusters:
        return {}
    placed = Assignment.of(model, np.concatenate(clusters))
    radii = model.radii[placed.cluster]
    offset = np.divide(placed.distance, radii, out=np.zeros(len(radii)), where=radii > 0)
    if model.options.metric == "cosine":
        offset = np.sqrt(offset)  # A cosine distance grows as the square of the angle.
    # One landmark is a centre, and must be near the other centre. Several are members, and need only be members.
    is_centre = np.repeat(
        [len(rows) == 1 and model.options.traits.warm_starts for rows in clusters], [*map(len, clusters)]
    )
    cluster = np.where(is_centre & (offset > 0.5), NOBODY, placed.member_of)
    found, first = {}, 0
    for index, rows in enumerate(clusters):
        own = slice(first, first + len(rows))
        first += len(rows)
        position = int(np.bincount(cluster[own] + 1).argmax()) - 1
        inside = cluster[own] == position
        if position != NOBODY and inside.mean() > 0.5:
            found[index, position] = float(inside.mean() / (1 + offset[own][inside].mean()))
    return found
