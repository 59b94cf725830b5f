"""Chooses the plane that a model is drawn on, and keeps it from one model to the next while it serves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.model import Model
from stream_cluster.web.map.planes import Components, Islands, OwnAxes, Plane, principal_directions

_GOOD_ENOUGH = 0.8  # Components are kept while they show this much of what the best ones would.
_TRUER_BY = 0.15  # How much clearer a plane must be to displace one that is truer to the data.
_HYSTERESIS = 0.07
_BLUR = 0.01  # What the eye tells apart, as a share of the map.
_FEWEST_ROWS = 30
_MOST_ISLANDS = 256


def plane_for(model: Model, rows: Floats, previous: Plane | None = None) -> Plane:
    """The plane that is truest to the data among those that part the clusters of `rows` about as well as any."""
    number = previous.number + 1 if previous else 0
    if previous is not None and _space_of(previous.model) != _space_of(model):
        previous = None
    labels = model.locate(rows)
    rows, cluster = rows[~labels.outlier], labels.cluster[~labels.outlier]
    rated = []
    for plane in _candidates(model, rows, previous, number):
        clarity = _clarity(plane.place(rows), cluster) if len(rows) >= _FEWEST_ROWS else 1
        rated.append((plane, clarity + _HYSTERESIS * (type(plane) is type(previous))))
        if rated[-1][1] >= 1 - _TRUER_BY:
            break
    best = max(clarity for _, clarity in rated)
    return next(plane for plane, clarity in rated if clarity >= best - _TRUER_BY)


def _space_of(model: Model) -> tuple[object, ...]:
    return model.features, model.options.scale, model.options.metric


def _candidates(model: Model, rows: Floats, previous: Plane | None, number: int) -> Iterator[Plane]:
    is_flat = model.preprocessor.featurizer.dimensions <= 2
    if is_flat and model.options.metric != "cosine":
        yield OwnAxes(model, previous.number if isinstance(previous, OwnAxes) else number)
    components = _components(model, rows, previous if isinstance(previous, Components) else None, number)
    yield components
    if not is_flat and 2 < len(model.ids) <= _MOST_ISLANDS:
        yield Islands.of(model, number, previous if isinstance(previous, Islands) else components)


def _clarity(places: Floats, cluster: Integers) -> float:
    """The share of a cluster's points whose nearest neighbour on the map is of the same cluster, on average."""
    low, high = np.quantile(places, [0.01, 0.99], axis=0)
    seen = (np.clip(places, low, high) - low) / np.where(high > low, high - low, 1)
    seen += np.random.default_rng(0).normal(0, _BLUR, seen.shape)
    neighbours = scipy.spatial.KDTree(seen).query(seen, [2])[1].ravel()
    sizes, agreed = np.bincount(cluster), np.bincount(cluster, cluster[neighbours] == cluster)
    return float(np.mean(agreed[sizes > 1] / sizes[sizes > 1])) if sizes.max() > 1 else 1.0


def _components(model: Model, rows: Floats, previous: Components | None, number: int) -> Components:
    """`previous` while it is nearly as good as the principal components. Else those, turned to look most like it."""
    # Each centre counts for its share and for an equal part, so that a small cluster is not hidden behind a large one.
    points = np.vstack([model.centres, model.preprocessor.transform(rows)])
    weights = np.concatenate([model.shares + 1 / len(model.ids), np.full(len(rows), 1 / max(len(rows), 1))])
    origin = np.average(points, axis=0, weights=weights)
    cloud = (points - origin) * np.sqrt(weights)[:, None]
    basis = principal_directions(cloud)
    plane, best = Components(model, number, origin, basis), cloud @ basis
    if previous is not None:
        before = previous.place_points(points, model)
        before = (before - np.average(before, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
        if _spread_seen_in(before, cloud) >= _GOOD_ENOUGH * _spread_seen_in(best, cloud):
            plane, best = previous, before
        else:
            left, _, right = np.linalg.svd(best.T @ before)
            plane = replace(plane, basis=basis @ left @ right)
    if len(rows) < _FEWEST_ROWS:
        return replace(plane, explained=None)
    best, cloud = (each[len(model.ids) :] - each[len(model.ids) :].mean(axis=0) for each in (best, cloud))
    spread = float(np.square(cloud).sum())
    return replace(plane, explained=_spread_seen_in(best, cloud) / spread if spread else 1.0)


def _spread_seen_in(places: Floats, cloud: Floats) -> float:
    """The part of the cloud's sum of squares that its `places` on a plane account for, whatever their units."""
    return float(np.square(places @ np.linalg.lstsq(places, cloud, rcond=1e-6)[0]).sum())
