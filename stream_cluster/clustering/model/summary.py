"""A model as plain values for people and scripts: what each cluster is, and what sets it apart."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stream_cluster.clustering.model.members import Groups, Member
from stream_cluster.clustering.model.parts import ModelParts
from stream_cluster.clustering.model.profile import Profile
from stream_cluster.text.keywords import keywords

_NOTABLE_Z = 0.25  # A centre nearer than this to the overall mean does not set its cluster apart.
_MOST_DISTINCTIVE = 6
_PLAIN = ("pinned", "reason", "created", "seed", "rows", "sse", "silhouette", "seconds", "iterations", "converged")


def summary_of(model: ModelParts, load: Callable[[Member], ModelParts]) -> dict[str, Any]:
    """`load` gives a group's model."""
    names, profile = dict(model.identity.names), model.profile
    dormant = {each.id: each.since for each in model.identity.dormant}
    on_probation = _on_probation(model)
    centroids = model.preprocessor.scaler.inverse(model.predictor.centres).tolist()
    clusters = [
        {
            "id": cluster,
            "centroid": centroids[position],
            "means": profile.means[position].tolist() if profile and profile.features is None else None,
            "share": float(model.shares[position]),
            "name": names.get(cluster),
            "on_probation": cluster in on_probation,
            "dormant_since": dormant.get(cluster),
            "examples": list(model.examples[position]),
            "radius": float(model.radii[position]),
            "categories": _categories(model, position),
            "distinctive": distinctive,
        }
        for position, (cluster, distinctive) in enumerate(zip(model.identity.ids, distinctive_of(model), strict=True))
    ]
    for cluster, words, own in zip(clusters, keywords_of(model), model.texts, strict=False):
        cluster |= {"keywords": words, "texts": list(own.examples)}
    embedder = model.preprocessor.featurizer.inputs.embedder
    return {
        "version": model.version,
        "algorithm": model.options.algorithm,
        "metric": model.options.metric,
        "scale": model.options.scale,
        **{name: getattr(model, name) for name in _PLAIN},
        "estimated": dict(model.estimated),
        "warnings": list(model.warnings),
        "features": model.preprocessor.featurizer.names,
        **({"embedder": embedder.name} if embedder else {}),
        "means": profile.overall.tolist() if profile else None,
        "clusters": clusters,
        "changes": [change.summary() for change in model.identity.changes],
        **({"groups": _groups(model.groups, load)} if model.groups else {}),
    }


def _on_probation(model: ModelParts) -> list[int]:
    return model.baseline.on_probation if model.baseline else []


def _groups(groups: Groups, load: Callable[[Member], ModelParts]) -> dict[str, Any]:
    members = sorted(groups.members.values(), key=lambda member: member.value)
    return {
        "field": groups.field,
        "past_limit": groups.is_full,
        "clusters": {member.value: list(member.ids) for member in members},
        "on_probation": {member.value: ids for member in members if (ids := _on_probation(load(member)))},
    }


def keywords_of(model: ModelParts) -> list[list[str]]:
    """For each cluster, the words that set its texts apart, the most telling first."""
    return keywords([each.terms for each in model.text_profiles])


def shown_profile(model: ModelParts) -> Profile:
    """The model's profile. One of format 1 has none, and its centres stand in."""
    inverse = model.preprocessor.scaler.inverse
    return model.profile or Profile(inverse(model.predictor.centres), model.deviations, inverse(model.overall_mean))


def feature_kinds(model: ModelParts) -> list[str]:
    """How each feature's mean reads: as a `number`, a `date` in days since 1970, or the share of a `category`."""
    featurizer = model.preprocessor.featurizer
    return [
        "date" if field in featurizer.dates else "number" if value is None or featurizer.buckets else "category"
        for field, value in featurizer.origins
    ]


def distinctive_of(model: ModelParts) -> list[list[dict[str, Any]]]:
    """For each cluster, the features that set it apart, the most telling first."""
    names, kinds, profile = model.preprocessor.featurizer.names, feature_kinds(model), shown_profile(model)
    origins, overall, found = model.preprocessor.featurizer.origins, profile.overall.tolist(), []
    inputs = model.preprocessor.featurizer.inputs
    # Beside words, a vector's coordinates tell a reader nothing.
    unnamed = inputs.numeric if inputs.embedder or (model.texts and not (inputs.names or inputs.titles)) else 0
    for position, deviations in enumerate(profile.deviations):
        features = profile.features_of(position)
        traits: list[dict[str, Any]] = []
        # That a cluster has one value of a field says already that it lacks the others.
        telling = {origins[at].field for at in features[deviations >= _NOTABLE_Z] if kinds[at] == "category"}
        for at in np.argsort(-np.abs(deviations), kind="stable"):
            feature, value = features[at], float(profile.means[position, at])
            z = float(deviations[at])
            if abs(z) < _NOTABLE_Z or len(traits) == _MOST_DISTINCTIVE:
                break
            if feature < unnamed or (z < 0 and origins[feature].field in telling):
                continue
            trait = {"feature": names[feature], "kind": kinds[feature], "level": _level(z, value, overall[feature])}
            traits.append(trait | {"z": z, "value": value, "overall": overall[feature]})
        found.append(traits)
    return found


def _categories(model: ModelParts, position: int) -> dict[str, list[dict[str, Any]]]:
    """For each categorical field, the values that a cluster has, the commonest first."""
    featurizer, profile = model.preprocessor.featurizer, model.profile
    if profile is None or not featurizer.groups:
        return {}
    fields: dict[str, list[dict[str, Any]]] = {field: [] for field in featurizer.groups}
    means, features = profile.means[position], profile.features_of(position)
    for at in np.argsort(-means, kind="stable"):
        field, value = featurizer.origins[features[at]]
        if value is not None and means[at] > 0:
            fields[field].append(
                {"value": value, "share": means.item(at), "overall": profile.overall.item(features[at])}
            )
    return fields


def _level(z: float, value: float, overall: float) -> str:
    """Under a long tail a cluster can lie above most rows and yet below their mean."""
    if (z > 0) != (value > overall):
        return "mid"
    return "high" if z > 0 else "low"
