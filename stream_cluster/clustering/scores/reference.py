"""A description of ordinary rows that gives any row its score, whatever becomes of the clusters later."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.preprocessing.preprocessor import Preprocessor
from stream_cluster.clustering.scores.calibration import Calibration
from stream_cluster.clustering.scores.modes import Modes, extents_of, split, touching

STRANGE = 3.0  # One ordinary event in a thousand.
TINY = 0.1  # Of an even share of the rows. A cluster with less never becomes ordinary by itself ...
_SMALL = 0.5  # ... and one with less than this has to last first ...
_MOST_SET_ASIDE = 0.12  # ... unless, with the smaller ones, it makes up more of the rows than anomalies do.
_OUTSKIRTS = 0.25  # Of a mode's rows, at most.
_PROTOTYPES = 128  # For clusters that are not round.
_MANY_ROWS = 4096  # From here on a quarter of the rows is enough to describe them, and the rest calibrate.
_GOLDEN = 0.6180339887498949  # Steps of this size take an even share of rows that come in turns.
_CATEGORY_SPREAD = 0.1  # Of the step from 0 to 1, at least. Else a rare category would outweigh any number.
_STRETCHES = 8
_CHANCE = 4  # Independent rows make the means of the stretches vary this many times as much as usual once in 25,000.
_WALK = 8  # One window later, a random walk lies this many of the window's variances from its mean.
_IMPOSSIBLE = 8  # A row with this score by the bulk of the others is an anomaly, and has no say.


@dataclass(frozen=True, eq=False)
class Reference:
    preprocessor: Preprocessor
    modes: Modes
    calibration: Calibration

    @classmethod
    def of(
        cls,
        preprocessor: Preprocessor,
        rows: Floats,
        cluster: Integers,
        has_lasted: Flags,
        is_accepted: Flags,
        is_round: bool,
    ) -> Self:
        """From rows in order, anomalies and all, each with its cluster (-1 for noise) and that cluster's standing."""
        points = preprocessor.transform(rows)
        is_typical, mode = _established(points, cluster, has_lasted, is_accepted)
        # Rows that describe a mode fit it better than new ones will, so it is the others that calibrate.
        describes = _ranks(cluster) * _GOLDEN % 1 < (0.25 if len(points) >= _MANY_ROWS else 0.5)
        judges = ~describes if (is_typical & ~describes).any() else np.ones(len(points), np.bool_)
        describes &= is_typical
        numeric, least_spreads = preprocessor.featurizer.inputs.numeric, _CATEGORY_SPREAD * np.ptp(points, axis=0)
        least_spreads[:numeric] = 0
        extents = extents_of(points[:, :numeric])
        for _ in range(2):
            modes = _modes(points[describes], cluster[describes], mode[describes], is_round)
            spreads = np.maximum(modes.spreads, least_spreads)
            own = np.unique(mode[describes], return_inverse=True)[1]
            modes = replace(modes, spreads=spreads * _wander((points[describes] - modes.means[own]) / spreads[own]))
            (nearest, misfits), is_ordinary = modes.misfits(points), judges & is_typical
            modes = modes.bounded(extents).standardised(nearest[is_ordinary], misfits[is_ordinary])
            strangeness = modes.strangeness(points, nearest, misfits)
            is_anomaly = strangeness > _fence(strangeness[is_ordinary])
            judges &= ~is_anomaly
            if not (describes & is_anomaly).any() or not (describes := describes & ~is_anomaly).any():
                break
        return cls(preprocessor, modes, Calibration.of(strangeness[judges]))

    def scores(self, rows: Floats) -> Floats:
        return self._of_points(self.preprocessor.transform(rows))

    def beyond(self, other: Self) -> Self | None:
        """The part of this that is strange to the other, if any is."""
        is_strange = other._of_points(other.preprocessor.carry(self.modes.prototypes, self.preprocessor)) > STRANGE
        return replace(self, modes=self.modes.with_prototypes(is_strange)) if is_strange.any() else None

    def check(self, width: int) -> None:
        """Raise ValueError unless this can score rows of that width."""
        featurizer = self.preprocessor.featurizer
        if featurizer.inputs.dimensions != width or self.preprocessor.scaler.fill is None:
            raise ValueError("what the score holds to be ordinary does not match the features")
        self.preprocessor.scaler.check(featurizer.dimensions)
        self.modes.check(featurizer.dimensions)
        self.calibration.check()

    def _of_points(self, points: Floats) -> Floats:
        points = np.ascontiguousarray(points)
        return self.calibration(self.modes.strangeness(points, *self.modes.misfits(points)))


