"""From rows to the problem that an algorithm solves."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from stream_cluster.clustering.algorithms.problem import Problem
from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.preprocessing.column_plan import ColumnPlan
from stream_cluster.clustering.preprocessing.columns import Columns
from stream_cluster.clustering.preprocessing.preprocessor import Preprocessor
from stream_cluster.clustering.preprocessing.scaler import Scaler, with_logs
from stream_cluster.clustering.rows import as_table, as_weights, blocks_of
from stream_cluster.config import ModelConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.featurizer import Featurizer
from stream_cluster.features.spec import FeatureSpec

_NEGLIGIBLE_WEIGHT = 1e-100


@dataclass(frozen=True, slots=True)
class Preprocessed:
    """A problem, with what ties it to the rows that it came from."""

    problem: Problem
    preprocessor: Preprocessor
    rows: Floats
    kept: Integers | None  # The row number of each point; None where every row is one.
    wild_rows: int

    def starting_from(self, start: Model | None, search: bool) -> Self:
        """With that model's centres as the first ones. Without `search`, its number of clusters stays too."""
        problem = replace(self.problem, search=search)
        if start is not None:
            as_table(self.rows, start.features.dimensions)
            kept = slice(None) if self.kept is None else self.kept
            problem = replace(
                problem,
                k=len(start.centres) if problem.options.k == "auto" and not search else problem.k,
                start=self.preprocessor.carry(start.centres, start.preprocessor),
                current=lambda: start.locate(self.rows).cluster[kept],
            )
            problem.require_room_for_centres()
        return replace(self, problem=problem)


def preprocess(
    rows: ArrayLike,
    options: ModelConfig,
    seed: int,
    features: FeatureSpec | None,
    weights: ArrayLike | None = None,
    preprocessor: Preprocessor | None = None,
) -> Preprocessed:
    """Check the rows, set the wild ones aside and scale the rest."""
    rows = as_table(rows, features.dimensions if features else None)
    features = features or FeatureSpec(rows.shape[1])
    if not len(rows):
        raise UsageError("there are no rows to fit")
    weights = as_weights(weights, len(rows))
    rng = np.random.default_rng(int(seed) % 2**64)
    featurizer = preprocessor.featurizer if preprocessor else Featurizer.fit(features, rows, weights)
    values = featurizer.transform(rows)
    plan = ColumnPlan.of(options, featurizer)
    fills_nan = features.missing == "mean"
    columns = Columns.of(with_logs(values, plan.logged), weights, rng, is_scaled=plan.is_scaled, fills_nan=fills_nan)
    preprocessor = preprocessor or Preprocessor(featurizer, Scaler.of(columns, plan, unit=options.metric == "cosine"))
    scaler = preprocessor.scaler
    points = scaler.transform(values)

    is_kept = weights > _NEGLIGIBLE_WEIGHT
    if scaler.unit:
        is_kept &= points.any(axis=1)
        if not is_kept.any():
            raise UsageError("under the cosine metric a row needs a direction, but every row is zero after scaling")
    # Under cosine a row's length does no harm, unless it goes into a z-score.
    wild = columns.wild[:0] if scaler.unit and not plan.is_scaled.any() else columns.wild
    if np.count_nonzero(is_kept[wild]) * 2 > np.count_nonzero(is_kept):
        wild = wild[:0]
    is_kept[wild] = False
    kept = None if is_kept.all() else is_kept.nonzero()[0]
    if kept is not None:
        points, weights = _closed_up(points, kept), weights[kept]

    problem = Problem(points, weights, options.k if isinstance(options.k, int) else 0, options, rng)
    problem.require_room_for_centres()
    return Preprocessed(problem, preprocessor, rows, kept, len(wild))


def _closed_up(points: Floats, kept: Integers) -> Floats:
    """The `kept` points, which are in ascending order, moved to the front in place."""
    front = points[: len(kept)]
    for block in blocks_of(front):
        front[block] = points.take(kept[block], axis=0)
    return front
