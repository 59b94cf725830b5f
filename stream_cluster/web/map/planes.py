"""The ways to put a model's points on a plane for drawing."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy  # Its parts load on first use, so only a worker whose map is drawn pays their 25 MB.

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.clustering.model.model import Model
from stream_cluster.web.map.layout import lay_out

_SEARCH_DIRECTIONS = 8
_SEARCH_ROUNDS = 6
_NEIGHBOURS = 6
_REACH = 0.6  # How far a cluster's points may lie from its centre, in gaps to the next centre on the plane.


@dataclass(frozen=True)
class Plane(ABC):
    """It may outlive `model`, whose scaled space it is drawn from. Places on planes of one `number` are comparable."""

    model: Model
    number: int

    def place(self, rows: Floats) -> Floats:
        """The places (n, 2) of decoded rows."""
        return self._place(self.model.preprocessor.transform(rows))

    def place_points(self, points: Floats, model: Model) -> Floats:
        """The places of points in the scaled space of `model`, such as its centres."""
        return self._place(self.model.preprocessor.carry(points, model.preprocessor))

    @abstractmethod
    def _place(self, points: Floats) -> Floats: ...

    @abstractmethod
    def summary(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class OwnAxes(Plane):
    """One or two features, in the input's units."""

    def place(self, rows: Floats) -> Floats:
        values = self.model.preprocessor.featurizer.transform(rows)
        return np.where(np.isnan(places := _two_wide(values)), super().place(rows), places)

    def _place(self, points: Floats) -> Floats:
        return _two_wide(self.model.scaler.inverse(points))

    def summary(self) -> dict[str, Any]:
        names = self.model.preprocessor.featurizer.names
        return {"kind": "axes", "axes": names, "equal_units": len(names) > 1 and self.model.options.scale == "none"}


@dataclass(frozen=True)
class Components(Plane):
    """Two directions in the scaled space."""

    origin: Floats
    basis: Floats  # (d, 2)
    explained: float | None = None  # The share of the rows' spread that it holds, if there were enough to tell.

    def _place(self, points: Floats) -> Floats:
        return (points - self.origin) @ self.basis

    def summary(self) -> dict[str, Any]:
        axes = ["first component", "second component"][: len(self.basis)]
        return {"kind": "components", "axes": axes, "equal_units": len(axes) > 1, "explained": self.explained}


@dataclass(frozen=True)
class Islands(Plane):
    """For clusters that no one plane parts: each has a place among its neighbours, and a small plane of its own there.

    That plane faces the neighbours, and the cluster's size on it follows its spread against the gap to the nearest.
    """

    places: Floats  # (k, 2)
    bases: Floats  # (k, d, 2), in gaps to the nearest centre.
    room: Floats  # (k,): that gap on the map.

    @classmethod
    def of(cls, model: Model, number: int, like: Plane) -> Self:
        """The centres set out from their places on the plane `like`."""
        centres = model.centres
        gaps = scipy.spatial.distance.cdist(centres, centres)
        places = lay_out(gaps - np.eye(len(gaps)), like.place_points(centres, model), was_shown=isinstance(like, cls))
        on_map = scipy.spatial.distance.cdist(places, places)
        np.fill_diagonal(gaps, np.inf)
        np.fill_diagonal(on_map, np.inf)
        bases = np.empty((*centres.shape, 2))
        for own, near in enumerate(gaps.argsort(axis=1)[:, : min(_NEIGHBOURS, len(gaps) - 1)]):
            lengths = np.maximum(gaps[own, near], 1e-100)
            towards = (centres[near] - centres[own]) / lengths[:, None]
            if model.options.metric == "cosine":  # Members lie short of their centre, which is stretched to length 1.
                towards -= np.outer(towards @ centres[own], centres[own])
            left, _, right = np.linalg.svd(
                towards.T @ ((places[near] - places[own]) / np.square(on_map[own, near, None])), full_matrices=False
            )
            bases[own] = left @ right / lengths[0]
        return cls(model, number, places, bases, on_map.min(axis=1))

    def place(self, rows: Floats) -> Floats:
        points, cluster = self.model.preprocessor.transform(rows), self.model.locate(rows).cluster
        return self._around(points, np.where(cluster < 0, self._nearest(points), cluster))

    def _place(self, points: Floats) -> Floats:
        return self._around(points, self._nearest(points))

    def _nearest(self, points: Floats) -> Integers:
        return nearest(points, self.model.centres, self.model.options.metric)[0]

    def _around(self, points: Floats, cluster: Integers) -> Floats:
        offsets = np.empty((len(points), 2))
        for own in np.unique(cluster):
            offsets[cluster == own] = (points[cluster == own] - self.model.centres[own]) @ self.bases[own]
        lengths = np.hypot(*offsets.T)
        shrunk = self.room[cluster] * _REACH / np.hypot(lengths, _REACH)
        places: Floats = self.places[cluster] + offsets * shrunk[:, None]
        return places

    def summary(self) -> dict[str, Any]:
        return {"kind": "islands", "axes": [], "equal_units": False}


def principal_directions(cloud: Floats) -> Floats:
    """The two leading directions (d, 2) of centred points, by subspace iteration, in time linear in their size."""
    directions = np.random.default_rng(0).standard_normal((cloud.shape[1], _SEARCH_DIRECTIONS))
    unit = cloud / (np.abs(cloud).max() or 1)
    for _ in range(_SEARCH_ROUNDS):
        directions = np.linalg.qr(unit.T @ (unit @ directions))[0]
    seen = unit @ directions
    basis = directions @ np.linalg.eigh(seen.T @ seen)[1][:, :-3:-1]
    basis *= np.sign(basis[np.abs(basis).argmax(axis=0), range(basis.shape[1])])  # So that workers agree on the sign.
    return _two_wide(basis)


def _two_wide(columns: Floats) -> Floats:
    return np.pad(columns, ((0, 0), (0, 2 - columns.shape[1])))
