"""What Avro and Protobuf share: each value names its schema, which is fetched once and made into a reader."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from operator import call, itemgetter
from typing import Any, NamedTuple

import numpy as np

from stream_cluster.config import InputConfig
from stream_cluster.formats.binary.steps import NO_STEP, ProgramBuilder
from stream_cluster.formats.blocks import Fragments
from stream_cluster.formats.deserializer import PREFIX_SIZE, Decoded, Output
from stream_cluster.formats.events import Rejected, Rejection
from stream_cluster.formats.msgpack.transcoded import TranscodedDeserializer
from stream_cluster.formats.paths import Paths
from stream_cluster.formats.registry import wire
from stream_cluster.formats.registry.client import Registry, Schema
from stream_cluster.formats.registry.connection import Denied
from stream_cluster.formats.registry.prefixes import Groups, group_by_prefix
from stream_cluster.formats.rows.cells import PASSED_ON
from stream_cluster.formats.rows.plan import Plan
from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.memory import Bytes, Integers


class Reader(NamedTuple):
    """The two ways to read the values that have one prefix."""

    read: Callable[[bytes], Any]  # The library's. It takes a whole value, prefix and all.
    # Adds the kernel's steps and returns the first, given a prefix from `group_by_prefix`. It may raise ValueError.
    add_steps: Callable[[ProgramBuilder, bytes], int]


CACHED_SCHEMAS = 1024
ASK_AGAIN_AFTER_S = 10.0  # A registry's replica may lag, or a lost schema be restored.
_AT_ONCE = 8


class SchemaDeserializer(TranscodedDeserializer):
    """Each event is read with the schema that wrote it, and its fields are found by name, so schemas may evolve."""

    name: str
    _is_protobuf = False
    _columns: int  # Of its steps.
    # (data, spans, groups, entries, program, plan, rows, status, ids, id spans) -> the size of the ids, or a larger one
    # to ask for. Each event's group is a row of `entries`: its first step, and the size of its prefix. The kernel
    # overwrites the last four, and does not look at an event whose first step is NO_STEP.
    _kernel: Callable[..., int]

    def __init__(self, source: InputConfig, paths: Paths = None) -> None:
        super().__init__()
        subject = source.schema_registry.subject or f"{source.topic}-value"
        self._registry = Registry(source.schema_registry, subject, serialized=self._is_protobuf)
        self._readers: dict[bytes, Reader] = {}  # By prefix.
        self._unusable: dict[bytes, tuple[Rejection, float]] = {}
        self._prefix_in: Callable[[bytes], bytes] = itemgetter(slice(PREFIX_SIZE))
        self._is_whole, self._ids = paths is None, Buffer()
        self._builder: ProgramBuilder | None = None
        self._first_steps: dict[bytes, int] = {}
        self._prepared: tuple[Bytes, Integers, Groups] | None = None  # The block that is to be decoded next.

    @abstractmethod
    async def _reader_for(self, schema: Schema, start: int, message: str | bytes | None) -> Reader:
        """For values whose prefix ends at `start`. Raises ValueError for a schema that can't be used."""

    async def prepare(self, data: Bytes, values: Integers) -> None:
        if len(self._readers) > CACHED_SCHEMAS:
            self._readers.clear()
        if len(self._unusable) > CACHED_SCHEMAS:
            self._unusable.clear()
        groups = group_by_prefix(data, values, with_indexes=self._is_protobuf)
        self._prepared = data, values, groups
        prefixes = dict.fromkeys(map(wire.prefix_in, groups.prefixes[1:]))
        if any(prefix.startswith(wire.FROM_HEADERS) for prefix in prefixes):
            self._prefix_in = wire.prefix_in  # Slower, so only for a topic that needs it.
        unknown = list(filter(self._is_worth_asking, prefixes))
        denied: dict[bytes, Denied] = {}
        for first in range(0, len(unknown), _AT_ONCE):
            some = unknown[first : first + _AT_ONCE]
            outcomes = await asyncio.gather(*map(self._fetch, some), return_exceptions=True)
            for prefix, outcome in zip(some, outcomes, strict=True):
                if isinstance(outcome, Denied):
                    denied[prefix] = outcome
                elif isinstance(outcome, BaseException):
                    raise outcome
        # Redpanda denies an id that it does not have, and one bad event must not stop the worker.
        if denied and not await self._registry.has_access():
            raise next(iter(denied.values()))
        for prefix in denied:
            cause = f"the Schema Registry does not have {wire.read_prefix(prefix).schema}, or denies access to it"
            self._reject(prefix, Rejection("schema", cause))

    async def close(self) -> None:
        await self._registry.close()

    def decode(self, data: Bytes, values: Integers, plan: Plan, out: Output) -> Decoded:
        prepared, self._prepared = self._prepared, None
        if self._is_whole:
            return super().decode(data, values, plan, out)
        if self._builder is None or self._builder.plan is not plan or len(self._first_steps) > CACHED_SCHEMAS:
            self._builder, self._first_steps = ProgramBuilder(plan, self._columns), {}
        if prepared and prepared[0] is data and prepared[1] is values:
            prefixes, groups = prepared[2]
        else:
            prefixes, groups = group_by_prefix(data, values, with_indexes=self._is_protobuf)
        entries = np.array([(self._first_step(self._builder, prefix), len(prefix)) for prefix in prefixes], np.int64)
        arguments = data, values, groups, entries, self._builder.program(), plan, out.rows, out.status
        ids = Fragments("msgpack", self._ids.fill(self._kernel, arguments, out.id_spans), out.id_spans)
        return Decoded(ids, ids, int(np.count_nonzero(out.status == PASSED_ON)))

    def _first_step(self, builder: ProgramBuilder, prefix: bytes) -> int:
        if (reader := self._readers.get(wire.prefix_in(prefix))) is None:
            return NO_STEP
        if prefix not in self._first_steps:
            try:
                self._first_steps[prefix] = reader.add_steps(builder, prefix)
            except (ValueError, RecursionError):  # The library will say what is wrong, if anything is.
                self._first_steps[prefix] = NO_STEP
        return self._first_steps[prefix]

    def _is_worth_asking(self, prefix: bytes) -> bool:
        if prefix in self._unusable:
            return time.monotonic() - self._unusable[prefix][1] > ASK_AGAIN_AFTER_S
        return prefix not in self._readers

    async def _fetch(self, prefix: bytes) -> None:
        try:
            self._readers[prefix] = await self._usable_reader(prefix)
            self._unusable.pop(prefix, None)
        except Rejected as rejected:
            self._reject(prefix, rejected.rejection)

    def _reject(self, prefix: bytes, rejection: Rejection) -> None:
        if prefix == wire.prefix_of(0):
            rejection = Rejection(rejection.kind, f"{rejection.message}: {wire.LONG_ID_ADVICE}")
        self._unusable[prefix] = rejection, time.monotonic()

    async def _usable_reader(self, prefix: bytes) -> Reader:
        schema_id, message = wire.read_prefix(prefix)
        schema = await self._registry.schema(schema_id)
        if schema.type not in (None, self.name.upper()):
            raise Rejected("schema", f"{schema_id} is {schema.type}, but input.format is {self.name.lower()}")
        try:
            return await self._reader_for(schema, len(prefix), message)
        except (ValueError, RecursionError) as error:
            cause = f"{schema_id} can't be used as {self.name} (input.format): {str(error)[:300]}"
            raise Rejected("schema", cause) from None

    def _parse_each(self, values: list[bytes]) -> Iterator[Any]:
        reads = {prefix: reader.read for prefix, reader in self._readers.items()}
        readers: Iterator[Any] = map(reads.get, map(self._prefix_in, values))
        return map(call, readers, values)

    def _parse(self, value: bytes) -> Any:
        prefix = wire.prefix_in(value)
        if prefix in self._unusable:
            raise Rejected(*self._unusable[prefix][0])
        if prefix not in self._readers:
            cause = f"the event lacks the Schema Registry's prefix or header that {self.name} needs"
            raise Rejected("malformed", wire.GLUE_ADVICE if wire.is_glue(value) else cause)
        try:
            return self._readers[prefix].read(value)
        except (RecursionError, Rejected):
            raise
        except Exception as error:  # On damaged bytes the libraries raise whatever they run into.
            cause = "it is cut short" if isinstance(error, EOFError) else str(error)[:200] or type(error).__name__
            message = f"the event is not valid {self.name} under {wire.read_prefix(prefix).schema}: {cause}"
            raise Rejected("malformed", message) from None
