"""What the dashboard shows of a model with groups: one group at a time, or the shared model."""

import heapq
from typing import Any, NamedTuple

from stream_cluster.clustering.model.members import Groups
from stream_cluster.clustering.model.model import Model
from stream_cluster.features.codes import code_of
from stream_cluster.telemetry import Sample, Version

_MOST_CHOICES = 50


class View(NamedTuple):
    """A model without groups, with its events and its history. `key` changes when the model does."""

    key: str
    group: str | None
    model: Model
    samples: list[Sample]
    versions: list[Version]


def view_of(model: Model, samples: list[Sample], versions: list[Version], group: str | None) -> View:
    """The shared model is shown with the events of all groups, and stands in for a group that has no model."""
    if model.groups is None:
        return View(str(model.version), None, model, samples, versions)
    member = model.groups.members.get(code_of(model.groups.field, group)) if group else None
    shown = [each._replace(row=each.row[:-1]) for each in samples if not member or each.row[-1] == member.code]
    if not (group and member):
        return View(str(model.version), None, model.shared, shown, versions)
    own = model.group(group)
    latest = Version(own.version, own.created, own.reason, own.ids, own.shares, own.identity.changes)
    return View(f"{model.version}-{member.code}", group, own, shown, [latest])


def choices_of(groups: Groups, typed: str | None, shown: str | None) -> dict[str, Any]:
    """For the picker: a few of the values that hold what was typed."""
    part = "" if shown else (typed or "").casefold()
    values = (member.value for member in groups.members.values() if part in member.value.casefold())
    facts = {"field": groups.field, "count": len(groups.members), "past_limit": groups.is_full}
    return facts | {"typed": typed, "shown": shown, "values": heapq.nsmallest(_MOST_CHOICES, values)}
