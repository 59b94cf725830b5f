"""Measures the lag apart from the labelling, so that it stays true whatever the labelling waits for."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress

from stream_cluster.config import Config
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer import offsets
from stream_cluster.kafka.errors import StartOver
from stream_cluster.runtime.logs import Throttle
from stream_cluster.telemetry import Telemetry

log = logging.getLogger(__name__)

_INTERVAL_S = 0.5
_STILL_LOOKS = 6  # A partition that has lag and stands still for this many looks is worth asking about.


class LagMeter:
    """`delivered` gives the offsets up to which readers can see labels, while a session knows them."""

    def __init__(
        self, client: KafkaClient, config: Config, telemetry: Telemetry, delivered: Callable[[], Mapping[int, int]]
    ) -> None:
        self._client, self._config, self._telemetry, self._delivered = client, config, telemetry, delivered
        self._topic = config.input.require_topic()
        self._still: dict[tuple[int, int], int] = {}
        self._warnings = Throttle(log, interval_s=60)

    async def run(self) -> None:
        while True:
            with suppress(StartOver):  # The topic is gone, which the labeller reports.
                await self._measure(self._telemetry.partitions)
            await asyncio.sleep(_INTERVAL_S)

    async def _measure(self, held: list[int]) -> None:
        partitions = sorted(set(held) & set(self._client.known_partitions(self._topic)))
        ends = await topics.offsets_at(self._client, self._topic, partitions, topics.LATEST, uncommitted=True)
        done = self._delivered()
        if ends.keys() - done.keys():
            done = await self._committed(partitions)
        lag = {partition: max(end - done[partition], 0) for partition, end in ends.items()}
        self._telemetry.lag = lag
        places = [(partition, done[partition]) for partition in lag if lag[partition]]
        self._still = {place: self._still.get(place, 0) + 1 for place in places}
        await self._report_transactions(dict(place for place, looks in self._still.items() if looks >= _STILL_LOOKS))

    async def _committed(self, partitions: list[int]) -> dict[int, int]:
        commits = await offsets.committed(self._client, self._config.group, self._topic, partitions)
        skips_backlog = self._config.input.start == "latest" and not commits
        moment = topics.LATEST if skips_backlog else topics.EARLIEST
        starts = await topics.offsets_at(self._client, self._topic, partitions, moment)
        return starts | {partition: max(commit.offset, starts[partition]) for partition, commit in commits.items()}

    async def _report_transactions(self, still: dict[int, int]) -> None:
        for partition, readable in (await topics.offsets_at(self._client, self._topic, still, topics.LATEST)).items():
            if readable <= still[partition]:
                message = f"waiting for a producer to end its open transaction on {self._topic}"
                self._warnings.log(logging.WARNING, "transaction", message, partition=partition, offset=readable)
