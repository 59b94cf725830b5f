"""The whole config, and the names that follow from it."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, PrivateAttr, SecretStr, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from stream_cluster.config import sources
from stream_cluster.config.formats import FORMATS
from stream_cluster.config.input import InputConfig
from stream_cluster.config.kafka import KafkaConfig
from stream_cluster.config.messages import explain, settings_of
from stream_cluster.config.model import ModelConfig
from stream_cluster.config.output import OutputConfig
from stream_cluster.config.refit import RefitConfig
from stream_cluster.config.values import AnyCase, Contradiction, Section, TopicName, Whole
from stream_cluster.errors import UsageError


class LogConfig(Section):
    """The log, on stderr."""

    level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "info"
    """The least severe messages shown."""
    format: Annotated[Literal["text", "json"] | None, AnyCase] = None
    """Default: `text` on a terminal, else `json`."""


class HttpConfig(Section):
    """The dashboard, the probes and the metrics."""

    host: str = "127.0.0.1"
    """The address to listen on."""
    port: Whole = Field(8080, ge=0, le=65535)
    """The port to listen on. 0 takes a free one and logs it."""
    token: SecretStr | None = Field(None, min_length=1)
    """Opens the dashboard and `/api` to other machines, as a bearer token or the password of a browser's sign-in."""


class Config(BaseSettings):
    """Every setting. `Config.load` reads them as the commands do; `Config(**tables)` takes only what it is given."""

    model_config = cast("SettingsConfigDict", Section.model_config)

    name: TopicName | None = None
    """The consumer group, and the prefix of the topics that the worker writes. Default: `<input.topic>.clusters`."""
    seed: Whole = Field(0, ge=0, le=2**63 - 1)
    """The same seed, options and rows give the same model."""
    kafka: KafkaConfig = KafkaConfig()
    input: InputConfig = InputConfig()
    output: OutputConfig = OutputConfig()
    model: ModelConfig = Field(ModelConfig(), validate_default=True)
    refit: RefitConfig = RefitConfig()
    log: LogConfig = LogConfig()
    http: HttpConfig = HttpConfig()

    _path: Path | None = PrivateAttr(None)
    _overrides: tuple[str, ...] = PrivateAttr(())

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # `load` merges the other sources itself, so that an error can say which one gave the key.
        return (init_settings,)

    @classmethod
    def load(cls, path: str | PathLike[str] | None = None, overrides: Sequence[str] = ()) -> Self:
        """Read the file, then mounted secrets, the environment and `KEY=VALUE` overrides, each over the one before."""
        file = None if path is None else Path(path)
        given = [
            *(sources.from_file(file) if file else []),
            *sources.from_secrets({key for key, field in settings_of(cls) if field.annotation == SecretStr | None}),
            *sources.from_environment(cls),
            *sources.from_overrides(overrides),
        ]
        try:
            config = cls.model_validate(sources.merge(given))
        except ValidationError as error:
            raise UsageError(explain(error, cls, {key: origin for key, _, origin in given})) from None
        config._path, config._overrides = file and file.absolute(), tuple(overrides)
        return config

    def reload(self) -> Self:
        """Read the same sources again."""
        return self.load(self._path, self._overrides)

    @field_validator("model")
    @classmethod
    def _suits_the_input(cls, model: ModelConfig, info: ValidationInfo) -> ModelConfig:
        return model.for_embeddings() if "input" in info.data and info.data["input"].embeds else model

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if FORMATS[self.labels_format].needs_registry and not self.input.schema_registry.url:
            raise Contradiction("output.format", f"{self.labels_format} needs input.schema_registry.url")
        if self.refit.min_events and self.refit.min_events > self.refit.sample:
            raise Contradiction("refit.min_events", f"is above refit.sample ({self.refit.sample:,})")
        if isinstance(self.model.k, int) and self.model.k > self.refit.sample:
            raise Contradiction("refit.sample", f"is below model.k ({self.model.k:,})")
        if not isinstance(self.input.features, str):
            self.model.columns_among(self.input.features, self.input.categorical)
        if self.output.moves_topic and self.input.mode == "events":
            raise Contradiction("output.moves_topic", 'is for a table, but input.mode is "events"')
        if self.input.topic:
            taken = {self.input.topic: "input.topic"}
            for key, topic in (
                ("output.topic", self.labels_topic),
                ("output.dead_letter_topic", self.dead_letter_topic),
                ("kafka.models_topic", self.models_topic),
                *([("output.moves_topic", self.output.moves_topic)] if self.output.moves_topic else []),
            ):
                if taken.setdefault(topic, key) != key:
                    raise Contradiction(key, f"is the same topic as {taken[topic]}")
                if len(topic) > 249:
                    raise Contradiction("name", f"makes {key} longer than Kafka's limit of 249 characters")
        return self

    @property
    def path(self) -> Path | None:
        """The file that this was loaded from."""
        return self._path

    @property
    def group(self) -> str:
        return self.name or f"{self.input.require_topic()}.clusters"

    @property
    def labels_topic(self) -> str:
        return self.output.topic or f"{self.group}.labels"

    @property
    def dead_letter_topic(self) -> str:
        return self.output.dead_letter_topic or f"{self.group}.dead-letters"

    @property
    def models_topic(self) -> str:
        return self.kafka.models_topic or f"{self.group}.models"

    @property
    def labels_format(self) -> str:
        return self.output.format or ("json" if self.input.format == "json" else "msgpack")
