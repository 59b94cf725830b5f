"""The HTML reports of `fit` and `choose-k`."""

from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from stream_cluster.clustering.algorithms.problem import Step
from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.distances.nearest import nearest
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.selection.survey import KSurvey
from stream_cluster.web.map.planes import Plane
from stream_cluster.web.map.projection import plane_for
from stream_cluster.web.map.scene import scene_of
from stream_cluster.web.page import write_page
from stream_cluster.web.status import facts_of

_MOST_POINTS = 3000
_MOST_FRAMES = 60
_MOST_CENTRES_IN_FRAMES = 40_000


def write_fit_report(
    path: str | PathLike[str],
    *,
    title: str,
    model: Model,
    rows: Floats,
    steps: Sequence[Step],
    survey: KSurvey | None = None,
    file: dict[str, Any] | None = None,
) -> None:
    """Report on `model`, which was fitted on `rows` in `steps`. A seeded sample of the rows is drawn.

    `file` is the account of the rows and columns that were read. Of a model with groups, the shared one is shown.
    """
    groups = model.groups and {"field": model.groups.field, "count": len(model.groups.members)}
    model = model.shared
    rows = rows[:, : model.features.dimensions]
    sample = rows[np.random.default_rng(0).choice(len(rows), min(len(rows), _MOST_POINTS), replace=False)]
    labels = model.predict(sample)
    plane = plane_for(model, sample)
    frames = _frames_of(steps, model, sample, plane)
    fit = {
        "facts": facts_of(model),
        "groups": groups,
        "iterations": model.iterations,
        "converged": model.converged,
        "scene": scene_of(model, plane),
        "points": {
            "places": plane.place(sample),
            "clusters": labels.cluster,
            "outliers": labels.outlier,
        },
        "steps": _figures_of(steps, frames),
        "frames": frames,
        "dendrogram": _dendrogram_of(model),
    }
    write_page(
        path, title, {"fit": fit, "survey": survey and _curves_of(survey, model.options.algorithm), "file": file}
    )


def write_choose_k_report(
    path: str | PathLike[str], *, title: str, survey: KSurvey, algorithm: str, file: dict[str, Any] | None = None
) -> None:
    write_page(path, title, {"fit": None, "survey": _curves_of(survey, algorithm), "file": file})


def _curves_of(survey: KSurvey, algorithm: str) -> dict[str, Any]:
    return asdict(survey) | {"algorithm": algorithm}


def _figures_of(steps: Sequence[Step], frames: list[dict[str, Any]]) -> list[dict[str, float | None]]:
    """Movement is that between frames, whose centres are paired, so a step without a frame has none."""
    movements = {frame["iteration"]: frame.get("movement") for frame in frames}
    return [
        {"sse": step.sse, "movement": movements.get(iteration), "seconds": step.seconds}
        for iteration, step in enumerate(steps, 1)
    ]


def _dendrogram_of(model: Model) -> dict[str, Any] | None:
    tree = model.dendrogram
    if tree is None or not len(tree.merges):
        return None
    return {
        "linkage": model.options.linkage,
        "merges": tree.merges[:, :3],
        "shares": tree.leaf_shares,
        "clusters": model.ids[tree.leaf_clusters],
    }


def _frames_of(steps: Sequence[Step], model: Model, sample: Floats, plane: Plane) -> list[dict[str, Any]]:
    """The animation: the centres of each iteration, and the nearest of them to each sampled row.

    A search adds, drops and reorders centres, so ids are handed back from the finished model by nearness.
    """
    points = model.preprocessor.transform(sample)
    later, later_ids, unused_id = model.centres, model.ids, model.identity.next_id
    frames: list[dict[str, Any]] = []
    for index in _shown_steps(len(steps), len(model.ids))[::-1]:
        centres = model.scaler.transform(steps[index].centres)
        ids = np.full(len(centres), -1)
        matched, partners = _pairs(centres, later)
        ids[matched] = later_ids[partners]
        if frames:
            frames[-1]["movement"] = np.linalg.norm(centres[matched] - later[partners], axis=1).max()
        dropped = len(centres) - len(matched)
        ids[ids < 0] = np.arange(unused_id, unused_id + dropped)
        frames.append(
            {
                "iteration": index + 1,
                "ids": ids,
                "places": plane.place_points(centres, model),
                "clusters": ids[nearest(points, centres, model.options.metric)[0]],
            }
        )
        later, later_ids, unused_id = centres, ids, unused_id + dropped
    return frames[::-1]


def _shown_steps(steps: int, clusters: int) -> list[int]:
    """All of a short fit's steps. Of a long one's, more from the start, where the centres move most."""
    most = min(_MOST_FRAMES, _MOST_CENTRES_IN_FRAMES // clusters)
    if steps <= most:
        return list(range(steps))
    return [index + round((steps - most) * (index / (most - 1)) ** 3) for index in range(most)]


def _pairs(centres: Floats, others: Floats) -> tuple[Integers, Integers]:
    """The pairing with the least squared distance, as indices into each."""
    origin = others.mean(axis=0)
    centres, others = centres - origin, others - origin
    costs = np.square(centres).sum(axis=1)[:, None] + np.square(others).sum(axis=1) - 2 * centres @ others.T
    pairs: tuple[Integers, Integers] = linear_sum_assignment(costs)
    return pairs
