"""The source and the sink for each format. The optional libraries are imported only when they are asked for."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_cluster.config import Config, InputConfig, RegistryConfig
from stream_cluster.errors import UsageError
from stream_cluster.formats.sinks import JsonSink, MsgpackSink, Sink
from stream_cluster.formats.sources import JsonSource, MsgpackSource, Source


def source_for(source: InputConfig, *, whole_event: bool) -> Source:
    """Unless `whole_event` is set, it may leave out the fields that the config does not name."""
    if source.format == "protobuf":
        with _needs_extra("protobuf"):
            from stream_cluster.formats.protobuf import ProtobufSource
        return ProtobufSource(source, whole_event)
    return whole_source(source.format, source.schema_registry)


def whole_source(name: str, registry: RegistryConfig) -> Source:
    if name == "avro":
        with _needs_extra("avro"):
            from stream_cluster.formats.avro import AvroSource
        return AvroSource(registry)
    return JsonSource(registry.url is not None) if name == "json" else MsgpackSource()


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
