"""Gathers the rows for the first model from the backlog, before anything is labelled."""

import asyncio
import logging
from contextlib import aclosing

from stream_cluster.config import Config, Span
from stream_cluster.errors import UsageError
from stream_cluster.kafka.cluster import Cluster
from stream_cluster.logs import Throttle
from stream_cluster.telemetry import Telemetry
from stream_cluster.training.learner import Learner
from stream_cluster.worker.feeding import Feeder, survey_of
from stream_cluster.worker.reloading import LiveConfig
from stream_cluster.worker.sampler import Sampler, Stretch, size_of

log = logging.getLogger(__name__)

HOPELESS_EVENTS = 100
_POLL_S = 0.2
_SURVEY_ROWS = 1000
_FIRST_ROWS, _FIRST_ROWS_PER_CLUSTER = 30_000, 100
_MAX_EFFORT = 64


class Founding:
    """Samples the whole backlog, again each time that it has grown, until enough of it decodes."""

    def __init__(self, cluster: Cluster, live_config: LiveConfig, telemetry: Telemetry) -> None:
        self._cluster, self._live_config, self._telemetry = cluster, live_config, telemetry
        self._progress = Throttle(log, interval_s=2)

    async def gather(self) -> Learner:
        tried = None
        async with aclosing(Sampler(self._cluster, self._live_config.current)) as sampler:
            while True:
                config, backlog = self._live_config.current, await sampler.backlog()
                if backlog and (config, backlog) != tried:
                    tried = config, backlog
                    if learner := await self._attempt(config, backlog):
                        return learner
                await asyncio.sleep(_POLL_S)

    async def _attempt(self, config: Config, backlog: Stretch) -> Learner | None:
        """Where most of the backlog is tombstones or bad events, a sample falls short: then a larger one is drawn."""
        needed, size, effort = config.refit.rows_needed(config.model), size_of(backlog), 1
        clusters = config.model.k if isinstance(config.model.k, int) else config.model.k_max
        rows = max(min(max(_FIRST_ROWS, _FIRST_ROWS_PER_CLUSTER * clusters), config.refit.sample), 2 * needed)
        while True:
            is_last_try = effort == _MAX_EFFORT or effort * _SURVEY_ROWS >= size
            found = await survey_of(self._cluster, config, backlog, effort * _SURVEY_ROWS)
            learner = None
            if found.features:
                # The first model stands for the whole backlog, however long that is beside the window.
                refit = config.refit.model_copy(update={"window": Span(seconds=1)})
                learner = Learner(config.model_copy(update={"refit": refit}), found.features)
                async with aclosing(Feeder(self._cluster, config, found.features)) as feeder:
                    await feeder.feed(learner, backlog, effort * rows, timeless=True)
                if learner.rows >= needed:
                    return learner
            if is_last_try:
                break
            effort *= 8
        if not found.features and len(found.rejections) >= HOPELESS_EVENTS:
            raise UsageError(
                f"none of {len(found.rejections):,} events in {config.input.topic} decodes: {found.diagnosis}"
            )
        self._say(
            f"{needed:,} events to fit the first model on ({learner.rows if learner else 0:,} so far)", found.diagnosis
        )
        return None

    def _say(self, waiting_for: str, diagnosis: str | None) -> None:
        self._telemetry.waiting_for = waiting_for
        message = f"waiting for {waiting_for}" + (f"; none decodes yet: {diagnosis}" if diagnosis else "")
        self._progress.log(logging.INFO, str(bool(diagnosis)), message)
