"""The source and the sink for each format. The optional libraries are imported only when they are asked for."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_cluster.config import Config, RegistryConfig
from stream_cluster.errors import UsageError
from stream_cluster.formats.json import JsonSink, JsonSource
from stream_cluster.formats.paths import Paths
from stream_cluster.formats.sinks import MsgpackSink, Sink
from stream_cluster.formats.sources import MsgpackSource, Source


def source_for(name: str, registry: RegistryConfig, paths: Paths = None) -> Source:
    """Given `paths`, it may leave the event's other fields out."""
    if name == "protobuf":
        with _needs_extra("protobuf"):
            from stream_cluster.formats.protobuf import ProtobufSource
        return ProtobufSource(registry, paths)
    if name == "avro":
        with _needs_extra("avro"):
            from stream_cluster.formats.avro import AvroSource
        return AvroSource(registry)
    return JsonSource(registry.url is not None, paths) if name == "json" else MsgpackSource()


def sink_for(config: Config) -> Sink:
    if config.labels_format == "avro":
        with _needs_extra("avro"):
            from stream_cluster.formats.avro import AvroSink
        return AvroSink(config.input.schema_registry, f"{config.labels_topic}-value")
    return JsonSink() if config.labels_format == "json" else MsgpackSink()


@contextmanager
def _needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"the {extra} format needs the package's `{extra}` extra (no module {error.name!r}): "
            f'install it with `pip install ".[{extra}]"` in a clone'
        ) from None
