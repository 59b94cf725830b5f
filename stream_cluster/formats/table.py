"""The source and the sink for each format. The optional libraries are imported only when they are asked for."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_cluster.config import Config, InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.formats.deserializer import Deserializer, MsgpackDeserializer
from stream_cluster.formats.json.serde import JsonDeserializer, JsonSerializer
from stream_cluster.formats.paths import Paths
from stream_cluster.formats.serializer import MsgpackSerializer, Serializer


def deserializer_for(source: InputConfig, paths: Paths = None) -> Deserializer:
    """Given `paths`, it may leave the event's other fields out."""
    name, registry = source.format, source.schema_registry
    if name == "protobuf":
        with _needs_extra("protobuf"):
            from stream_cluster.formats.protobuf.serde import ProtobufDeserializer
        return ProtobufDeserializer(source, paths)
    if name == "avro":
        with _needs_extra("avro"):
            from stream_cluster.formats.avro.serde import AvroDeserializer
        return AvroDeserializer(source)
    return JsonDeserializer(registry.url is not None, paths) if name == "json" else MsgpackDeserializer()


def serializer_for(config: Config) -> Serializer:
    if config.labels_format == "avro":
        with _needs_extra("avro"):
            from stream_cluster.formats.avro.serde import AvroSerializer
        return AvroSerializer(config.input.schema_registry, f"{config.labels_topic}-value")
    return JsonSerializer() if config.labels_format == "json" else MsgpackSerializer()


@contextmanager
def _needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"the {extra} format needs the package's `{extra}` extra (no module {error.name!r}): "
            f'install it with `pip install ".[{extra}]"` in a clone'
        ) from None
