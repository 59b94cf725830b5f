"""Gathers the rows for the first model from the backlog, before anything is labelled."""

import asyncio
import logging
from contextlib import aclosing

from stream_cluster.config import Config, Span
from stream_cluster.errors import UsageError
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.runtime.logs import Throttle
from stream_cluster.telemetry import Telemetry
from stream_cluster.training.policy import RefitPolicy
from stream_cluster.worker.live_config import LiveConfig
from stream_cluster.worker.trainer.feeder import Feeder, survey_of
from stream_cluster.worker.trainer.sampler import Sampler, Stretch, size_of

log = logging.getLogger(__name__)

HOPELESS_EVENTS = 100
_POLL_S = 0.2
_SURVEY_ROWS = 1000
_FIRST_ROWS, _FIRST_ROWS_PER_CLUSTER = 30_000, 100
_MAX_EFFORT = 64


class Bootstrap:
    """Samples the whole backlog, again each time that it has grown, until enough of it decodes."""

    def __init__(self, client: KafkaClient, live_config: LiveConfig, telemetry: Telemetry) -> None:
        self._client, self._live_config, self._telemetry = client, live_config, telemetry
        self._progress = Throttle(log, interval_s=2)

    async def gather(self) -> RefitPolicy:
        tried = None
        async with aclosing(Sampler(self._client, self._live_config.current)) as sampler:
            while True:
                config, backlog = self._live_config.current, await sampler.backlog()
                if backlog and (config, backlog) != tried:
                    tried = config, backlog
                    if policy := await self._attempt(config, backlog):
                        return policy
                await asyncio.sleep(_POLL_S)

    async def _attempt(self, config: Config, backlog: Stretch) -> RefitPolicy | None:
        """Where most of the backlog is tombstones or bad events, a sample falls short: then a larger one is drawn."""
        needed, size, effort = config.refit.rows_needed(config.model), size_of(backlog), 1
        clusters = config.model.k if isinstance(config.model.k, int) else config.model.k_max
        rows = max(min(max(_FIRST_ROWS, _FIRST_ROWS_PER_CLUSTER * clusters), config.refit.sample), 2 * needed)
        while True:
            is_last_try = effort == _MAX_EFFORT or effort * _SURVEY_ROWS >= size
            found = await survey_of(self._client, config, backlog, effort * _SURVEY_ROWS)
            policy = None
            if found.features:
                # The first model stands for the whole backlog, however long that is beside the window.
                refit = config.refit.model_copy(update={"window": Span(seconds=1)})
                policy = RefitPolicy(config.model_copy(update={"refit": refit}), found.features)
                async with aclosing(Feeder(self._client, config, found.features)) as feeder:
                    await feeder.feed(policy, backlog, effort * rows, timeless=True)
                if policy.rows >= needed:
                    return policy
            if is_last_try:
                break
            effort *= 8
        if not found.features and len(found.rejections) >= HOPELESS_EVENTS:
            raise UsageError(
                f"none of {len(found.rejections):,} events in {config.input.topic} decodes: {found.diagnosis}"
            )
        self._say(
            f"{needed:,} events to fit the first model on ({policy.rows if policy else 0:,} so far)", found.diagnosis
        )
        return None

    def _say(self, waiting_for: str, diagnosis: str | None) -> None:
        self._telemetry.waiting_for = waiting_for
        message = f"waiting for {waiting_for}" + (f"; none decodes yet: {diagnosis}" if diagnosis else "")
        self._progress.log(logging.INFO, str(bool(diagnosis)), message)
