"""The topics that the worker writes: what each must be like, and making those that are missing."""

import asyncio
import logging
from dataclasses import dataclass, field, replace
from itertools import product

from stream_cluster.config import Config
from stream_cluster.errors import StreamClusterError, Unavailable, UsageError
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.admin.topics import Topic
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.errors import AccessDenied, TopicMissing
from stream_cluster.runtime.logs import Throttle

log = logging.getLogger(__name__)
_warnings = Throttle(log, interval_s=3600)

_HEADROOM_BYTES = 4096  # For a label's own fields, or a dead letter's headers.
_SAFE_REPLICAS = 3
_ALTER_TIMEOUT_S = 10  # A managed service may refuse with an error that invites retries.
_SIZE = "max.message.bytes"
_NO_COMPACTION = {"cleanup.policy": "delete"}
COMPACTED = {"cleanup.policy": "compact"}
KEPT_FOR_EVER = _NO_COMPACTION | {"retention.ms": "-1", "retention.bytes": "-1"}


@dataclass(frozen=True, slots=True)
class Blueprint:
    """How a missing topic is made. One that exists must have the settings in `required`."""

    name: str
    partitions: int
    settings: dict[str, str]
    required: dict[str, str] = field(default_factory=dict)
    needs_one_partition: bool = False
    holds_table: bool = False

    @property
    def is_kept_for_ever(self) -> bool:
        return KEPT_FOR_EVER.items() <= self.settings.items()

    def describe(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.settings.items())
        return f"{self.partitions} partition{'s' * (self.partitions > 1)}, {settings}"

    def objection(self, topic: Topic) -> str | None:
        """Say how an existing topic would lose what is written to it, if it would."""
        if self.needs_one_partition and topic.partitions != 1:
            return f"the topic {self.name} must have one partition, not {topic.partitions}"
        return self._difference(topic, self.required, "must")

    def advice(self, topic: Topic) -> str | None:
        """Say how an existing topic that will do lets its records expire, if they are meant to stay."""
        if self.holds_table and ((expiry := expiry_of(topic)) or not topic.is_compacted):
            loss = f"the labels of quiet keys expire ({expiry})" if expiry else "it grows without end"
            return (
                f"the topic {self.name} holds a table's labels, but {loss}: run `kafka-configs.sh --alter --topic "
                f"{self.name} --add-config cleanup.policy=compact`"
            )
        if self.holds_table and topic.partitions < self.partitions:
            return (
                f"the topic {self.name} should have the input's {self.partitions} partitions: where workers share one, "
                "a stale label from a worker that froze goes unnoticed"
            )
        return self._difference(topic, KEPT_FOR_EVER, "should") if self.is_kept_for_ever else None

    def default_expiry(self, topic: Topic) -> dict[str, str]:
        """The settings to give a topic whose records should stay, and expire only by the broker's defaults."""
        wanted = KEPT_FOR_EVER if self.is_kept_for_ever else {}
        defaults = {key: value for key, value in topic.settings.items() if key not in topic.own_keys}
        return {key: value for key, value in wanted.items() if defaults.get(key, value) != value}

    def _difference(self, topic: Topic, settings: dict[str, str], verb: str) -> str | None:
        for key, needed in settings.items():
            if (actual := topic.settings.get(key, needed)) != needed:
                return f"the topic {self.name} {verb} have {key}={needed}, not {actual}: it would lose records"
        return None


def expiry_of(topic: Topic) -> str | None:
    """The setting by which the topic drops records for their age or number, if it does."""
    if "delete" not in topic.settings.get("cleanup.policy", ""):
        return None
    limits = (key for key in ("retention.ms", "retention.bytes") if int(topic.settings.get(key, -1)) >= 0)
    return next((f"{key}={topic.settings[key]}" for key in limits), None)


def models_blueprint(config: Config) -> Blueprint:
    return Blueprint(config.models_topic, 1, KEPT_FOR_EVER, KEPT_FOR_EVER, needs_one_partition=True)


