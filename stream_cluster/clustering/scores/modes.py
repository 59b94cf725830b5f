"""Where ordinary points lie, and how far from that a point is.

A mode is a group of clusters with no gap between them. A point is measured twice in the nearest mode: from the mode's
mean, which finds extreme values, and from the nearest of its prototypes, which finds odd combinations. Both are the
log-likelihood of a Student's t for each feature, so that several odd values count for more than one wild one. Among
many features that would hide a single absurd value, so a point is also as strange as it lies beyond any one's range.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.distances.nearest import Targets, assign, targets_of, workspace
from stream_cluster.clustering.distances.simd import LARGEST, squared_gap
from stream_cluster.clustering.scores.misfit import LARGEST_TERM, misfit_of
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.jit import kernel

_FREEDOM = 2
_BORROWED_ROWS = 10  # A mode's usual misfit is estimated as if it had this many more rows, of all the modes.
_SECOND_LOOK = 2  # A strangeness that about one ordinary point in a hundred has.
_APART = 3.5  # Ashman's D. The halves of an even spread have 3.2, so past this there is a gap.
_MINOR = 0.2  # A mode with less of the largest one's rows is only that one's tail, unless the gap is twice as wide.
_GAP_ROWS = 256
_SORTED_COLUMNS = 16  # At a time, which spares a copy of all the points.
_TRIMMED = 0.0002  # Of the points at each end of a feature, which its range leaves out.

_MIDDLE, _REACH, _GAIN = range(3)  # Of `ranges`.


@dataclass(frozen=True, eq=False)
class Modes:
    prototypes: Floats  # (p, d)
    owners: Integers  # (p,): each prototype's mode.
    means: Floats  # (m, d)
    spreads: Floats  # (m, d)
    usual: Floats  # (m, 2): the median of each of the two misfits ...
    units: Floats  # (m, 2): ... and the way from there to its top tenth.
    ranges: Floats  # (3, d): each feature's middle, how far it reaches from there, and one over its unit beyond that.

    @classmethod
    def of(cls, points: Floats, mode: Integers, prototypes: Floats, owners: Integers) -> Self:
        """Modes are numbered from 0 and each has a point. Their misfits are left as they come."""
        members = split(points, mode)
        means, variances = np.array([own.mean(axis=0) for own in members]), np.array([_variance(x) for x in members])
        # A feature that never varied is taken to do so in the next row.
        overall = _variance(points)
        unseen = np.where(overall > 0, overall, overall.mean() or 1) / (np.bincount(mode)[:, None] + 1)
        spreads = np.sqrt(np.where(variances > 0, variances, unseen)).clip(1 / LARGEST, LARGEST)
        marks = np.zeros((len(means), 2)), np.ones((len(means), 2))
        return cls(prototypes, owners, means, spreads, *marks, np.zeros((3, points.shape[1])))

    def bounded(self, extents: Floats) -> Self:
        """With the ranges of the leading, numeric features, from their `extents_of`."""
        ranges, (middle, reach, unit) = np.zeros_like(self.ranges), extents
        unit = np.max([unit, *self.spreads[:, : len(unit)]], axis=0)
        ranges[:, : len(unit)] = middle, reach, 1 / unit
        return replace(self, ranges=ranges)

    def standardised(self, mode: Integers, misfits: Floats) -> Self:
        """With the `misfits` of these ordinary points alike in every mode."""
        marks = np.tile(np.quantile(misfits, [0.5, 0.9], axis=0), (len(self.means), 1, 1))
        if len(self.means) > 1:
            for position, own in zip(np.unique(mode), split(misfits, mode), strict=True):
                trust = len(own) / (len(own) + _BORROWED_ROWS)
                marks[position] += trust * (np.quantile(own, [0.5, 0.9], axis=0) - marks[position])
        units = marks[:, 1] - marks[:, 0]
        return replace(self, usual=marks[:, 0].copy(), units=np.where(units > 1e-6, units, 1))

    def misfits(self, points: Floats) -> tuple[Integers, Floats]:
        """Each point's mode, and its misfits from that mode's mean and from the nearest prototype."""
        mode, misfits = np.empty(len(points), np.int64), np.empty((len(points), 2))
        _measure(points, self._targets, self.owners, self.means, self.gains, mode, misfits)
        return mode, misfits

    def strangeness(self, points: Floats, mode: Integers, misfits: Floats) -> Floats:
        """0 for the median ordinary point, and 1 where their top tenth begins. It takes what `misfits` gives."""
        strangeness = np.empty(len(points))
        combine(
            points,
            mode,
            misfits,
            self.prototypes,
            self.owners,
            self.means,
            self.gains,
            self.usual,
            self.units,
            self.ranges,
            strangeness,
        )
        return strangeness

    def with_prototypes(self, is_kept: Flags) -> Self:
        return replace(self, prototypes=self.prototypes[is_kept], owners=self.owners[is_kept])

    def check(self, dimensions: int) -> None:
        """Raise ValueError unless the parts fit together. The kernel relies on this to stay within its arrays."""
        count, modes = len(self.owners), len(self.means)
        parts = self.prototypes, self.owners, self.means, self.spreads, self.usual, self.units, self.ranges
        shapes = [(count, dimensions), (count,), *[(modes, dimensions)] * 2, *[(modes, 2)] * 2, (3, dimensions)]
        if [each.shape for each in parts] != shapes or not count:
            raise ValueError("what the score holds to be ordinary does not match the features")
        is_bounded = all(
            np.abs(each).max(initial=0) <= 2 * LARGEST
            for each in (self.prototypes, self.means, self.usual, self.ranges)
        )
        is_owned = 0 <= self.owners.min() <= self.owners.max() < modes
        if not (is_owned and is_bounded and min(self.spreads.min(), self.units.min()) >= 1 / LARGEST):
            raise ValueError("what the score holds to be ordinary is out of range")

    @cached_property
    def gains(self) -> Floats:
        return 1 / (math.sqrt(_FREEDOM) * self.spreads)

    @cached_property
    def _targets(self) -> tuple[Any, ...]:
        return tuple(targets_of(self.prototypes, False))


def extents_of(values: Floats) -> Floats:
    """(3, d): each feature's middle, how far it reaches from there, and the least unit beyond that."""
    extents = np.empty((3, values.shape[1]))
    far, near = (min(math.ceil(share * len(values)), len(values) // 4) for share in (_TRIMMED, 10 * _TRIMMED))
    for first in range(0, values.shape[1], _SORTED_COLUMNS):
        ordered = np.sort(values[:, first : first + _SORTED_COLUMNS], axis=0)
        low, high = ordered[far] / 2, ordered[~far] / 2
        # A long tail goes on by as much with each tenth of the rows as it did with the last.
        tail = np.maximum(ordered[~far] - ordered[~near], ordered[near] - ordered[far])
        unit = np.maximum(tail, ordered[far : len(ordered) - far].std(axis=0))
        extents[:, first : first + _SORTED_COLUMNS] = high + low, np.abs(high - low), unit
    return extents


def split(values: Floats, group: Integers) -> list[Floats]:
    """The rows of each group that has any, in the groups' order. Those of a negative group are left out."""
    order = np.argsort(group, kind="stable")[np.count_nonzero(group < 0) :]
    return np.split(values.take(order, axis=0), np.flatnonzero(np.diff(group[order])) + 1)


def touching(members: list[Floats]) -> Integers:
    """A mode for each of these clusters, numbered from 0: the same for any two that have no gap between them."""
    centres = np.array([own.mean(axis=0) for own in members])
    noise = np.array([_variance(own).sum() / max(len(own) - 1, 1) for own in members])
    squares, along = np.empty((2, len(members), len(members)))
    for position, own in enumerate(members):
        projections = np.empty((len(members), min(len(own), _GAP_ROWS)))
        _project(own, centres, position, np.empty(centres.shape[1]), squares[position], projections)
        projections.sort()  # Which is far quicker than the partitions of `quantile`.
        places = np.array([0.1, 0.9]) * (projections.shape[1] - 1)
        below, above = (projections[:, rounded(places).astype(np.int64)] for rounded in (np.floor, np.ceil))
        low, high = (below + places % 1 * (above - below)).T
        along[position] = ((high - low) / 2.563) ** 2  # A bell's variance, from quantiles that wild rows don't move.
    # In many features, the means of a few rows lie apart by chance alone.
    gaps = np.sqrt((squares - noise - noise[:, None]).clip(min=0)) / np.sqrt((along + along.T) / 2).clip(min=1e-150)
    mode = np.arange(len(members))
    while not np.array_equal(mode, joined := np.where(gaps <= _APART, mode, len(mode)).min(axis=1)):
        mode = joined[joined]
    sizes = np.bincount(mode, [len(own) for own in members])[mode]
    is_minor = sizes < _MINOR * sizes.max()
    for minor in np.unique(mode[is_minor]):
        to_major = np.where(is_minor, np.inf, gaps[mode == minor].min(axis=0))
        if to_major.min() <= 2 * _APART:
            mode[mode == minor] = mode[to_major.argmin()]
    return np.unique(mode, return_inverse=True)[1]


@kernel(_nrt=False, fastmath={"reassoc", "contract"})
def _project(points: Floats, centres: Floats, own: int, line: Floats, squares: Floats, projections: Floats) -> None:
    """Where the first points lie along the line from centre `own` to each other, and those lines' squared lengths."""
    for other in range(len(centres)):
        squares[other] = squared_gap(centres, other, centres, own)
        per_length = 1 / math.sqrt(max(squares[other], 1e-300))
        for feature in range(len(line)):
            line[feature] = (centres[other, feature] - centres[own, feature]) * per_length
        for point in range(projections.shape[1]):
            total = 0.0
            for feature in range(len(line)):
                total += points[point, feature] * line[feature]
            projections[other, point] = total


def _variance(points: Floats) -> Floats:
    """Exactly 0 for a constant feature."""
    variance: Floats = (points - points[0]).var(axis=0)
    return variance


@kernel
def _measure(
    points: Floats,
    target_fields: tuple[Any, ...],
    owners: Integers,
    means: Floats,
    gains: Floats,
    mode: Integers,
    misfits: Floats,
) -> None:
    """Overwrite each point's `mode` (n,) and its `misfits` (n, 2)."""
    targets = Targets(*target_fields)
    assign(points, targets, workspace(targets), mode, np.empty(len(points)))
    prototypes = targets.centres
    for row in range(len(points)):
        prototype = mode[row]
        own = mode[row] = owners[prototype]
        misfits[row, 0] = misfit_of(points, row, means, own, gains, own, math.inf)
        misfits[row, 1] = misfit_of(points, row, prototypes, prototype, gains, own, math.inf)


@entry
def combine(
    points: Floats,
    mode: Integers,
    misfits: Floats,
    prototypes: Floats,
    owners: Integers,
    means: Floats,
    gains: Floats,
    usual: Floats,
    units: Floats,
    ranges: Floats,
    strangeness: Floats,
) -> None:
    """Overwrite `strangeness` (n,). What is strange to the nearest mode may still be at home in a wider one."""
    for row in range(len(points)):
        own = mode[row]
        from_mean = (misfits[row, 0] - usual[own, 0]) / units[own, 0]
        least = _blend(from_mean, (misfits[row, 1] - usual[own, 1]) / units[own, 1])
        other = -1
        for prototype in range(len(owners) if least > _SECOND_LOOK else 0):
            if owners[prototype] == own:
                continue
            if owners[prototype] != other:
                other = owners[prototype]
                enough = usual[other, 0] + least * units[other, 0]
                misfit = misfit_of(points, row, means, other, gains, other, enough)
                from_mean = (misfit - usual[other, 0]) / units[other, 0]
            if from_mean < least:
                misfit = misfit_of(points, row, prototypes, prototype, gains, other, math.inf)
                least = min(least, _blend(from_mean, (misfit - usual[other, 1]) / units[other, 1]))
        for feature in range(points.shape[1]):
            excess = abs(points[row, feature] - ranges[_MIDDLE, feature]) - ranges[_REACH, feature]
            if excess * ranges[_GAIN, feature] > max(least, 0):
                least = min(excess * ranges[_GAIN, feature], LARGEST_TERM)
        strangeness[row] = least


@inlined
def _blend(from_mean: float, from_prototype: float) -> float:
    """Anomalies can draw a prototype to themselves, so being near one is no excuse, and being far counts half."""
    return max(from_mean, (from_mean + from_prototype) / 2)
