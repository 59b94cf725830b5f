"""Reads and writes the models topic."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import aclosing, asynccontextmanager

import msgspec

from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Config
from stream_cluster.errors import StreamClusterError
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer import offsets
from stream_cluster.kafka.consumer.tail import read_from
from stream_cluster.kafka.errors import BatchRejected, StartOver, TopicMissing
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.producer.idempotent import Producer
from stream_cluster.limits import MIB
from stream_cluster.runtime.logs import Throttle
from stream_cluster.worker import blueprints
from stream_cluster.worker.models import chunks
from stream_cluster.worker.models.log import (
    CHUNK_KEY,
    MODEL_KEY,
    NOTICE_KEY,
    ForeignRecord,
    ModelLog,
    ModelsLost,
    Notice,
    OtherLineage,
    Stamp,
)

log = logging.getLogger(__name__)

_RECORD_BYTES = MIB - 1024  # So that its batch is within one fetch, and a broker's default max.message.bytes.
_TRIM_TIMEOUT_S = 30
_PRODUCER_IDLE_S = 60  # A load balancer may drop an idle connection without a word.


class ModelsTopic:
    """Keeps a `ModelLog` up with the topic, and calls `on_model` for each model that counts, oldest first."""

    def __init__(self, client: KafkaClient, config: Config, on_model: Callable[[Model], None] | None = None) -> None:
        self.name = config.models_topic
        self.log = ModelLog()
        self._client, self._config, self._on_model = client, config, on_model
        self._position = 0
        self._idle: list[tuple[Producer, float]] = []
        self._changed = asyncio.Event()
        self._warnings = Throttle(log)
        client.on_exit.callback(self._close_idle, -1)

    @property
    def current(self) -> Model | None:
        return self.log.current

    def require_readable(self) -> None:
        """Raise if the newest model is in a format that this release does not know."""
        if self.log.newer_format:
            raise self.log.newer_format

    async def provide(self) -> None:
        await blueprints.provide(self._client, self._config, blueprints.models_blueprint(self._config))

    async def catch_up(self) -> None:
        """Read to the topic's present end. This may run while `follow` does."""
        await self._read(follow=False)

    async def follow(self) -> None:
        self.log.schedule.forget()
        await self._read(follow=True)

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait, while something follows the topic, until `condition` holds."""
        while not condition():
            await self._changed.wait()

    async def wait_for_model(self) -> Model:
        """The current model, as soon as there is one."""
        while self.current is None:
            await self._changed.wait()
        return self.current

    async def _read(self, *, follow: bool) -> None:
        try:
            end = (await topics.offsets_at(self._client, self.name, [0], topics.LATEST))[0]
            if self._position >= end and not follow:  # Usually `follow` is there first, which spares a connection.
                return
            blocks = read_from(self._client, self.name, {0: self._position}, follow=follow, on_reset=self._on_reset)
            async with aclosing(blocks):
                async for records in blocks:
                    entries = zip(records.offsets.tolist(), records.keys.items(), records.values.items(), strict=True)
                    for entry in entries:
                        await self._take(*entry)
        except TopicMissing:
            raise ModelsLost(self.name, "it was deleted") from None

    async def _take(self, offset: int, key: bytes | None, value: bytes | None) -> None:
        if offset < self._position:
            return
        self._position = offset + 1
        try:
            if (model := self.log.take(offset, key, value)) and self._on_model:
                self._on_model(model)
        except ForeignRecord as why:
            self._warnings.log(logging.WARNING, "foreign", f"ignored a record in {self.name}: {why}", offset=offset)
            if isinstance(why, OtherLineage):
                await self._confirm_lineage()
        self._changed.set()
        self._changed = asyncio.Event()
        await asyncio.sleep(0)

    def _on_reset(self, _: int, position: int, earliest: int) -> None:
        if earliest < position:
            if self.current:
                raise ModelsLost(self.name, "it was emptied or made anew")
            self._position = earliest

    async def _confirm_lineage(self) -> None:
        """Tell a stray model from a topic that was made anew, and refilled, while this reader was away."""
        again = ModelLog()
        async with aclosing(read_from(self._client, self.name, {0: 0})) as blocks:
            async for records in blocks:
                for key, value in zip(records.keys.items(), records.values.items(), strict=True):
                    try:
                        first = again.take(0, key, value)
                    except ForeignRecord:
                        continue
                    if first and self.current:
                        if first.identity.lineage != self.current.identity.lineage:
                            raise ModelsLost(self.name, "it now begins with a model of another lineage")
                        return

    async def stamps(self) -> list[Stamp]:
        """What the group's commits say of the models that they were made with."""
        source = self._config.input.require_topic()
        commits = await offsets.committed(
            self._client, self._config.group, source, await self._client.partitions(source)
        )
        return Stamp.among(commit.note for commit in commits.values())

    async def refuse_if_lost(self, stamps: Iterable[Stamp]) -> None:
        stamps = list(stamps)
        if self.log.evidence_of_loss(stamps):
            await self.catch_up()
            if evidence := self.log.evidence_of_loss(stamps):
                raise ModelsLost(self.name, evidence)

    async def publish(self, model: Model) -> bool:
        """Write the model and read back whether it counts. If not, another writer got there first."""
        data = await asyncio.to_thread(self.log.to_write(model).to_bytes)
        while True:
            await self._append(lambda room: _model_records(data, room))
            await self.catch_up()
            if not self.log.has_counted(data):
                await self._await_other_writer()
            if self.log.has_counted(data):
                return True
            self.require_readable()
            if (current := self.current) and (
                current.version >= model.version or current.identity.lineage != model.identity.lineage
            ):
                return False
            if not Model.from_bytes(data).identity.lineage:  # What no reader accepts would be written for ever.
                raise ValueError("a model needs a lineage to be published")
            log.info("another writer interrupted model %d, so it is written again", model.version)

    async def _await_other_writer(self) -> None:
        """Let a write that began after this one finish, for as long as it goes on."""
        seen = -1
        while self.log.assembler.is_under_way and seen != self._position:
            seen = self._position
            await asyncio.sleep(random.uniform(0.5, 1.5))
            await self.catch_up()

    async def notify(self, notice: Notice) -> None:
        await self.append_notice(notice)
        await self.catch_up()

    async def append_notice(self, notice: Notice) -> None:
        await self._append(lambda _: [(NOTICE_KEY, msgspec.msgpack.encode(notice))])

    async def _append(self, records: Callable[[int], Iterable[tuple[bytes, bytes]]]) -> None:
        """Write the keys and values that `records` gives for the room in one record."""
        self.require_readable()
        while True:
            if (topic := await topics.describe(self._client, self.name)) is None:
                raise ModelsLost(self.name, "it was deleted")
            builder = BatchBuilder(topic)
            if builder.room_for_one < 2 * chunks.FRAMING_BYTES:
                raise builder.too_small()
            try:
                async with self._producer() as producer:
                    for key, value in records(min(builder.room_for_one, _RECORD_BYTES)):
                        if builder.add_values([value], 0, key):
                            raise builder.too_small()
                        await producer.send(builder)
                return
            except BatchRejected as error:
                raise StreamClusterError(str(error)) from None
            except StartOver as error:
                self._warnings.log(logging.WARNING, "append", f"{error}; writing to {self.name} again")
                await asyncio.sleep(0.1)  # Writing a record twice is harmless: a model counts once.

    @asynccontextmanager
    async def _producer(self) -> AsyncIterator[Producer]:
        """One that no other write is using. It is kept if all goes well, as opening one costs more than a write."""
        self._close_idle(_PRODUCER_IDLE_S)
        producer = self._idle.pop()[0] if self._idle else await Producer(self._client).__aenter__()
        try:
            yield producer
        except BaseException:
            producer.close()
            raise
        self._idle.append((producer, time.monotonic()))

    def _close_idle(self, after_s: float) -> None:
        while self._idle and time.monotonic() - self._idle[0][1] > after_s:
            self._idle.pop(0)[0].close()

    async def trim(self) -> None:
        if self.log.newer_format or (offset := self.log.trim_point()) is None:
            return
        for notice in self.log.lasting_notices():
            await self.append_notice(notice)
        try:
            async with asyncio.timeout(_TRIM_TIMEOUT_S):
                await topics.delete_before(self._client, self.name, 0, offset)
        except (StreamClusterError, TimeoutError) as error:
            log.warning("old models are kept, as %s can't be trimmed: %s", self.name, str(error) or "no answer")


def _model_records(data: bytes, room: int) -> Iterable[tuple[bytes, bytes]]:
    if len(MODEL_KEY) + len(data) <= room:
        return [(MODEL_KEY, data)]
    return ((CHUNK_KEY, chunk) for chunk in chunks.split(data, room))