def output_blueprints(config: Config, source: Topic) -> tuple[Blueprint, ...]:
    """The topics for labels, dead letters and any moves, each with room for the largest event."""
    size = {_SIZE: str(min(source.max_batch_bytes + _HEADROOM_BYTES, 2**31 - 1))}
    is_table, moves = config.input.mode == "table", config.output.moves_topic
    return (
        Blueprint(config.labels_topic, source.partitions, (COMPACTED if is_table else {}) | size, holds_table=is_table),
        Blueprint(config.dead_letter_topic, source.partitions, KEPT_FOR_EVER | size, _NO_COMPACTION),
        *([Blueprint(moves, source.partitions, _NO_COMPACTION | size)] if moves else []),
    )


async def wanted_replicas(client: KafkaClient, config: Config, blueprint: Blueprint) -> int:
    """As many as the input has, and three for what can't be rebuilt, where there are that many brokers."""
    of_input = await topics.replica_count(client, config.input.require_topic())
    return min(max(of_input, _SAFE_REPLICAS if blueprint.is_kept_for_ever else 1), len(client.brokers))


async def create(client: KafkaClient, config: Config, blueprint: Blueprint, *, dry_run: bool = False) -> None:
    """Create the topic. Managed services cap the size of records and fix the replicas, so those two give way."""
    asked = [blueprint.settings]
    if size := blueprint.settings.get(_SIZE):
        asked.append(blueprint.settings | {_SIZE: str(int(size) - _HEADROOM_BYTES)})
        asked.append({key: value for key, value in blueprint.settings.items() if key != _SIZE})
    wanted, refusals = await wanted_replicas(client, config, blueprint), []
    for replicas, settings in product([wanted, None] if wanted > 1 else [None], asked):
        try:
            await topics.create(
                client, blueprint.name, blueprint.partitions, settings, replicas=replicas, dry_run=dry_run
            )
        except (AccessDenied, Unavailable):
            raise
        except StreamClusterError as error:
            refusals.append(error)
        else:
            if refusals and not dry_run:
                log.warning("%s; it was created within the broker's limits", refusals[0])
            return
    raise refusals[-1]


async def inspect(client: KafkaClient, config: Config, blueprint: Blueprint) -> Topic | None:
    """The topic if it exists and will do, None if it may be created, and otherwise an error."""
    topic = await topics.describe(client, blueprint.name)
    if topic is None and not config.kafka.create_topics:
        raise StreamClusterError(
            f"the topic {blueprint.name} does not exist, and kafka.create_topics is false: "
            f"create it with {blueprint.describe()}"
        )
    if topic and (objection := blueprint.objection(topic)):
        raise UsageError(objection)
    return topic


async def provide(client: KafkaClient, config: Config, blueprint: Blueprint) -> Topic:
    while (topic := await inspect(client, config, blueprint)) is None:
        await create(client, config, blueprint)
        log.info("created a topic", extra={"topic": blueprint.name, "partitions": blueprint.partitions})
    if config.kafka.create_topics and (settings := blueprint.default_expiry(topic)):
        topic = await _altered(client, topic, settings)
    if advice := blueprint.advice(topic):
        _warnings.log(logging.WARNING, advice, advice)
    return topic


async def _altered(client: KafkaClient, topic: Topic, settings: dict[str, str]) -> Topic:
    """The topic with these settings, or as it was if the broker refuses them."""
    try:
        async with asyncio.timeout(_ALTER_TIMEOUT_S):
            await topics.alter(client, topic.name, settings)
    except (StreamClusterError, TimeoutError) as error:
        _warnings.log(logging.WARNING, topic.name, f"can't stop {topic.name} expiring: {str(error) or 'no answer'}")
        return topic
    log.info("stopped a topic's records expiring", extra={"topic": topic.name, "settings": settings})
    return replace(topic, settings={**topic.settings, **settings})


async def provide_outputs(client: KafkaClient, config: Config) -> tuple[Topic, ...]:
    if (source := await topics.describe(client, config.input.require_topic())) is None:
        raise TopicMissing(config.input.require_topic())
    return tuple([await provide(client, config, blueprint) for blueprint in output_blueprints(config, source)])
