"""From a decoded row to the model's features: numbers stay, and each category code becomes a 1 among zeros."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_cluster.errors import UsageError
from stream_cluster.features.code_index import UNKNOWN, CodeIndex, position_of
from stream_cluster.features.codes import CODE_BITS, bucket_of, code_of
from stream_cluster.features.spec import MOST_CATEGORIES, FeatureSpec
from stream_cluster.features.vocabulary import Vocabulary
from stream_cluster.kernels.decorators import entry
from stream_cluster.kernels.memory import Integers
from stream_cluster.limits import MAX_FEATURES

Floats = NDArray[np.float64]

OTHER = "(other)"

_COMMON_SHARE = 0.005
_NOTABLE_SHARE = 0.02  # Well above the common share, so that a value on that edge is no reason for a new model.
_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?")


@dataclass(frozen=True, slots=True)
class Category:
    name: str
    code: int
    share: float  # Among the fitted rows that have the field.


class Origin(NamedTuple):
    """What a feature stands for."""

    field: str
    value: str | None = None  # For a category: its name, OTHER, or a hash bucket such as "#3".


@dataclass(frozen=True, eq=False)
class Featurizer:
    """It is learnt in a fit and stored with the model.

    After the numbers come, for each categorical field, its common `categories` and one feature for all other values;
    or else `buckets` features that all the fields are hashed into.
    """

    inputs: FeatureSpec
    categories: tuple[tuple[Category, ...], ...] = ()
    buckets: int = 0
    dates: tuple[str, ...] = ()  # The fields whose numbers are days since 1970.

    def __post_init__(self) -> None:
        if len(self.categories) != (0 if self.buckets else len(self.inputs.categorical)):
            raise ValueError("the categories do not match the fields")

    @classmethod
    def fit(cls, inputs: FeatureSpec, rows: Floats, weights: Floats) -> Self:
        named = () if inputs.hash_buckets else inputs.categorical
        room = min((MAX_FEATURES - inputs.dimensions) // max(len(named), 1), MOST_CATEGORIES)
        categories = tuple(
            _common(field, rows[:, column], weights, inputs.vocabulary, room)
            for column, field in enumerate(named, inputs.numeric)
        )
        dates = tuple(name for name in inputs.names or () if name in inputs.vocabulary.dates)
        return cls(replace(inputs, vocabulary=Vocabulary()), categories, inputs.hash_buckets, dates)

    @cached_property
    def origins(self) -> list[Origin]:
        """The field and value of each feature."""
        inputs = self.inputs
        origins = [Origin(name) for name in inputs.column_names[: inputs.numeric]]
        for field, categories in zip(inputs.categorical, self.categories, strict=False):
            origins += [*(Origin(field, category.name) for category in categories), Origin(field, OTHER)]
        return origins + [Origin("+".join(inputs.categorical), f"#{bucket}") for bucket in range(self.buckets)]

    @property
    def names(self) -> list[str]:
        """A name for each feature, for people to read, such as `age` or `plan=free`."""
        joint = "" if self.buckets else "="
        return [field if value is None else f"{field}{joint}{value}" for field, value in self.origins]

    @property
    def dimensions(self) -> int:
        return self._bounds.item(-1) + self.buckets

    @property
    def groups(self) -> dict[str, slice]:
        """The features of each categorical field. Hashed fields have none of their own."""
        bounds = self._bounds.tolist()
        return dict(zip(self.inputs.categorical, map(slice, bounds, bounds[1:]), strict=False))

    def transform(self, rows: Floats) -> Floats:
        """(n, inputs.dimensions) to (n, dimensions). What is that wide already, as centroids are, stays as it is."""
        if rows.shape[1] != self.inputs.dimensions:
            if rows.shape[1] == self.dimensions:
                return rows
            hint = "; it has categories, so pass a data frame or events" if self.inputs.categorical else ""
            raise UsageError(f"the rows have {rows.shape[1]:,} features, but the model has {self.dimensions:,}{hint}")
        if not self.inputs.categorical:
            return rows
        features = np.zeros((len(rows), self.dimensions))
        _expand(np.ascontiguousarray(rows, np.float64), self._bounds, *self._lookup, self.buckets, features)
        return features

    def translate(self, features: Floats, source: "Featurizer") -> Floats:
        """The features that `source` gave, as this one would have them."""
        numeric = self.inputs.numeric
        order = column_order(source.inputs, self.inputs)[:numeric]
        if not self.inputs.categorical:
            return features if order == sorted(order) else features[:, order]
        if self.buckets and self.buckets == source.buckets:
            return np.hstack([features[:, order], features[:, numeric:]])
        result = np.zeros((len(features), self.dimensions))
        result[:, :numeric] = features[:, order]
        if source.buckets:
            # The values in one bucket divide its count as they divide all the rows.
            ours = [(at, numeric + bucket_of(each.code, source.buckets), each.share) for _, at, each in self._named()]
            totals = np.bincount([bucket for _, bucket, _ in ours], [share for *_, share in ours])
            for feature, bucket, share in ours:
                result[:, feature] = features[:, bucket] * share / totals[bucket]
        else:
            for _, feature, category in source._named():
                if self.buckets:
                    result[:, numeric + bucket_of(category.code, self.buckets)] += features[:, feature]
                elif category.code in self._features_by_code:
                    result[:, self._features_by_code[category.code]] += features[:, feature]
        for group in self.groups.values():
            result[:, group.stop - 1] = np.maximum(1 - result[:, group].sum(axis=1), 0)
        return result

    def lacks_features_of(self, fresh: "Featurizer") -> bool:
        """Whether one that was fitted on newer rows tells apart what this one can't."""
        return self.buckets != fresh.buckets or any(
            category.share >= _NOTABLE_SHARE and category.code not in self._features_by_code
            for *_, category in fresh._named()
        )

    def _named(self) -> Iterator[tuple[str, int, Category]]:
        for (field, group), categories in zip(self.groups.items(), self.categories, strict=True):
            for feature, category in enumerate(categories, group.start):
                yield field, feature, category

    @cached_property
    def _bounds(self) -> Integers:
        """Where each named field's features start, and where the last one's end."""
        return np.cumsum([self.inputs.numeric, *(len(categories) + 1 for categories in self.categories)])

    @cached_property
    def _features_by_code(self) -> dict[int, int]:
        named = list(self._named())
        others = {code_of(field, text): at for field, at, category in named for text in _spellings(category.name)}
        return others | {category.code: at for _, at, category in named}

    @cached_property
    def _lookup(self) -> tuple[Integers, Integers]:
        """A table of the known codes, mostly empty so that probes are short, and the feature of each code."""
        index = CodeIndex(4 * len(self._features_by_code))
        index.add(self._features_by_code)
        return index.table, np.array(list(self._features_by_code.values()), np.int64)


