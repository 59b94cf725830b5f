"""Carries out one refit: fits off the event loop, publishes what comes of it, and answers those who asked."""

import logging
import time
from dataclasses import replace

from stream_cluster.config import Config
from stream_cluster.errors import StreamClusterError, UsageError
from stream_cluster.telemetry import Telemetry
from stream_cluster.training.groups.batch import Job
from stream_cluster.training.refit.jobs import RefitOutcome
from stream_cluster.worker.models.log import RefitAnswer, RefitRequest
from stream_cluster.worker.models.schedule import Progress
from stream_cluster.worker.models.topic import ModelsTopic
from stream_cluster.worker.trainer.bootstrap import as_first
from stream_cluster.worker.trainer.fit_process import FitProcess

log = logging.getLogger(__name__)


class Refitter:
    def __init__(self, models: ModelsTopic, telemetry: Telemetry) -> None:
        self.fits = FitProcess()
        self._models, self._telemetry = models, telemetry

    async def fit(self, job: Job, config: Config, *, is_backlog: bool = False) -> RefitOutcome:
        """The job's rows are freed once they are sent, unless the caller keeps it."""
        replaced, reason, has_parent = self._models.current, job.reason, job.current is not None
        # Labels wait for a first model, and for a backlog, of which a labeller may not have sent word yet.
        is_urgent = not has_parent or is_backlog or self._models.log.schedule.is_awaited
        fitting = self.fits.run(job, config.model, is_urgent=is_urgent)
        del job
        try:
            outcome = await fitting
        except StreamClusterError as error:
            return RefitOutcome.failed(reason, str(error))
        if outcome.has_failed and not replaced:
            raise UsageError(outcome.verdict)  # With these options there will never be a model.
        if not outcome.model:
            return outcome
        model = outcome.model if has_parent else as_first(outcome.model, replaced)
        return replace(outcome, model=replace(model, created=time.time()))

    async def publish(
        self, outcome: RefitOutcome, progress: Progress | None, requests: list[RefitRequest]
    ) -> RefitOutcome:
        """`progress` says up to where the outgoing model still labels. Returns the outcome as it really ended."""
        if outcome.model and progress:
            await self._models.append_notice(progress)
        if outcome.model and not await self._models.publish(outcome.model):
            outcome = replace(outcome, model=None, verdict="another model was published while this one was fitted")
        self._telemetry.refit_finished(outcome)
        _log_outcome(outcome)
        for request in requests:
            version = outcome.model.version if outcome.model else None
            await self._models.notify(RefitAnswer(request.id, version, outcome.verdict, outcome.has_failed))
        await self._models.trim()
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
