"""When what is ordinary may change.

The baseline is renewed as rows come in, unless strange events have become more common: that is an incident. The
clusters that hold them are then on probation, and become ordinary only if they last, or are accepted.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream_cluster.clustering.arrays import Flags, Floats, Integers
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.predictors.centroids import Centroids
from stream_cluster.clustering.predictors.predictor import NOISE
from stream_cluster.clustering.samples import resample
from stream_cluster.clustering.scores.baseline import CREDIBLE_ROWS, Baseline, Draft, Moment, Probation, Retained
from stream_cluster.clustering.scores.reference import STRANGE, TINY, Reference
from stream_cluster.config import Config, RefitConfig

_MOST_ROWS = 16_384  # They tell the score of one in a thousand to within a quarter.
_MOST_VALUES = 1 << 22
_FEWEST_STRANGE = 5
_SILENT_ROWS = 1000  # A probation lapses after this many rows with next to no strange one ...
_MISSED_ROWS = 16  # ... if as many as this were to be expected.
_MOST_RETAINED = 4


def drafted(model: Model, rows: Floats, weights: Floats | None) -> Model:
    """A model that was fitted away from a stream, with its large clusters as the ordinary ones."""
    if weights is None and len(rows) > _most_rows(model):
        sample = rows[np.random.default_rng(0).integers(len(rows), size=_most_rows(model))]
    else:
        sample = rows.copy() if weights is None else rows[resample(weights, _most_rows(model))]

    def baseline() -> Baseline:
        # The order of a file need not be that of time: it may be sorted.
        return _first(_Rows(model, np.random.default_rng(0).permutation(sample)), Moment(model.created))

    return replace(model, ordinary=Draft(baseline))


class Renewal(NamedTuple):
    baseline: Baseline
    news: str | None  # What has changed, if that is worth a version to those who read the score.


def is_due(model: Model, time: float, events: int, config: Config) -> bool:
    """Whether a probation is over, or a score is wanted that the model lacks. `events` are those since it came."""
    if (baseline := model.baseline) is None:
        return "score" in config.output.fields
    return any(each.is_over(baseline.moment(time, events), config.refit.probation) for each in baseline.probation)


def renew(
    baseline: Baseline | None, model: Model, rows: Floats, weights: Floats, time: float, events: int, refit: RefitConfig
) -> Renewal:
    """The baseline to publish with `model`, from the last one, the `events` since that, and recent rows in order."""
    seen = _Rows(model, rows[resample(weights, _most_rows(model))])
    if baseline is None:
        return Renewal(_first(seen, Moment(time, events)), "the score has been calibrated")
    now = baseline.moment(time, events)
    judged = _Judged(seen, replace(baseline, events=now.events))
    over = [each for each in baseline.probation if each.is_over(now, refit.probation)]
    released = [each.id for each in over if each.reference is None or not judged.has_lapsed(each)]
    news = f"the probation of cluster {over[0].id} is over" if over else None
    is_aged = now.is_past(refit.probation, baseline.renewed) and 2 * len(seen) >= baseline.rows
    has_grown = len(seen) >= min(2 * baseline.rows, max(_most_rows(model), 1.5 * baseline.rows))
    is_renewed = bool(released) or (not judged.is_incident and (has_grown or is_aged))
    if is_renewed:
        news = news or ("the score has been calibrated again" if has_grown or judged.is_miscalibrated else None)
        judged = _Judged(seen, _renewed(judged, released, now, refit))
    going_on = [
        each
        for each in baseline.probation
        if each not in over
        and each.id in (*model.identity.ids, NOISE)
        and not judged.has_lapsed(each)
        and (not is_renewed or each.id in judged.suspects)
    ]
    result = _with_probation(judged, going_on, now)
    if changed := {each.id for each in result.probation} ^ {each.id for each in baseline.probation}:
        is_on = any(each.id == min(changed) for each in result.probation)
        news = news or f"cluster {min(changed)} {'has strange events' if is_on else 'has no more strange events'}"
    return Renewal(result, news)


@dataclass(frozen=True, eq=False)
class _Rows:
    model: Model
    rows: Floats

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def cluster(self) -> Integers:
        return self.model.label(self.rows).cluster

    def reference(
        self, chosen: Flags, has_lasted: Flags | bool = False, is_accepted: Flags | bool = False
    ) -> Reference:
        lasted, accepted = (np.broadcast_to(flags, len(self))[chosen] for flags in (has_lasted, is_accepted))
        is_round = isinstance(self.model.predictor, Centroids)
        rows = self.rows if chosen.all() else self.rows[chosen]
        return Reference.of(self.model.preprocessor, rows, self.cluster[chosen], lasted, accepted, is_round)


@dataclass(frozen=True, eq=False)
class _Judged:
    """Rows as a baseline sees them."""

    seen: _Rows
    baseline: Baseline

    @cached_property
    def scores(self) -> Floats:
        return self.baseline.scores(self.seen.rows)

    @cached_property
    def is_strange(self) -> Flags:
        return self.scores > STRANGE

    @property
    def usual_rate(self) -> float:
        """Of strange rows: at most what the baseline's own rows leave possible."""
        rate = (self.baseline.strange + 3) / self.baseline.rows
        return rate if self.baseline.is_credible else max(rate, 0.25)

    @cached_property
    def is_incident(self) -> bool:
        """Whether strange rows have doubled beyond chance, among all the rows or the latest half, quarter and so on."""
        rows = len(self.seen) >> np.arange(len(self.seen).bit_length())
        counts, expected = np.cumsum(self.is_strange[::-1])[rows - 1], self.usual_rate * rows
        has_risen = (counts > 2 * expected) & (counts > expected + 4 * np.sqrt(expected) + _FEWEST_STRANGE)
        return bool(has_risen.any())

    @property
    def is_miscalibrated(self) -> bool:
        count, expected = np.count_nonzero((self.scores > 2) & ~self.is_strange), 0.009 * len(self.seen)
        return bool(abs(math.log((count + 1) / (expected + 1))) > max(math.log(2), 4 / math.sqrt(expected)))

    @cached_property
    def suspects(self) -> list[int]:
        """The clusters that hold an incident's rows; without one, those that are strange but not tiny. -1 is noise."""
        ids, own, sizes = np.unique(self.seen.cluster, return_inverse=True, return_counts=True)
        counts = np.bincount(own, self.is_strange)
        if self.is_incident:
            is_suspect = counts > min(2 * self.usual_rate, 0.5) * sizes
        else:
            is_suspect = (2 * counts > sizes) & (sizes * len(ids) >= TINY * len(own))
        return [int(id) for id in ids[is_suspect & (counts >= _FEWEST_STRANGE)]]

    def strange_in(self, id: int) -> Flags:
        return np.asarray(self.is_strange & (self.seen.cluster == id))

    def has_lapsed(self, probation: Probation) -> bool:
        """Whether the cluster's strange rows have all but stopped, or belong to another cluster now."""
        is_strange, telling = self.strange_in(probation.id), math.ceil(_MISSED_ROWS / max(probation.share, 1e-9))
        rows = max(telling, _SILENT_ROWS) if probation.id in self.suspects or not self.suspects else telling
        count = int(np.count_nonzero(is_strange[-rows:]))
        return rows <= len(is_strange) and count * _MISSED_ROWS < rows * probation.share


