"""Keeps cluster ids unique across groups, also when an operator names, restores or imports a model.

Each action is that of `operator_actions` for a model without groups.
"""

from collections.abc import Callable
from dataclasses import replace

from stream_cluster.clustering.model.identity import births
from stream_cluster.clustering.model.members import Member
from stream_cluster.clustering.model.model import Model
from stream_cluster.training.ids import operator_actions
from stream_cluster.training.ids.lineage import Clock


def with_next_id(model: Model, next_id: int) -> Model:
    return model.with_identity(next_id=max(next_id, model.identity.next_id))


def numbered_from(model: Model, first: int) -> Model:
    """A model without a parent, under ids that start at `first`."""
    model = replace(operator_actions.recovered(model, "", 0, first), version=model.version)
    return model.with_identity(changes=births(model.identity.ids))


def for_cluster(current: Model, cluster: int, action: Callable[[Model], Model]) -> Model:
    """The next version, with `action` done to the model that has the cluster: a group's, or else the shared one."""
    if not current.groups or not (member := current.groups.owner_of(cluster)):
        return action(current)
    own = action(current.model_of(member))
    groups = current.groups.having([own.as_member(member.code, member.value, member.seen)])
    identity = replace(current.identity, changes=())
    return replace(
        current, groups=groups, identity=identity, version=current.version + 1, reason=own.reason, created=own.created
    )


def rolled_back(current: Model, old: Model, now: float) -> Model:
    def restore(own: Model, present: Model | None, _: int) -> Model:
        return replace(operator_actions.restored(present, own, Clock(now)), reason="rollback") if present else own

    return _each_group(operator_actions.rolled_back(current, old, now), old, current, restore, now)


def imported(current: Model | None, model: Model, now: float) -> Model:
    def take_over(own: Model, present: Model | None, next_id: int) -> Model:
        if current and present:
            return replace(operator_actions.imported(present, own, now), pinned=False)
        return operator_actions.recovered(own, current.identity.lineage, own.version, next_id) if current else own

    return _each_group(operator_actions.imported(current, model, now), model, current, take_over, now)


def recovered(model: Model, lineage: str, version: int, next_id: int) -> Model:
    def take_up(own: Model, _: Model | None, free: int) -> Model:
        return operator_actions.recovered(own, lineage, own.version, free)

    if model.groups and model.identity.lineage == lineage:  # Its groups may keep ids that the commits don't know of.
        next_id = max(next_id, model.identity.forked_at or model.identity.next_id)
    return _each_group(operator_actions.recovered(model, lineage, version, next_id), model, None, take_up, None)


def _each_group(
    successor: Model,
    source: Model,
    current: Model | None,
    action: Callable[[Model, Model | None, int], Model],
    now: float | None,
) -> Model:
    """`successor` with the groups of `source`. `action` gets one's model, its present one and the next free id."""
    if not source.groups:
        return successor
    is_same_history = current is not None and current.identity.lineage == source.identity.lineage
    known = current.groups.members if current and current.groups else {}
    next_id, members = successor.identity.next_id, dict[int, Member]()
    for code, member in source.groups.members.items():
        if is_same_history and code in known and known[code].data == member.data:
            members[code] = known[code]
            continue
        present = with_next_id(current.model_of(known[code]), next_id) if current and code in known else None
        own = action(
            _in_history(source.model_of(member), source), present and current and _in_history(present, current), next_id
        )
        next_id = max(next_id, own.identity.next_id)
        own = own.with_identity(lineage="", forked_at=None)
        members[code] = own.as_member(code, member.value, member.seen if now is None else now)
    return replace(with_next_id(successor, next_id), groups=replace(source.groups, members=members))


def _in_history(own: Model, whole: Model) -> Model:
    """A group's model has no lineage of its own."""
    history = whole.identity
    return own.with_identity(lineage=history.lineage, forked_at=history.forked_at)
