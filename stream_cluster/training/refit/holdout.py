"""Judging one model against another with the same scaler, on rows that the challenger was not fitted to."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.predictors.mixture import Mixture
from stream_cluster.training.assignment import Assignment

HELD_OUT_EVERY = 4
BLOCK_ECHOES = 16  # A block is this many times as long as the rows' `echo`.
FEWEST_BLOCKS = 200
LOCAL_GAIN, LOCAL_CONFIDENCE = 0.2, 4.0  # What one cluster must gain by itself. Each gets a try, hence the caution.
STALE_RADIUS = 3.0
ROWS_FOR_A_RADIUS = 50


@dataclass(frozen=True, slots=True)
class Gain:
    """The share by which the error fell, and how many standard errors that is."""

    share: float
    confidence: float
    is_local: bool = False  # One cluster gained a lot, however little that counts in the whole.

    def reaches(self, share: float, confidence: float) -> bool:
        return self.share >= share and self.confidence >= confidence


@dataclass(frozen=True, slots=True)
class HeldOut:
    """A quarter of the rows. They are taken in blocks, as neighbours in a stream often give each other away."""

    chosen: Flags
    points: Floats
    weights: Floats
    block: Integers

    @classmethod
    def of(cls, points: Floats, weights: Floats, placed: Assignment, *, stratified: bool) -> Self:
        """`stratified` is for when rows are few: each cluster of `placed` gives its quarter, as do the outliers."""
        block = np.arange(len(points))
        if stratified:
            block[np.argsort(placed.member_of, kind="stable")] = np.arange(len(points))
        else:
            block //= max(1, min(round(BLOCK_ECHOES * placed.echo), len(points) // FEWEST_BLOCKS))
        chosen = block % HELD_OUT_EVERY == 1
        # A cluster whose every row were held out would be missing from the challenger.
        chosen &= np.isin(placed.member_of, placed.member_of[~chosen])
        return cls(chosen, points[chosen], weights[chosen], block[chosen] // HELD_OUT_EVERY)

    def gain(self, old: Assignment, new: Assignment) -> Gain:
        old, new = old.at(self.chosen), new.at(self.chosen)
        # What both call an outlier is wild, and its error would drown that of all the rest.
        counts = ~(old.outlier & new.outlier)
        if not counts.any():
            return Gain(0, 0)
        weights = self.weights[counts]
        before, after = (weights * self._errors(placed, counts) for placed in (old, new))
        # A Gaussian's log density changes by d / 2 times the share by which its squared error does.
        whole = before if not old.model.options.traits.has_probability else weights * self.points.shape[1] / 2
        unit = max(np.abs(before).max(), np.abs(after).max(), 1e-300)
        saved, whole = (before - after) / unit, whole / unit
        block = self.block[counts]
        share, confidence = _saving(saved, whole, block, np.zeros_like(block))
        shares, confidences = _saving(saved, whole, block, new.cluster[counts] + 1)
        is_local = ((shares >= LOCAL_GAIN) & (confidences >= LOCAL_CONFIDENCE)).any()
        return Gain(float(share[0]), float(confidence[0]), bool(is_local and share[0] > 0))

    def has_fewer_outliers(self, old: Assignment, new: Assignment, confidence: float) -> bool:
        """Whether `old` flags far more rows than it is meant to, and `new` mends that."""
        meant = 2 * (1 - old.model.options.outlier_quantile) * len(old.outlier)
        flagged = np.count_nonzero(old.outlier)
        if flagged <= meant + confidence * math.sqrt(flagged * old.echo):
            return False
        mended = np.bincount(self.block, old.outlier[self.chosen].astype(float) - new.outlier[self.chosen])
        is_halved = 2 * mended.sum() >= np.count_nonzero(old.outlier[self.chosen])
        return bool(is_halved and mended.sum() > confidence * math.sqrt(mended @ mended))

    def has_tighter_radii(self, old: Assignment, new: Assignment) -> bool:
        """Whether a cluster has shrunk to a fraction of the radius that `old` gives it."""
        members = self.chosen & ~old.outlier & ~new.outlier
        tightened = old.model.radii[old.cluster[members]] > STALE_RADIUS * new.model.radii[new.cluster[members]]
        rows = np.bincount(new.cluster[members])
        enough = ROWS_FOR_A_RADIUS * old.echo
        return bool(((rows >= enough) & (np.bincount(new.cluster[members], tightened) > 0.9 * rows)).any())

    def _errors(self, placed: Assignment, counts: Flags) -> Floats:
        model = placed.model
        if isinstance(model.predictor, Mixture):
            densities = model.predictor.gaussians.log_densities(self.points[counts], model.centres)
            # The weight that a model sets aside for resting clusters is no error.
            in_use = np.logaddexp.reduce(model.predictor.gaussians.log_weights[np.unique(placed.cluster)])
            return np.asarray(in_use - np.logaddexp.reduce(densities, axis=0)).clip(max=1e150)
        distance = placed.distance[counts].clip(max=1e100)
        return distance * distance if model.options.metric == "euclidean" else distance


def _saving(saved: Floats, whole: Floats, block: Integers, group: Integers) -> tuple[Floats, Floats]:
    """For each group: the share of its error that was saved, and that in standard errors, taken over blocks."""
    blocks = int(block.max()) + 1
    cells, cell = np.unique(group * blocks + block, return_inverse=True)
    savings, groups = np.bincount(cell, saved), cells // blocks
    total, noise = np.bincount(groups, savings), np.sqrt(np.bincount(groups, savings * savings))
    with np.errstate(over="ignore"):
        return total / np.bincount(group, whole).clip(min=1e-300), total / noise.clip(min=1e-300)
