"""A model's clusters as the dashboard and the reports draw them: on a plane, in words, and in tables of means."""

from itertools import chain
from typing import Any

import numpy as np

from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.model.profile import MOST_MEANS
from stream_cluster.clustering.model.summary import distinctive_of, feature_kinds, keywords_of, shown_profile
from stream_cluster.telemetry import id_text
from stream_cluster.web.map.planes import Plane

_EXAMPLES = 10
_CLUSTERS_IN_A_TABLE = 10
_MOST_TABLES = 30
_FEATURES_IN_A_TABLE = 40


def scene_of(model: Model, plane: Plane) -> dict[str, Any]:
    # The coordinates of an embedding mean nothing to a reader.
    is_opaque = model.features.names is None and model.features.numeric > MOST_MEANS
    traits: list[list[dict[str, Any]]] = [[] for _ in model.ids] if is_opaque else distinctive_of(model)
    names, dormant = dict(model.identity.names), {each.id: each.since for each in model.identity.dormant}
    keywords, texts = keywords_of(model), model.text_profiles
    places = plane.place_points(model.centres, model).tolist()
    clusters = [
        {
            "id": cluster,
            "name": names.get(cluster),
            "share": model.shares[position],
            "dormant_since": dormant.get(cluster),
            "x": places[position][0],
            "y": places[position][1],
            "examples": [id_text(example) for example in model.examples[position][:_EXAMPLES]],
            "keywords": keywords[position],
            "texts": texts[position].examples[:_EXAMPLES],
            "traits": None if is_opaque else traits[position],
        }
        for position, cluster in enumerate(model.identity.ids)
    ]
    return {
        "plane": plane.summary() | {"number": plane.number, "dimensions": model.preprocessor.featurizer.dimensions},
        "clusters": sorted(clusters, key=lambda cluster: cluster["id"]),
        "noise": max(1 - model.shares.sum(), 0.0) if model.options.traits.has_noise else None,
        "has_means": model.profile is not None,
        "tables": [] if is_opaque else _tables_of(model),
    }


def _tables_of(model: Model) -> list[dict[str, Any]]:
    """The largest clusters by id, a few to a table, each table with the features that tell most about them."""
    names, kinds, profile = model.preprocessor.featurizer.names, feature_kinds(model), shown_profile(model)
    largest = np.argsort(-model.shares, kind="stable")[: _MOST_TABLES * _CLUSTERS_IN_A_TABLE]
    by_id = largest[np.argsort(model.ids[largest])]
    tables = []
    for positions in np.array_split(by_id, -(-len(by_id) // _CLUSTERS_IN_A_TABLE)):
        features = [profile.features_of(at).tolist() for at in positions]
        means, deviations = (
            [
                dict(zip(own, figures, strict=True))
                for own, figures in zip(features, each[positions].tolist(), strict=True)
            ]
            for each in (profile.means, profile.deviations)
        )
        telling = [sorted(own, key=lambda at: -abs(own[at]))[:_FEATURES_IN_A_TABLE] for own in deviations]
        in_turn = dict.fromkeys(chain.from_iterable(zip(*telling, strict=True)))
        rows = [
            {
                "feature": names[feature],
                "kind": kinds[feature],
                "overall": profile.overall[feature],
                "values": [own.get(feature) for own in means],
                "z": [round(own.get(feature, 0), 2) for own in deviations],
            }
            for feature in sorted(list(in_turn)[:_FEATURES_IN_A_TABLE])
            if kinds[feature] != "category" or profile.overall[feature] > 0
        ]
        tables.append({"ids": model.ids[positions], "rows": rows})
    return tables
