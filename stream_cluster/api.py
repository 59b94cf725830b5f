"""Fitting rows that are at hand."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.clustering.fit import Step, fit_model
from stream_cluster.clustering.model.model import Model
from stream_cluster.clustering.renewal import drafted
from stream_cluster.clustering.rows import as_rows, as_weights
from stream_cluster.config import InputConfig, ModelConfig
from stream_cluster.config.messages import explain
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.features.tables import (
    columns_of,
    is_categorical,
    is_texts,
    read_columns,
    read_table,
    texts_in,
    vector_length,
)
from stream_cluster.features.vocabulary import Vocabulary
from stream_cluster.text.documents import documents
from stream_cluster.training.groups.fit import with_groups
from stream_cluster.training.ids.lineage import Clock, inherit

_INPUT_OPTIONS = ("categorical", "hash_buckets", "missing", "missing_values", "text", "embedder", "group")
_USUAL_TEXT = "text"


def fit(
    rows: Any,
    *,
    k: int | Literal["auto"] | None = None,
    seed: int = 0,
    previous: Model | None = None,
    sample_weight: ArrayLike | None = None,
    **options: Any,
) -> Model:
    """Cluster an array, a data frame or a list of dicts, with a row for each event.

        model = fit(rows, k=8, scale="none")
        model = fit(newer_rows, previous=model)

    Any `[model]` option can be given by name, and so can `categorical`, `hash_buckets`, `missing` and `missing_values`
    of `[input]`. Unless `categorical` is given, the columns of text are categories. Each value of the column
    that `group` names gets a model of its own.

    A list of texts is embedded, and so is the column that `text` names, with the `embedder` if one is given. Where
    `text` holds a text for each row, the rows are clustered and the texts only describe the clusters.

    With `previous`, the fit starts from that model, takes its options where none are given, and keeps the ids of the
    clusters that are still there. The same arguments give the same model. Raises `UsageError`, which is a `ValueError`.
    """
    if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= seed < 2**63:
        raise UsageError(f"seed should be a whole number from 0 to 2**63 - 1, not {seed!r}")
    if previous is not None and not isinstance(previous, Model):
        raise UsageError(f"previous should be a Model, not {type(previous).__name__}; Model.load reads one from a file")
    reading = {key: options.pop(key) for key in _INPUT_OPTIONS if key in options}
    chosen = options_for(previous, options if k is None else {"k": k, **options})
    table, features, texts = _rows_and_texts(rows, previous.features if previous else None, reading)
    if features.embedder:
        chosen = chosen.for_embeddings()
    ids = None if texts is None else documents(range(len(texts)), texts_in(texts, features))
    return fit_with(
        table, chosen, seed=int(seed), features=features, previous=previous, weights=sample_weight, event_ids=ids
    )


def _rows_and_texts(table: Any, fitted: FeatureSpec | None, reading: dict[str, Any]) -> tuple[Floats, FeatureSpec, Any]:
    """As `rows_for_fit`, with the column of texts if there is one."""
    text = reading.pop("text", None)
    if text is not None and not isinstance(text, str):
        if not is_texts(text):
            raise UsageError("text should be a column's name, or a text for each row")
        rows, features = rows_for_fit(table, fitted, reading)
        if len(text) != len(rows):
            raise UsageError(f"there are {len(text):,} texts for {len(rows):,} rows")
        return rows, features, text
    text = text or (fitted.text if fitted and fitted.embedder else None)
    if is_texts(table):
        text = text or _USUAL_TEXT
        columns = {text: table}
    elif text is None:
        return *rows_for_fit(table, fitted, reading), None
    elif text not in (columns := columns_of(table, fitted.root if fitted else None) or {}):
        raise UsageError(f"the rows have no column {text!r} to take the text from")
    source = _source(reading | {"text": text})
    if fitted and not fitted.embedder:
        raise UsageError(
            "the previous model was not made from text; to describe its clusters, pass a text for each row"
        )
    features = fitted.with_embedder(source.embedder) if fitted else FeatureSpec.of_text(source).under(source)
    features = replace(features, text=text, vocabulary=Vocabulary())
    return read_columns(columns, features, features.vocabulary), features, columns[text]


def _source(reading: dict[str, Any]) -> InputConfig:
    try:
        return InputConfig(**reading)
    except ValidationError as error:
        raise UsageError(explain(error, InputConfig, {})) from None


def options_for(previous: Model | None, given: dict[str, Any]) -> ModelConfig:
    return ModelConfig.of(**_inherited_options(previous, given) | given)


def rows_for_fit(table: Any, fitted: FeatureSpec | None, reading: dict[str, Any]) -> tuple[Floats, FeatureSpec]:
    """The table's rows and what their columns are: as in `fitted`, if given. `reading` has options of `[input]`."""
    source = _source(reading)
    given = {key: getattr(source, key) for key in reading if key in ("missing", "missing_values")}
    columns = columns_of(table, fitted.root if fitted else None)
    if fitted:
        if "categorical" in reading and sorted(source.categorical) != sorted(fitted.categorical):
            raise UsageError(f"categorical should be {list(fitted.categorical)}, as in the previous model")
        if "group" in reading and source.group != fitted.group:
            raise UsageError(f"group should be {fitted.group!r}, as in the previous model")
        features = fitted
    elif columns:
        if not hasattr(table, "columns") and source.id != source.group:  # Events, whose id is no feature.
            columns.pop(source.id, None)
        measured = {name: column for name, column in columns.items() if name != source.group}
        features = _features_of(measured, source.categorical if "categorical" in reading else None)
        features = replace(features, group=source.group)
    elif source.coded:
        raise UsageError("categorical and group name columns, so the rows should be a data frame or a list of dicts")
    else:
        table = as_rows(table)
        features = FeatureSpec(table.shape[1])
    if "hash_buckets" in reading and features.categorical:
        given["hash_buckets"] = source.hash_buckets or 0
    features = replace(features, vocabulary=Vocabulary(), **given)
    if columns and (features.names is not None or features.vector_field in columns):
        return read_columns(columns, features, features.vocabulary), features
    if features.coded:
        raise UsageError(
            "the previous model has categories or groups, so the rows should be a data frame or a list of dicts"
        )
    return as_rows(read_table(table, features), features.dimensions), features


