"""Keeps the window, fits off the event loop when the learner says so, and publishes what comes of it."""

import asyncio
import logging
import time
import uuid
from contextlib import aclosing, closing
from dataclasses import replace

from stream_cluster.config import Config
from stream_cluster.errors import StreamClusterError, UsageError
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.errors import StartOver
from stream_cluster.kafka.records.batch_reader import CorruptBatch
from stream_cluster.runtime.logs import Throttle
from stream_cluster.runtime.tasks import cancel, first_of
from stream_cluster.telemetry import Telemetry
from stream_cluster.training.ids import operator_actions
from stream_cluster.training.policy import RefitPolicy
from stream_cluster.training.refit.jobs import Reason, RefitOutcome
from stream_cluster.worker.labeller.pipeline import stream_features
from stream_cluster.worker.live_config import LiveConfig
from stream_cluster.worker.models.log import RefitAnswer, RefitRequest
from stream_cluster.worker.models.topic import ModelsTopic
from stream_cluster.worker.trainer.bootstrap import Bootstrap
from stream_cluster.worker.trainer.feeder import Feeder
from stream_cluster.worker.trainer.fit_process import FitProcess

log = logging.getLogger(__name__)

_TICK_S = 0.25
_RETRY_S = 2


class Trainer:
    def __init__(self, client: KafkaClient, live_config: LiveConfig, models: ModelsTopic, telemetry: Telemetry) -> None:
        self._client, self._live_config, self._models, self._telemetry = client, live_config, models, telemetry
        self._fits = FitProcess()
        self._refitting: asyncio.Task[bool] | None = None
        self._warnings = Throttle(log)

    async def run(self) -> None:
        with closing(self._fits):
            self._fits.start(self._live_config.current.model)
            while True:
                try:
                    while not self._models.current:
                        await self._found()
                    await self._keep_up()
                except (StartOver, CorruptBatch) as error:
                    self._warnings.log(logging.WARNING, "sampling", f"{error}; the trainer will rebuild its window")
                    await asyncio.sleep(_RETRY_S)

    async def _found(self) -> None:
        gathering = Bootstrap(self._client, self._live_config, self._telemetry).gather()
        policy = await first_of(gathering, self._models.until(lambda: self._models.current))
        if policy is None:
            return  # A model was imported meanwhile.
        log.info("fitting the first model", extra={"rows": policy.rows})
        if not await self._refit(policy, "first", self._live_config.current, []):
            await asyncio.sleep(_RETRY_S)

    async def _keep_up(self) -> None:
        """Follow the labellers, until a model arrives whose rows are laid out otherwise than the window's."""
        config, current = self._live_config.current, self._models.current
        assert current
        features = stream_features(config, current)
        policy = RefitPolicy(config, features)
        policy.adopt(current, time.time())
        async with aclosing(Feeder(self._client, config, features)) as feeder:
            await feeder.rebuild(policy, config)
            try:
                while True:
                    if (saved := self._live_config.current) is not config:
                        if (saved.seed, saved.model) != (config.seed, config.model):
                            await self._abandon_refit()
                        policy.reconfigure(config := saved)
                    await feeder.follow(policy, config)
                    if self._models.current and self._models.current is not current:
                        if stream_features(config, current := self._models.current) != features:
                            return
                        policy.adopt(current, time.time())
                    self._refit_if_due(policy, config)
                    await asyncio.sleep(_TICK_S)
            finally:
                await self._abandon_refit()

    def _refit_if_due(self, policy: RefitPolicy, config: Config) -> None:
        if self._refitting:
            if not self._refitting.done():
                return
            finished, self._refitting = self._refitting, None
            finished.result()
        requests = self._models.log.open_requests(time.time())
        reason: Reason | None = "request" if requests else policy.due(time.time())
        if reason:
            self._refitting = asyncio.create_task(self._refit(policy, reason, config, requests))

    async def _abandon_refit(self) -> None:
        refitting, self._refitting = self._refitting, None
        await cancel(refitting)

    async def _refit(self, policy: RefitPolicy, reason: Reason, config: Config, requests: list[RefitRequest]) -> bool:
        """Fit, publish if that gave a model, answer the requests, and say whether all went well."""
        outcome = await self._fit(policy, reason, config)
        if outcome.model and not await self._models.publish(outcome.model):
            outcome = replace(outcome, model=None, verdict="another model was published while this one was fitted")
        policy.finished(outcome, time.time())
        self._telemetry.refit_finished(outcome)
        _log_outcome(outcome)
        for request in requests:
            version = outcome.model.version if outcome.model else None
            await self._models.notify(RefitAnswer(request.id, version, outcome.verdict, outcome.has_failed))
        await self._models.trim()
        return not outcome.has_failed

    async def _fit(self, policy: RefitPolicy, reason: Reason, config: Config) -> RefitOutcome:
        job = policy.job(reason, time.time())
        try:
            outcome = await self._fits.run(job, config.model)
        except StreamClusterError as error:
            return RefitOutcome.failed(reason, str(error))
        if outcome.has_failed and not job.current:
            raise UsageError(outcome.verdict)  # With these options there will never be a model.
        if outcome.model and not job.current:
            return replace(outcome, model=operator_actions.founded(outcome.model, uuid.uuid4().hex))
        return outcome


def _log_outcome(outcome: RefitOutcome) -> None:
    facts = {"reason": outcome.reason, "rows": outcome.rows, "seconds": round(outcome.seconds, 3)}
    if outcome.has_failed:
        log.error("a refit failed: %s", outcome.verdict, extra={"reason": outcome.reason})
    elif not outcome.model:
        log.info("a refit kept the model: %s", outcome.verdict, extra=facts)
    else:
        changes = [change.summary() for change in outcome.model.identity.changes if outcome.model.version > 1]
        log.info("published model %d: %s", outcome.model.version, outcome.verdict, extra=facts | {"changes": changes})
        for warning in outcome.model.warnings:
            log.warning("%s", warning, extra={"version": outcome.model.version})
