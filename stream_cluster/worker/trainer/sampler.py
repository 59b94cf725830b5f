"""Draws records from the input topic, which is the trainer's durable window."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

import numpy as np

from stream_cluster.clustering.arrays import Floats
from stream_cluster.config import Config, Span
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer import offsets
from stream_cluster.kafka.consumer.fetcher import PARTITION_BYTES, Fetcher
from stream_cluster.kafka.records.batch_reader import BatchReader
from stream_cluster.kafka.records.columns import Column
from stream_cluster.kernels.memory import Integers
from stream_cluster.worker.event_values import event_values
from stream_cluster.worker.trainer.clock import Extent, outline, shared_error, without_wild

Stretch = dict[int, range]  # Offsets, by partition.

_RUN_RECORDS = 32  # A fetch brings a whole batch, so neighbours are nearly free; but they may be alike.
_MAX_RUNS = 32
_MIN_FETCH_BYTES = 32 * 1024
_PROBE_RECORDS = 8  # Enough to outvote a wild timestamp, with a transaction's marker among them.
_WINDOW_PRECISION = 64  # A window's start is found to one part in this many of its events.


class Drawn(NamedTuple):
    values: Column  # Valid until the next are drawn.
    times: Floats  # In seconds, by each partition's own clock.
    partitions: Integers
    offsets: Integers


def size_of(stretch: Stretch) -> int:
    return sum(map(len, stretch.values()))


def between(starts: Mapping[int, int], ends: Mapping[int, int]) -> Stretch:
    """A partition that has no start yet is empty: it will have one next time."""
    return {partition: range(starts.get(partition, end), end) for partition, end in ends.items()}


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
        places = np.sort(edges[:-1, None] + within, axis=None)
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
        self._fetch_bytes, self._record_bytes = _MIN_FETCH_BYTES, 0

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
        kept = await self.kept(starts)
        return {each: range(min(max(starts[each], span.start), span.stop), span.stop) for each, span in kept.items()}

    async def kept(self, partitions: Mapping[int, object]) -> Stretch:
        """All that these partitions hold."""
        return between(await self._offsets_at(partitions, topics.EARLIEST), await self.ends(partitions))

    async def ends(self, partitions: Mapping[int, object]) -> dict[int, int]:
        return await self._offsets_at(partitions, topics.LATEST)

    async def after(self, positions: Mapping[int, int]) -> Stretch:
        """What has come since `positions`, and the backlog of any partition that is new."""
        if not positions.keys() >= set(self._client.known_partitions(self._topic)):
            positions = {each: span.start for each, span in (await self.backlog()).items()} | dict(positions)
        return {each: range(min(positions[each], end), end) for each, end in (await self.ends(positions)).items()}

    async def window(self, backlog: Stretch, span: Span, at_least: int) -> Stretch:
        """The events of `span` before the backlog, by each partition's own clock."""
        starts = {partition: waiting.start for partition, waiting in backlog.items()}
        kept = between(await self._offsets_at(starts, topics.EARLIEST), starts)
        if span.seconds is None:
            return newest(kept, max(span.events or 0, at_least))
        recent = {}
        if extents := await self.extents(kept):
            usual_first, usual_last = outline(extents.values(), time.time())
            cutoffs = {}
            for partition, (first, last, _) in extents.items():
                # One that ends early has a slow clock if it goes on, or if it began early too. Else it is idle.
                end = usual_last + shared_error(first - usual_first, last - usual_last)
                cutoffs[partition] = (last if backlog[partition] else max(last, end)) - span.seconds
            recent = await self._since(kept, cutoffs)
        return recent if size_of(recent) >= at_least else newest(kept, at_least)

    async def _since(self, kept: Stretch, cutoffs: Mapping[int, float]) -> Stretch:
        """Search back from the end. The broker's own index would stop at any earlier event with a wild timestamp."""
        unsure = {partition: kept[partition] for partition in cutoffs}
        while probes := {
            each: max(span[len(span) // 2], 2 * span.stop - kept[each].stop - _RUN_RECORDS)
            for each, span in unsure.items()
            if len(span) * _WINDOW_PRECISION > kept[each].stop - span.stop
        }:
            times = await self._times(
                {each: range(at, kept[each].stop)[:_PROBE_RECORDS] for each, at in probes.items()}
            )
            for each, at in probes.items():
                is_within = each not in times or statistics.median_low(times[each]) >= cutoffs[each]
                unsure[each] = range(unsure[each].start, at) if is_within else range(at + 1, unsure[each].stop)
        return {each: range(span.start, kept[each].stop) for each, span in unsure.items()}

    async def extents(self, stretch: Stretch) -> dict[int, Extent]:
        """When each partition's part begins and ends. One with no record near either end is left out."""
        firsts = lasts = await self._times({each: span[:_PROBE_RECORDS] for each, span in stretch.items()})
        if longer := {each: span[-_PROBE_RECORDS:] for each, span in stretch.items() if len(span) > _PROBE_RECORDS}:
            lasts = firsts | await self._times(longer)
        return {each: Extent(firsts.get(each, last)[0], last[-1], len(stretch[each])) for each, last in lasts.items()}

    async def _times(self, stretch: Stretch) -> dict[int, list[float]]:
        found: dict[int, list[float]] = {}
        async for drawn in self.draw(stretch, size_of(stretch)):
            for partition, seconds in zip(drawn.partitions.tolist(), drawn.times.tolist(), strict=True):
                found.setdefault(partition, []).append(seconds)
        return {partition: without_wild(np.array(times)).tolist() for partition, times in found.items()}

    async def draw(self, stretch: Stretch, rows: int) -> AsyncIterator[Drawn]:
        """A uniform sample of about `rows` offsets, less those that hold no committed record. Read it to its end."""
        fetcher = self._fetcher
        self._wanted = choose_offsets(stretch, rows, _MAX_RUNS, self._rng)
        fetcher.positions = {partition: int(wanted[0]) for partition, wanted in self._wanted.items()}
        longest = max(map(len, stretch.values()), default=0) if size_of(stretch) <= 4 * rows else rows // _MAX_RUNS
        while fetcher.positions:
            fetcher.partition_bytes = min(self._fetch_bytes + longest * self._record_bytes, PARTITION_BYTES)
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
                    stamps = records.timestamps[chosen]
                    times = np.where(stamps < 0, time.time(), stamps / 1000)
                    self._record_bytes = int(np.ptp(records.headers.spans)) // len(records)
                    yield Drawn(Column(data, spans[chosen]), times, records.partitions[chosen], records.offsets[chosen])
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