def _features_of(columns: dict[str, Any], categorical: tuple[str, ...] | None) -> FeatureSpec:
    if categorical is None:
        categorical = tuple(name for name, column in columns.items() if is_categorical(column))
    if lacking := [name for name in categorical if name not in columns]:
        raise UsageError(f"the rows have no column {lacking[0]!r}, which categorical names")
    names = tuple(name for name in columns if name not in categorical)
    if len(names) == 1 and (length := vector_length(columns[names[0]])):
        return FeatureSpec(length, None, categorical, vector_field=names[0])
    return FeatureSpec(len(names), names, categorical)


def fit_with(
    rows: ArrayLike,
    options: ModelConfig,
    *,
    seed: int,
    features: FeatureSpec,
    previous: Model | None = None,
    weights: ArrayLike | None = None,
    event_ids: Sequence[Any] | NDArray[Any] | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> Model:
    """As `fit`, with options and features that are already worked out. Columns are in the order of `previous`."""
    table = as_rows(rows, features.dimensions)
    if features.group:
        return _fit_groups(table, options, seed, features, previous, weights, event_ids, on_step)
    model = fit_model(
        table,
        options,
        seed=seed,
        features=features,
        weights=weights,
        start=previous,
        event_ids=event_ids,
        on_step=on_step,
    )
    shares = None if weights is None else as_weights(weights, len(table))
    if previous is None:
        return drafted(model, table, shares)
    identity = inherit(previous, model, table, as_weights(shares, len(table)), Clock(previous.created)).identity
    if identity.lineage and identity.forked_at is None:
        identity = replace(identity, forked_at=previous.identity.next_id)
    model = replace(model, identity=identity, version=previous.version + 1, created=previous.created)
    return drafted(model, table, shares)


def _fit_groups(
    table: Floats,
    options: ModelConfig,
    seed: int,
    features: FeatureSpec,
    previous: Model | None,
    weights: ArrayLike | None,
    event_ids: Sequence[Any] | NDArray[Any] | None,
    on_step: Callable[[Step], None] | None,
) -> Model:
    ids = np.fromiter(range(len(table)) if event_ids is None else event_ids, object)
    masses = as_weights(weights, len(table))
    fit_part = partial(fit_with, options=options, seed=seed, features=features.ungrouped)
    shared = fit_part(
        table[:, :-1], previous=previous and previous.shared, weights=masses, event_ids=ids, on_step=on_step
    )

    def fit_group(at: Integers, parent: Model | None) -> Model:
        return fit_part(table[at, :-1], previous=parent, weights=masses[at], event_ids=ids[at])

    return with_groups(shared, table, features, previous, fit_group)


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
