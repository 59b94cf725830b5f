"""Giving a new model's clusters their ids, and recording what became of the old ones."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.clustering.model.identity import Absence, Anchor, Change, Dormant, Identity, Remembered
from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Span
from stream_cluster.limits import MAX_CLUSTERS, MAX_MEMORY_BYTES
from stream_cluster.training.assignment import Assignment, commonest
from stream_cluster.training.constants import FACTOR
from stream_cluster.training.ids.anchors import anchored, at_anchors, movers
from stream_cluster.training.ids.overlap import Overlap, first_come, main_source, recognise
from stream_cluster.training.statistics import count_behind

Absent = TypeVar("Absent", bound=Absence)
Kept = TypeVar("Kept")


@dataclass(frozen=True, slots=True)
class Clock:
    """The time, the events since the current model was published, and how long an absent cluster keeps its id."""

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


def inherit(
    current: Model,
    model: Model,
    rows: Floats,
    weights: Floats,
    clock: Clock,
    idle: Integers | None = None,
    *,
    is_moving: bool = False,
) -> Model:
    """`model` with its ids as the child of `current`, followed by those clusters of `current` that are `idle`."""
    idle = np.empty(0, np.int64) if idle is None else idle
    before = Assignment.of_rows(current, rows)
    current = anchored(before)
    after = Assignment.of_rows(model, rows)
    overlap = Overlap.of(Assignment.of(at_anchors(current, is_moving=is_moving), before.points), after, weights)
    old_ids, count = current.identity.ids, len(model.ids)
    ancestors = {new: old for new, old in overlap.ancestors().items() if old not in idle}
    returned = returning(current, after, [new for new in range(count) if new not in ancestors], clock)
    ancestors |= dict(enumerate(idle.tolist(), count))
    if len(idle):
        model = model.joined(current.subset(idle))
    known = {new: old_ids[old] for new, old in ancestors.items()} | returned
    ids = number(known, len(model.ids), current.identity.next_id)
    changes = [*_arrivals(ids, overlap, ancestors, returned), *_departures(current, ids, overlap, ancestors)]
    dormant = [each for each in clock.aged(current.identity.dormant) if each.id in ids[count:]]
    return with_ids(current, model, ids, changes, clock, dormant)


def returning(
    current: Model, rows: Assignment, orphans: Sequence[int], clock: Clock, risen: Sequence[int] = ()
) -> dict[int, int]:
    """The remembered id of each of these clusters of the rows' model whose members are those that the id had.

    The events of the `risen` ones have only just begun, so they are not those of a merged cluster, which never stopped.
    """
    model, remembered = rows.model, clock.recall(current.identity) if orphans else []
    remembered = [_carried(gone, current, model) for gone in remembered]
    places = [model.scaler.transform(gone.rows(model.centres.shape[1])) for gone in remembered]
    claims = []
    for index, landmarks in enumerate(places):
        position = commonest(model.predictor.assign(landmarks)[0])
        if position in risen and remembered[index].was_merged:
            continue
        if position in orphans and len(members := rows.members(position)):
            is_inside = nearest(members, landmarks, model.options.metric)[1] <= remembered[index].radius
            is_around = 2 * FACTOR * count_behind(members, landmarks.mean(axis=0)) >= len(members)
            if is_inside.mean() > 0.5 and (is_around or (len(landmarks) > 1 and recognise([landmarks], model))):
                claims.append((index, position))
    # Of two that stood in one place, the later is the one that people know it by, and it comes first.
    return {position: remembered[index].id for index, position in first_come(claims)}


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
    dormant: Sequence[Dormant] = (),
) -> Model:
    """`model` under these ids, with the names and anchors of `current`, and remembering the clusters that it lacks.

    A merge is a change of meaning on record, so from then on its id is anchored to the whole.
    """
    old, present, original = current.identity, set(ids), at_anchors(current)
    absences = {each.id: each for each in clock.aged(old.dormant)}
    merged = {cluster for change in changes if change.kind == "merged" for cluster in change.before}
    departed = []
    for position, cluster in enumerate(old.ids):
        absence = absences.get(cluster) or Absence(cluster, clock.now)
        if cluster not in present and not clock.has_expired(absence):
            departed.append(_remembered(original, position, absence, cluster in merged))
    remembered = [*departed, *(gone for gone in clock.recall(old) if gone.id not in present)]
    remembered = _bounded([_carried(gone, current, model) for gone in remembered], lambda gone: gone.landmarks)
    known = present | {gone.id for gone in remembered}
    identity = Identity(
        ids=tuple(ids),
        next_id=max(old.next_id, max(ids) + 1),
        lineage=old.lineage,
        names=tuple((cluster, name) for cluster, name in old.names if cluster in known),
        dormant=tuple(dormant),
        remembered=tuple(remembered),
        anchors=tuple(anchor for anchor in _anchors(original, model, ids) if anchor.id not in merged),
        changes=tuple(changes),
        forked_at=old.forked_at,
    )
    return replace(model, identity=identity)


def _remembered(model: Model, position: int, absence: Absence, was_merged: bool) -> Remembered:
    landmarks, own = model.predictor.landmarks(position), model.predictor.subset(np.array([position]))
    radius = model.radii[position] + nearest(own.targets, landmarks, model.options.metric)[1].max()
    place = _packed(model.scaler.inverse(landmarks))
    return Remembered(absence.id, absence.since, absence.events, place, float(radius), was_merged)


def _anchors(original: Model, model: Model, ids: Sequence[int]) -> list[Anchor]:
    """For each cluster that goes on and is not where it was anchored. Those that lie farthest from there come first."""
    position = {cluster: position for position, cluster in enumerate(original.identity.ids)}
    new, old = np.array([(new, position[id_]) for new, id_ in enumerate(ids) if id_ in position], int).reshape(-1, 2).T
    places = model.preprocessor.carry(original.centres[old], original.preprocessor)
    gaps, features = np.square(places - model.centres[new]).sum(axis=1), model.scaler.inverse(places)
    moved = movers(original)
    anchors = [
        Anchor(ids[new[index]], _packed(features[index]) if gaps[index] else b"", ids[new[index]] in moved)
        for index in np.argsort(-gaps, kind="stable")
    ]
    return _bounded([anchor for anchor in anchors if anchor.place or anchor.has_moved], lambda anchor: anchor.place)


def _carried(gone: Remembered, source: Model, target: Model) -> Remembered:
    """In the features of another model, and with its radius as that one measures."""
    if source.preprocessor is target.preprocessor:
        return gone
    features = gone.rows(source.centres.shape[1])
    centre, is_cosine = source.scaler.transform(features[:1]), source.options.metric == "cosine"
    length = np.sqrt(2 * gone.radius) if is_cosine else gone.radius
    # A point on its rim, in no feature's direction more than in another's.
    step = length / (centre.size if source.options.metric == "manhattan" else np.sqrt(centre.size))
    ends = target.preprocessor.carry(np.concatenate([centre, centre + step]), source.preprocessor)
    features = target.preprocessor.featurizer.translate(features, source.preprocessor.featurizer)
    radius = float(nearest(ends[1:], ends[:1], target.options.metric)[1][0])
    return replace(gone, landmarks=_packed(features), radius=radius)


def _packed(features: Floats) -> bytes:
    return features.astype("<f8").tobytes()


def _bounded(best_first: Sequence[Kept], data: Callable[[Kept], bytes]) -> list[Kept]:
    sizes = np.cumsum([len(data(each)) for each in best_first[:MAX_CLUSTERS]])
    return list(best_first[: int(np.searchsorted(sizes, MAX_MEMORY_BYTES, "right"))])


def _arrivals(
    ids: Sequence[int], overlap: Overlap, ancestors: Mapping[int, int], returned: Mapping[int, int]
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
                pieces[overlap.old_ids[parent]].append(cluster)
    for cluster, others in pieces.items():
        changes.append(Change("split", (cluster,), (cluster, *others) if cluster in ids else tuple(others)))
    return changes


def _departures(current: Model, ids: Sequence[int], overlap: Overlap, ancestors: Mapping[int, int]) -> list[Change]:
    continued, changes = set(ancestors.values()), []
    shares = overlap.old_sizes / max(overlap.new_sizes.sum(), overlap.old_sizes.sum(), 1e-300)
    heirs: dict[int, dict[int, float]] = defaultdict(dict)
    for (old, new), weight in overlap.shared.items():
        heirs[old][new] = weight
    absorbed = defaultdict(list)
    for old, cluster in enumerate(overlap.old_ids):
        if old not in continued:
            heir = main_source(heirs[old], overlap.old_sizes[old])
            if heir is None or not FACTOR * shares[old] > current.shares[old] > 0:
                changes.append(Change("died", (cluster,), ()))
            else:
                absorbed[heir].append(cluster)
    for heir, others in absorbed.items():
        before = [ids[heir], *others] if heir in ancestors else others
        changes.append(Change("merged", tuple(sorted(before)), (ids[heir],)))
    return changes