def _most_rows(model: Model) -> int:
    return min(_MOST_ROWS, max(_MOST_VALUES // model.centres.shape[1], _MOST_ROWS // 4))


def _first(seen: _Rows, now: Moment) -> Baseline:
    main = seen.reference(np.ones(len(seen), np.bool_))
    strange = int(np.count_nonzero(main.scores(seen.rows) > STRANGE))
    baseline = Baseline(main=main, rows=len(seen), strange=strange, began=now, renewed=now, events=now.events)
    return _with_probation(_Judged(seen, baseline), [], now)


def _renewed(judged: _Judged, released: list[int], now: Moment, refit: RefitConfig) -> Baseline:
    """From all the rows but those of an incident. What was ordinary and has no rows now is retained."""
    seen, old = judged.seen, judged.baseline
    is_released = np.isin(seen.cluster, released)
    is_incident = judged.is_incident & judged.is_strange & np.isin(seen.cluster, judged.suspects) & ~is_released
    if np.count_nonzero(~is_incident) < min(old.rows, CREDIBLE_ROWS):
        return old
    is_mature = now.is_past(refit.probation, old.began)
    has_lasted = is_released | (is_mature & ~judged.is_strange)
    main = seen.reference(~is_incident, has_lasted, np.isin(seen.cluster, old.accepted))
    # Until something has lasted or been accepted, more rows only correct what fewer had said.
    earlier = [Retained(now, old.main)] if is_mature or released else []
    retained = [
        Retained(each.since, rest)
        for each in (*earlier, *old.retained)
        if not now.is_past(refit.remember, each.since) and (rest := each.reference.beyond(main))
    ]
    rows = seen.rows[~is_incident]
    new = replace(old, main=main, rows=len(rows), renewed=now, retained=tuple(retained[:_MOST_RETAINED]))
    return replace(new, strange=int(np.count_nonzero(new.scores(rows) > STRANGE)))


def _with_probation(judged: _Judged, going_on: list[Probation], now: Moment) -> Baseline:
    """The baseline, with those probations and one for each other suspect whose strange rows still come."""
    seen, probation = judged.seen, {each.id: each for each in going_on}
    for id in judged.suspects:
        is_strange = judged.strange_in(id)
        new = Probation(id, now, float(is_strange.mean()), None)
        if id not in probation and not judged.has_lapsed(new):
            probation[id] = replace(new, reference=seen.reference(is_strange))
    accepted = tuple(id for id in judged.baseline.accepted if id in seen.model.identity.ids and id not in probation)
    return replace(judged.baseline, probation=tuple(probation.values()), accepted=accepted)
