"""What the `models` commands do to the models topic. None but `refit` needs a running worker."""

import asyncio
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from stream_cluster.clustering.model.model import Model
from stream_cluster.config import Config
from stream_cluster.errors import StreamClusterError, UsageError
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer.tail import read_all
from stream_cluster.runtime.tasks import first_of
from stream_cluster.training.groups import ids
from stream_cluster.training.ids import operator_actions
from stream_cluster.worker.labeller.pipeline import stream_features
from stream_cluster.worker.models import ownership
from stream_cluster.worker.models.log import (
    NOTICE_KEY,
    ForeignRecord,
    FreshStart,
    ModelLog,
    RefitAnswer,
    RefitRequest,
    Stamp,
)
from stream_cluster.worker.models.moves import MoveTally
from stream_cluster.worker.models.topic import ModelsTopic


async def read_models(
    client: KafkaClient, config: Config, on_model: Callable[[Model], None] | None = None
) -> ModelsTopic:
    """The topic, read to its end. One that does not exist holds no model."""
    models = ModelsTopic(client, config, on_model)
    if await client.partitions(models.name):
        await models.catch_up()
    return models


async def _writable_models(client: KafkaClient, config: Config) -> ModelsTopic:
    """The topic, made if it is missing and read to its end."""
    models = ModelsTopic(client, config)
    await models.provide()
    await models.catch_up()
    models.require_readable()
    return models


async def read_moves(client: KafkaClient, config: Config) -> MoveTally:
    """What each model moved. That is told after the model, so it is read first, and without opening any model."""
    log = ModelLog()
    async for records in read_all(client, config.models_topic):
        for value in records.values.items([row for row, key in enumerate(records.keys.items()) if key == NOTICE_KEY]):
            with suppress(ForeignRecord):
                log.take(0, NOTICE_KEY, value)
    return log.moves


def _current(models: ModelsTopic) -> Model:
    models.require_readable()
    if models.current is None:
        raise UsageError(f"there is no model in {models.name} yet: `stream-cluster run` fits the first")
    return models.current


async def find_model(client: KafkaClient, config: Config, version: int | None) -> Model:
    """That version, or the current one."""
    found: list[Model] = []
    versions: list[int] = []

    def note(model: Model) -> None:
        versions.append(model.version)
        if model.version == version:
            found.append(model)

    models = await read_models(client, config, note)
    if found:
        return found[0]
    current = _current(models)
    if version is not None:
        raise UsageError(f"there is no model {version}: {config.models_topic} holds {versions[0]} to {versions[-1]}")
    return current


async def amend(client: KafkaClient, config: Config, successor: Callable[[Model, float], Model]) -> Model:
    """Publish `successor(current, now)`, again on the new current model whenever another writer gets there first."""
    models = await read_models(client, config)
    while not await models.publish(model := successor(_current(models), time.time())):
        pass
    return model


async def import_model(client: KafkaClient, config: Config, model: Model) -> Model:
    stream_features(config, model)
    if not config.model.examples:
        model = model.without_examples()
    models = await _writable_models(client, config)
    stamps = await models.stamps()
    while True:
        if models.current and (mismatch := models.current.features.mismatch(config.input)):
            raise UsageError(f"{mismatch}. Other features need another `name`")
        successor = ids.imported(models.current and _beyond(models.current, stamps), model, time.time())
        if not models.current:
            successor = _after_loss(successor, stamps)
        if await models.publish(successor):
            return successor


def _beyond(current: Model, stamps: list[Stamp]) -> Model:
    """The current model, as if it had used up the versions and ids of any later ones that the topic has lost."""
    own = [stamp for stamp in stamps if stamp.lineage == current.identity.lineage]
    identity = replace(current.identity, next_id=max([current.identity.next_id, *(stamp.next_id for stamp in own)]))
    return replace(current, version=max([current.version, *(stamp.model for stamp in own)]), identity=identity)


def _after_loss(model: Model, stamps: list[Stamp]) -> Model:
    """The first model of a topic. If the commits tell of a lost one, it takes up that history, and reuses no id."""
    if not stamps:
        return operator_actions.with_lineage(model, uuid.uuid4().hex)
    last = max(stamps, key=lambda stamp: stamp.model)
    return ids.recovered(model, last.lineage, last.model, max(stamp.next_id for stamp in stamps))


async def start_afresh(client: KafkaClient, config: Config) -> None:
    """Let the workers start a new lineage, though their commits tell of a lost one."""
    models = await _writable_models(client, config)
    if models.current and not models.log.evidence_of_loss(await models.stamps()):
        raise UsageError(f"{models.name} was not lost, so its ids stand. For new ids, use another `name`")
    await models.notify(FreshStart())


async def adopt_topic(client: KafkaClient, config: Config) -> None:
    """Hand the models topic to this config."""
    models = await read_models(client, config)
    if models.current:
        stream_features(config, models.current)
    await models.provide()
    await ownership.adopt(config, models)


async def request_refit(client: KafkaClient, config: Config, timeout_s: float) -> RefitAnswer:
    models = await read_models(client, config)
    _current(models)
    request = RefitRequest(uuid.uuid4().hex, time.time() + timeout_s)

    def answer() -> RefitAnswer | None:
        return next((answer for answer in models.log.answers if answer.id == request.id), None)

    await models.notify(request)
    await first_of(models.follow(), models.until(lambda: answer() or models.log.newer_format), asyncio.sleep(timeout_s))
    if found := answer():
        return found
    models.require_readable()
    raise StreamClusterError(f"no trainer answered within {timeout_s:g} s: is a worker running?")
