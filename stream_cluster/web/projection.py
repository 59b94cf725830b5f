"""Puts rows on a plane for drawing, and keeps that plane from one model to the next while it serves."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.model.model import Model

_GOOD_ENOUGH = 0.8  # A plane is kept while it shows this much of what the best one would.
_SEARCH_DIRECTIONS = 8
_SEARCH_ROUNDS = 6


@dataclass(frozen=True, slots=True)
class Plane:
    """The input's own one or two axes if `basis` is None, else two directions in the scaled space of `model`."""

    model: Model
    number: int
    origin: Floats | None = None
    basis: Floats | None = None  # (d, 2)
    explained: float | None = None

    def place(self, rows: Floats) -> Floats:
        """The places (n, 2) of rows in the input's units."""
        points = self.model.preprocessor.transform(rows)
        if self.basis is not None and self.origin is not None:
            return (points - self.origin) @ self.basis
        filled = np.where(np.isnan(rows), self.model.scaler.inverse(points), rows)
        return np.pad(filled, ((0, 0), (0, 2 - rows.shape[1])))

    def summary(self) -> dict[str, Any]:
        features, is_own = self.model.features, self.basis is None
        labels = features.column_names if is_own else ["first component", "second component"][: features.dimensions]
        return {
            "number": self.number,
            "dimensions": features.dimensions,
            "axes": [{"label": label, "measured": is_own} for label in labels],
            "equal_units": features.dimensions > 1 and (not is_own or self.model.options.scale == "none"),
            "explained": self.explained,
        }


def plane_for(model: Model, rows: Floats, previous: Plane | None = None) -> Plane:
    """A plane that shows the model's centres and `rows`, which hold no outliers, as far apart as one can.

    That is `previous` while it is nearly as good as the best. Else it is the best, turned to look most like `previous`.
    """
    if previous is not None and _space_of(previous.model) != _space_of(model):
        return replace(plane_for(model, rows), number=previous.number + 1)
    if model.features.dimensions <= 2 and model.options.scale != "log" and model.options.metric != "cosine":
        return previous or Plane(model, 0)

    # Each centre counts for its share and for an equal part, so that a small cluster is not hidden behind a large one.
    shown = np.vstack([model.centroids, rows])
    weights = np.concatenate([model.shares + 1 / len(model.ids), np.full(len(rows), 1 / max(len(rows), 1))])
    points = model.preprocessor.transform(shown)
    origin = np.average(points, axis=0, weights=weights)
    cloud = (points - origin) * np.sqrt(weights)[:, None]
    basis = _principal_directions(cloud)
    best = cloud @ basis
    plane = Plane(model, 0, origin, basis)
    if previous is not None:
        before = previous.place(shown)
        before = (before - np.average(before, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
        if _spread_seen_in(before, cloud) >= _GOOD_ENOUGH * _spread_seen_in(best, cloud):
            plane, best = previous, before
        else:
            left, _, right = np.linalg.svd(best.T @ before)
            plane = Plane(model, previous.number + 1, origin, basis @ left @ right)

    judged = slice(len(model.ids), None) if len(rows) else slice(None)
    spread = float(np.square(cloud[judged]).sum())
    return replace(plane, explained=_spread_seen_in(best[judged], cloud[judged]) / spread if spread else 1.0)


def _space_of(model: Model) -> tuple[object, ...]:
    return model.features, model.options.scale, model.options.metric


def _principal_directions(cloud: Floats) -> Floats:
    """The two leading directions (d, 2) of centred points, by subspace iteration, in time linear in their size."""
    directions = np.random.default_rng(0).standard_normal((cloud.shape[1], _SEARCH_DIRECTIONS))
    unit = cloud / (np.abs(cloud).max() or 1)
    for _ in range(_SEARCH_ROUNDS):
        directions = np.linalg.qr(unit.T @ (unit @ directions))[0]
    seen = unit @ directions
    basis = directions @ np.linalg.eigh(seen.T @ seen)[1][:, :-3:-1]
    basis *= np.sign(basis[np.abs(basis).argmax(axis=0), range(basis.shape[1])])  # So that workers agree on the sign.
    return np.pad(basis, ((0, 0), (0, 2 - basis.shape[1])))


def _spread_seen_in(places: Floats, cloud: Floats) -> float:
    """The part of the cloud's sum of squares that its `places` on a plane account for, whatever their units."""
    return float(np.square(places @ np.linalg.lstsq(places, cloud, rcond=1e-6)[0]).sum())
