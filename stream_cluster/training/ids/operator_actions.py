"""The next version of a model, as an operator asks for it. Each keeps the head's lineage and its record of used ids."""

from dataclasses import replace

import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model.identity import MAX_NAME_LENGTH, Change, Identity
from stream_cluster.clustering.model.model import Model
from stream_cluster.errors import UsageError
from stream_cluster.features.featurizer import column_order
from stream_cluster.training.ids.lineage import Clock, number, with_ids
from stream_cluster.training.ids.overlap import best_assignment, landmarks, recognise


def founded(model: Model, lineage: str) -> Model:
    """The first model of a topic."""
    return replace(model, identity=replace(model.identity, lineage=lineage, forked_at=None))


def rolled_back(current: Model, old: Model, now: float) -> Model:
    """An earlier version again, pinned."""
    return replace(_take_over(current, old, dict(enumerate(old.identity.ids)), now), reason="rollback")


def imported(current: Model | None, model: Model, now: float) -> Model:
    """A model from a file, pinned. Under a head, the clusters that both have keep the head's ids."""
    if current is None:
        identity = replace(model.identity, changes=tuple(Change("born", (), (id_,)) for id_ in model.identity.ids))
        return replace(model, identity=identity, version=1, pinned=True, reason="import", created=now)
    return _take_over(current, model, _shared_ids(current.identity, model.identity), now)


def with_pin(current: Model, pinned: bool, now: float) -> Model:
    return replace(_reissued(current, current.identity, now), pinned=pinned, reason="pin" if pinned else "unpin")


def with_name(current: Model, id: int, text: str, now: float) -> Model:
    """Name a cluster. Empty text takes its name away."""
    if id not in current.identity.ids:
        raise UsageError(f"model {current.version} has no cluster {id}; `models show` lists those that it has")
    text = text.strip()
    if len(text) > MAX_NAME_LENGTH:
        raise UsageError(f"a name of {len(text):,} characters is past the limit of {MAX_NAME_LENGTH}")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise UsageError("the name is not valid UTF-8")
    names = dict(current.identity.names) | {id: text}
    identity = replace(current.identity, names=tuple(sorted(item for item in names.items() if item[1])))
    return replace(_reissued(current, identity, now), reason="name")


def _reissued(current: Model, identity: Identity, now: float) -> Model:
    return replace(current, identity=replace(identity, changes=()), version=current.version + 1, created=now)


def _take_over(current: Model, model: Model, shared: dict[int, int], now: float) -> Model:
    """`model` as the next version. The positions in `shared` have ids that mean the same to the head."""
    old, own = current.identity, model.identity
    order = column_order(current.features, model.features)
    known = dict(shared)
    next_id = max([old.next_id, *(cluster + 1 for cluster in known.values())])
    if len(known) < len(own.ids):
        known |= _recognised_ids(current, model, known, order)
    ids = number(known, len(own.ids), next_id)
    had, has = set(old.ids), set(ids)
    changes = [
        *(Change("returned" if id_ < old.next_id else "born", (), (id_,)) for id_ in ids if id_ not in had),
        *(Change("died", (id_,), ()) for id_ in old.ids if id_ not in has),
    ]
    renumbered = dict(zip(own.ids, ids, strict=True))
    resting = [replace(rest, id=renumbered[rest.id], since=now, events=0) for rest in own.dormant]
    identity = with_ids(current, model, ids, changes, Clock(now), resting).identity
    # The head's names are the later word; an earlier version of it only speaks for clusters that the head forgot.
    outdated = (had | {gone.id for gone in old.remembered}) & set(shared.values())
    names = {renumbered[id_]: name for id_, name in own.names if id_ in renumbered and renumbered[id_] not in outdated}
    remembered = tuple(
        replace(gone, landmarks=gone.rows(len(order))[:, order].tobytes()) for gone in identity.remembered
    )
    identity = replace(identity, names=tuple(sorted((names | dict(identity.names)).items())), remembered=remembered)
    return replace(model, identity=identity, version=current.version + 1, pinned=True, reason="import", created=now)


def _shared_ids(current: Identity, other: Identity) -> dict[int, int]:
    """The positions in `other` whose ids were given by the head's own lineage."""
    if not other.lineage or other.lineage != current.lineage:
        return {}
    given_by_lineage = other.next_id if other.forked_at is None else other.forked_at
    return {position: cluster for position, cluster in enumerate(other.ids) if cluster < given_by_lineage}


def _recognised_ids(current: Model, model: Model, known: dict[int, int], order: list[int]) -> dict[int, int]:
    """The head's ids for the clusters of `model` that stand where its own, present or remembered, do."""
    old, taken = current.identity, set(known.values())
    places: list[Floats] = [
        *(landmarks(current, position) for position in range(len(old.ids))),
        *(gone.rows(len(order)) for gone in old.remembered),
    ]
    ids = [*old.ids, *(gone.id for gone in old.remembered)]
    back = np.argsort(order)
    mutual = recognise([landmarks(model, position)[:, back] for position in range(len(model.ids))], current)
    claims = {
        # A cluster of the head outranks any that is only remembered.
        (index, position): closeness + (index < len(old.ids))
        for (index, position), closeness in recognise([rows[:, order] for rows in places], model).items()
        if position not in known and ids[index] not in taken and (index >= len(old.ids) or (position, index) in mutual)
    }
    return {position: ids[index] for index, position in best_assignment(claims)}
