"""The topics that the worker writes: what each must be like, and making those that are missing."""

import logging
from dataclasses import dataclass

from stream_cluster.config import Config
from stream_cluster.errors import StreamClusterError, UsageError
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.admin.topics import Topic
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.errors import TopicMissing
from stream_cluster.limits import MAX_MODEL_BYTES

log = logging.getLogger(__name__)

_HEADROOM_BYTES = 4096  # For a label's own fields, a dead letter's headers, or a model's framing.
KEPT_FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


@dataclass(frozen=True, slots=True)
class Blueprint:
    """How a missing topic is made. One that exists must agree with it on the settings in `KEPT_FOR_EVER`."""

    name: str
    partitions: int
    settings: dict[str, str]
    needs_one_partition: bool = False

    def describe(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.settings.items())
        return f"{self.partitions} partition{'s' * (self.partitions > 1)}, {settings}"

    def objection(self, topic: Topic) -> str | None:
        """Say how an existing topic would lose what is written to it, if it would."""
        if self.needs_one_partition and topic.partitions != 1:
            return f"the topic {self.name} must have one partition, not {topic.partitions}"
        for key, needed in self.settings.items():
            if key in KEPT_FOR_EVER and topic.settings.get(key, needed) != needed:
                return (
                    f"the topic {self.name} must have {key}={needed}, not {topic.settings[key]}: it would lose records"
                )
        return None


def models_blueprint(config: Config) -> Blueprint:
    size = {"max.message.bytes": str(MAX_MODEL_BYTES + _HEADROOM_BYTES)}
    return Blueprint(config.models_topic, 1, KEPT_FOR_EVER | size, needs_one_partition=True)


def output_blueprints(config: Config, source: Topic) -> tuple[Blueprint, Blueprint]:
    """The labels topic and the dead-letter topic, each with room for the largest event."""
    size = {"max.message.bytes": str(min(source.max_batch_bytes + _HEADROOM_BYTES, 2**31 - 1))}
    return (
        Blueprint(config.labels_topic, source.partitions, size),
        Blueprint(config.dead_letter_topic, source.partitions, {"cleanup.policy": "delete"} | size),
    )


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
        await topics.create(client, blueprint.name, blueprint.partitions, blueprint.settings)
        log.info("created a topic", extra={"topic": blueprint.name, "partitions": blueprint.partitions})
    return topic


async def provide_outputs(client: KafkaClient, config: Config) -> tuple[Topic, Topic]:
    if (source := await topics.describe(client, config.input.require_topic())) is None:
        raise TopicMissing(config.input.require_topic())
    labels, dead_letters = output_blueprints(config, source)
    return await provide(client, config, labels), await provide(client, config, dead_letters)
