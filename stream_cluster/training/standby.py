"""The model from before a change. It stands by for as long as it had served, in case the change does not last."""

import math
from dataclasses import replace

import numpy as np

from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Span
from stream_cluster.training.refit.jobs import has_travelled


class Standby:
    def __init__(self, settled_at: float = 0.0) -> None:
        self._settled_at = settled_at  # When the current clusters began to serve.
        self._model: Model | None = None
        self._served = self._until = 0.0

    def model(self, now: float) -> Model | None:
        return self._model if now <= self._until else None

    def replaced(self, outgoing: Model, model: Model, now: float, remember: Span, *, is_restored: bool) -> None:
        """If the stream has changed, keep whichever has the better claim: the outgoing model or the standby."""
        if model.reason == "drift" or any(change.kind == "died" for change in model.identity.changes):
            served = now - self._settled_at
            self._settled_at = now - (self._served if is_restored else 0)
            until = now + min(served, remember.seconds or math.inf)
            if is_restored or self._model is None or until > self._until:
                # Clusters on the move may pass each other's places, where a stop on their way would swap their ids.
                is_stop = has_travelled(outgoing) and not model.identity.changes
                self._model = None if is_stop else replace(outgoing, pinned=False)
                self._served, self._until = served, until
        # In another space a model can only be judged by whether it has most events, so it must have lost them.
        standby = self._model
        is_rescaled = standby and not np.array_equal(model.scaler.spread, standby.scaler.spread)
        if standby and is_rescaled and (is_restored or model.shares[np.isin(model.ids, standby.ids)].sum() > 0.5):
            self._model = None
