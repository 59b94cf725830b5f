"""What the columns of a row are. A model carries this, so that it never labels rows that mean something else."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal, Self

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.values import Markers
from stream_cluster.features.vocabulary import Vocabulary
from stream_cluster.limits import MAX_FEATURES
from stream_cluster.text.embedder import EmbedderId, load_embedder

MOST_CATEGORIES = 64  # With a feature each, in one field.

_markers_of = cache(Markers.of)


@dataclass(frozen=True, slots=True)
class FeatureSpec:
    """A row holds `numeric` numbers, a code for each `categorical` field, and one for the `group`. NaN is missing."""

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
    text: str | None = None  # A field whose texts describe the clusters.
    embedder: EmbedderId | None = None  # If set, the numbers are its vector of that text.
    group: str | None = None  # It chooses the model, and is no feature.
    # It goes with the rows to their fit, and is no part of a model.
    vocabulary: Vocabulary = field(default_factory=Vocabulary, compare=False, repr=False)

    def __post_init__(self) -> None:
        if (least := self.numeric + (self.hash_buckets or len(self.categorical))) > MAX_FEATURES:
            raise UsageError(f"{least:,} features are past the limit of {MAX_FEATURES:,}")
        if not (self.numeric or self.categorical or self.text) or min(self.numeric, self.hash_buckets) < 0:
            raise UsageError("there are no features to cluster on")
        if self.embedder and not self.text:
            raise UsageError("there is no text to embed")
        for names in (self.names, self.titles):
            if names is not None and len(names) != self.numeric:
                raise UsageError(f"{len(names)} names were given for {self.numeric} features")

    @classmethod
    def of_input(cls, source: InputConfig, vector_length: int | None = None) -> Self | None:
        """The features that `source` describes, or None while its vector's length is unknown."""
        if source.embeds:
            return cls.of_text(source).under(source)
        length = (source.dimensions or vector_length) if isinstance(source.features, str) else len(source.features)
        return None if length is None else cls(length, None, source.categorical).under(source)

    @classmethod
    def of_text(cls, source: InputConfig) -> Self:
        """The features of a text that is embedded. This loads the embedder."""
        embedder = load_embedder(source.embedder)
        return cls(embedder.dimensions, None, source.categorical, text=source.text, embedder=embedder.id)

    def with_embedder(self, name: str | None) -> Self:
        """The same features by way of a copy of their embedder, if one is named. Any other embedder is refused."""
        if name and (mismatch := self._other_embedder(name)):
            raise UsageError(mismatch)
        return replace(self, embedder=load_embedder(name).id) if name else self

    def under(self, source: InputConfig) -> Self:
        """The same columns in the same order, read as `source` says, with an empty vocabulary."""
        given = source.features
        return replace(
            self.with_embedder(source.embedder),
            text=source.text,
            names=self.names if isinstance(given, str) or self.embedder else self.names or given,
            vector_field=given if isinstance(given, str) else None,
            hash_buckets=(source.hash_buckets or 0) if self.categorical else 0,
            missing=source.missing,
            missing_values=source.missing_values,
            root=source.root,
            dtype=source.dtype,
            group=source.group,
            vocabulary=Vocabulary(),
        )

    @property
    def dimensions(self) -> int:
        """The width of a row. The model's own is its featurizer's."""
        return self.numeric + len(self.coded)

    @property
    def coded(self) -> tuple[str, ...]:
        """The fields that a row holds as codes."""
        return (*self.categorical, self.group) if self.group else self.categorical

    @property
    def ungrouped(self) -> Self:
        """What one group's model reads: a row less its last column."""
        return replace(self, group=None) if self.group else self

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
        vector = self.text if self.embedder else self.vector_field or "features"
        positions = (f"{vector}[{index}]" for index in range(self.numeric))
        return [*(self.names or self.titles or positions), *self.coded]

    def path_of(self, name: str) -> str:
        """A field's path from the top of the event."""
        return f"{self.root}.{name}" if self.root else name

    def mismatch(self, source: InputConfig) -> str | None:
        """Say why a model with these features can't label the events that `source` describes, if it can't."""
        if self.embedder or source.embeds:
            if not self.embedder:
                return "the model was not made from text, but input.text is given without input.features"
            if not source.embeds:
                return f"the model embeds the text {self.text!r}, so it needs input.text and no input.features"
            if source.embedder and (mismatch := self._other_embedder(source.embedder)):
                return mismatch
        elif isinstance(source.features, str):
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
        if self.group != source.group:
            own = f"is grouped by {self.group!r}" if self.group else "has no groups"
            return f"the model {own}, but input.group is {repr(source.group) if source.group else 'not set'}"
        return None

    def _other_embedder(self, name: str) -> str | None:
        if self.embedder is None:
            return f"the model was not made from text, so it has no use for the embedder {name}"
        if load_embedder(name).id != self.embedder:
            return f"the model was made with the embedder {self.embedder.name}, and {name} is another"
        return None
