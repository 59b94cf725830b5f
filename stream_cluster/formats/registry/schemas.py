"""What Avro and Protobuf share: each value names its schema, which is fetched once and made into a reader."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from operator import call, itemgetter
from typing import Any

import numpy as np

from stream_cluster.config import InputConfig
from stream_cluster.formats.deserializer import PREFIX_SIZE, TranscodedDeserializer, prefixed
from stream_cluster.formats.events import Rejected, Rejection
from stream_cluster.formats.registry.client import Registry, Schema
from stream_cluster.kernels.memory import Bytes, Integers

Reader = Callable[[bytes], Any]  # Takes a whole value, prefix and all.

CACHED_SCHEMAS = 1024
ASK_AGAIN_AFTER_S = 10.0  # A registry's replica may lag, or a lost schema be restored.
_AT_ONCE = 8


def prefix_of(schema_id: int) -> bytes:
    return schema_id.to_bytes(PREFIX_SIZE)


class SchemaDeserializer(TranscodedDeserializer):
    """Each event is read with the schema that wrote it, and its fields are found by name, so schemas may evolve."""

    name: str
    _serialized = False

    def __init__(self, source: InputConfig) -> None:
        super().__init__()
        self._registry = Registry(source.schema_registry)
        self._readers: dict[bytes, Reader] = {}
        self._unusable: dict[bytes, tuple[Rejection, float]] = {}

    @abstractmethod
    async def _reader_for(self, schema: Schema) -> Reader:
        """Raises ValueError for a schema that can't be used."""

    async def prepare(self, data: Bytes, values: Integers) -> None:
        starts = values[prefixed(data, values), 0]
        ids = np.unique(data[starts[:, None] + np.arange(1, PREFIX_SIZE)].view(">u4")).tolist()
        if len(self._readers) > CACHED_SCHEMAS:
            self._readers.clear()
        if len(self._unusable) > CACHED_SCHEMAS:
            self._unusable.clear()
        unknown = [schema_id for schema_id in ids if self._is_worth_asking(prefix_of(schema_id))]
        for first in range(0, len(unknown), _AT_ONCE):
            fetches = map(self._fetch, unknown[first : first + _AT_ONCE])
            for outcome in await asyncio.gather(*fetches, return_exceptions=True):
                if isinstance(outcome, BaseException):
                    raise outcome

    async def close(self) -> None:
        await self._registry.close()

    def _is_worth_asking(self, prefix: bytes) -> bool:
        if prefix in self._unusable:
            return time.monotonic() - self._unusable[prefix][1] > ASK_AGAIN_AFTER_S
        return prefix not in self._readers

    async def _fetch(self, schema_id: int) -> None:
        prefix = prefix_of(schema_id)
        try:
            if schema_id >= 2**31:
                raise Rejected("schema", f"{schema_id} can't be a schema's id")
            schema = await self._registry.schema(schema_id, serialized=self._serialized)
            if schema.type not in (None, self.name.upper()):
                raise Rejected(
                    "schema", f"schema {schema_id} is {schema.type}, but input.format is {self.name.lower()}"
                )
            self._readers[prefix] = await self._usable_reader(schema_id, schema)
            self._unusable.pop(prefix, None)
        except Rejected as rejected:
            self._unusable[prefix] = rejected.rejection, time.monotonic()

    async def _usable_reader(self, schema_id: int, schema: Schema) -> Reader:
        try:
            return await self._reader_for(schema)
        except (ValueError, RecursionError) as error:
            message = f"schema {schema_id} can't be used as {self.name} (input.format): {str(error)[:300]}"
            raise Rejected("schema", message) from None

    def _parse_each(self, values: list[bytes]) -> Iterator[Any]:
        readers: Iterator[Any] = map(self._readers.get, map(itemgetter(slice(PREFIX_SIZE)), values))
        return map(call, readers, values)

    def _parse(self, value: bytes) -> Any:
        prefix = value[:PREFIX_SIZE]
        if value[0] != 0 or len(prefix) < PREFIX_SIZE:
            raise Rejected("malformed", f"the event lacks the Schema Registry's prefix that {self.name} needs")
        if prefix not in self._readers:
            raise Rejected(*self._unusable[prefix][0])
        try:
            return self._readers[prefix](value)
        except (RecursionError, Rejected):
            raise
        except Exception as error:  # On damaged bytes the libraries raise whatever they run into.
            cause = "it is cut short" if isinstance(error, EOFError) else str(error)[:200] or type(error).__name__
            message = f"the event is not valid {self.name} under schema {int.from_bytes(prefix)}: {cause}"
            raise Rejected("malformed", message) from None
