"""The stream's newest model, in a program that is no worker."""

import asyncio
from collections.abc import Collection
from contextlib import AsyncExitStack
from typing import Any, Self

from stream_cluster.clustering.model.model import Labels, Model
from stream_cluster.config import Config
from stream_cluster.errors import UsageError
from stream_cluster.kafka.admin import topics
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.runtime.tasks import cancel, first_of
from stream_cluster.worker.labeller.pipeline import warmed_up
from stream_cluster.worker.models.topic import ModelsTopic


class LiveModel:
    """Follows the models topic. It joins no group and writes nothing.

        async with LiveModel(config) as live:
            labels = live.predict(events)

    Entering waits for Kafka and for the first model. In an outage the last model stays.
    """

    def __init__(self, config: Config) -> None:
        self._config, self._exits = config, AsyncExitStack()
        self._model: Model | None = None
        self._following: asyncio.Task[None] | None = None

    @property
    def model(self) -> Model:
        """The newest model. Raises what has ended the following, such as the loss of the topic."""
        if self._following is None or self._model is None:
            raise UsageError("a LiveModel only has a model inside `async with`")
        if self._following.done():
            self._following.result()
        return self._model

    def predict(self, events: Any, fields: Collection[str] | None = None) -> Labels:
        """As `Model.predict`, by default with the config's `output.fields`. Any thread may call it."""
        return self.model.predict(events, self._config.output.fields if fields is None else fields)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            client = exits.enter_context(KafkaClient(self._config.kafka, patience_s=None))
            models = ModelsTopic(client, self._config)
            await topics.wait_for(client, models.name)
            await models.catch_up()
            if models.current is None:
                await first_of(models.follow(), models.until(lambda: models.current or models.log.newer_format))
                models.require_readable()
            taken = await self._take(models)
            self._following = asyncio.create_task(self._follow(models, taken))
            exits.push_async_callback(cancel, self._following)
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._following = None
        await self._exits.aclose()

    async def _follow(self, models: ModelsTopic, taken: Model) -> None:
        await first_of(models.follow(), self._keep_up(models, taken))

    async def _keep_up(self, models: ModelsTopic, taken: Model) -> None:
        while True:
            await models.until(lambda: models.current is not taken)  # noqa: B023
            taken = await self._take(models)

    async def _take(self, models: ModelsTopic) -> Model:
        """Switch to the current model, and return it as the topic has it."""
        current = models.current
        assert current
        self._model = await warmed_up(self._config, current)
        return current
