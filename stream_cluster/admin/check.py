"""Finds out, without writing anything, whether a worker with this config would run."""

from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Literal

from stream_cluster.admin.models import read_models
from stream_cluster.clustering.algorithms import require_room
from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Config
from stream_cluster.errors import StreamClusterError, Unavailable
from stream_cluster.kafka.admin import permissions, topics
from stream_cluster.kafka.admin.topics import Topic
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.client.connection import Address
from stream_cluster.kafka.errors import AccessDenied
from stream_cluster.runtime.tasks import all_of, in_daemon_thread
from stream_cluster.worker import blueprints
from stream_cluster.worker.blueprints import Blueprint
from stream_cluster.worker.labeller.pipeline import stream_features
from stream_cluster.worker.models import ownership
from stream_cluster.worker.table.mode import with_mode
from stream_cluster.worker.trainer.feeder import survey_of
from stream_cluster.worker.trainer.sampler import between, newest, size_of
from stream_cluster.worker.warm_up import warm_up_embedder

_NEWEST_EVENTS = 200

Status = Literal["ok", "warning", "failed"]


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    status: Status
    detail: str


@dataclass(frozen=True, slots=True)
class Acl:
    resource: Literal["topic", "group", "transactional id prefix"]
    name: str
    operations: tuple[str, ...]


@dataclass(slots=True)
class Report:
    findings: list[Finding] = field(default_factory=list)
    topics: list[Blueprint] = field(default_factory=list)
    acls: list[Acl] = field(default_factory=list)
    exit_code: int = 0


def needed_acls(config: Config) -> list[Acl]:
    create = ("Create",) if config.kafka.create_topics else ()
    read, moves = ("Read",) if config.input.mode == "table" else (), config.output.moves_topic
    acls = [
        Acl("topic", config.input.require_topic(), ("Read", "DescribeConfigs")),
        Acl("topic", config.labels_topic, (*read, "Write", "DescribeConfigs", *create)),
        *([Acl("topic", moves, ("Read", "Write", "DescribeConfigs", *create))] if moves else []),
        Acl("topic", config.dead_letter_topic, ("Write", "DescribeConfigs", *create)),
        Acl("topic", config.models_topic, ("Read", "Write", "DescribeConfigs", *create)),
        Acl("group", config.group, ("Read",)),
    ]
    if config.output.delivery == "exactly-once":
        acls.append(Acl("transactional id prefix", f"{config.group}.", ("Write",)))
    return acls


