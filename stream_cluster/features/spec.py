"""What the columns of a row are. A model carries this, so that it never labels rows that mean something else."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal, Self

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.values import Markers
from stream_cluster.features.vocabulary import Vocabulary
from stream_cluster.limits import MAX_FEATURES

MOST_CATEGORIES = 64  # With a feature each, in one field.

_markers_of = cache(Markers.of)


@dataclass(frozen=True, slots=True)
class FeatureSpec:
    """A row holds `numeric` numbers, and then a code for each `categorical` field. NaN is a missing value."""

    numeric: int
    names: tuple[str, ...] | None = None  # Fields or a file's columns; None for a vector.
    categorical: tuple[str, ...] = ()
    hash_buckets: int = 0  # What a fit hashes the categories into; 0 to learn them by name.
    missing: Literal["reject", "mean"] = "reject"
    vector_field: str | None = None  # Where a stream's vector is read; None for named fields, a file or an array.
    missing_values: tuple[float | str, ...] = ()
    root: str | None = None
    dtype: str | None = None
    titles: tuple[str, ...] | None = None  # For people, where columns go by position: nothing is matched by them.
    # It goes with the rows to their fit, and is no part of a model.
    vocabulary: Vocabulary = field(default_factory=Vocabulary, compare=False, repr=False)

    def __post_init__(self) -> None:
        if (least := self.numeric + (self.hash_buckets or len(self.categorical))) > MAX_FEATURES:
            raise UsageError(f"{least:,} features are past the limit of {MAX_FEATURES:,}")
        if self.dimensions < 1 or min(self.numeric, self.hash_buckets) < 0:
            raise UsageError("there are no features to cluster on")
        for names in (self.names, self.titles):
            if names is not None and len(names) != self.numeric:
                raise UsageError(f"{len(names)} names were given for {self.numeric} features")

    @classmethod
    def of_input(cls, source: InputConfig, vector_length: int | None = None) -> Self | None:
        """The features that `source` describes, or None while its vector's length is unknown."""
        length = (source.dimensions or vector_length) if isinstance(source.features, str) else len(source.features)
        return None if length is None else cls(length, None, source.categorical).under(source)

    def under(self, source: InputConfig) -> Self:
        """The same columns in the same order, read as `source` says, with an empty vocabulary."""
        given = source.features
        return replace(
            self,
            names=self.names if isinstance(given, str) else self.names or given,
            vector_field=given if isinstance(given, str) else None,
            hash_buckets=(source.hash_buckets or 0) if self.categorical else 0,
            missing=source.missing,
            missing_values=source.missing_values,
            root=source.root,
            dtype=source.dtype,
            vocabulary=Vocabulary(),
        )

    @property
    def dimensions(self) -> int:
        """The width of a row. The model's own is its featurizer's."""
        return self.numeric + len(self.categorical)

    @property
    def widest(self) -> int:
        """The most features that a fit can make of a row. Memory is planned by this."""
        return min(self.numeric + (self.hash_buckets or len(self.categorical) * (MOST_CATEGORIES + 1)), MAX_FEATURES)

    @property
    def markers(self) -> Markers:
        return _markers_of(self.missing_values)

    @property
    def column_names(self) -> list[str]:
        """A name for each column of a row, for people to read."""
        positions = (f"{self.vector_field or 'features'}[{index}]" for index in range(self.numeric))
        return [*(self.names or self.titles or positions), *self.categorical]

    def path_of(self, name: str) -> str:
        """A field's path from the top of the event."""
        return f"{self.root}.{name}" if self.root else name

    def mismatch(self, source: InputConfig) -> str | None:
        """Say why a model with these features can't label the events that `source` describes, if it can't."""
        if isinstance(source.features, str):
            if self.vector_field not in (None, source.features):
                return f"the model reads the vector {self.vector_field!r}, but input.features is {source.features!r}"
            if source.dimensions not in (None, self.numeric):
                return f"the model has {self.numeric} features, but input.dimensions is {source.dimensions}"
        elif self.names is None:
            if self.vector_field is not None or len(source.features) != self.numeric:
                return f"the model reads a vector of {self.numeric}, but input.features is {list(source.features)}"
        elif sorted(self.names) != sorted(source.features):
            return f"the model reads the fields {list(self.names)}, but input.features is {list(source.features)}"
        if sorted(self.categorical) != sorted(source.categorical):
            given = list(source.categorical)
            return f"the model has the categories {list(self.categorical)}, but input.categorical is {given}"
        return None
