"""What a model holds to be ordinary, and which of its clusters are on probation."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.scores.reference import Reference
from stream_cluster.config import Span

CREDIBLE_ROWS = 200


class Moment(NamedTuple):
    """A point in a stream, by its clock and by the events so far."""

    time: float = 0.0
    events: int = 0

    def is_past(self, span: Span, since: "Moment") -> bool:
        if span.seconds is None:
            return self.events - since.events >= (span.events or 0)
        return self.time - since.time >= span.seconds


@dataclass(frozen=True, eq=False)
class Probation:
    """A cluster whose events have been strange `since` then, when they made up that `share` of the stream."""

    id: int
    since: Moment
    share: float
    reference: Reference | None  # Of those events, so that accepting them needs no rows. None once they are accepted.

    def is_over(self, now: Moment, span: Span) -> bool:
        return self.reference is None or now.is_past(span, self.since)


@dataclass(frozen=True, eq=False)
class Retained:
    """Ordinary events that the main reference does not know: they last came at `since`, or were accepted then."""

    since: Moment
    reference: Reference


@dataclass(frozen=True, eq=False, kw_only=True)
class Baseline:
    """It is apart from the clusters, so that an incident which gets a cluster, or moves one, stays strange."""

    main: Reference
    rows: int  # That `main` was made from ...
    strange: int  # ... and how many of those it finds strange.
    began: Moment  # Of the first model.
    renewed: Moment  # Of `main`.
    events: int  # Of the stream, up to this version.
    retained: tuple[Retained, ...] = ()
    probation: tuple[Probation, ...] = ()
    accepted: tuple[int, ...] = ()

    @property
    def is_credible(self) -> bool:
        """Whether it has seen enough that many strange rows mean an incident, and not its own ignorance."""
        return self.rows >= CREDIBLE_ROWS

    @property
    def on_probation(self) -> list[int]:
        """The ids of the clusters that can still be accepted. Noise has a probation too, but is no cluster."""
        return sorted(each.id for each in self.probation if each.reference and each.id >= 0)

    def scores(self, rows: Floats) -> Floats:
        return reduce(np.minimum, (each.reference.scores(rows) for each in self.retained), self.main.scores(rows))

    def moment(self, time: float, events_since: int) -> Moment:
        return Moment(time, self.events + events_since)

    def accepting(self, id: int) -> Self:
        """With that cluster ordinary from now on. The next refit takes its events into the main reference."""
        others = tuple(each for each in self.probation if each.id != id)
        own = (Retained(each.since, each.reference) for each in self.probation if each.id == id and each.reference)
        return replace(
            self,
            retained=(*own, *self.retained),
            probation=(*others, Probation(id, self.renewed, 0, None)),
            accepted=tuple(sorted({*self.accepted, id})),
        )

    def renumbered(self, ids: Mapping[int, int]) -> Self:
        probation = tuple(replace(each, id=ids[each.id]) for each in self.probation if each.id in ids)
        return replace(self, probation=probation, accepted=tuple(ids[id] for id in self.accepted if id in ids))

    def references(self) -> Iterator[Reference]:
        yield self.main
        yield from (each.reference for each in self.retained)
        yield from (each.reference for each in self.probation if each.reference)

    def check(self, width: int) -> None:
        """Raise ValueError unless this can score rows of that width."""
        for reference in self.references():
            reference.check(width)
        moments = [self.began, self.renewed, *(each.since for each in self.retained)]
        moments += [each.since for each in self.probation]
        if self.rows < 1 or not all(math.isfinite(moment.time) for moment in moments):
            raise ValueError("what the score holds to be ordinary has no rows, or no time")


class Draft:
    """A baseline that is only worked out when it is needed, so that a fit which is asked for no score pays nothing."""

    def __init__(self, make: Callable[[], Baseline]) -> None:
        self._make = make

    @cached_property
    def baseline(self) -> Baseline:
        return self._make()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is the baseline itself, and holds no rows."""
        return replace, (self.baseline,)
