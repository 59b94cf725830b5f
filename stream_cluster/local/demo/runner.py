"""Runs the demo's parts side by side: the shop that sends, the worker, and a reader of the labels."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any

from stream_cluster.config import Config
from stream_cluster.formats.event_writer import encode_events
from stream_cluster.formats.labels.reader import LabelReader
from stream_cluster.kafka.consumer.tail import read_topic
from stream_cluster.kafka.producer.event_sender import EventSender
from stream_cluster.local.broker import LocalKafka
from stream_cluster.local.demo.stream import EVENTS_PER_S, Shop
from stream_cluster.local.demo.tally import Tally
from stream_cluster.local.demo.view import Progress
from stream_cluster.runtime.tasks import first_of
from stream_cluster.worker.lifecycle import Worker

_TICK_S = 0.05
_DRAIN_S = 20


class Demo:
    def __init__(self, config: Config, kafka: LocalKafka, progress: Progress) -> None:
        self._config = config
        self._kafka = kafka
        self._progress = progress
        self._worker = Worker(config)
        self._shop = Shop(config.seed)
        self._tally = Tally()
        self._is_stopping = False

    def stop(self) -> None:
        """End the stream. Safe in a signal handler."""
        self._is_stopping = True

    async def run(self, seconds: float | None) -> dict[str, Any]:
        """Stream for so long, or until `stop`. Then wait for the last labels, and sum them up."""
        self._progress.stage("Starting the worker. Its first start compiles kernels, for about half a minute.")
        async with EventSender(self._config) as sender:
            stream = self._stream(sender, seconds or math.inf)
            await first_of(stream, self._worker.run(), self._read_labels(), self._watch_kafka())
        return self._tally.summary(self._shop.visits)

    async def _stream(self, sender: EventSender, seconds: float) -> None:
        telemetry = self._worker.telemetry
        # After a first few events the stream waits for a model, so that none of its story passes during the compiling.
        await self._send(sender, max(EVENTS_PER_S // 2, self._config.refit.rows_needed(self._config.model)))
        await self._until(lambda: self._is_stopping or telemetry.model is not None)
        if telemetry.model is None:
            return
        self._progress.dashboard(str(self._worker.url))
        started = time.monotonic() - self._shop.second
        while not self._is_stopping and self._shop.second < seconds:
            await asyncio.sleep(_TICK_S)
            due = math.ceil(min(time.monotonic() - started, seconds) * EVENTS_PER_S) - self._shop.visits
            await self._send(sender, min(due, EVENTS_PER_S))
            self._progress.stream(self._shop.second, self._tally.labels, telemetry.model, telemetry)
        self._progress.stage("Waiting for the last labels.")
        deadline = time.monotonic() + _DRAIN_S
        await self._until(lambda: self._tally.labels >= self._shop.visits or time.monotonic() > deadline)

    async def _send(self, sender: EventSender, count: int) -> None:
        await sender.send(encode_events(self._config.input, *self._shop.draw(count)))

    async def _read_labels(self) -> None:
        await self._until(lambda: self._worker.telemetry.events > 0)
        reader = LabelReader(self._config)
        topic = read_topic(self._config.kafka, self._config.labels_topic, from_beginning=True, follow=True)
        async for records in topic:
            for value in filter(None, records.values.items()):
                self._tally.add(await reader.read(value))

    async def _watch_kafka(self) -> None:
        """A worker would wait for a lost broker, and this one is not coming back."""
        while True:
            await asyncio.sleep(1)
            self._kafka.check()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await asyncio.sleep(_TICK_S)
