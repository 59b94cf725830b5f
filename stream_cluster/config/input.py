"""The `[input]` table."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from stream_cluster.config.formats import FORMATS
from stream_cluster.config.values import AnyCase, Contradiction, Names, Section, TopicName, Whole, split_list
from stream_cluster.errors import UsageError
from stream_cluster.limits import MAX_FEATURES

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[*FORMATS]


class RegistryConfig(Section):
    """A Schema Registry with Confluent's API. With a `url`, an event names its schema in a prefix or a header."""

    url: str | None = None
    """The registry's address."""
    subject: str | None = Field(None, min_length=1)
    """The subject that ids are looked up under, such as `:.eu:visits-value`. Default: `<input.topic>-value`."""
    username: str | None = None
    """The user or API key, for basic authentication."""
    password: SecretStr | None = None
    """The password or API secret. Best given as a mounted secret."""
    token: SecretStr | None = None
    """A bearer token, in place of a user and password."""
    ssl_cafile: Path | None = None
    """The certificate authorities to trust, in PEM. Default: the system's."""
    ssl_certfile: Path | None = None
    """The client's certificate, in PEM, for mutual TLS."""
    ssl_keyfile: Path | None = None
    """Its private key, unless that is in the same file."""
    ssl_password: SecretStr | None = None
    """The key's password, if it has one."""
    trust_zeros: bool = False
    """Read a zero in Debezium's Protobuf as 0 even where the schema writes NULL the same way."""

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if self.url is None:
            if self.username or self.password or self.token:
                raise Contradiction("url", "is required with the registry's credentials")
        elif not self.url.startswith(("http://", "https://")):
            raise Contradiction("url", "should begin with http:// or https://")
        elif "@" in self.url:
            raise Contradiction("url", "should hold no credentials: use username and password")
        if (self.username is None) != (self.password is None):
            raise Contradiction("password", "goes together with username")
        if (self.ssl_keyfile or self.ssl_password) and not self.ssl_certfile:
            raise Contradiction("ssl_certfile", "is required with ssl_keyfile or ssl_password")
        if self.token and self.username:
            raise Contradiction("token", "can't be used with username")
        return self


