"""Watches the stream beside the current model: its outliers, and how two challengers would have done."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.constants import FACTOR, FEWEST_MEMBERS, ID_PRICE, LEAST_GAIN, RECENT_ROWS, SIGNIFICANCE
from stream_cluster.training.sequential import OutlierAlarm, PairedTest
from stream_cluster.training.statistics import EVIDENCE
from stream_cluster.training.tracker import Tracker


@dataclass(frozen=True, slots=True)
class Challenger:
    """A model that has beaten the current one on the rows from number `since` on, none of which it had seen."""

    kind: Literal["tracked", "standby"]
    model: Model
    since: int


class Monitor:
    def __init__(self, model: Model, recent_rows: Floats, first: int, earlier: "Monitor | None") -> None:
        """`recent_rows` are some that the model is known to fit, and `first` is the number of the next row."""
        recent = Assignment.of_rows(model, recent_rows)
        self._model, self._autocorrelation = model, recent.autocorrelation
        tracker = earlier._tracker if earlier else None
        # New radii or profiles are no reason to forget how the centres move.
        is_same = earlier is not None and np.array_equal(earlier._model.centres, model.centres)
        self._tracker: Tracker = tracker if tracker and is_same else Tracker(recent, tracker)
        self._tracker.published(model)
        # A new row lies beyond all m earlier members of its cluster once in m + 1 times, whatever the distribution.
        unseen = len(model.ids) / max(model.rows, 1)
        self.alarm = OutlierAlarm(max(float(recent.outlier.sum()) / max(len(recent), 1), unseen / FACTOR))
        self._standby_test, self._lasted = PairedTest(), model.rows
        self.alarm.since = self._standby_test.since = first
        self._restart_tracker_test()

    @property
    def half_life(self) -> float:
        return self._tracker.half_life

    @property
    def step(self) -> int:
        """How many rows may pass before the centres are out of date."""
        # Long steps would hide a quick drift from the tracker, so a model earns them by lasting.
        earned = max(LEAST_GAIN * self._lasted, FEWEST_MEMBERS * len(self._model.ids))
        return int(np.clip(min(self.half_life / FACTOR, earned), FEWEST_MEMBERS, RECENT_ROWS))

    def carry_on(self, model: Model) -> None:
        """The current model has the same clusters as before, as the tracker moved them or under other names."""
        self._model = model
        self._tracker.published(model)
        self._restart_tracker_test()

    def observe(self, rows: Floats, first: int, standby: Model | None) -> None:
        while len(rows):
            # What is short of two steps goes as one, so that no rung is scored on a handful of rows.
            count = self.step if len(rows) >= 2 * self.step else len(rows)
            self._observe_step(rows[:count], first, standby)
            rows, first = rows[count:], first + count

    def _observe_step(self, rows: Floats, first: int, standby: Model | None) -> None:
        current = Assignment.of_rows(self._model, rows)
        self._lasted += len(rows)
        self.alarm.observe(current.outlier, first, self._autocorrelation)

        tracked = Assignment.of(self._tracker.model(len(rows) / 2), current.points)
        is_moved = (tracked.cluster != current.cluster) & ~current.is_far
        self._tracker_test.observe(current.gains(tracked, is_moved), first)
        self._following_test.observe(current.gains(tracked), first)
        self._moved += int(is_moved.sum())
        self._tracker.observe(tracked)

        if standby is not None:
            self._standby_test.observe(_standby_gains(current, Assignment.of_rows(standby, rows)), first)

    def challenger(self, standby: Model | None, *, is_moving: bool) -> Challenger | None:
        if standby is not None and self._standby_test.reaches(SIGNIFICANCE, self._autocorrelation):
            # Between two events of a rare newcomer, the model from before it always looks right.
            expected = _share_born_since(standby, self._model) * self._standby_test.rows
            if expected == 0 or expected >= 2 * EVIDENCE:
                return Challenger("standby", standby, self._standby_test.since)
        is_quick, autocorrelation = self.half_life < RECENT_ROWS / FACTOR, self._autocorrelation
        # Once it is known that the clusters move, it is enough that some events would have had other labels.
        is_behind = is_moving and self._moved and (is_quick or self._following_test.reaches(1, 1))
        # The ids of a model that has seen few rows are not worth a price.
        test = self._following_test if is_quick and self._model.rows < 2 * RECENT_ROWS else self._tracker_test
        if is_behind or test.reaches(SIGNIFICANCE, autocorrelation):
            return Challenger("tracked", self._tracker.model(self.step), self._tracker_test.since)
        return None

    def _restart_tracker_test(self) -> None:
        self._tracker_test, self._following_test, self._moved = PairedTest(), PairedTest(), 0


def _share_born_since(standby: Model, current: Model) -> float:
    return float(current.shares[np.isin(current.ids, standby.ids, invert=True)].sum())


def _standby_gains(current: Assignment, standby: Assignment) -> Floats:
    if not np.array_equal(standby.points, current.points):
        # A model is made in another space when the standby explains nothing. So does it, again?
        return np.where(standby.outlier, -1.0, 1.0)
    ids, old_ids = (each.model.ids[each.cluster] for each in (current, standby))
    # By the standby model's radii: one that was made of an accident may have none to measure by.
    saved = -standby.savings(current)
    # Going back to older ids is cheap, unless a cluster that was born since serves its events better.
    is_own = np.isin(ids, standby.model.ids, invert=True) & ~current.outlier & (saved < 0)
    price = ID_PRICE / (_share_born_since(standby.model, current.model) or 1)  # However rare that cluster is.
    gains: Floats = np.where(is_own, FACTOR * saved - price, saved) - ID_PRICE / FACTOR * (ids != old_ids)
    return gains - LEAST_GAIN
