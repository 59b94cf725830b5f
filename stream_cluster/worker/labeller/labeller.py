"""Labels the partitions of each assignment, starting over from the committed offsets whenever it must."""

import asyncio
import logging
import time
import uuid
from contextlib import aclosing
from dataclasses import replace

from stream_cluster.config import Config
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.admin.topics import Topic
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer import offsets
from stream_cluster.kafka.consumer.fetcher import Fetcher
from stream_cluster.kafka.consumer.offsets import Assignment, Commit
from stream_cluster.kafka.errors import StartOver
from stream_cluster.kafka.producer.idempotent import Producer
from stream_cluster.kafka.producer.transactional import TransactionalProducer
from stream_cluster.kafka.records.batch_reader import CorruptBatch
from stream_cluster.runtime.logs import Throttle
from stream_cluster.telemetry import Telemetry
from stream_cluster.worker.blueprints import provide_outputs
from stream_cluster.worker.labeller.checkpoints import Checkpoints, saved_offsets
from stream_cluster.worker.labeller.delivery import AtLeastOnce, ExactlyOnce
from stream_cluster.worker.labeller.pipeline import Pipeline
from stream_cluster.worker.labeller.session import Session, SessionParts
from stream_cluster.worker.models.log import Stamp
from stream_cluster.worker.models.topic import ModelsTopic
from stream_cluster.worker.setbacks import Setbacks

log = logging.getLogger(__name__)

_RESTART_PAUSE_S = 0.5
_STUCK_AFTER_S = 120
_MIN_TRANSACTION_TIMEOUT_S = 10


def open_producer(client: KafkaClient, config: Config, role: str, predecessor: Producer | None = None) -> Producer:
    """A producer that keeps the configured guarantee. `role` sets its transactional id apart within the group."""
    if config.output.delivery == "at-least-once":
        return Producer(client)
    timeout_s = max(config.kafka.session_timeout, _MIN_TRANSACTION_TIMEOUT_S)
    if isinstance(predecessor, TransactionalProducer):
        timeout_s = predecessor.needed_timeout_s
    return TransactionalProducer(client, f"{config.group}.{role}", timeout_s)


class Labeller:
    def __init__(
        self,
        client: KafkaClient,
        config: Config,
        models: ModelsTopic,
        telemetry: Telemetry,
        kind: type[Session] = Session,
    ) -> None:
        self._kind = kind
        self._client, self._config, self._models, self._telemetry = client, config, models, telemetry
        self._role = config.kafka.group_instance_id or uuid.uuid4().hex
        self._session: Session | None = None
        self._delivery: AtLeastOnce | None = None
        self._producer: Producer | None = None
        self._topic_id: str | None = None
        self._setbacks = Setbacks()
        self._warnings = Throttle(log)

    def is_live(self) -> bool:
        """False if labelling neither goes on nor waits for Kafka or the registry."""
        session = self._session
        return not session or time.monotonic() - max(session.turned_at, self._client.waited_at) < _STUCK_AFTER_S

    def delivered(self) -> dict[int, int]:
        """The offsets up to which readers can see labels; none between sessions."""
        return self._delivery.delivered if self._delivery else {}

    async def work(self, assignment: Assignment) -> None:
        while assignment.partitions:
            began = time.monotonic()
            try:
                outputs = await provide_outputs(self._client, self._config)
                with self._client.holding({assignment.topic: 0} | {each.name: each.partitions for each in outputs}):
                    topic_id = self._client.topic_ids.get(assignment.topic)
                    if self._topic_id not in (None, topic_id):
                        self._models.log.schedule.forget()  # Its offsets are those of the deleted topic.
                    self._topic_id = topic_id
                    await self._run_session(replace(assignment, topic_id=topic_id), outputs)
            except (StartOver, CorruptBatch) as error:
                self._setbacks.note(error, time.monotonic() - began)
                self._warnings.log(logging.WARNING, str(error), f"{error}; going on from the committed offsets")
                await asyncio.sleep(_RESTART_PAUSE_S)

    async def _run_session(self, assignment: Assignment, outputs: tuple[Topic, ...]) -> None:
        client, config = self._client, self._config
        # The producer comes first: it ends a predecessor's transaction, which may still move the offsets.
        self._producer = open_producer(client, config, self._role, self._producer)
        async with self._producer as producer:
            starts = await self._claim(assignment)
            await self._models.wait_for_model()
            guarantee = ExactlyOnce if isinstance(producer, TransactionalProducer) else AtLeastOnce
            delivery = guarantee(client, assignment, producer, starts)
            async with (
                aclosing(Pipeline(client, config)) as pipeline,
                Fetcher(client, assignment.topic, starts, on_reset=self._on_reset) as fetcher,
            ):
                assert self._models.current
                await pipeline.adopt(self._models.current)
                checkpoints = Checkpoints(self._models, assignment, delivery)
                shared = client, config, self._telemetry, self._models
                session = self._kind(SessionParts(*shared, pipeline, fetcher, producer, delivery, checkpoints, outputs))
                self._session, self._delivery = session, delivery
                try:
                    await session.run()
                finally:
                    self._session = self._delivery = None

    async def _claim(self, assignment: Assignment) -> dict[int, int]:
        """Find where each partition starts, and commit that.

        The commit proves that the assignment still holds, and pins `input.start = "latest"` across restarts. A topic
        that was made while this worker ran is read from its beginning, as all its events came after the start.
        """
        client, group, topic = self._client, assignment.group, assignment.topic
        every_partition = client.known_partitions(topic)
        everyones = await offsets.committed(client, group, topic, every_partition)
        await self._models.refuse_if_lost(Stamp.among(commit.note for commit in everyones.values()))
        own = await offsets.committed(client, group, topic, assignment.partitions, stable=True)
        starts = {partition: commit.offset for partition, commit in own.items()}
        saved = saved_offsets(self._models, assignment)
        if forgotten := (saved.keys() & set(assignment.partitions)) - starts.keys():
            log.warning("Kafka has forgotten the group's offsets, so their copy in %s is used", self._models.name)
            starts |= {partition: saved[partition] for partition in forgotten}
        if self._config.input.start == "latest" and not (everyones or own or saved or topic in client.new_topics):
            # For the whole group at once, so that a partition with no commit is one that was added later.
            starts = await topics.offsets_at(client, topic, every_partition, topics.LATEST)
        starts |= await topics.offsets_at(client, topic, set(assignment.partitions) - starts.keys(), topics.EARLIEST)
        note = Stamp.note(self._models.current)
        await offsets.commit(client, assignment, {each: Commit(start, note) for each, start in starts.items()})
        return {partition: starts[partition] for partition in assignment.partitions}

    def _on_reset(self, partition: int, position: int, new_position: int) -> None:
        facts = {"partition": partition, "offset": position, "new_offset": new_position}
        if new_position > position:
            log.warning("%s events expired before they were read", f"{new_position - position:,}", extra=facts)
            self._telemetry.skipped(new_position - position)
        else:
            log.warning("the input was truncated, so it is read again from an earlier offset", extra=facts)
            self._models.log.schedule.forget()
