"""What a model's clusters are called, and what it remembers of those that came before. Data only."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

MAX_NAME_LENGTH = 200

Kind = Literal["born", "died", "split", "merged", "returned"]


@dataclass(frozen=True, slots=True)
class Change:
    """One step of the lineage: the ids `before` it, in the parent model, and `after` it, in this one."""

    kind: Kind
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    def summary(self) -> dict[str, Any]:
        return {"kind": self.kind, "from": list(self.before), "to": list(self.after)}


def births(ids: Iterable[int]) -> tuple[Change, ...]:
    return tuple(Change("born", (), (cluster,)) for cluster in ids)


@dataclass(frozen=True, slots=True)
class Absence:
    """How long a cluster has been without events: `since` a time, and for so many `events` of the stream."""

    id: int
    since: float
    events: int = 0


@dataclass(frozen=True, slots=True)
class Dormant(Absence):
    """A cluster without events that keeps its place in the model. `share` is what it had before."""

    share: float = 0.0


@dataclass(frozen=True, slots=True)
class Remembered(Absence):
    """A cluster that has left the model. `landmarks` are a few rows that lay in it, as little-endian float64."""

    landmarks: bytes = b""
    radius: float = 0.0  # Its members lay this near to a landmark, after scaling.
    was_merged: bool = False  # Its members went on coming, under another id.

    def rows(self, dimensions: int) -> NDArray[np.float64]:
        return np.frombuffer(self.landmarks, "<f8").reshape(-1, dimensions)


@dataclass(frozen=True, slots=True)
class Anchor:
    """Where a cluster's centre was when its id was given, before scaling. Empty if that is where it is now."""

    id: int
    place: bytes = b""
    has_moved: bool = False  # Its events have left an earlier anchor.


@dataclass(frozen=True, slots=True)
class Identity:
    """`ids[i]` is the id of a model's i-th cluster. No id from `next_id` up has ever been given in this `lineage`."""

    ids: tuple[int, ...]
    next_id: int
    lineage: str = ""
    names: tuple[tuple[int, str], ...] = ()
    dormant: tuple[Dormant, ...] = ()
    remembered: tuple[Remembered, ...] = ()
    changes: tuple[Change, ...] = ()
    forked_at: int | None = None  # Ids from here up were given away from the stream, which may give them too.
    anchors: tuple[Anchor, ...] = ()

    @classmethod
    def fresh(cls, clusters: int) -> Self:
        """The identity of a model without a parent: ids from 0, all just born."""
        ids = tuple(range(clusters))
        return cls(ids, clusters, changes=births(ids))

    def check(self, clusters: int, dimensions: int) -> None:
        """Raise ValueError unless this can belong to a model of that shape."""
        if fault := self._fault(clusters, dimensions):
            raise ValueError(fault)

    def _fault(self, clusters: int, dimensions: int) -> str | None:
        known = [*self.ids, *(gone.id for gone in self.remembered)]
        if len(self.ids) != clusters:
            return f"{len(self.ids)} ids for {clusters} clusters"
        if len(set(known)) != len(known):
            return "an id is given twice"
        if max(known, default=-1) >= self.next_id:
            return "an id is past the next free one"
        if not {rest.id for rest in self.dormant} <= set(self.ids):
            return "a dormant cluster is not in the model"
        if not np.isfinite([absent.since for absent in (*self.dormant, *self.remembered)]).all():
            return "a time is not finite"
        for anchor in self.anchors:
            is_whole = len(anchor.place) in (0, 8 * dimensions) and np.isfinite(np.frombuffer(anchor.place)).all()
            if anchor.id not in self.ids or not is_whole:
                return f"the anchor of cluster {anchor.id} is not valid"
        for gone in self.remembered:
            whole_rows = gone.landmarks and len(gone.landmarks) % (8 * dimensions) == 0
            if not whole_rows or not np.isfinite(gone.rows(dimensions)).all() or not gone.radius >= 0:
                return f"remembered cluster {gone.id} has no valid place"
        return None
