"""Turns stretches of the input topic into weighted rows for a learner."""

import logging
import time
from contextlib import aclosing

import numpy as np

from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import OK
from stream_cluster.formats.survey import Survey, survey
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.limits import MIB
from stream_cluster.training.policy import RefitPolicy
from stream_cluster.worker.labeller.pipeline import block_records
from stream_cluster.worker.trainer.sampler import MAX_RUNS, Sampler, Stretch, between, newest, portion, size_of

log = logging.getLogger(__name__)

_SURVEY_BYTES = 32 * MIB
_ROWS_PER_S, _NUMBERS_PER_S = 2000, 256_000  # Sampling a number costs far more than labelling it.
_ENOUGH_WITHIN_S = 4  # However wide the rows, what a refit needs after a change is read in this time.
_BURST_S = 10  # Unspent budget is saved for this long, so that a burst after a lull is sampled well.


async def survey_of(client: KafkaClient, config: Config, stretch: Stretch, rows: int) -> Survey:
    """What a sample of about `rows` of the stretch decodes to."""
    values: list[bytes | None] = []
    size = 0
    async with aclosing(Sampler(client, config)) as sampler:
        async for drawn in sampler.draw(stretch, rows):
            if size < _SURVEY_BYTES:
                values += (items := drawn.values.items())
                size += sum(map(len, filter(None, items)))
    return await client.retry(lambda: survey(config, values))


class _Budget:
    """How many rows the trainer may read. A stream slower than this is read whole."""

    def __init__(self, dimensions: int) -> None:
        self._usual_rate = min(_ROWS_PER_S, _NUMBERS_PER_S / dimensions)
        self._saved_s = float(_BURST_S)
        self._asked_at = time.monotonic()

    def take(self, wanted: int, config: Config) -> int:
        rate, now = max(self._usual_rate, config.refit.rows_needed(config.model) / _ENOUGH_WITHIN_S), time.monotonic()
        self._saved_s, self._asked_at = min(self._saved_s + now - self._asked_at, _BURST_S), now
        granted = min(wanted, max(int(self._saved_s * rate), 1))
        self._saved_s -= granted / rate
        return granted


class Feeder:
    def __init__(self, client: KafkaClient, config: Config, features: FeatureSpec) -> None:
        self._sampler = Sampler(client, config)
        self._client = client
        self._codec = Codec(config, features)
        self._rows_at_once = block_records(config, features)
        self._budget = _Budget(features.dimensions)
        self._read_to: dict[int, int] = {}

    async def aclose(self) -> None:
        await self._sampler.aclose()
        await self._codec.close()

    async def rebuild(self, policy: RefitPolicy, config: Config) -> None:
        """Fill the window from what was labelled before now."""
        self._read_to = await self._sampler.labelled_to()
        window = await self._sampler.window(self._read_to, config.refit.window, policy.rows_needed)
        await self.feed(policy, window, config.refit.sample, history=True)
        if policy.rows:
            log.info("rebuilt the window", extra={"rows": policy.rows, "events": size_of(window)})

    async def follow(self, policy: RefitPolicy, config: Config) -> None:
        """Sample what was labelled since the last call."""
        labelled_to = await self._sampler.labelled_to()
        stretch = between(self._read_to, labelled_to)
        self._read_to |= labelled_to
        if config.refit.window.events:
            stretch = newest(stretch, max(config.refit.window.events, policy.rows_needed))
        await self.feed(policy, stretch, self._budget.take(size_of(stretch), config))

    async def feed(
        self, policy: RefitPolicy, stretch: Stretch, rows: int, *, history: bool = False, timeless: bool = False
    ) -> None:
        """Have the learner observe about `rows` of the stretch, oldest first. `timeless` rows are all equally new."""
        rows = min(rows, size_of(stretch))
        parts = -(-rows // self._rows_at_once)
        for index in range(parts):
            part, wanted = portion(stretch, index / parts, (index + 1) / parts), -(-rows // parts)
            blocks, times = [], []
            ids: list[object] = []
            async for values, timestamps in self._sampler.draw(part, wanted, max(MAX_RUNS // parts, 1)):
                await self._client.retry(lambda: self._codec.prepare(*values, for_labels=False))  # noqa: B023
                events = self._codec.decode(*values)
                good = np.flatnonzero(events.status == OK)
                blocks.append(events.rows[good])
                times.append(timestamps[good] / 1000)
                ids += map(events.id, good.tolist())
            if ids:
                seconds = np.concatenate(times)
                order = np.argsort(seconds, kind="stable")
                policy.observe(
                    np.concatenate(blocks)[order],
                    np.zeros(len(ids)) if timeless else seconds[order],
                    np.full(len(ids), max(size_of(part) / wanted, 1)),
                    np.fromiter(ids, np.object_, len(ids))[order],
                    history=history,
                )
