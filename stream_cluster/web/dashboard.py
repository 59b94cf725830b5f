"""Answers the dashboard's polls. What grows with the model is built once for each version, off the event loop."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model.model import Model
from stream_cluster.config import InputConfig
from stream_cluster.telemetry import Sample, Telemetry
from stream_cluster.web.events import example_event, strangest_of
from stream_cluster.web.groups import View, choices_of, view_of
from stream_cluster.web.lineage import lineage_of
from stream_cluster.web.map.planes import Plane
from stream_cluster.web.map.projection import plane_for
from stream_cluster.web.map.scene import scene_of
from stream_cluster.web.serializer import to_json
from stream_cluster.web.status import history_of, status_of


class _Scene(NamedTuple):
    """All that is drawn of one version of the model."""

    key: str
    model: Model
    plane: Plane
    encoded: msgspec.Raw
    group: str | None


class Dashboard:
    def __init__(self, telemetry: Telemetry, source: InputConfig | None) -> None:
        self._telemetry, self._source = telemetry, source
        self._scene: _Scene | None = None
        self._turn = asyncio.Lock()  # However many browsers ask, they take one thread between them.

    async def news(self, known_scene: str, after: int, group: str | None = None) -> dict[str, Any]:
        """What a page lacks that has the scene `known_scene` and the events up to the number `after`."""
        seen = self._telemetry
        async with self._turn:
            news: dict[str, Any] = {"status": status_of(seen), "history": history_of(seen)}
            if (model := seen.model) is None:
                return news
            # The start is in the key so that a page notices a restart, or another worker behind the same address.
            # So is the sample's size, roughly, since a plane that was chosen on few events may not suit many.
            view = view_of(model, list(seen.recent.samples), list(seen.versions), group)
            samples = view.samples
            key = f"{seen.started}-{view.key}-{len(samples).bit_length()}-{seen.shows_ids:d}"
            if not seen.shows_ids:
                samples = [sample._replace(id=None, text=None) for sample in samples]
            if self._scene is None or self._scene.key != key:
                self._scene = await asyncio.to_thread(self._build, key, view, samples, model.features.group)
            if model.groups:
                news["groups"] = choices_of(model.groups, group, view.group)
            if known_scene == key:
                samples = [sample for sample in samples if sample.number > after]
            else:
                news["scene"] = self._scene.encoded
            news["events"] = await asyncio.to_thread(_projected, samples, self._scene) if samples else []
            suspects = [
                each if seen.shows_ids else each._replace(id=None, text=None) for each in seen.strangest.suspects
            ]
            news["strangest"] = await asyncio.to_thread(strangest_of, model, suspects, view.group)
            return news

    def _build(self, key: str, view: View, samples: Sequence[Sample], group_field: str | None) -> _Scene:
        model, earlier = view.model, self._scene.plane if self._scene and self._scene.group == view.group else None
        plane = plane_for(model, _rows_of(samples, model), earlier)
        if not self._telemetry.shows_ids:  # A pinned model keeps those that it was fitted with.
            model = model.without_examples()
        scene = {"key": key, **scene_of(model, plane), "lineage": lineage_of(view.versions)}
        scene["embedded_field"] = model.features.text if model.features.embedder else None
        scene["example"] = example_event(model, self._source, {group_field: view.group or ""} if group_field else {})
        return _Scene(key, model, plane, msgspec.Raw(to_json(scene)), view.group)


def _rows_of(samples: Sequence[Sample], model: Model) -> Floats:
    return np.array([sample.row for sample in samples]).reshape(-1, model.features.dimensions)


def _projected(samples: Sequence[Sample], scene: _Scene) -> list[dict[str, Any]]:
    """Events as the scene's model sees them, beside the label that they were `given`, perhaps by an earlier one."""
    rows = _rows_of(samples, scene.model)
    labels = scene.model.predict(rows)
    columns = (labels.cluster.tolist(), labels.outlier.tolist(), scene.plane.place(rows).tolist())
    return [
        {
            "key": each.number,
            "id": each.id,
            "text": each.text,
            "given": each.cluster,
            "cluster": cluster,
            "outlier": outlier,
            "x": x,
            "y": y,
        }
        for each, cluster, outlier, (x, y) in zip(samples, *columns, strict=True)
    ]
