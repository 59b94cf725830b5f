"""Each format's deserializer and serializer, by the table in `config.formats`. Each is imported when asked for."""

from importlib import import_module
from typing import Any

from stream_cluster.config import Config, InputConfig
from stream_cluster.config.formats import FORMATS
from stream_cluster.errors import UsageError
from stream_cluster.formats.deserializer import Deserializer
from stream_cluster.formats.paths import Paths
from stream_cluster.formats.serializer import Serializer


def deserializer_for(source: InputConfig, paths: Paths = None) -> Deserializer:
    """Given `paths`, it may leave the event's other fields out."""
    made: Deserializer = _load(source.format, FORMATS[source.format].deserializer)(source, paths)
    return made


def serializer_for(config: Config) -> Serializer:
    name = FORMATS[config.labels_format].serializer
    assert name, "the config allows no other format for labels"
    made: Serializer = _load(config.labels_format, name).of(config)
    return made


def _load(format: str, name: str) -> Any:
    extra = FORMATS[format].extra
    try:
        return getattr(import_module(f"stream_cluster.formats.{FORMATS[format].module}"), name)
    except ModuleNotFoundError as error:
        if extra is None:
            raise
        raise UsageError(
            f"the {format} format needs the package's `{extra}` extra (no module {error.name!r}): "
            f'install it with `pip install ".[{extra}]"` in a clone'
        ) from None
