"""Giving a new model's clusters their ids, and recording what became of the old ones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from stream_cluster.clustering.model.identity import Absence, Change, Dormant, Identity, Remembered
from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Span
from stream_cluster.limits import MAX_CLUSTERS, MAX_MODEL_BYTES, MIB
from stream_cluster.training.ids.overlap import Overlap, best_assignment, landmarks, main_source, recognise

MEMORY_BYTES = MIB
BYTES_PER_CLUSTER = 512  # Generous, for all that a model stores of a cluster besides its coordinates.
TRACE = 0.1  # A cluster that is down to this part of its share has gone.

Absent = TypeVar("Absent", bound=Absence)


@dataclass(frozen=True, slots=True)
class Clock:
    """The time, the events since the head was published, and how long an absent cluster keeps its id."""

    now: float
    events: int = 0
    remember: Span | None = None

    def aged(self, absences: Iterable[Absent]) -> list[Absent]:
        return [replace(absent, events=absent.events + self.events) for absent in absences]

    def has_expired(self, aged: Absence) -> bool:
        if self.remember is None:
            return False
        if self.remember.seconds is None:
            return aged.events > (self.remember.events or 0)
        return self.now - aged.since > self.remember.seconds

    def recall(self, identity: Identity) -> list[Remembered]:
        return [gone for gone in self.aged(identity.remembered) if not self.has_expired(gone)]


def inherit(current: Model, model: Model, overlap: Overlap, clock: Clock, resting: Sequence[Dormant] = ()) -> Model:
    """Give `model` its ids as the child of `head`. Its last clusters are those of `head` that are `resting`."""
    old_ids, count = current.identity.ids, len(model.ids)
    held = [(old_ids.index(rest.id), new) for new, rest in enumerate(resting, count - len(resting))]
    ancestors = overlap.ancestors(old_ids, held)
    returned: dict[int, int] = {}
    if len(ancestors) + len(held) < count:
        returned = _returns(model, overlap, ancestors, clock.recall(current.identity), awake=count - len(resting))
        if returned.keys() & ancestors.keys():
            ancestors = overlap.ancestors(old_ids, [*held, *((-1, new) for new in returned)])
    ancestors |= {new: old for old, new in held}
    known = {new: old_ids[old] for new, old in ancestors.items()} | returned
    ids = number(known, count, current.identity.next_id)
    changes = [*_arrivals(old_ids, ids, overlap, ancestors, returned), *_departures(current, ids, overlap, ancestors)]
    return with_ids(current, model, ids, changes, clock, resting)


def number(known: Mapping[int, int], count: int, next_id: int) -> list[int]:
    """An id for each of `count` positions: the known one, or else the next that was never given."""
    unused = iter(range(next_id, next_id + count))
    return [known[position] if position in known else next(unused) for position in range(count)]


def with_ids(
    current: Model,
    model: Model,
    ids: Sequence[int],
    changes: Sequence[Change],
    clock: Clock,
    resting: Sequence[Dormant] = (),
) -> Model:
    """`model` under these ids, with the head's names, and remembering the head's clusters that it lacks."""
    old, present = current.identity, set(ids)
    rested = {rest.id: rest for rest in clock.aged(old.dormant)}
    departed = []
    for position, cluster in enumerate(old.ids):
        absence = rested.get(cluster) or Absence(cluster, clock.now)
        if cluster not in present and not clock.has_expired(absence):
            place = landmarks(current, position).astype("<f8").tobytes()
            departed.append(Remembered(cluster, absence.since, absence.events, place))
    remembered = _bounded([*departed, *(gone for gone in clock.recall(old) if gone.id not in present)], model)
    known = present | {gone.id for gone in remembered}
    identity = Identity(
        ids=tuple(ids),
        next_id=max(old.next_id, max(ids) + 1),
        lineage=old.lineage,
        names=tuple((cluster, name) for cluster, name in old.names if cluster in known),
        dormant=tuple(resting),
        remembered=remembered,
        changes=tuple(changes),
        forked_at=old.forked_at,
    )
    return replace(model, identity=identity)


def _bounded(newest_first: Sequence[Remembered], model: Model) -> tuple[Remembered, ...]:
    arrays = (model.centres, model.predictor.targets)
    taken = sum(array.nbytes for array in arrays if array is not None) + BYTES_PER_CLUSTER * len(model.ids)
    room = min(MEMORY_BYTES, MAX_MODEL_BYTES - MEMORY_BYTES // 4 - taken)
    kept = []
    for gone in newest_first[:MAX_CLUSTERS]:
        room -= len(gone.landmarks) + BYTES_PER_CLUSTER
        if room < 0:
            break
        kept.append(gone)
    return tuple(kept)


def _returns(
    model: Model, overlap: Overlap, ancestors: Mapping[int, int], remembered: Sequence[Remembered], awake: int
) -> dict[int, int]:
    """The remembered id of each new cluster that stands where that one stood."""
    sources = overlap.sources()
    orphans = {new for new in range(awake) if new not in ancestors}
    claims = recognise([gone.rows(model.features.dimensions) for gone in remembered], model)
    # When two that were merged come apart, the larger piece may be the one that had lost its id.
    recognised = {new for _, new in claims}
    divided = {main_source(sources[new], overlap.new_sizes[new]) for new in orphans - recognised}
    free = orphans | {new for new, old in ancestors.items() if old in divided}
    # Of two that stood in one place, the later is the one that people know it by.
    rank = {since: rank for rank, since in enumerate(sorted({gone.since for gone in remembered}))}
    pairs = best_assignment(
        {pair: rank[remembered[pair[0]].since] + closeness for pair, closeness in claims.items() if pair[1] in free}
    )
    return {new: remembered[index].id for index, new in pairs}


def _arrivals(
    old_ids: Sequence[int],
    ids: Sequence[int],
    overlap: Overlap,
    ancestors: Mapping[int, int],
    returned: Mapping[int, int],
) -> list[Change]:
    sources, changes = overlap.sources(), []
    pieces = defaultdict(list)
    for new, cluster in enumerate(ids):
        if new in returned:
            changes.append(Change("returned", (), (cluster,)))
        elif new not in ancestors:
            parent = main_source(sources[new], overlap.new_sizes[new])
            if parent is None:
                changes.append(Change("born", (), (cluster,)))
            else:
                pieces[old_ids[parent]].append(cluster)
    for cluster, others in pieces.items():
        changes.append(Change("split", (cluster,), (cluster, *others) if cluster in ids else tuple(others)))
    return changes


def _departures(current: Model, ids: Sequence[int], overlap: Overlap, ancestors: Mapping[int, int]) -> list[Change]:
    old_ids, continued, changes = current.identity.ids, set(ancestors.values()), []
    shares = overlap.old_sizes / max(overlap.new_sizes.sum(), overlap.old_sizes.sum(), 1e-300)
    heirs: dict[int, dict[int, float]] = defaultdict(dict)
    for (old, new), weight in overlap.shared.items():
        heirs[old][new] = weight
    absorbed = defaultdict(list)
    for old, cluster in enumerate(old_ids):
        if old not in continued:
            heir = main_source(heirs[old], overlap.old_sizes[old])
            if heir is None or not shares[old] > TRACE * current.shares[old] > 0:
                changes.append(Change("died", (cluster,), ()))
            else:
                absorbed[heir].append(cluster)
    for heir, others in absorbed.items():
        before = [ids[heir], *others] if heir in ancestors else others
        changes.append(Change("merged", tuple(sorted(before)), (ids[heir],)))
    return changes
