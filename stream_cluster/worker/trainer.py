"""Keeps the window, fits off the event loop when the learner says so, and publishes what comes of it."""

import asyncio
import logging
import time
import uuid
from contextlib import aclosing, closing
from dataclasses import replace

from stream_cluster.config import Config
from stream_cluster.errors import StreamClusterError, UsageError
from stream_cluster.kafka.batch_reader import CorruptBatch
from stream_cluster.kafka.cluster import Cluster
from stream_cluster.kafka.failures import StartOver
from stream_cluster.logs import Throttle
from stream_cluster.tasks import cancel, first_of
from stream_cluster.telemetry import Telemetry
from stream_cluster.training import succession
from stream_cluster.training.jobs import Reason, RefitOutcome
from stream_cluster.training.learner import Learner
from stream_cluster.worker.feeding import Feeder
from stream_cluster.worker.fit_process import FitProcess
from stream_cluster.worker.founding import Founding
from stream_cluster.worker.labelling import stream_features
from stream_cluster.worker.ledger import RefitAnswer, RefitRequest
from stream_cluster.worker.models_topic import ModelsTopic
from stream_cluster.worker.reloading import LiveConfig

log = logging.getLogger(__name__)

_TICK_S = 0.25
_RETRY_S = 2


class Trainer:
    def __init__(self, cluster: Cluster, live_config: LiveConfig, models: ModelsTopic, telemetry: Telemetry) -> None:
        self._cluster, self._live_config, self._models, self._telemetry = cluster, live_config, models, telemetry
        self._fits = FitProcess()
        self._refitting: asyncio.Task[bool] | None = None
        self._warnings = Throttle(log)

    async def run(self) -> None:
        with closing(self._fits):
            self._fits.start(self._live_config.current.model)
            while True:
                try:
                    while not self._models.head:
                        await self._found()
                    await self._keep_up()
                except (StartOver, CorruptBatch) as error:
                    self._warnings.log(logging.WARNING, "sampling", f"{error}; the trainer will rebuild its window")
                    await asyncio.sleep(_RETRY_S)

    async def _found(self) -> None:
        gathering = Founding(self._cluster, self._live_config, self._telemetry).gather()
        learner = await first_of(gathering, self._models.until(lambda: self._models.head))
        if learner is None:
            return  # A model was imported meanwhile.
        log.info("fitting the first model", extra={"rows": learner.rows})
        if not await self._refit(learner, "first", self._live_config.current, []):
            await asyncio.sleep(_RETRY_S)

    async def _keep_up(self) -> None:
        """Follow the labellers, until a model arrives whose rows are laid out otherwise than the window's."""
        config, head = self._live_config.current, self._models.head
        assert head
        features = stream_features(config, head)
        learner = Learner(config, features)
        learner.adopt(head, time.time())
        async with aclosing(Feeder(self._cluster, config, features)) as feeder:
            await feeder.rebuild(learner, config)
            try:
                while True:
                    if (saved := self._live_config.current) is not config:
                        if (saved.seed, saved.model) != (config.seed, config.model):
                            await self._abandon_refit()
                        learner.reconfigure(config := saved)
                    await feeder.follow(learner, config)
                    if self._models.head and self._models.head is not head:
                        if stream_features(config, head := self._models.head) != features:
                            return
                        learner.adopt(head, time.time())
                    self._refit_if_due(learner, config)
                    await asyncio.sleep(_TICK_S)
            finally:
                await self._abandon_refit()

    def _refit_if_due(self, learner: Learner, config: Config) -> None:
        if self._refitting:
            if not self._refitting.done():
                return
            finished, self._refitting = self._refitting, None
            finished.result()
        requests = self._models.ledger.open_requests(time.time())
        reason: Reason | None = "request" if requests else learner.due(time.time())
        if reason:
            self._refitting = asyncio.create_task(self._refit(learner, reason, config, requests))

    async def _abandon_refit(self) -> None:
        refitting, self._refitting = self._refitting, None
        await cancel(refitting)

    async def _refit(self, learner: Learner, reason: Reason, config: Config, requests: list[RefitRequest]) -> bool:
        """Fit, publish if that gave a model, answer the requests, and say whether all went well."""
        outcome = await self._fit(learner, reason, config)
        if outcome.model and not await self._models.publish(outcome.model):
            outcome = replace(outcome, model=None, verdict="another model was published while this one was fitted")
        learner.finished(outcome, time.time())
        self._telemetry.refit_finished(outcome)
        _log_outcome(outcome)
        for request in requests:
            version = outcome.model.version if outcome.model else None
            await self._models.notify(RefitAnswer(request.id, version, outcome.verdict, outcome.has_failed))
        await self._models.trim()
        return not outcome.has_failed

    async def _fit(self, learner: Learner, reason: Reason, config: Config) -> RefitOutcome:
        job = learner.job(reason, time.time())
        try:
            outcome = await self._fits.run(job, config.model)
        except StreamClusterError as error:
            return RefitOutcome.failed(reason, str(error))
        if outcome.has_failed and not job.head:
            raise UsageError(outcome.verdict)  # With these options there will never be a model.
        if outcome.model and not job.head:
            return replace(outcome, model=succession.founded(outcome.model, uuid.uuid4().hex))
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
