"""Single events on the dashboard: the strangest recent ones, and one to try."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.model.profile import MOST_MEANS
from stream_cluster.clustering.scores.reference import TINY
from stream_cluster.config import InputConfig
from stream_cluster.formats.samples.survey import NAMES_FIELD
from stream_cluster.telemetry import Suspect
from stream_cluster.web.predict import labels_of

_MOST_SHOWN = 10
_EPOCH = date(1970, 1, 1)


def strangest_of(model: Model, suspects: Sequence[Suspect], group: str | None) -> list[dict[str, Any]]:
    """As this model sees them, the strangest first. Of a model with groups, those of `group` if one is chosen."""
    suspects = [each for each in suspects if len(each.row) == model.features.dimensions]
    members = model.groups.members if model.groups else {}
    own_members = [members.get(each.row[-1]) for each in suspects]
    groups = [member and member.value for member in own_members]
    rows = np.array([each.row for each in suspects]).reshape(-1, model.features.dimensions)
    labels = labels_of(model, rows)
    usual = [
        _ordinary_cluster(model.model_of(member) if member else model.shared, row, label["cluster"])
        for member, row, label in zip(own_members, rows, labels, strict=True)
    ]
    # What matters here is what sets an event apart from ordinary ones, even if it is no outlier.
    oddities = model.explain(rows, np.array(usual, np.int64), np.ones(len(rows), np.bool_)).plain()
    events = [
        {"id": each.id, "text": each.text, "time": each.time, "group": own, **label, "why": why}
        for each, own, label, why in zip(suspects, groups, labels, oddities, strict=True)
        if group in (None, own)
    ]
    return sorted(events, key=lambda event: -event["score"])[:_MOST_SHOWN]


def _ordinary_cluster(model: Model, row: Floats, own: int) -> int:
    """The event's own or, if that is on probation or tiny and so holds strange events too, the nearest that is not."""
    on_probation, accepted = (model.baseline.on_probation, model.baseline.accepted) if model.baseline else ([], ())
    is_established = (model.shares * len(model.ids) >= TINY) | np.isin(model.ids, accepted)
    is_ordinary = is_established & np.isin(model.ids, on_probation, invert=True)
    if own not in model.ids[~is_ordinary] or not is_ordinary.any() or model.features.embedder:
        return own
    point = model.preprocessor.transform(row[None, : model.features.dimensions])
    return int(model.ids[is_ordinary][nearest(point, model.centres[is_ordinary], model.options.metric)[0][0]])


def example_event(model: Model, source: InputConfig | None, group: dict[str, str]) -> dict[str, Any]:
    """The largest cluster's centre or typical text, in the topic's shape. A long vector is left to the user."""
    featurizer, features = model.preprocessor.featurizer, model.features.under(source) if source else model.features
    largest = int(model.shares.argmax())
    centre = model.centroids[largest]
    numbers = [float(f"{number:.6g}") for number in centre[: features.numeric]]
    fields: dict[str, Any] = dict(group)
    if features.embedder:
        fields[features.text or ""] = next(iter(model.text_profiles[largest].examples), "Any text")
    elif features.vector_field or features.names is None:
        fields[features.vector_field or "features"] = numbers if len(numbers) <= MOST_MEANS else []
        if features.names:
            fields[NAMES_FIELD] = features.names
    else:
        for name, number in zip(features.names, numbers, strict=True):
            is_date = name in featurizer.dates and abs(number) < 500_000
            fields[name] = _EPOCH + timedelta(round(number)) if is_date else number
    for name in features.categorical:
        own = featurizer.groups.get(name)
        fields[name] = featurizer.origins[own.start + int(centre[own].argmax())].value if own else ""
    return {features.root: fields} if features.root else fields
