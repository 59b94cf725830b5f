"""A model with groups from rows that are at hand."""

from collections.abc import Callable
from dataclasses import replace

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.members import FULL, Groups
from stream_cluster.clustering.model.model import Model
from stream_cluster.config import RefitConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.code_index import group_codes, split_by_group
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.limits import MAX_GROUPS
from stream_cluster.training.groups.ids import numbered_from, with_next_id

Fit = Callable[[Integers, Model | None], Model]  # Of the rows with these numbers, as the child of a model.


def with_groups(shared: Model, rows: Floats, features: FeatureSpec, previous: Model | None, fit: Fit) -> Model:
    """Give each group that has the rows a model of its own, the largest first. Any other keeps what it had."""
    assert features.group
    members = dict(previous.groups.members) if previous and previous.groups else {}
    needed, names = RefitConfig().rows_needed(shared.options), features.vocabulary.groups
    next_id, room = shared.identity.next_id, Groups(features.group, members).room
    order, parts = split_by_group(group_codes(rows))
    is_full, few, failures = False, 0, []
    for code, part in sorted(parts, key=lambda each: (each[1].start - each[1].stop, order[each[1].start])):
        if code not in names or part.stop - part.start < needed:
            few += code in names and code not in members
            continue
        if code not in members and (len(members) >= MAX_GROUPS or room <= 0):
            is_full = True
            continue
        parent = with_next_id(previous.model_of(members[code]), next_id) if previous and code in members else None
        try:
            model = fit(order[part], parent)
        except UsageError as error:
            failures.append(f"{names[code]!r}: {error}")
            continue
        model = model if parent else numbered_from(model, next_id)
        members[code], next_id = model.as_member(code, names[code], shared.created), model.identity.next_id
        room -= len(members[code].data)
    warnings = [
        *[FULL] * is_full,
        *[f"groups with fewer than {needed:,} rows use the shared model: there are {few:,}"] * (few > 0),
        *(f"{len(failures):,} of the groups could not be fitted, such as {first}" for first in failures[:1]),
    ]
    groups = Groups(features.group, members, is_full)
    return replace(with_next_id(shared, next_id), groups=groups, warnings=(*shared.warnings, *warnings))
