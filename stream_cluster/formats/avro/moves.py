"""A table's moves in Avro."""

import json
from io import BytesIO
from typing import cast

import fastavro

from stream_cluster.config import Config
from stream_cluster.formats.avro.labels import LABEL_SCHEMA
from stream_cluster.formats.events import unpack
from stream_cluster.formats.registry.client import Registry
from stream_cluster.formats.registry.wire import prefix_of

MOVE_SCHEMA = {
    "type": "record",
    "name": "Move",
    "namespace": "stream_cluster",
    "fields": [
        cast("list[object]", LABEL_SCHEMA["fields"])[0],
        {"name": "from", "type": ["null", "long"], "default": None},
        {"name": "to", "type": ["null", "long"], "default": None},
        {"name": "cause", "type": "string"},
        {"name": "model", "type": "long"},
    ],
}
_PARSED_MOVE_SCHEMA = fastavro.parse_schema(MOVE_SCHEMA)


class AvroMoves:
    def __init__(self, config: Config) -> None:
        self._registry = Registry(config.input.schema_registry, f"{config.output.moves_topic}-value")
        self._prefix = b""

    async def prepare(self) -> None:
        if not self._prefix:
            self._prefix = prefix_of(await self._registry.register(json.dumps(MOVE_SCHEMA), "output.moves_topic"))

    async def close(self) -> None:
        await self._registry.close()

    def encode(self, packed: memoryview) -> bytes:
        """From a move in msgpack."""
        stream = BytesIO()
        stream.write(self._prefix)
        fastavro.schemaless_writer(stream, _PARSED_MOVE_SCHEMA, unpack(packed))
        return stream.getvalue()
