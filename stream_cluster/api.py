"""Fitting rows that are at hand."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stream_cluster.clustering.fit import Step, fit_model
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.rows import as_rows, column_names
from stream_cluster.config import ModelConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.featurizer import column_order
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.training.assignment import Assignment
from stream_cluster.training.ids.lineage import Clock, inherit
from stream_cluster.training.ids.overlap import Overlap


def fit(
    rows: ArrayLike,
    *,
    k: int | Literal["auto"] | None = None,
    seed: int = 0,
    previous: Model | None = None,
    **model_options: Any,
) -> Model:
    """Cluster a table of numbers, with a row for each event. Any `[model]` option can be given by name.

        model = fit(rows, k=8, scale="none")
        model = fit(newer_rows, previous=model)

    With `previous`, the fit starts from that model, takes its options where none are given, and keeps the ids of the
    clusters that are still there. The same arguments give the same model. Raises `UsageError`, which is a `ValueError`.
    """
    if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= seed < 2**63:
        raise UsageError(f"seed should be a whole number from 0 to 2**63 - 1, not {seed!r}")
    if previous is not None and not isinstance(previous, Model):
        raise UsageError(f"previous should be a Model, not {type(previous).__name__}; Model.load reads one from a file")
    given = model_options if k is None else {"k": k, **model_options}
    options = ModelConfig.of(**_inherited_options(previous, given) | given)
    table = as_rows(rows)
    names = column_names(rows)
    if previous is None:
        features = FeatureSpec(table.shape[1], names)
    else:
        features = previous.features
        as_rows(table, features.dimensions)
        if names is not None and not features.hash_buckets:
            order = column_order(FeatureSpec(len(names), names), features)
            table = table if order == sorted(order) else table[:, order]
    return fit_with(table, options, seed=int(seed), features=features, previous=previous)


def fit_with(
    rows: ArrayLike,
    options: ModelConfig,
    *,
    seed: int,
    features: FeatureSpec,
    previous: Model | None = None,
    event_ids: Sequence[Any] | NDArray[Any] | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> Model:
    """As `fit`, with options and features that are already worked out. Columns are in the order of `previous`."""
    table = as_rows(rows, features.dimensions)
    model = fit_model(
        table, options, seed=seed, features=features, start=previous, event_ids=event_ids, on_step=on_step
    )
    if previous is None:
        return model
    overlap = Overlap.of(Assignment.of(previous, table), Assignment.of(model, table), np.ones(len(table)))
    identity = inherit(previous, model, overlap, Clock(previous.created)).identity
    if identity.lineage and identity.forked_at is None:
        identity = replace(identity, forked_at=previous.identity.next_id)
    return replace(model, identity=identity, version=previous.version + 1, created=previous.created)


def _inherited_options(previous: Model | None, given: dict[str, Any]) -> dict[str, Any]:
    """The options of `previous` that still make sense beside those that were given."""
    if previous is None:
        return {}
    inherited = previous.options.model_dump(exclude_defaults=True) | {"scale": previous.options.scale}
    if given.get("algorithm", previous.options.algorithm) != previous.options.algorithm:
        chosen = ModelConfig.of(algorithm=given["algorithm"])
        inherited = {key: value for key, value in inherited.items() if key != "metric" and chosen.takes(key)}
    if given.get("metric", previous.options.metric) != previous.options.metric:
        del inherited["scale"]
    if given.get("k", "auto") != "auto":
        inherited = {key: value for key, value in inherited.items() if key not in ("k_min", "k_max")}
    return inherited
