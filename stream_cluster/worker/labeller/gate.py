"""Holds a backlog until the trainer has read it, so that it gets the models that it would have had live."""

import asyncio
import logging
import time
from collections.abc import Mapping

from stream_cluster.clustering.model.model import Model
from stream_cluster.kafka.records.columns import Records
from stream_cluster.worker.arrivals import Arrivals
from stream_cluster.worker.models.schedule import FEW_EVENTS, Backlog
from stream_cluster.worker.models.topic import ModelsTopic

log = logging.getLogger(__name__)

_BURST_EVENTS = 1000  # Fewer than this, or than a second of the stream brings, are live.
_SILENCE_S, _SILENCE_S_PER_EVENT, _LONGEST_SILENCE_S = 2, 0.001, 30  # A larger backlog is worth a longer fit.
_LONGEST_WAIT_S = 100  # For one fetch, however often the trainer reports.


class Gate:
    """Live events pass at once. If the trainer is silent or slow, so does all else until the labeller has caught up."""

    def __init__(self, models: ModelsTopic, starts: Mapping[int, int], *, embeds: bool = False) -> None:
        self._models, self._positions = models, dict(starts)
        self._silence_s = _LONGEST_SILENCE_S if embeds else _SILENCE_S  # One block of long texts takes seconds.
        self._arrivals = Arrivals()
        self._most_live = FEW_EVENTS  # What already waits at the start is no burst.
        self._backlog: dict[int, int] = {}  # Where it ends.
        self._patience_s = 0.0
        self._has_given_up = False

    async def admit(self, fetched_to: Mapping[int, int], ends: Mapping[int, int]) -> None:
        """Return once the events up to `fetched_to` may be labelled. `ends` are the partitions' present ends."""
        positions = self._positions
        self._models.log.schedule.discard_before(positions)
        self._backlog = {each: end for each, end in self._backlog.items() if end > positions[each]}
        if not self._backlog:
            await self._look_for_backlog(ends)
        if self._backlog:
            await self._wait({each: min(at, self._backlog.get(each, 0)) for each, at in fetched_to.items()})
        positions.update(fetched_to)

    def runs(self, records: Records) -> list[tuple[Model, Records]]:
        """An admitted block, in runs of records that are meant for one model."""
        runs = self._models.log.schedule.runs(records.partitions, records.offsets)
        return [(model, records if len(runs) == 1 else records.at(run)) for model, run in runs]

    async def _look_for_backlog(self, ends: Mapping[int, int]) -> None:
        waiting = sum(max(end - self._positions[each], 0) for each, end in ends.items())
        if len(ends) == len(self._positions):
            self._arrivals.note(sum(ends.values()), time.monotonic())
        is_live, self._most_live = waiting <= max(self._most_live, self._arrivals.rate), _BURST_EVENTS
        if is_live:
            self._has_given_up = False
        elif not (self._has_given_up or self._is_frozen()):
            self._backlog = {each: end for each, end in ends.items() if end > self._positions[each]}
            self._patience_s = min(self._silence_s + _SILENCE_S_PER_EVENT * waiting, _LONGEST_SILENCE_S)
            if not self._models.log.schedule.has_read(self._backlog):
                await self._models.notify(Backlog(self._backlog))

    async def _wait(self, offsets: Mapping[int, int]) -> None:
        schedule, deadline = self._models.log.schedule, time.monotonic() + _LONGEST_WAIT_S
        while not (schedule.has_read(offsets) or self._is_frozen()):
            heard = schedule.read_to
            try:
                async with asyncio.timeout(min(self._patience_s, deadline - time.monotonic())):
                    await self._models.until(lambda: schedule.read_to is not heard or self._is_frozen())  # noqa: B023
            except TimeoutError:
                log.warning("the trainer has not read the backlog in time, so it is labelled with the newest model")
                self._backlog, self._has_given_up = {}, True
                return

    def _is_frozen(self) -> bool:
        """Whether the trainer has no model to offer that this worker could use."""
        return bool(self._models.log.newer_format or (self._models.current and self._models.current.pinned))
