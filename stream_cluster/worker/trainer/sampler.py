"""Draws records from the input topic, which is the trainer's durable window."""

import asyncio
import statistics
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

import numpy as np

from stream_cluster.config import Config, Span
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer import offsets
from stream_cluster.kafka.consumer.fetcher import PARTITION_BYTES, Fetcher
from stream_cluster.kafka.records.batch_reader import BatchReader
from stream_cluster.kafka.records.columns import Column
from stream_cluster.kernels.memory import Integers
from stream_cluster.worker.event_values import event_values

Stretch = dict[int, range]  # Offsets, by partition.

_RUN_RECORDS = 32  # A fetch brings a whole batch, so neighbours are nearly free; but they may be alike.
MAX_RUNS = 256
_MIN_FETCH_BYTES = 32 * 1024
_NEWEST_RECORDS = 5


class Drawn(NamedTuple):
    values: Column  # Valid until the next are drawn.
    timestamps: Integers


def size_of(stretch: Stretch) -> int:
    return sum(map(len, stretch.values()))


def between(starts: Mapping[int, int], ends: Mapping[int, int]) -> Stretch:
    """A partition that has no start yet is empty: it will have one next time."""
    return {partition: range(starts.get(partition, end), end) for partition, end in ends.items()}


def portion(stretch: Stretch, start: float, end: float) -> Stretch:
    """The same share of every partition, from `start` to `end` between 0 and 1."""
    return {partition: span[round(start * len(span)) : round(end * len(span))] for partition, span in stretch.items()}


def newest(stretch: Stretch, events: int) -> Stretch:
    """About the last `events`, and never fewer."""
    share = events / max(size_of(stretch), 1)
    return {
        partition: span[max(len(span) - int(np.ceil(share * len(span))), 0) :] for partition, span in stretch.items()
    }


def choose_offsets(stretch: Stretch, rows: int, max_runs: int, rng: np.random.Generator) -> dict[int, Integers]:
    """About `rows` offsets, each as likely as any other: a short run at a random place in each of equal strata."""
    total = size_of(stretch)
    if total <= rows:
        places = np.arange(total)
    else:
        runs = min(-(-rows // _RUN_RECORDS), max_runs)
        edges = np.array([total * stratum // runs for stratum in range(runs + 1)])
        widths = np.diff(edges)[:, None]
        within = (rng.integers(widths) + np.arange(rows // runs)) % widths
        places = np.unique(edges[:-1, None] + within)
    bounds = np.cumsum([0, *map(len, stretch.values())])
    shares = np.split(places, np.searchsorted(places, bounds[1:-1]))
    return {
        partition: share - first + span.start
        for (partition, span), first, share in zip(stretch.items(), bounds, shares, strict=False)
        if len(share)
    }


class Sampler:
    """Reads outside the consumer group, so labellers do no sampling and a new trainer can rebuild the window."""

    def __init__(self, client: KafkaClient, config: Config) -> None:
        self._client, self._group, self._topic = client, config.group, config.input.require_topic()
        self._rng = np.random.default_rng(config.seed)
        self._source, self._reader = config.input, BatchReader()
        self._fetcher = Fetcher(client, self._topic, {}, on_reset=self._on_reset, wait_ms=0)
        self._wanted: dict[int, Integers] = {}
        self._fetch_bytes = _MIN_FETCH_BYTES

    async def aclose(self) -> None:
        await self._fetcher.__aexit__()

    async def labelled_to(self) -> dict[int, int]:
        partitions = self._client.known_partitions(self._topic)
        commits = await offsets.committed(self._client, self._group, self._topic, partitions)
        return {partition: commit.offset for partition, commit in sorted(commits.items())}

    async def _offsets_at(self, partitions: Mapping[int, object], moment: int) -> dict[int, int]:
        return await topics.offsets_at(self._client, self._topic, partitions, moment)

    async def backlog(self) -> Stretch:
        """What waits to be labelled. A partition joins in once its labeller has committed where it starts."""
        starts = await self.labelled_to()
        earliest, ends = [await self._offsets_at(starts, moment) for moment in (topics.EARLIEST, topics.LATEST)]
        return {
            partition: range(max(start, earliest[partition]), ends[partition]) for partition, start in starts.items()
        }

    async def window(self, ends: Mapping[int, int], span: Span, at_least: int) -> Stretch:
        """The events of `span`, back from `ends`."""
        kept = between(await self._offsets_at(ends, topics.EARLIEST), ends)
        if span.seconds is None:
            return newest(kept, max(span.events or 0, at_least))
        newest_ms = 0.0
        for partition, offsets_kept in kept.items():
            # The median, since one event's clock may be wild.
            last = {partition: offsets_kept[-_NEWEST_RECORDS:]}
            times = [time async for drawn in self.draw(last, _NEWEST_RECORDS) for time in drawn.timestamps.tolist()]
            newest_ms = max(newest_ms, statistics.median_low(times or [0]))
        starts = await self._offsets_at(ends, max(int(newest_ms - 1000 * span.seconds), 0))
        recent = between({partition: start for partition, start in starts.items() if start >= 0}, ends)
        return recent if size_of(recent) >= at_least else newest(kept, at_least)

    async def draw(self, stretch: Stretch, rows: int, max_runs: int = MAX_RUNS) -> AsyncIterator[Drawn]:
        """A uniform sample of about `rows` offsets, less those that hold no committed record. Read it to its end."""
        fetcher = self._fetcher
        self._wanted = choose_offsets(stretch, rows, max_runs, self._rng)
        fetcher.positions = {partition: int(wanted[0]) for partition, wanted in self._wanted.items()}
        is_dense = size_of(stretch) <= 4 * rows
        while fetcher.positions:
            fetcher.partition_bytes = PARTITION_BYTES if is_dense else self._fetch_bytes
            fetched = await fetcher.next(ahead=False)
            if fetched.has_cut_first_batch:
                self._fetch_bytes = min(2 * self._fetch_bytes, PARTITION_BYTES)
            for records in self._reader.blocks(fetched):
                chosen = np.zeros(len(records), np.bool_)
                for partition in np.unique(records.partitions).tolist():
                    wanted = self._wanted[partition]
                    nearest = wanted[np.searchsorted(wanted, records.offsets).clip(max=len(wanted) - 1)]
                    chosen |= (records.partitions == partition) & (nearest == records.offsets)
                if chosen.any() and not records.refusal:
                    data, spans = event_values(self._source, records)
                    yield Drawn(Column(data, spans[chosen]), records.timestamps[chosen])
                await asyncio.sleep(0)
            for partition in fetcher.idle_partitions():
                self._skip_to_wanted(partition)

    def _skip_to_wanted(self, partition: int) -> None:
        position, wanted = self._fetcher.positions[partition], self._wanted[partition]
        upcoming = wanted[np.searchsorted(wanted, position) :]
        if len(upcoming) and upcoming[0] < self._fetcher.ends.get(partition, upcoming[0] + 1):
            self._fetcher.positions[partition] = int(upcoming[0])
        else:
            del self._fetcher.positions[partition]

    def _on_reset(self, partition: int, position: int, earliest: int) -> None:
        if earliest <= position:
            self._fetcher.ends[partition] = earliest  # The partition was cut back: what was wanted is gone.
