"""Short ways to drive a codec."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.blocks import join
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import Events


def config_of(output: dict[str, Any] | None = None, **source: Any) -> Config:
    return Config(input={"topic": "events", **source}, output=output or {})


def codec_of(length: int | None = None, output: dict[str, Any] | None = None, **source: Any) -> Codec:
    config = config_of(output, **source)
    return Codec(config, FeatureSpec.of_input(config.input, length))


def decode(codec: Codec, *values: bytes | None) -> Events:
    return codec.decode(*join(values))


async def fetch_and_decode(codec: Codec, *values: bytes | None) -> Events:
    await codec.prepare(*join(values))
    return decode(codec, *values)


def encode(codec: Codec, events: Events, version: int = 7, **columns: Sequence[Any]) -> list[bytes | None]:
    """By default event i gets cluster i, distance 0.5, partition 2 and offset 100 + i."""
    count = len(events)
    given = {name: np.array(column) for name, column in columns.items()}
    labels = SimpleNamespace(
        cluster=given.get("cluster", np.arange(count)),
        distance=given.get("distance", np.full(count, 0.5)),
        outlier=given.get("outlier", np.zeros(count, bool)),
        probability=given.get("probability"),
    )
    offsets = given.get("offset", 100 + np.arange(count))
    data, spans = codec.encode(events, labels, version, np.full(count, 2), offsets)
    return [None if start < 0 else data[start:end].tobytes() for start, end in spans.tolist()]


def label(id: Any, index: int = 0, **others: Any) -> dict[str, Any]:
    """What `encode` gives by default."""
    usual = {"cluster": index, "distance": 0.5, "outlier": False, "model": 7, "partition": 2, "offset": 100 + index}
    return {"id": id, **usual, **others}
