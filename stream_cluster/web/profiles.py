"""Each cluster of a model as the dashboard and the reports draw it."""

from typing import Any

from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.model.summary import distinctive_of
from stream_cluster.telemetry import id_text
from stream_cluster.web.projection import Plane

_EXAMPLES = 10


def profiles_of(model: Model, plane: Plane) -> list[dict[str, Any]]:
    """Id, name, share, place on the plane, examples, and the few features that set each cluster apart."""
    names = dict(model.identity.names)
    return [
        {
            "id": cluster,
            "name": names.get(cluster),
            "share": share,
            "x": x,
            "y": y,
            "examples": [id_text(example) for example in examples[:_EXAMPLES]],
            "traits": [
                trait | {"deviations": trait["z"], "spread": abs(trait["value"] - trait["overall"])} for trait in traits
            ],
        }
        for examples, cluster, share, (x, y), traits in zip(
            model.examples,
            model.identity.ids,
            model.shares,
            plane.place(model.centroids),
            distinctive_of(model),
            strict=True,
        )
    ]