def _common(field: str, codes: Floats, weights: Floats, vocabulary: Vocabulary, most: int) -> tuple[Category, ...]:
    present = ~np.isnan(codes) & (weights > 0)
    distinct, which, counts = np.unique(codes[present].astype(np.int64), return_inverse=True, return_counts=True)
    shares = np.bincount(which, weights[present]) / weights[present].sum()
    # A value that stands once in a small sample is no more than an id.
    common = np.flatnonzero((shares >= _COMMON_SHARE) & ((counts > 1) | (shares >= _NOTABLE_SHARE)))
    named = [
        Category(name, distinct.item(at), min(shares.item(at), 1.0))
        for at in common[np.argsort(-shares[common], kind="stable")]
        if (name := vocabulary.name_of(field, distinct.item(at))) is not None
    ]
    return tuple(sorted(named[:most], key=lambda category: category.name))


def _spellings(name: str) -> list[str]:
    """The ways to write a number or a boolean. A file does not tell the text `7.0` from the number."""
    if _DECIMAL.fullmatch(name):
        whole, _, fraction = name.partition(".")
        fraction = fraction.rstrip("0")
        return [f"{whole}.{fraction}{zeros}".removesuffix(".") for zeros in ("", "0", "00")]
    return [name.lower(), name.title(), name.upper()] if name.lower() in ("true", "false") else []


@entry
def _expand(rows: Floats, bounds: Integers, table: Integers, named: Integers, buckets: int, features: Floats) -> None:
    """Fill `features`, (n, dimensions) of zeros. A missing category is NaN in all its features, or in no bucket."""
    numeric = bounds[0]
    for row in range(len(rows)):
        for column in range(numeric):
            features[row, column] = rows[row, column]
        for field in range(rows.shape[1] - numeric):
            value = rows[row, numeric + field]
            if not 0 <= value < 1 << CODE_BITS:
                if not buckets:
                    for column in range(bounds[field], bounds[field + 1]):
                        features[row, column] = math.nan
            elif buckets:
                features[row, numeric + bucket_of(int(value), buckets)] += 1
            else:
                known = position_of(int(value), table)
                features[row, bounds[field + 1] - 1 if known == UNKNOWN else named[known]] = 1


def column_order(source: FeatureSpec, target: FeatureSpec) -> list[int]:
    """The columns of `source`'s rows, in the order in which `target` has them."""
    if source.numeric != target.numeric:
        raise UsageError(f"there are {source.numeric} features where the other model has {target.numeric}")
    if sorted(source.categorical) != sorted(target.categorical):
        ours, theirs = list(source.categorical), list(target.categorical)
        raise UsageError(f"the categorical fields are {ours}, but the other model's are {theirs}")
    codes = [source.numeric + source.categorical.index(name) for name in target.categorical]
    if source.names is None or target.names is None or source.names == target.names:
        return [*range(source.numeric), *codes]
    if sorted(source.names) != sorted(target.names):
        raise UsageError(f"the features are {list(source.names)}, but the other model's are {list(target.names)}")
    return [*map(source.names.index, target.names), *codes]
