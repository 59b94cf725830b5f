"""Copies the group's offsets to the models topic, so that they outlive the broker's offsets.retention.minutes."""

import asyncio
import logging
import time

from stream_cluster.errors import StreamClusterError
from stream_cluster.kafka.consumer.offsets import Assignment
from stream_cluster.worker.labeller.delivery import AtLeastOnce
from stream_cluster.worker.models.log import Checkpoint, ModelsLost
from stream_cluster.worker.models.topic import ModelsTopic

log = logging.getLogger(__name__)

_FIRST_AFTER_S, _INTERVAL_S = 2, 600
_TIMEOUT_S = 2  # It is part of a stop, which has a deadline.


def saved_offsets(models: ModelsTopic, assignment: Assignment) -> dict[int, int]:
    """Empty where brokers give no topic ids, as old offsets would skip the first events of a topic made anew."""
    checkpoint = models.log.checkpoints.get((assignment.group, assignment.topic_id or ""))
    return {partition: offset for partition, (_, offset) in checkpoint.offsets.items()} if checkpoint else {}


class Checkpoints:
    def __init__(self, models: ModelsTopic, assignment: Assignment, delivery: AtLeastOnce) -> None:
        self._models, self._assignment, self._delivery = models, assignment, delivery

    async def keep_saving(self) -> None:
        """Often at first, so that a short life leaves a checkpoint too."""
        pause_s = _FIRST_AFTER_S
        while True:
            await asyncio.sleep(pause_s)
            await self.save()
            pause_s = min(2 * pause_s, _INTERVAL_S)

    async def save(self) -> None:
        models, assignment, now = self._models, self._assignment, time.time()
        moved = self._delivery.committed.items() - saved_offsets(models, assignment).items()
        if not moved or not assignment.topic_id or models.log.newer_format:
            return
        offsets = {partition: (now, int(offset)) for partition, offset in moved}  # msgspec refuses an `Offset`.
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                await models.append_notice(Checkpoint(assignment.group, assignment.topic_id, offsets))
        except ModelsLost:
            pass  # The worker's reader of the topic reports it, and ends the worker.
        except (StreamClusterError, TimeoutError) as error:
            log.warning("the offsets were not copied to %s: %s", models.name, str(error) or "no answer")
