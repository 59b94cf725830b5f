"""A look at a topic's values before there is a model: how long their vectors are, or why none of them can be read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from stream_cluster.config import Config, InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats import fields
from stream_cluster.formats.blocks import join
from stream_cluster.formats.diagnosis import diagnose
from stream_cluster.formats.events import Rejected, Rejection
from stream_cluster.formats.layout import Layout
from stream_cluster.formats.table import deserializer_for

NAMES_FIELD = "feature_names"  # Beside a vector, a name for each of its numbers.


@dataclass(frozen=True, slots=True)
class Survey:
    features: FeatureSpec | None  # None when nothing decoded.
    decoded: int
    tombstones: int
    rejections: dict[int, Rejection]  # By the value's index.
    diagnosis: str | None  # The likely cause, when there are rejections and nothing decoded.


async def survey(config: Config, values: Sequence[bytes | None]) -> Survey:
    """Read the values (None is a tombstone) under the vector length at which most of them decode."""
    source = deserializer_for(config.input)
    try:
        await source.prepare(*join(values))
    finally:
        await source.close()
    layouts: dict[int | None, Layout] = {}
    lengths: dict[int, int | None] = {}
    rejections: dict[int, Rejection] = {}
    namings: set[tuple[str, ...]] = set()
    for index, value in enumerate(values):
        try:
            if value is None or (holder := fields.find_root(source.parse(value), config.input.root)) is None:
                continue
            length = _length(holder, config.input)
            layout = layouts.get(length) or layouts.setdefault(length, _layout(config.input, length))
            _require_features(fields.read_row(holder, layout), layout)
            lengths[index] = length
            if type(names := fields.find(holder, NAMES_FIELD)) is list and all(type(name) is str for name in names):
                namings.add(tuple(names))
        except Rejected as rejected:
            rejections[index] = rejected.rejection
    tombstones = len(values) - len(lengths) - len(rejections)
    if not lengths:
        diagnosis = diagnose(config.input, source, values, rejections) if rejections else None
        return Survey(None, 0, tombstones, rejections, diagnosis)
    commonest, decoded = Counter(lengths.values()).most_common(1)[0]
    layout = layouts[commonest]
    for index, length in lengths.items():
        if length is not None and length != commonest:
            rejections[index] = fields.wrong_length(layout, length)
    return Survey(_named(layout.features, namings), decoded, tombstones, dict(sorted(rejections.items())), None)


def _named(features: FeatureSpec, namings: set[tuple[str, ...]]) -> FeatureSpec:
    """With the names that the events give their vector, if they agree."""
    fitting = [names for names in namings if len(names) == len(set(names)) == features.numeric]
    return replace(features, names=fitting[0]) if features.names is None and len(fitting) == 1 else features


def _length(holder: Any, source: InputConfig) -> int | None:
    """The vector's length, where the config leaves it open."""
    if not isinstance(source.features, str) or source.dimensions:
        return None
    return len(fields.find_vector(holder, source.features, source.dtype))


def _layout(source: InputConfig, length: int | None) -> Layout:
    if length == 0:
        raise Rejected("wrong_length", f"{source.features!r} is empty")
    try:
        features = FeatureSpec.of_input(source, length)
    except UsageError as error:
        raise Rejected("wrong_length", str(error)) from None
    assert features is not None
    return Layout.of(source, features)


def _require_features(row: list[float], layout: Layout) -> None:
    """Means can fill in a whole event, but nothing is learnt from it, and most likely the config is wrong."""
    numeric = layout.features.numeric
    if layout.may_lack and all(value != value for value in row[:numeric]) and not any(row[numeric:]):
        raise Rejected("missing", "the event has none of the features in input.features")
