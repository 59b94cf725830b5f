"""The `[kafka]` table."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from stream_cluster.config.values import Contradiction, Names, Seconds, Section, TopicName, UpperCase

Protocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]


class KafkaConfig(Section):
    """The cluster, and how to sign in to it."""

    bootstrap_servers: Names = Field(("localhost:9092",), min_length=1)
    """Brokers as `host:port`: a string with commas, or a list."""
    create_topics: bool = True
    """Create the missing topics that the worker writes, with the input's partition count, and keep dead
    letters for good unless their topic has a retention of its own."""
    models_topic: TopicName | None = None
    """Where models are kept. Default: `<name>.models`."""
    group_instance_id: TopicName | None = None
    """Static membership: a worker that restarts under the same id within `session_timeout` causes no rebalance.
    Each worker needs its own."""
    session_timeout: Seconds = 10.0
    """How soon a dead worker is noticed. Brokers allow 6 s to 30 min unless set otherwise."""
    security_protocol: Annotated[Protocol, UpperCase] = "PLAINTEXT"
    """Whether connections use TLS (`SSL`), sign in (`SASL`), or both."""
    sasl_mechanism: Annotated[Mechanism, UpperCase] = "PLAIN"
    """How to sign in."""
    sasl_plain_username: str | None = None
    """The user, for PLAIN and SCRAM."""
    sasl_plain_password: SecretStr | None = None
    """The password, for PLAIN and SCRAM. Best given as a mounted secret."""
    sasl_oauth_token_provider: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$")
    """For OAUTHBEARER: `module:object`, an object or class with a `token()` method, which may be async."""
    ssl_cafile: Path | None = None
    """The certificate authorities to trust, in PEM. Default: the system's."""
    ssl_certfile: Path | None = None
    """The client's certificate in PEM, for mutual TLS."""
    ssl_keyfile: Path | None = None
    """The client's private key in PEM, unless `ssl_certfile` holds it."""
    ssl_password: SecretStr | None = None
    """The private key's password."""
    ssl_check_hostname: bool = True
    """Require that a broker's certificate names the host."""

    @field_validator("bootstrap_servers")
    @classmethod
    def _are_addresses(cls, servers: tuple[str, ...]) -> tuple[str, ...]:
        for server in servers:
            match = re.fullmatch(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?", server)
            if not match or int(match[1] or 0) > 65535:
                raise ValueError("each should be host:port, with no scheme or credentials")
        return servers

    @field_validator("session_timeout")
    @classmethod
    def _is_usable(cls, seconds: float) -> float:
        if not 1 <= seconds <= 86400:  # Heartbeats are half a second apart.
            raise ValueError('should be between "1s" and "1d"')
        return seconds

    @model_validator(mode="after")
    def _security_holds_together(self) -> Self:
        signs_in = self.security_protocol.startswith("SASL")
        for prefix, used, protocols in (
            ("sasl_", signs_in, "SASL_SSL or SASL_PLAINTEXT"),
            ("ssl_", self.security_protocol.endswith("SSL"), "SSL or SASL_SSL"),
        ):
            for key, field in type(self).model_fields.items():
                if key.startswith(prefix) and not used and getattr(self, key) != field.default:
                    raise Contradiction(key, f"needs kafka.security_protocol = {protocols}")
        oauth = self.sasl_mechanism == "OAUTHBEARER"
        for key in ["sasl_oauth_token_provider"] if oauth else ["sasl_plain_username", "sasl_plain_password"]:
            if signs_in and getattr(self, key) is None:
                raise Contradiction(key, f"is required for kafka.sasl_mechanism = {self.sasl_mechanism}")
        if self.sasl_oauth_token_provider and not oauth:
            raise Contradiction("sasl_oauth_token_provider", "needs kafka.sasl_mechanism = OAUTHBEARER")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise Contradiction("ssl_keyfile", "needs kafka.ssl_certfile")
        return self
