"""A look at a topic's values before there is a model: how long their vectors are, or why none of them can be read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from stream_cluster.config import Config, InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.decimals import Undecoded
from stream_cluster.features.events import find_root, find_vector, read_row, wrong_length
from stream_cluster.features.paths import ABSENT, find
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.blocks import join
from stream_cluster.formats.events import Rejected, Rejection
from stream_cluster.formats.samples.diagnosis import diagnose, spelling_hint, wanted_fields
from stream_cluster.formats.table import deserializer_for

NAMES_FIELD = "feature_names"  # Beside a vector, a name for each of its numbers.


@dataclass(frozen=True, slots=True)
class Survey:
    features: FeatureSpec | None  # None when nothing decoded.
    decoded: int
    tombstones: int
    rejections: dict[int, Rejection]  # By the value's index.
    diagnosis: str | None  # The likely cause, when there are rejections and nothing decoded.
    never_seen: tuple[str, ...] = ()  # Fields that no event has, so that means would fill them all in.


async def survey(config: Config, values: Sequence[bytes | None]) -> Survey:
    """Read the values (None is a tombstone) under the vector length at which most of them decode."""
    deserializer = deserializer_for(config.input)
    try:
        await deserializer.prepare(*join(values))
    finally:
        await deserializer.close()
    specs: dict[int | None, FeatureSpec] = {}
    lengths: dict[int, int | None] = {}
    rejections: dict[int, Rejection] = {}
    namings: set[tuple[str, ...]] = set()
    never_seen, last = list(wanted_fields(config.input)), None
    if isinstance(config.input.features, str):
        never_seen.remove(config.input.features)  # A vector is never filled in, and may be the event itself.
    for index, value in enumerate(values):
        try:
            if value is None or (holder := find_root(event := deserializer.parse(value), config.input.root)) is None:
                continue
            length = _length(holder, config.input)
            read_row(event, specs.get(length) or specs.setdefault(length, _spec(config.input, length)))
            lengths[index], last = length, holder
            never_seen = [name for name in never_seen if find(holder, name) is ABSENT]
            if type(names := find(holder, NAMES_FIELD)) is list and all(type(name) is str for name in names):
                namings.add(tuple(names))
        except Rejected as rejected:
            rejections[index] = rejected.rejection
    undecoded = Undecoded(() if isinstance(config.input.features, str) else config.input.features)
    if undecoded.count(rejections.values(), len(lengths) + len(rejections)):
        for index in list(lengths):
            if rejection := undecoded.rejection(find_root(deserializer.parse(values[index] or b""), config.input.root)):
                rejections[index] = rejection
                del lengths[index]
    tombstones = len(values) - len(lengths) - len(rejections)
    if not lengths:
        diagnosis = diagnose(config.input, deserializer, values, rejections) if rejections else None
        return Survey(None, 0, tombstones, rejections, diagnosis)
    if never_seen and (slip := spelling_hint(config.input, last, never_seen)):
        rejections |= dict.fromkeys(lengths, Rejection("missing", f"{never_seen[0]!r} is absent"))
        return Survey(None, 0, tombstones, rejections, slip)
    commonest, decoded = Counter(lengths.values()).most_common(1)[0]
    for index, length in lengths.items():
        if length is not None and length != commonest:
            rejections[index] = wrong_length(specs[commonest], length)
    return Survey(
        _named(specs[commonest], namings),
        decoded,
        tombstones,
        dict(sorted(rejections.items())),
        None,
        tuple(never_seen),
    )


def _named(features: FeatureSpec, namings: set[tuple[str, ...]]) -> FeatureSpec:
    """With the names that the events give their vector, if they agree."""
    fitting = [names for names in namings if len(names) == len(set(names)) == features.numeric]
    return replace(features, names=fitting[0]) if features.names is None and len(fitting) == 1 else features


def _length(holder: Any, source: InputConfig) -> int | None:
    """The vector's length, where the config leaves it open."""
    if not isinstance(source.features, str) or source.dimensions:
        return None
    return len(find_vector(holder, source.features, source.dtype))


def _spec(source: InputConfig, length: int | None) -> FeatureSpec:
    if length == 0:
        raise Rejected("wrong_length", f"{source.features!r} is empty")
    try:
        features = FeatureSpec.of_input(source, length)
    except UsageError as error:
        raise Rejected("wrong_length", str(error)) from None
    assert features is not None
    return features
