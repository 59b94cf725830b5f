"""Turns stretches of the input topic into weighted rows, in the order of the stream's clock."""

import math
import time
from collections import Counter
from contextlib import aclosing
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats, Integers
from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import OK, TOMBSTONE
from stream_cluster.formats.samples.survey import Survey, survey
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.limits import MIB
from stream_cluster.training.groups.sampling import READ_PER_ROW, GroupSampler
from stream_cluster.worker.labeller.pipeline import block_records
from stream_cluster.worker.trainer.clock import StreamClock
from stream_cluster.worker.trainer.sampler import Sampler, Stretch, size_of

_SURVEY_BYTES = 32 * MIB
_FEWEST_ROWS = 10  # However slow the stream was, a backlog is not taken row by row.
_SMALLEST_SHARE = 1 / 32  # Of a block, for one partition: a fetch for fewer rows costs as much.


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


class Rows(NamedTuple):
    values: Floats
    times: Floats
    weights: Floats
    event_ids: NDArray[Any]
    partitions: Integers
    offsets: Integers

    @classmethod
    def none(cls, dimensions: int) -> Self:
        numbers, integers = np.empty(0), np.empty(0, np.int64)
        return cls(np.empty((0, dimensions)), numbers, numbers, np.empty(0, object), integers, integers)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        filled = [part for part in parts if part.size]
        return filled[0] if len(filled) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.times)

    def at(self, index: slice | Integers) -> Self:
        columns: list[NDArray[Any]] = [column[index] for column in self]
        return type(self)(*columns)


class Feeder:
    """Merges the partitions of one stretch after another. It holds about a block of rows at a time."""

    def __init__(self, client: KafkaClient, config: Config, features: FeatureSpec) -> None:
        self.sampler, self.clock = Sampler(client, config), StreamClock()
        self.decoded = 0.0
        self.rejected: Counter[str] = Counter()  # Events, by the kind of their fault.
        self.last_rejection = ""
        self._client = client
        self._codec = Codec(config, features)
        self._block = block_records(config, features)
        self._by_group = GroupSampler(config) if features.group else None
        self._stretch: Stretch = {}
        self._unread: Stretch = {}
        self._none = Rows.none(features.dimensions)
        # Both are in order. No row that is still unread belongs before the ready ones, so they are not merged again.
        self._ready, self._waiting = [self._none], self._none

    async def aclose(self) -> None:
        await self.sampler.aclose()
        await self._codec.close()

    @property
    def is_done(self) -> bool:
        return not (self._ready_count or self._waiting.size or size_of(self._unread))

    @property
    def _ready_count(self) -> int:
        return sum(rows.size for rows in self._ready)

    @property
    def positions(self) -> dict[int, int]:
        """Where each partition goes on from, after the rows that were taken."""
        positions = {partition: span.start for partition, span in self._unread.items()}
        for rows in (self._waiting, *reversed(self._ready)):
            partitions, firsts = np.unique(rows.partitions, return_index=True)
            positions |= zip(partitions.tolist(), rows.offsets[firsts].tolist(), strict=True)
        return positions

    async def begin(self, stretch: Stretch) -> None:
        self._stretch, self._unread = stretch, dict(stretch)
        if size_of(stretch):
            self.clock.begin(await self.sampler.extents(stretch), time.time())
        else:
            self.clock.idle(time.time())

    def favour(self, groups: Integers) -> None:
        assert self._by_group
        self._by_group.favour(groups)

    async def take(self, count: int, stride: float, within_s: float = math.inf) -> Rows:
        """The next `count` rows, of about one event in `stride`.

        Fewer at the end, where events don't decode, or once the clock has moved on by `within_s`.
        """
        while self._ready_count < count and size_of(self._unread) and await self._read(stride):
            pass
        ready = Rows.joined(self._ready)
        if within_s < math.inf:
            until = self.clock.now + within_s
            count = min(count, max(int(np.searchsorted(ready.times, until)) + 1, _FEWEST_ROWS))
        rows, self._ready = ready.at(slice(count)), [ready.at(slice(count, None))]
        return rows._replace(times=self.clock.advance(rows.times, time.time())) if rows.size else rows

    async def _read(self, stride: float) -> bool:
        """Read on in the partitions that run short, and say whether that gave any row."""
        waiting, total = Counter(self._waiting.partitions.tolist()), size_of(self._unread)
        skim = self._by_group.skim(stride) if self._by_group else stride
        part, reach = {}, min(stride, READ_PER_ROW * skim)
        for partition, span in self._unread.items():
            share = math.ceil(self._block * max(len(span) / total, _SMALLEST_SHARE))
            if span and waiting[partition] < share / 2:
                part[partition] = span[: math.ceil(share * reach)]
                self._unread[partition] = span[len(part[partition]) :]
        rows = await self._draw(part, math.ceil(size_of(part) / skim), stride)
        for partition in np.unique(rows.partitions).tolist():
            own = rows.partitions == partition
            rows.times[own] = self.clock.correct(partition, rows.times[own])
        self._merge(rows)
        return rows.size > 0

    async def _draw(self, part: Stretch, count: int, stride: float) -> Rows:
        """Read about `count` events. With groups, only some of those become rows."""
        blocks, weight = [self._none], size_of(part) / count
        async for values, times, partitions, offsets in self.sampler.draw(part, count):
            await self._client.retry(lambda: self._codec.prepare(*values, for_labels=False))  # noqa: B023
            events = self._codec.decode(*values)
            weights = np.full(np.count_nonzero(events.status == OK), weight)
            if self._by_group:
                candidates = np.flatnonzero(events.status == OK)
                chosen, weights = self._by_group.choose(events.rows, candidates, stride, weight)
                events.status[candidates] = TOMBSTONE
                events.status[chosen] = OK
            await self._codec.embed(*values, events)
            self._codec.note_names(*values, events)
            good = np.flatnonzero(events.status == OK)
            ids = self._codec.event_ids(*values, events)
            blocks.append(Rows(events.rows[good], times[good], weights, ids, partitions[good], offsets[good]))
            self.decoded += float(weights.sum())
            for rejection in events.rejections.values():
                self.rejected[rejection.kind] += round(weight)
                self.last_rejection = rejection.message
        return Rows.joined(blocks)

    def _merge(self, new: Rows) -> None:
        rows = Rows.joined([self._waiting, new])
        shares = np.empty(rows.size)  # Among equal times, the partitions advance evenly.
        for partition in np.unique(rows.partitions).tolist():
            own, span = rows.partitions == partition, self._stretch[partition]
            shares[own] = (rows.offsets[own] - span.start) / len(span)
        order = np.lexsort((shares, rows.times))
        ends = dict(zip(rows.partitions[order].tolist(), range(1, rows.size + 1), strict=True))
        ready = min((ends.get(each, 0) for each, span in self._unread.items() if span), default=rows.size)
        self._ready.append(rows.at(order[:ready]))
        self._waiting = rows.at(order[ready:])
