"""Keeps a second config off a fleet's models topic, where each would label with the other's ids."""

import asyncio
import logging
import time

from stream_cluster.config import Config
from stream_cluster.errors import UsageError
from stream_cluster.kafka.admin import groups
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.errors import AccessDenied
from stream_cluster.worker.models.log import Owner
from stream_cluster.worker.models.topic import ModelsTopic

log = logging.getLogger(__name__)

_POLL_S = 0.5
_SETTINGS = ("name", "input.topic", "output.topic")


def _own(config: Config) -> tuple[str, str, str]:
    return config.group, config.input.require_topic(), config.labels_topic


def _differences(owner: Owner | None, config: Config) -> str:
    """The owner's settings that are not this config's."""
    theirs = (owner.name, owner.input, owner.labels) if owner else _own(config)
    pairs = zip(_SETTINGS, theirs, _own(config), strict=True)
    return " and ".join(f'{key} = "{their}"' for key, their, own in pairs if their != own)


async def _is_running(client: KafkaClient, owner: Owner) -> bool:
    try:
        return await groups.has_members(client, owner.name)
    except AccessDenied:
        return True


async def require_free(client: KafkaClient, config: Config, models: ModelsTopic, patience_s: float = 0) -> None:
    """Raise unless the topic is this config's, or was left by stopped workers of the same input."""
    deadline, has_waited = time.monotonic() + patience_s, False
    while (owner := models.log.owner) and (differences := _differences(owner, config)):
        if models.current and owner.input != config.input.topic:
            raise UsageError(
                f"{models.name} holds the models of another stream, that of {differences}: give this one a `name` and "
                "a models topic of its own. If it is the same stream, moved, run `stream-cluster models adopt`"
            )
        if not await _is_running(client, owner):
            return
        if time.monotonic() >= deadline:
            raise UsageError(
                f"{models.name} is in use by workers with {differences}: give this config a `name` and a models topic "
                "of its own. To replace those workers, stop them all first, or run `stream-cluster models adopt`"
            )
        if not has_waited:
            log.warning("waiting for the workers with %s to leave their group", differences)
        has_waited = True
        await asyncio.sleep(_POLL_S)
        await models.catch_up()


async def adopt(config: Config, models: ModelsTopic) -> None:
    """Make this config the owner. Workers of another stop when they read that."""
    owner = models.log.owner
    if not owner or _differences(owner, config):
        await models.notify(Owner(owner.epoch + 1 if owner else 1, *_own(config)))


async def keep_owning(config: Config, models: ModelsTopic) -> None:
    """Raise once another config takes the topic over."""
    await models.until(lambda: _differences(models.log.owner, config))
    differences = _differences(models.log.owner, config)
    raise UsageError(f"a config with {differences} has taken over {models.name}: each needs a `name` of its own")
