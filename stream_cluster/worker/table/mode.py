"""Whether the input is a table, where the config leaves that to the topic."""

from stream_cluster.config import Config
from stream_cluster.errors import UsageError
from stream_cluster.kafka.admin import permissions, topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.worker.blueprints import expiry_of


async def with_mode(client: KafkaClient, config: Config) -> tuple[Config, str | None]:
    """The config with `input.mode` set, and what the user should know about that, if anything."""
    mode, advice = config.input.mode, None
    source = await topics.describe(client, config.input.require_topic())
    if mode is None:
        mode = "table" if (source.is_compacted if source else config.output.moves_topic) else "events"
        if mode == "events" and config.output.moves_topic:
            raise UsageError(
                f"output.moves_topic is for a table, but {config.input.topic} is not compacted: compact it, or set "
                'input.mode = "table"'
            )
        may_fall_back = mode == "table" and not config.output.moves_topic
        if may_fall_back and "Read" not in await permissions.on_topic(client, config.labels_topic):
            mode = "events"
            advice = (
                f"{config.input.topic} is compacted, but is labelled as events, since a table needs Read on "
                f'{config.labels_topic}: grant that, or set input.mode = "events"'
            )
    if mode == "table" and source and (expiry := expiry_of(source)):
        advice = (
            f"the rows of {source.name} expire ({expiry}), and a key whose row has expired is left out of refits and "
            "keeps its last label: set cleanup.policy=compact on that topic"
        )
    return config.model_copy(update={"input": config.input.model_copy(update={"mode": mode})}), advice