class InputConfig(Section):
    """The events, and where their features are."""

    topic: TopicName | None = None
    """The topic to label. Required. The worker waits for it if it does not exist yet."""
    mode: Annotated[Literal["events", "table"] | None, AnyCase] = None
    """In a `table`, a record is the present row of its key. Default: `table` for a compacted topic, else `events`."""
    format: Annotated[FormatName, AnyCase] = "msgpack"
    """How events are encoded. Avro and Protobuf need `input.schema_registry.url`."""
    root: str | None = Field(None, min_length=1)
    """Where in the event the fields are, such as Debezium's `payload.after`. Null there counts as a tombstone."""
    features: str | tuple[str, ...] = "features"
    """The field that holds the vector, or a list of fields that hold a number or a date each. Dots reach inside."""
    text: str | None = Field(None, min_length=1)
    """A field of text. Alone, it is embedded and clustered. Beside `input.features`, it only describes the clusters."""
    embedder: str | None = Field(None, min_length=1)
    """An ONNX sentence model: a folder, or a name on the Hugging Face hub. Default: the model's own, else MiniLM."""
    id: str = Field("id", min_length=1)
    """The field that is copied to the label as its `id`."""
    group: str | None = Field(None, min_length=1)
    """A field, such as a device or a tenant. Each of its values gets a scaler and clusters of its own."""
    dimensions: Whole | None = Field(None, ge=1, le=MAX_FEATURES)
    """The vector's length. Default: the commonest among the first events."""
    dtype: Annotated[Literal["float16", "float32", "float64"] | None, AnyCase] = None
    """Set when the vector is little-endian bytes, as from `ndarray.tobytes()`, or their base64."""
    categorical: Names = ()
    """Fields of categories. Each common value is a feature under its own name, and a field's rare values share one."""
    hash_buckets: Whole | None = Field(None, ge=1, le=MAX_FEATURES)
    """Hash the categories into this many features, which have no names. Default: no hashing."""
    missing: Annotated[Literal["reject", "mean"], AnyCase] = "reject"
    """What a null, absent or NaN feature does: make the event a dead letter, or take the feature's mean."""
    missing_values: tuple[int | float | str, ...] = ()
    """Numbers or texts that mean "missing", such as `[-200, "n/a"]`."""
    start: Annotated[Literal["earliest", "latest"], AnyCase] = "earliest"
    """Where a new consumer group starts."""
    schema_registry: RegistryConfig = RegistryConfig()

    @model_validator(mode="before")
    @classmethod
    def _text_alone_needs_no_features(cls, settings: Any) -> Any:
        return {"features": (), **settings} if isinstance(settings, dict) and settings.get("text") else settings

    @field_validator("features", mode="plain")
    @classmethod
    def _is_field_or_fields(cls, value: Any) -> str | tuple[str, ...]:
        if isinstance(value, str) and ("," in value or value.startswith("[")):
            value = split_list(value)
        if isinstance(value, str) and value:
            return value
        if isinstance(value, list | tuple) and all(isinstance(name, str) and name for name in value):
            return tuple(value)
        raise ValueError("should be a field's name, or a list of names")

    @field_validator("missing_values", mode="before")
    @classmethod
    def _are_numbers_or_texts(cls, value: Any) -> tuple[float | str, ...]:
        values = split_list(value) if isinstance(value, str | list | tuple) else [value]
        if all(isinstance(each, int | float | str) and not isinstance(each, bool) for each in values):
            return tuple(str(each) if isinstance(each, int) and abs(each) > 2**53 else each for each in values)
        raise ValueError("should be a list of numbers or texts")

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        named = () if isinstance(self.features, str) else self.features
        fields = [*named, *self.categorical]
        if len(set(fields)) < len(fields):
            twice = next(name for name in fields if fields.count(name) > 1)
            raise Contradiction("categorical" if twice in self.categorical else "features", f"repeats {twice!r}")
        if self.group and self.group in (self.features, *fields):
            raise Contradiction(
                "group", f"is {self.group!r}, which can't also be a feature: in a group it never varies"
            )
        total = (len(named) or self.dimensions or 0) + (
            self.hash_buckets or len(self.categorical) if self.categorical else 0
        )
        if total > MAX_FEATURES:
            raise Contradiction("features", f"makes {total:,} features, past the limit of {MAX_FEATURES:,}")
        if self.embedder and not self.embeds:
            raise Contradiction("embedder", "is for input.text alone: beside input.features, no text is embedded")
        if self.embeds and (self.dtype or self.dimensions):
            raise Contradiction("dtype" if self.dtype else "dimensions", "is for a vector: name it in input.features")
        if not (self.features or self.categorical or self.text):
            raise Contradiction("features", "should name at least one field")
        if not isinstance(self.features, str):
            if self.dtype:
                raise Contradiction("dtype", "is for a vector of bytes, but input.features is a list of fields")
            if self.dimensions not in (None, len(named)):
                raise Contradiction("dimensions", f"is {self.dimensions}, but input.features names {len(named)}")
        if FORMATS[self.format].needs_registry and not self.schema_registry.url:
            raise Contradiction("format", f"{self.format} needs input.schema_registry.url")
        return self

    @property
    def coded(self) -> tuple[str, ...]:
        """The fields whose values are told apart, and not measured."""
        return (*self.categorical, self.group) if self.group else self.categorical

    @property
    def embeds(self) -> bool:
        return bool(self.text and not self.features)

    @property
    def root_before(self) -> str | None:
        """Where Debezium has the row as it was before the change."""
        return self.root.removesuffix("after") + "before" if self.root and self.root.endswith("after") else None

    def require_topic(self) -> str:
        if self.topic is None:
            raise UsageError("input.topic is required: set it in the config file, or pass --set input.topic=NAME")
        return self.topic