class Checker:
    def __init__(self, client: KafkaClient, config: Config) -> None:
        self._client, self._config = client, config
        self._source = Topic(config.input.require_topic(), 1, {})
        self._model: Model | None = None
        self._report = Report(acls=needed_acls(config))

    async def run(self) -> Report:
        config = self._config
        self._report.findings.append(
            Finding("config", "ok", str(config.path or "from the options and the environment"))
        )
        if await self._check("connection", self._connection()):
            has_input = await self._check("input topic", self._input())
            self._report.topics = [
                *blueprints.output_blueprints(self._config, self._source),
                blueprints.models_blueprint(config),
            ]
            titles = "labels", "dead-letter", *["moves"] * bool(config.output.moves_topic), "models"
            for title, blueprint in zip(titles, self._report.topics, strict=True):
                await self._check(f"{title} topic", self._output(blueprint))
            await self._check("group", self._group())
            await self._check("model", self._models())
            can_read = not config.input.embeds or await self._check("embedder", self._embedder())
            if has_input and can_read and self._client.known_partitions(self._source.name):
                await self._check("events", self._events())
        return self._report

    async def _check(self, title: str, step: Awaitable[tuple[Status, str]]) -> bool:
        try:
            status, detail = await step
            exit_code = 2 if status == "failed" else 0
        except StreamClusterError as error:
            status, detail, exit_code = "failed", str(error), error.exit_code
        self._report.findings.append(Finding(title, status, detail))
        self._report.exit_code = self._report.exit_code or exit_code
        return status != "failed"

    async def _connection(self) -> tuple[Status, str]:
        await self._client.refresh()
        brokers = list(self._client.brokers.values())
        failures = list(filter(None, await all_of(*map(self._failure_at, brokers))))
        if not failures:
            return "ok", f"{self._config.kafka.security_protocol} to {', '.join(map(str, brokers))}"
        detail = f"{failures[0]}. The cluster gave that address: if it is wrong from here, fix advertised.listeners"
        if len(failures) == len(brokers):
            raise Unavailable(detail)
        return "warning", detail

    async def _failure_at(self, broker: Address) -> Unavailable | None:
        try:
            await self._client.greet(broker)
        except Unavailable as error:
            return error
        return None

    async def _require_operations(self, topic: str) -> set[str]:
        allowed = await permissions.on_topic(self._client, topic)
        needed = next(acl.operations for acl in self._report.acls if (acl.resource, acl.name) == ("topic", topic))
        if lacking := [operation for operation in needed if operation not in {*allowed, "Create"}]:
            raise AccessDenied(f"{' and '.join(lacking)} on topic {topic}")
        return allowed

    async def _input(self) -> tuple[Status, str]:
        self._config, advice = await with_mode(self._client, self._config)
        self._report.acls = needed_acls(self._config)
        if (topic := await topics.describe(self._client, self._source.name)) is None:
            await self._require_operations(self._source.name)
            return "warning", f"{self._source.name} does not exist yet; the worker would wait for it"
        self._source = topic
        await self._require_operations(topic.name)
        if advice:
            return "warning", advice
        mode = ", a table" * (self._config.input.mode == "table")
        return "ok", f"{topic.name}, {topic.partitions} partition{'s' * (topic.partitions > 1)}{mode}"

    async def _output(self, blueprint: Blueprint) -> tuple[Status, str]:
        if (topic := await blueprints.inspect(self._client, self._config, blueprint)) is None:
            await self._require_operations(blueprint.name)
            await blueprints.create(self._client, self._config, blueprint, dry_run=True)
            return "ok", f"{blueprint.name} will be created"
        if "Delete" not in await self._require_operations(topic.name) and topic.name == self._config.models_topic:
            return "warning", f"{topic.name}: without Delete on it, old models are never trimmed"
        if advice := blueprint.advice(topic):
            return "warning", advice
        has_one_replica = await topics.replica_count(self._client, topic.name) == 1
        if has_one_replica and await blueprints.wanted_replicas(self._client, self._config, blueprint) > 1:
            return "warning", f"{topic.name} has one replica, so it would be lost with its broker"
        return "ok", topic.name

    async def _group(self) -> tuple[Status, str]:
        group = self._config.group
        if "Read" not in await permissions.on_group(self._client, group):
            raise AccessDenied(f"Read on group {group}")
        is_transactional = self._config.output.delivery == "exactly-once"
        if is_transactional and not await permissions.knows_transactional_id(self._client, f"{group}.check"):
            raise AccessDenied(f"Write on transactional ids that begin with {group}.")
        return "ok", group

    async def _models(self) -> tuple[Status, str]:
        models = await read_models(self._client, self._config)
        models.require_readable()
        await models.refuse_if_lost(await models.stamps())
        await ownership.require_free(self._client, self._config, models)
        if models.current is None:
            needed = self._config.refit.rows_needed(self._config.model)
            unit = "keys" if self._config.input.mode == "table" else "events"
            return "ok", f"none yet; the first needs {needed:,} {unit}"
        stream_features(self._config, models.current)
        self._model = models.current
        pinned = ", pinned" if models.current.pinned else ""
        return "ok", f"version {models.current.version}, {len(models.current.ids)} clusters{pinned}"

    async def _embedder(self) -> tuple[Status, str]:
        config = self._config
        embedder = await in_daemon_thread(lambda: warm_up_embedder(config, self._model))
        source = config.input.model_copy(update={"embedder": embedder.id.name})
        self._config = config.model_copy(update={"input": source})
        return "ok", embedder.id.name

    async def _events(self) -> tuple[Status, str]:
        config, name = self._config, self._source.name
        partitions = self._client.known_partitions(name)
        bounds = [
            await topics.offsets_at(self._client, name, partitions, at) for at in (topics.EARLIEST, topics.LATEST)
        ]
        stretch = newest(between(*bounds), _NEWEST_EVENTS)
        if self._model and isinstance(config.input.features, str):
            source = config.input.model_copy(update={"dimensions": self._model.features.numeric})
            config = config.model_copy(update={"input": source})
        found = await survey_of(self._client, config, stretch, size_of(stretch))
        total = found.decoded + len(found.rejections)
        if not total:
            return "warning", "there are none yet"
        if not found.features:
            return "failed", f"none of the newest {total} decodes: {found.diagnosis}"
        dimensions = found.features.ungrouped.dimensions
        require_room(config.model, dimensions)
        detail = f"{found.decoded} of the newest {total} decode, to {dimensions} features"
        if found.never_seen:
            return "warning", f"{detail}, but none has the field {found.never_seen[0]!r}: is that its name?"
        if found.rejections:
            return "warning", f"{detail}; one that does not: {next(iter(found.rejections.values())).message}"
        return "ok", detail
