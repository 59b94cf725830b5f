"""The next version of a model, as an operator asks for it. Each keeps the lineage and its record of used ids."""

from dataclasses import replace

from stream_cluster.clustering.model.identity import MAX_NAME_LENGTH, Change, Identity, births
from stream_cluster.clustering.model.model import Model
from stream_cluster.errors import UsageError
from stream_cluster.training.ids.lineage import Clock, number, with_ids
from stream_cluster.training.ids.overlap import first_come, recognise


def with_lineage(model: Model, lineage: str) -> Model:
    """The first model of a topic."""
    return model.with_identity(lineage=lineage, forked_at=None)


def rolled_back(current: Model, old: Model, now: float) -> Model:
    """An earlier version again, pinned."""
    return replace(restored(current, old, Clock(now)), pinned=True, reason="rollback")


def restored(current: Model, old: Model, clock: Clock) -> Model:
    """An earlier version again."""
    return _take_over(current, old, dict(enumerate(old.identity.ids)), clock)


def imported(current: Model | None, model: Model, now: float) -> Model:
    """A model from a file, pinned. Under a current model, the clusters that both have keep the current model's ids."""
    if current is None:
        model = model.with_identity(changes=births(model.identity.ids))
        return replace(model, version=1, pinned=True, reason="import", created=now)
    shared = _shared_ids(current.identity.lineage, model.identity)
    return replace(_take_over(current, model, shared, Clock(now)), pinned=True, reason="import")


def recovered(model: Model, lineage: str, version: int, next_id: int) -> Model:
    """A model that takes up a history of which only these facts are left. It reuses none of its ids."""
    own, shared = model.identity, _shared_ids(lineage, model.identity)
    next_id = max([next_id, *(cluster + 1 for cluster in shared.values())])
    new = dict(zip(own.ids, number(shared, len(own.ids), next_id), strict=True))
    remembered = tuple(
        gone for gone in own.remembered if own.lineage == lineage and gone.id < (own.forked_at or next_id)
    )
    renumbered = new | {gone.id: gone.id for gone in remembered}
    identity = Identity(
        ids=tuple(new.values()),
        next_id=max(next_id, max(new.values()) + 1),
        lineage=lineage,
        names=tuple(sorted((renumbered[id_], name) for id_, name in own.names if id_ in renumbered)),
        dormant=tuple(replace(each, id=new[each.id]) for each in own.dormant),
        remembered=remembered,
    )
    return replace(
        model, version=version + 1, identity=identity, ordinary=model.baseline and model.baseline.renumbered(new)
    )


def with_pin(current: Model, pinned: bool, now: float) -> Model:
    return replace(_reissued(current, current.identity, now), pinned=pinned, reason="pin" if pinned else "unpin")


def with_name(current: Model, id: int, text: str, now: float) -> Model:
    """Name a cluster. Empty text takes its name away."""
    _require_cluster(current, id)
    text = text.strip()
    if len(text) > MAX_NAME_LENGTH:
        raise UsageError(f"a name of {len(text):,} characters is past the limit of {MAX_NAME_LENGTH}")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise UsageError("the name is not valid UTF-8")
    names = dict(current.identity.names) | {id: text}
    identity = replace(current.identity, names=tuple(sorted(item for item in names.items() if item[1])))
    return replace(_reissued(current, identity, now), reason="name")


def accepted(current: Model, id: int, now: float) -> Model:
    """End a cluster's probation."""
    _require_cluster(current, id)
    if current.baseline is None:
        raise UsageError(f"model {current.version} is from a release that had no probation: wait for a refit")
    return replace(_reissued(current, current.identity, now), ordinary=current.baseline.accepting(id), reason="accept")


def _require_cluster(current: Model, id: int) -> None:
    if id not in current.identity.ids:
        raise UsageError(f"model {current.version} has no cluster {id}; `models show` lists those that it has")


def _reissued(current: Model, identity: Identity, now: float) -> Model:
    return replace(current, identity=replace(identity, changes=()), version=current.version + 1, created=now)


def _take_over(current: Model, model: Model, shared: dict[int, int], clock: Clock) -> Model:
    """`model` as the next version. The positions in `shared` have ids that mean the same to `current`."""
    old, own = current.identity, model.identity
    known = shared | (_recognised_ids(current, model, shared) if len(shared) < len(own.ids) else {})
    ids = number(known, len(own.ids), max([old.next_id, *(cluster + 1 for cluster in shared.values())]))
    had, has = set(old.ids), set(ids)
    changes = [
        *(Change("returned" if id_ < old.next_id else "born", (), (id_,)) for id_ in ids if id_ not in had),
        *(Change("died", (id_,), ()) for id_ in old.ids if id_ not in has),
    ]
    renumbered = dict(zip(own.ids, ids, strict=True))
    dormant = [replace(each, id=renumbered[each.id], since=clock.now, events=0) for each in own.dormant]
    identity = with_ids(current, model, ids, changes, clock, dormant).identity
    # The current names are the later word; an earlier version only speaks for clusters that have been forgotten.
    outdated = (had | {gone.id for gone in old.remembered}) & set(shared.values())
    names = {renumbered[id_]: name for id_, name in own.names if id_ in renumbered and renumbered[id_] not in outdated}
    anchors = tuple(replace(anchor, id=renumbered[anchor.id]) for anchor in own.anchors)
    identity = replace(identity, names=tuple(sorted((names | dict(identity.names)).items())), anchors=anchors)
    baseline = model.baseline and model.baseline.renumbered(renumbered)
    return replace(model, identity=identity, ordinary=baseline, version=current.version + 1, created=clock.now)


def _shared_ids(lineage: str, other: Identity) -> dict[int, int]:
    """The positions in `other` whose ids this lineage gave. Any other id may mean something else in it."""
    if not other.lineage or other.lineage != lineage:
        return {}
    given_by_lineage = other.next_id if other.forked_at is None else other.forked_at
    return {position: cluster for position, cluster in enumerate(other.ids) if cluster < given_by_lineage}


def _recognised_ids(current: Model, model: Model, known: dict[int, int]) -> dict[int, int]:
    """The ids of `current` for the clusters of `model` that stand where its own, present or remembered, do."""
    old, taken = current.identity, set(known.values())
    ids = [*old.ids, *(gone.id for gone in old.remembered)]
    places = [
        *map(current.predictor.landmarks, range(len(old.ids))),
        *(current.scaler.transform(gone.rows(current.centres.shape[1])) for gone in old.remembered),
    ]
    theirs = map(model.predictor.landmarks, range(len(model.ids)))
    mutual = recognise([current.preprocessor.carry(place, model.preprocessor) for place in theirs], current)
    found = recognise([model.preprocessor.carry(place, current.preprocessor) for place in places], model)
    claims = [
        (index, position)
        # A present cluster outranks any that is only remembered.
        for index, position in sorted(found, key=lambda pair: (pair[0] >= len(old.ids), -found[pair]))
        if position not in known and ids[index] not in taken and (index >= len(old.ids) or (position, index) in mutual)
    ]
    return {position: ids[index] for index, position in first_come(claims)}
