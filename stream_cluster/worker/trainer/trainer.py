"""Reads the input step by step, ahead of the labellers where they are behind, and refits when the policy says so."""

import asyncio
import logging
import math
import time
from contextlib import aclosing, closing, suppress

from stream_cluster.clustering.algorithms import require_room
from stream_cluster.clustering.model.model import Model
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.errors import StartOver
from stream_cluster.kafka.records.batch_reader import CorruptBatch
from stream_cluster.runtime.logs import Throttle
from stream_cluster.runtime.tasks import first_of, in_daemon_thread, in_slices
from stream_cluster.telemetry import Telemetry
from stream_cluster.training.groups.policy import GroupPolicy, policy_for
from stream_cluster.training.refit.jobs import Reason
from stream_cluster.worker.labeller.pipeline import block_records, stream_features
from stream_cluster.worker.live_config import LiveConfig
from stream_cluster.worker.models.schedule import FEW_EVENTS, Progress
from stream_cluster.worker.models.topic import ModelsTopic
from stream_cluster.worker.setbacks import Setbacks
from stream_cluster.worker.trainer.bootstrap import Bootstrap
from stream_cluster.worker.trainer.feeder import Feeder, Rows
from stream_cluster.worker.trainer.pace import Pace
from stream_cluster.worker.trainer.refitter import Refitter
from stream_cluster.worker.trainer.sampler import Stretch, size_of

log = logging.getLogger(__name__)

_RETRY_S = 2
_REBUILT_TEXTS = 20_000  # Each must be embedded again, on the cores that label.
_REPORT_S = 0.4  # How often waiting labellers hear how far the trainer has read.
_CONFIG_POLL_S = 0.25


class _OtherFeatures(Exception):
    """Rows are to be laid out otherwise: as `features` says, or else as the current model does."""

    def __init__(self, features: FeatureSpec | None = None) -> None:
        self.features = features


class Trainer:
    def __init__(self, client: KafkaClient, live_config: LiveConfig, models: ModelsTopic, telemetry: Telemetry) -> None:
        self._client, self._live_config, self._models = client, live_config, models
        self._bootstrap, self._refitter = Bootstrap(client, telemetry), Refitter(models, telemetry)
        self._warnings = Throttle(log)

    async def run(self) -> None:
        features, setbacks = None, Setbacks()
        with closing(self._refitter.fits):
            self._refitter.fits.start(self._live_config.current.model)
            while True:
                began = time.monotonic()
                try:
                    features = features or await self._features()
                    parts = self._client, self._live_config, self._models, self._bootstrap, self._refitter
                    async with aclosing(_Run(*parts, features)) as run:
                        await run.follow()
                except _OtherFeatures as change:
                    features = change.features
                except (StartOver, CorruptBatch) as error:
                    if not self._models.current:  # Once there is one, the labeller comes to the batch and judges it.
                        setbacks.note(error, time.monotonic() - began)
                    self._warnings.log(logging.WARNING, "sampling", f"{error}; the trainer will rebuild its window")
                    features = None
                    await asyncio.sleep(_RETRY_S)

    async def _features(self) -> FeatureSpec:
        async def of_model() -> FeatureSpec:
            model = await self._models.wait_for_model()
            return stream_features(self._live_config.current, model)

        if self._models.current:
            return await of_model()
        features = await first_of(of_model(), self._bootstrap.features(self._live_config.current))
        try:
            await in_daemon_thread(lambda: require_room(self._live_config.current.model, features.dimensions))
        except UsageError as error:  # Not yet the end: the config may be corrected, or these events be a mistake.
            log.error("the first fit will fail: %s", error)
        return features


