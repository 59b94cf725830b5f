"""Each cluster of a model as the dashboard and the reports draw it."""

from typing import Any

import numpy as np

from stream_cluster.clustering.model.model import Model
from stream_cluster.telemetry import id_text
from stream_cluster.web.projection import Plane

_TRAITS = 5
_EXAMPLES = 10


def profiles_of(model: Model, plane: Plane) -> list[dict[str, Any]]:
    """Id, name, share, place on the plane, examples, and the few features that set each cluster apart."""
    names, features = dict(model.identity.names), model.features.column_names
    columns, deviations = model.distinctive(_TRAITS)
    values = np.take_along_axis(model.centroids, columns, axis=1)
    spreads = np.ptp(model.centroids, axis=0).tolist()
    places = plane.place(model.centroids)
    return [
        {
            "id": cluster,
            "name": names.get(cluster),
            "share": share,
            "x": x,
            "y": y,
            "examples": [id_text(example) for example in examples[:_EXAMPLES] if example is not None],
            "traits": [
                {"feature": features[column], "value": value, "deviations": deviation, "spread": spreads[column]}
                for column, value, deviation in zip(*traits, strict=True)
            ],
        }
        for examples, cluster, share, (x, y), *traits in zip(
            model.examples,
            *(array.tolist() for array in (model.ids, model.shares, places, columns, values, deviations.round(3))),
            strict=True,
        )
    ]
