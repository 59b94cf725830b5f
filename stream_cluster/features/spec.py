"""What the columns of a row are. A model carries this, so that it never labels rows that mean something else."""

from dataclasses import dataclass
from typing import Literal, Self

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.limits import MAX_FEATURES


@dataclass(frozen=True, slots=True)
class FeatureSpec:
    """A row holds `numeric` numbers and then `hash_buckets` counts of hashed `categorical` values."""

    numeric: int
    names: tuple[str, ...] | None = None  # Fields or a file's columns; None for a vector.
    categorical: tuple[str, ...] = ()
    hash_buckets: int = 0
    missing: Literal["reject", "mean"] = "reject"
    vector_field: str | None = None  # Where a stream's vector was read; None for named fields, a file or an array.

    def __post_init__(self) -> None:
        if self.dimensions > MAX_FEATURES:
            raise UsageError(f"{self.dimensions:,} features are past the limit of {MAX_FEATURES:,}")
        if self.dimensions < 1 or min(self.numeric, self.hash_buckets) < 0:
            raise UsageError("there are no features to cluster on")
        if self.names is not None and len(self.names) != self.numeric:
            raise UsageError(f"{len(self.names)} names were given for {self.numeric} features")

    @classmethod
    def of_input(cls, source: InputConfig, vector_length: int | None = None) -> Self | None:
        """The features that `source` describes, or None while its vector's length is unknown."""
        buckets = source.hash_buckets if source.categorical else 0
        if not isinstance(source.features, str):
            return cls(len(source.features), source.features, source.categorical, buckets, source.missing)
        length = source.dimensions or vector_length
        if length is None:
            return None
        return cls(length, None, source.categorical, buckets, source.missing, source.features)

    @property
    def dimensions(self) -> int:
        return self.numeric + self.hash_buckets

    @property
    def column_names(self) -> list[str]:
        """A name for each column, for people to read."""
        numeric = self.names or [f"{self.vector_field or 'features'}[{index}]" for index in range(self.numeric)]
        return [*numeric, *(f"{'+'.join(self.categorical)}#{bucket}" for bucket in range(self.hash_buckets))]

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
            return f"the model hashes {list(self.categorical)}, but input.categorical is {list(source.categorical)}"
        if self.categorical and self.hash_buckets != source.hash_buckets:
            return f"the model has {self.hash_buckets} hash buckets, but input.hash_buckets is {source.hash_buckets}"
        return None
