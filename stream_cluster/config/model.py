"""The `[model]` table."""

import difflib
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from stream_cluster.config.algorithms import ALGORITHMS, Algorithm, algorithms_taking
from stream_cluster.config.messages import explain
from stream_cluster.config.values import (
    AnyCase,
    Contradiction,
    Real,
    Section,
    Whole,
    lower_case,
)
from stream_cluster.errors import UsageError
from stream_cluster.limits import MAX_CLUSTERS

if TYPE_CHECKING:
    AlgorithmName = str
else:
    AlgorithmName = Literal[*ALGORITHMS]


Scale = Annotated[Literal["auto", "standard", "log", "none"], AnyCase]


class ColumnConfig(Section):
    """What `model.columns` may say of one field."""

    scale: Scale | None = None
    weight: Real = Field(1.0, ge=1e-6, le=1e6)


def _by_field(table: dict[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """A dotted name arrives as nested tables. A table's other values are the options of the field that it names."""
    if options := {key: value for key, value in table.items() if not isinstance(value, dict | ColumnConfig)}:
        if not path:
            raise ValueError('should give a table for each field, such as income = {scale = "log", weight = 2}')
        yield path[1:], options
    for key, value in table.items():
        if key not in options:
            yield from _by_field(dict(value), f"{path}.{key}")


class ModelConfig(Section):
    """What is fitted. A change here retrains a running worker."""

    algorithm: Annotated[AlgorithmName, AnyCase] = "minibatch-kmeans"
    """The clustering method."""
    k: int | Literal["auto"] | None = None
    """How many clusters, or `"auto"` to choose between `k_min` and `k_max`. Required, but for DBSCAN."""
    k_min: Whole = Field(2, ge=1, le=MAX_CLUSTERS)
    """The fewest clusters that `"auto"` may choose."""
    k_max: Whole = Field(256, ge=1, le=MAX_CLUSTERS)
    """The most clusters that `"auto"` may choose."""
    metric: Annotated[Literal["euclidean", "cosine", "manhattan"], AnyCase] = "euclidean"
    """The distance. With k-means, `cosine` is spherical k-means and `manhattan` k-medians. Embedded text: `cosine`."""
    scale: Scale = "auto"
    """`auto` is z-scores with long tails compressed, and `log` takes a signed log1p first. Under `cosine`: `none`."""
    columns: dict[str, ColumnConfig] | None = None
    """A field's own `scale`, and a `weight` that multiplies it once scaled: `income = {scale = "log", weight = 2}`."""
    init: Annotated[Literal["k-means++", "random", "density", "grid"], AnyCase] = "k-means++"
    """How the first centres are picked."""
    n_init: Whole = Field(1, ge=1)
    """How many starts a fit tries; it keeps the best."""
    max_iter: Whole = Field(100, ge=1)
    """The most iterations that a fit takes."""
    tol: Real = Field(1e-4, ge=0)
    """A fit has converged when an iteration changes it by less than this, relatively."""
    batch_size: Whole | None = Field(None, ge=1)
    """Rows in a mini-batch. Default: sized to the number of clusters."""
    eps: Real | None = Field(None, gt=0)
    """DBSCAN's neighbourhood radius, after scaling. Default: each cluster gets the one that suits it."""
    min_samples: Whole | None = Field(None, ge=1)
    """How many rows within `eps` make a DBSCAN core point. Default: estimated."""
    linkage: Annotated[Literal["ward", "single", "complete", "average"], AnyCase] = "ward"
    """How hierarchical clustering measures the gap between clusters."""
    covariance: Annotated[Literal["full", "diag", "spherical"], AnyCase] = "full"
    """The shape of a Gaussian mixture's components."""
    outlier_quantile: Real = Field(0.999, gt=0, le=1)
    """An event farther out than this share of its cluster's members is an outlier."""
    examples: Whole = Field(3, ge=0, le=100)
    """How many typical events' ids and texts a model keeps for each cluster. With 0, the dashboard shows none."""

    @classmethod
    def of(cls, **options: Any) -> Self:
        """Validate options that were given as keyword arguments."""
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            raise UsageError(explain(error, cls, {})) from None

    @model_validator(mode="before")
    @classmethod
    def _cosine_is_unscaled(cls, options: Any) -> Any:
        if isinstance(options, dict) and lower_case(options.get("metric")) == "cosine":
            return {"scale": "none", **options}
        return options

    @field_validator("columns", mode="before")
    @classmethod
    def _is_table_of_fields(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = tomllib.loads(f"columns = {value}")["columns"]
        return dict(_by_field(value)) or None if isinstance(value, dict) else value

    @field_validator("k", mode="plain")
    @classmethod
    def _is_count_or_auto(cls, value: Any) -> int | str | None:
        value = lower_case(value)
        if value is None or (isinstance(value, str) and value == "auto"):
            return value
        if not isinstance(value, Integral | str) or not str(value).isdecimal() or int(value) < 1:
            raise ValueError('should be a whole number from 1, or "auto"')
        if int(value) > MAX_CLUSTERS:
            raise ValueError(f"is past the limit of {MAX_CLUSTERS:,} clusters")
        return int(value)

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        for key in type(self).model_fields:
            if self._is_changed(key) and not self.takes(key):
                algorithms = algorithms_taking(key)
                raise Contradiction(key, f"has no meaning for {self.algorithm}; it is for {', '.join(algorithms)}")
        for key in ("k_min", "k_max"):
            if self._is_changed(key) and self.k not in ("auto", None):
                raise Contradiction(key, 'is only for k = "auto"')
        if self.k_min > self.k_max:
            raise Contradiction("k_min", f"is above k_max ({self.k_max})")
        if self.metric not in self.traits.metrics:
            raise Contradiction("metric", f"should be {' or '.join(self.traits.metrics)} for {self.algorithm}")
        if self.metric != "euclidean" and self.takes("linkage") and self.linkage == "ward":
            raise Contradiction("metric", "should be euclidean for ward linkage; try average")
        return self

    @property
    def traits(self) -> Algorithm:
        return ALGORITHMS[self.algorithm]

    def for_embeddings(self) -> Self:
        """With the defaults that suit unit vectors: no scaling, and cosine where the algorithm takes it."""
        given = {"scale": "none"} | {key: getattr(self, key) for key in self.model_fields_set}
        with suppress(UsageError):
            return self.of(**{"metric": "cosine"} | given)
        return self.of(**given)

    def takes(self, option: str) -> bool:
        return option in self.traits.options or not algorithms_taking(option)

    def clusters_like(self, other: Self) -> bool:
        """Whether the two differ at most in how the clusters are described."""
        return self.model_copy(update={"examples": other.examples}).model_dump() == other.model_dump()

    def columns_among(self, numeric: Sequence[str], categorical: Sequence[str]) -> dict[str, ColumnConfig]:
        """`columns` under the fields' own spelling, as settings lose their letter case."""
        fields, found = [*numeric, *categorical], {}
        spellings = {field.lower(): field for field in fields}
        for name, column in (self.columns or {}).items():
            field = name if name in fields else spellings.get(name.lower())
            if field is None:
                near = difflib.get_close_matches(name.lower(), spellings, n=1)
                advice = f"did you mean {spellings[near[0]]}?" if near else f"they begin with {', '.join(fields[:8])}"
                raise Contradiction("model.columns", f"{name!r} is not among the features; {advice}")
            if column.scale and field in categorical:
                raise Contradiction("model.columns", f"{field!r} is categorical, so it takes a weight but no scale")
            found[field] = column
        return found

    def _is_changed(self, key: str) -> bool:
        return bool(getattr(self, key) != type(self).model_fields[key].default)

    def require_k(self) -> None:
        if self.k is None and self.traits.needs_k:
            raise UsageError('model.k is required: the number of clusters, or "auto"')