class _Run:
    """One policy, fed rows of one layout. As in `replay`, no row is read while a refit runs."""

    def __init__(
        self,
        client: KafkaClient,
        live_config: LiveConfig,
        models: ModelsTopic,
        bootstrap: Bootstrap,
        refitter: Refitter,
        features: FeatureSpec,
    ) -> None:
        self._live_config, self._models, self._bootstrap, self._refitter = live_config, models, bootstrap, refitter
        self._config, self._features = live_config.current, features
        self._policy, self._feeder = policy_for(self._config, features), Feeder(client, self._config, features)
        self._pace = Pace(features.dimensions, self._policy.rows_needed)
        self._block = block_records(self._config, features)
        self._adopted: Model | None = None
        is_outdated = models.current and stream_features(self._config, models.current) != features
        self._outdated = models.current if is_outdated else None
        self._missing = 0  # Rows that the first model still waits for.
        self._is_ahead = False  # Labellers may not have come this far.
        self._is_burst = False  # More waits than a second of the stream brings.
        self._reported_at = self._checked_at = -math.inf
        self._checked_counts = 0.0, 0

    async def aclose(self) -> None:
        await self._feeder.aclose()

    @property
    def _has_model(self) -> bool:
        return self._models.current is not self._outdated

    @property
    def _step_rows(self) -> int:
        return self._block if self._adopted and self._adopted.pinned else self._policy.step

    async def follow(self) -> None:
        feeder = self._feeder
        stretch = await feeder.sampler.backlog()
        if self._models.current:
            await self._rebuild(stretch)
        while True:
            await self._begin(stretch)
            await self._step()
            while not feeder.is_done:
                await self._step()
            await self._pause()
            stretch = await feeder.sampler.after(feeder.positions)

    async def _rebuild(self, backlog: Stretch) -> None:
        """Fill the window from what was labelled before now."""
        feeder, policy, refit = self._feeder, self._policy, self._config.refit
        window = await feeder.sampler.window(backlog, refit.window, policy.rows_needed)
        rows = min(refit.sample, _REBUILT_TEXTS) if self._features.embedder else refit.sample
        await feeder.begin(window)
        while not feeder.is_done:
            self._observe(await feeder.take(self._block, max(size_of(window) / rows, 1)), history=True)
        if policy.rows:
            log.info("rebuilt the window", extra={"rows": policy.rows, "events": size_of(window)})

    async def _begin(self, stretch: Stretch) -> None:
        if not self._has_model and size_of(stretch):
            self._missing = await self._bootstrap.first_rows(self._config, self._features, stretch) - self._policy.rows
        self._pace.arrivals.note(sum(span.stop for span in stretch.values()), time.monotonic())
        self._pace.begin(size_of(stretch), time.monotonic())
        self._is_ahead = size_of(stretch) > FEW_EVENTS
        self._is_burst = size_of(stretch) > self._pace.arrivals.rate
        await self._feeder.begin(stretch)

    async def _step(self) -> None:
        feeder, policy = self._feeder, self._policy
        if self._live_config.current is not self._config:
            self._config = self._live_config.current
            policy.reconfigure(self._config)
            self._pace.refitted(0)  # New options hold at once.
        if self._has_model:
            stride = self._pace.stride(time.monotonic())
            # Live, the policy would be asked each second. A sparse sample skips more, or each row would bring a refit.
            rows = await feeder.take(self._step_rows, stride, within_s=stride**2)
        else:
            rows = await feeder.take(min(max(self._missing, policy.rows_needed - policy.rows, 1), self._block), 1)
            self._missing -= rows.size
        self._observe(rows)
        await self._check_length()
        if self._has_model or self._missing <= 0 or feeder.is_done:
            await self._refit_if_due()
        await self._report()
        await asyncio.sleep(0)

    def _now(self) -> float:
        return now if (now := self._feeder.clock.now) > -math.inf else time.time()

    def _observe(self, rows: Rows, *, history: bool = False) -> None:
        if rows.size:
            self._adopt()
            self._policy.observe(rows.values, rows.times, rows.weights, rows.event_ids, history=history)
            self._pace.passed(float(rows.weights.sum()))

    def _adopt(self) -> None:
        if (current := self._models.current) and self._has_model and current is not self._adopted:
            if stream_features(self._config, current) != self._features:
                raise _OtherFeatures
            if self._feeder.clock.now > -math.inf:  # The first row starts the clock.
                self._policy.adopt(current, self._now())
                self._adopted = current

    async def _check_length(self) -> None:
        """Where most of the latest events have the wrong length, see whether the mistake is the model's."""
        counts = self._feeder.decoded, self._feeder.rejected["wrong_length"]
        decoded, wrong = (now - then for now, then in zip(counts, self._checked_counts, strict=True))
        if wrong <= decoded:
            self._checked_counts = counts
        elif time.monotonic() - self._checked_at > _RETRY_S:
            self._checked_counts, self._checked_at = counts, time.monotonic()
            model = self._models.current
            other = await self._bootstrap.other_length(self._config, self._features, model)
            if other and model is self._models.current:
                lengths = other.numeric, self._features.numeric
                log.warning("most events have %d numbers and not %d, so the clusters are found anew", *lengths)
                raise _OtherFeatures(other)

    async def _refit_if_due(self) -> None:
        self._adopt()
        is_backlog = self._is_burst and not self._feeder.is_done
        if isinstance(self._policy, GroupPolicy):
            await in_slices(self._policy.work(self._now(), is_backlog=is_backlog))
            self._feeder.favour(self._policy.take_disturbed())
            self._adopt()
        requests = self._models.log.open_requests(time.time())
        has_time = self._pace.can_refit or not self._is_burst
        due = self._policy.due(self._now(), is_backlog=is_backlog) if has_time else None
        reason: Reason | None = "request" if requests and self._has_model else due
        if not reason:
            return
        fitting = self._refitter.fit(self._policy.job(reason, self._now()), self._config, is_backlog=is_backlog)
        if not (outcome := await first_of(fitting, self._options_changed())):
            return
        fitted_at = time.monotonic()
        is_awaited = self._has_model and (self._is_ahead or self._models.log.schedule.is_awaited)
        outcome = await self._refitter.publish(
            outcome, Progress(self._feeder.positions) if is_awaited else None, requests
        )
        self._policy.finished(outcome, self._now())
        if self._adopted:  # However long the first fit took, its young model needs the next ones.
            self._pace.refitted(outcome.seconds + time.monotonic() - fitted_at)
        if outcome.model and self._adopted:
            self._pace.changed(self._policy.drifted if isinstance(self._policy, GroupPolicy) else 1)
            self._reported_at = time.monotonic()
        self._adopt()

    async def _options_changed(self) -> None:
        """Return once the running fit is for options that no longer hold."""
        while ((saved := self._live_config.current).seed, saved.model) == (self._config.seed, self._config.model):
            await asyncio.sleep(_CONFIG_POLL_S)

    async def _report(self) -> None:
        feeder, policy, schedule = self._feeder, self._policy, self._models.log.schedule
        if not self._models.current and feeder.is_done:
            self._bootstrap.report(policy.rows_needed, policy.rows, feeder.rejected.total(), feeder.last_rejection)
        if not (feeder.is_done or time.monotonic() - self._reported_at > _REPORT_S):
            return
        self._reported_at = time.monotonic()
        if not feeder.is_done:
            self._pace.arrivals.note(sum((await feeder.sampler.ends(feeder.positions)).values()), time.monotonic())
        if self._has_model and schedule.is_awaited and feeder.positions != schedule.read_to:
            await self._models.notify(Progress(feeder.positions))

    async def _pause(self) -> None:
        """Rest until a step's worth of events may have come, or some labeller waits."""
        schedule = self._models.log.schedule
        was_awaited = schedule.is_awaited and not self._is_ahead  # For events that the trainer can't see yet.
        with suppress(TimeoutError):
            async with asyncio.timeout(self._pace.pause_s(self._step_rows)):
                await self._models.until(lambda: schedule.is_awaited and not was_awaited)