def _established(points: Floats, cluster: Integers, has_lasted: Flags, is_accepted: Flags) -> tuple[Flags, Integers]:
    """Which points lie in established clusters, and the mode of each of those."""
    is_member = cluster >= 0 if cluster.max() >= 0 else np.ones(len(cluster), np.bool_)
    own = np.unique(cluster[is_member], return_inverse=True)[1]
    sizes = np.bincount(own)
    shares, even = sizes / len(own), 1 / len(sizes)
    lasted, accepted = (2 * np.bincount(own, flags[is_member]) > sizes for flags in (has_lasted, is_accepted))
    order = np.argsort(shares, kind="stable")
    is_large = shares >= _SMALL * even
    is_large[order[np.cumsum(shares[order]) > _MOST_SET_ASIDE]] = True
    is_established = is_large | accepted | (lasted & (shares >= TINY * even))
    is_typical, mode = is_member.copy(), np.zeros(len(points), np.int64)
    is_typical[is_member] = is_established[own]
    own = np.unique(cluster[is_typical], return_inverse=True)[1]
    mode[is_typical] = touching(split(points, np.where(is_typical, np.maximum(cluster, 0), -1)))[own]
    return is_typical, mode


def _modes(points: Floats, cluster: Integers, mode: Integers, is_round: bool) -> Modes:
    """Every cluster has prototypes. A mode's mean and spread leave out its smallest, where anomalies would gather."""
    mode = np.unique(mode, return_inverse=True)[1]
    _, firsts, own, sizes = np.unique(cluster, return_index=True, return_inverse=True, return_counts=True)
    is_core = np.ones(len(sizes), np.bool_)
    for each in np.flatnonzero(np.bincount(mode[firsts]) > 1):
        order = np.flatnonzero(mode[firsts] == each)
        order = order[np.argsort(sizes[order], kind="stable")]
        is_core[order] = np.cumsum(sizes[order]) > _OUTSKIRTS * sizes[order].sum()
    if is_round:
        prototypes, owners = np.array([members.mean(axis=0) for members in split(points, cluster)]), mode[firsts]
    else:
        chosen = _ranks(cluster) % -(-len(points) // _PROTOTYPES) == 0
        prototypes, owners = points[chosen], mode[chosen]
    return Modes.of(points[is_core[own]], mode[is_core[own]], prototypes, owners)


def _wander(offsets: Floats) -> Floats:
    """For each feature, how much more widely it will spread than these rows, which are in order, show.

    A feature that wanders, such as a temperature, has not shown its range yet. Its mean differs between stretches of
    the rows by more than chance, and that part of its variance is taken for a random walk's.
    """
    length = len(offsets) // _STRETCHES
    if length < _STRETCHES:
        return np.ones(offsets.shape[1])
    stretches = offsets[-length * _STRETCHES :].clip(-1e100, 1e100).reshape(_STRETCHES, length, -1)
    share = stretches.mean(axis=1).var(axis=0) / stretches.var(axis=(0, 1)).clip(min=1e-12)
    wander: Floats = np.sqrt(1 + (_WALK - 1) * np.where(share > _CHANCE / length, share - 1 / length, 0))
    return wander


def _ranks(cluster: Integers) -> Integers:
    """How many earlier rows each row's cluster has."""
    order = np.argsort(cluster, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(cluster[order], cluster[order])
    return ranks


def _fence(strangeness: Floats) -> float:
    """Where an exponential tail through the bulk has next to nothing left."""
    low, high = np.quantile(strangeness, [0.7, 0.95])
    tenfold = (high - low) / math.log10(0.3 / 0.05)
    return float(high + tenfold * (_IMPOSSIBLE + math.log10(0.05))) if tenfold > 1e-6 else math.inf
