"""Single events on the dashboard: the strangest recent ones, and one to try."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any

import numpy as np

from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.model.profile import MOST_MEANS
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
    groups = [member.value if (member := members.get(each.row[-1])) else None for each in suspects]
    rows = np.array([each.row for each in suspects]).reshape(-1, model.features.dimensions)
    labels = labels_of(model, rows)
    # What matters here is what sets an event apart from its cluster, even if it is no outlier.
    oddities = model.explain(rows, model.label(rows).cluster, np.ones(len(rows), np.bool_)).plain()
    events = [
        {"id": each.id, "text": each.text, "time": each.time, "group": own, **label, "why": why}
        for each, own, label, why in zip(suspects, groups, labels, oddities, strict=True)
        if group in (None, own)
    ]
    return sorted(events, key=lambda event: -event["score"])[:_MOST_SHOWN]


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
