"""Starts a worker's parts in order, runs them side by side, and stops them in order."""

import asyncio
import logging
from contextlib import suppress

from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Config
from stream_cluster.errors import NewerFormat
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer.group import Membership
from stream_cluster.kafka.consumer.offsets import Assignment
from stream_cluster.runtime.tasks import cancel, first_of, in_daemon_thread, task_group
from stream_cluster.telemetry import Telemetry
from stream_cluster.web.server import serving
from stream_cluster.worker.labeller.labeller import Labeller
from stream_cluster.worker.labeller.lag import LagMeter
from stream_cluster.worker.labeller.pipeline import stream_features
from stream_cluster.worker.live_config import LiveConfig
from stream_cluster.worker.models import ownership
from stream_cluster.worker.models.topic import ModelsTopic
from stream_cluster.worker.table.mode import with_mode
from stream_cluster.worker.table.session import TableSession
from stream_cluster.worker.table.trainer import TableTrainer
from stream_cluster.worker.trainer.trainer import Trainer
from stream_cluster.worker.warm_up import warm_up_embedder, warm_up_table, warm_up_worker

log = logging.getLogger(__name__)

_STATE_INTERVAL_S = 0.5
_EVICTION_S = 3  # How long after its session timeout a stopped member may still be listed.


class Worker:
    """Labels the input topic, and trains while it holds partition 0.

    `await Worker(config).run()` goes on until it is cancelled. It then finishes the writes in flight, commits and
    leaves the group. A failure that waiting can't fix raises `StreamClusterError`.
    """

    def __init__(self, config: Config) -> None:
        config.model.require_k()
        self.config = config
        self.telemetry = Telemetry(config)
        self.url: str | None = None

    async def run(self) -> None:
        config = self.config
        with KafkaClient(config.kafka, patience_s=None) as client:
            async with serving(self.telemetry, config.http, config.input) as url:
                self.url = url
                log.info("serving the dashboard", extra={"url": url, "port": int(url.rstrip("/").rpartition(":")[2])})
                await _Run(client, config, self.telemetry).run()


class _Run:
    """The parts of one run."""

    def __init__(self, client: KafkaClient, config: Config, telemetry: Telemetry) -> None:
        self._client, self._config, self._telemetry = client, config, telemetry
        self._live_config = LiveConfig(config, telemetry.config_rejected)
        self._models = ModelsTopic(client, config, self._on_model)
        self._labeller = Labeller(client, config, self._models, telemetry)
        self._membership = Membership(client, config, self._work)
        self._training: asyncio.Future[None] | None = None
        self._is_replaying = True
        telemetry.is_live = lambda: self._labeller.is_live()

    async def run(self) -> None:
        lag = LagMeter(self._client, self._config, self._telemetry, lambda: self._labeller.delivered())
        async with task_group() as self._tasks:
            try:
                await first_of(self._serve(), self._live_config.watch(), self._report_state(), lag.run())
            finally:
                self._telemetry.ready = False
                await cancel(self._training)

    async def _serve(self) -> None:
        await self._wait_for_input()
        await self._choose_mode()
        config, models = self._config, self._models
        # Before the group is joined, so that a first compilation holds up no other member.
        await warm_up_worker(config)
        await models.provide()
        await models.catch_up()
        self._is_replaying = False
        await models.refuse_if_lost(await models.stamps())
        await ownership.require_free(self._client, config, models, config.kafka.session_timeout + _EVICTION_S)
        if config.input.embeds:
            self._telemetry.waiting_for = "the embedder"
            embedder = await in_daemon_thread(lambda: warm_up_embedder(config, models.current))
            log.info("loaded the embedder", extra={"embedder": embedder.id.name})
            self._telemetry.waiting_for = "the first model"
        if models.current:
            stream_features(config, models.current)
            self._announce(models.current)
        else:
            models.require_readable()
        if not models.log.newer_format:
            await ownership.adopt(config, models)
        watches = ownership.keep_owning(config, models), self._watch_format()
        await first_of(models.follow(), self._membership.serve(), *watches)

    async def _choose_mode(self) -> None:
        self._config, advice = await with_mode(self._client, self._config)
        if advice:
            log.warning("%s", advice)
        if self._config.input.mode == "table":
            log.info("the input is a table, so each key's label follows both its latest row and the model")
            self._labeller = Labeller(self._client, self._config, self._models, self._telemetry, TableSession)
            self._telemetry.moved_by = self._models.log.moves.summary
            await in_daemon_thread(lambda: warm_up_table(self._config))

    async def _watch_format(self) -> None:
        models = self._models
        await models.until(lambda: models.log.newer_format)
        if not models.current:
            models.require_readable()  # Partitions that it can't label are better left to the others.
        assert models.current
        self._telemetry.must_upgrade, self._telemetry.is_trainer = True, False
        log.error(
            "%s. Until then this worker labels with model %d, and trains nothing",
            models.log.newer_format,
            models.current.version,
        )
        await asyncio.Future()

    async def _train(self) -> None:
        models = self._models
        with suppress(NewerFormat):
            models.require_readable()
            kind = TableTrainer if self._config.input.mode == "table" else Trainer
            trainer = kind(self._client, self._live_config, models, self._telemetry)
            await first_of(trainer.run(), models.until(lambda: models.log.newer_format))

    async def _wait_for_input(self) -> None:
        topic = self._config.input.require_topic()
        self._telemetry.waiting_for = f"the topic {topic}"
        await topics.wait_for(self._client, topic)
        self._telemetry.waiting_for = "the first model"

    def _on_model(self, model: Model) -> None:
        self._telemetry.model_seen(model, replayed=self._is_replaying)
        if not self._is_replaying:
            self._announce(model)

    def _announce(self, model: Model) -> None:
        self._telemetry.waiting_for = None
        facts = {"version": model.version, "clusters": len(model.ids), "reason": model.reason, "pinned": model.pinned}
        log.info("labelling with a model", extra=facts)

    async def _work(self, assignment: Assignment) -> None:
        is_trainer = 0 in assignment.partitions and not self._models.log.newer_format
        log.info("joined the group", extra={"partitions": assignment.partitions, "trainer": is_trainer})
        self._telemetry.partitions, self._telemetry.is_trainer = assignment.partitions, is_trainer
        self._telemetry.ready = True
        # The trainer outlives a rebalance that leaves it partition 0, and so keeps its window.
        if is_trainer and not self._training:
            self._training = self._tasks.create_task(self._train())
        elif not is_trainer:
            training, self._training = self._training, None
            await cancel(training)
            if not self._models.current:
                log.info("waiting for the first model, from the worker that holds partition 0")
        await self._labeller.work(assignment)

    async def _report_state(self) -> None:
        while True:
            self._telemetry.config_invalid = self._live_config.is_invalid
            self._telemetry.shows_ids = self._live_config.current.model.examples > 0
            self._telemetry.connected = self._client.is_reachable
            self._telemetry.ready = self._membership.is_member
            await asyncio.sleep(_STATE_INTERVAL_S)
