"""`POST /api/predict`: labels on request, by the worker's newest model and the rules of its topic."""

import asyncio
import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from aiohttp import web

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model.model import Model
from stream_cluster.config import InputConfig
from stream_cluster.config.output import FIELDS
from stream_cluster.features.events import find_id, find_root
from stream_cluster.features.rejection import Rejected
from stream_cluster.features.tables import read_events
from stream_cluster.formats.json.serde import JsonDeserializer
from stream_cluster.formats.labels.group_values import plain_group
from stream_cluster.limits import MIB
from stream_cluster.runtime.tasks import in_daemon_thread
from stream_cluster.telemetry import Telemetry
from stream_cluster.web.serializer import to_json

MAX_BODY_BYTES = MIB

_BRIEF_BYTES = 16 * 1024  # A longer body, or one of many events, would hold up the stream. It gets a thread.
_BRIEF_EVENTS = 16
_EVENTS_AT_ONCE = 1024


def labels_of(model: Model, rows: Floats) -> list[dict[str, Any]]:
    """Each row's label with all the optional fields, as plain values."""
    labels = model.label(rows, FIELDS)
    columns: dict[str, Any] = {
        "cluster": labels.cluster.tolist(),
        "distance": np.fmin(labels.distance, sys.float_info.max).tolist(),
        "outlier": labels.outlier.tolist(),
        "model": [model.version] * len(rows),
        "probability": None if labels.probability is None else labels.probability.tolist(),
        "name": labels.name,
        "score": None if labels.score is None else labels.score.tolist(),
        "why": labels.why,
    }
    columns = {key: values for key, values in columns.items() if values is not None}
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


class PredictApi:
    def __init__(self, telemetry: Telemetry, source: InputConfig | None) -> None:
        """Without `source`, events are read as they were for the model's fit."""
        self._telemetry, self._source = telemetry, source
        self._id, self._parse = (source or InputConfig()).id, JsonDeserializer(InputConfig()).parse
        self._ready: tuple[Model, Model] | None = None  # The newest model, and the same as it reads this topic.
        self._turn = asyncio.Lock()  # However many ask, they take one thread between them.

    async def answer(self, request: web.Request) -> web.Response:
        self._telemetry.asked_at = time.monotonic()
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return _response(413, _error(f"the body is past the limit of {MAX_BODY_BYTES // MIB} MiB"))
        except web.RequestPayloadError:
            return _response(422, _error("the body can't be decoded as its headers say"))
        if (newest := self._telemetry.model) is None:
            return _response(503, _error("there is no model yet"))
        if self._ready and self._ready[0] is newest and _is_brief(body, newest):
            return _response(*self._labelled(body, self._ready[1]))
        async with self._turn:
            return _response(*await in_daemon_thread(lambda: self._labelled(body, self._prepared(newest))))

    def _prepared(self, newest: Model) -> Model:
        if not self._ready or self._ready[0] is not newest:
            model = newest.reading(newest.features.under(self._source)) if self._source else newest
            labels_of(model, np.ones((1, model.features.dimensions)))  # Compiles, and lays the model out.
            self._ready = newest, model
        return self._ready[1]

    def _labelled(self, body: bytes, model: Model) -> tuple[int, bytes]:
        try:
            given = self._parse(body)
        except Rejected as rejected:
            return 422, _error(rejected.rejection.message)
        if not _is_batch(given):
            answer = self._answers([given], model)[0]
            return 422 if "error" in answer else 200, to_json(answer)
        parts = (given[first : first + _EVENTS_AT_ONCE] for first in range(0, len(given), _EVENTS_AT_ONCE))
        return 200, b"[%b]" % b",".join(to_json(self._answers(part, model))[1:-1] for part in parts)

    def _answers(self, events: Sequence[Any], model: Model) -> list[dict[str, Any]]:
        features = model.features
        rows, rejections = read_events(events, features)
        labels = iter(labels_of(model, np.delete(rows, list(rejections), axis=0) if rejections else rows))
        return [
            {"error": rejections[at].message}
            if at in rejections
            else self._copied(find_root(event, features.root), features.group) | next(labels)
            for at, event in enumerate(events)
        ]

    def _copied(self, holder: Any, group: str | None) -> dict[str, Any]:
        return {"id": find_id(holder, self._id)} | ({"group": plain_group(find_id(holder, group))} if group else {})


def _is_brief(body: bytes, model: Model) -> bool:
    is_few = body.lstrip()[:1] == b"{" or body.count(b",") < _BRIEF_EVENTS * model.features.dimensions
    return len(body) <= _BRIEF_BYTES and is_few and not model.features.embedder


def _is_batch(given: Any) -> bool:
    """An array of numbers is one event, a bare vector."""
    if type(given) is not list:
        return False
    kinds = set(map(type, given))
    return kinds <= {str, type(None)} or not kinds.isdisjoint((dict, list))


def _error(cause: str) -> bytes:
    return to_json({"error": cause})


def _response(status: int, body: bytes) -> web.Response:
    return web.Response(status=status, body=body, content_type="application/json")
