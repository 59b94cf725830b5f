"""TLS and SASL options for aiokafka, and the words for each way in which opening a connection fails."""

import asyncio
import inspect
import pkgutil
import re
import socket
import ssl
from typing import Any

from aiokafka import errors as codes
from aiokafka.abc import AbstractTokenProvider

from stream_cluster.config import KafkaConfig
from stream_cluster.errors import StreamClusterError, Unavailable, UsageError
from stream_cluster.runtime.logs import printable
from stream_cluster.runtime.tasks import in_daemon_thread
from stream_cluster.runtime.tls import TlsFiles

_HOSTNAME_MISMATCHES = (62, 64)  # OpenSSL's verify codes for a name and for an IP address.
_TOKEN_TIMEOUT_S = 8  # Within the time that a connection has to open, so that the broker is not blamed.
# Kafka has one error code for every failed sign-in, so only the words tell a busy broker from wrong credentials.
_BUSY = re.compile(r"too many|throttl|rate exceeded|internal error|temporar|try again", re.IGNORECASE)
_REQUEST_ID = re.compile(r"\[[0-9a-f-]+\]: ")  # Amazon MSK's. It would make each repeat of a warning look new.


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """The user's provider, which need not be async nor subclass aiokafka's."""

    def __init__(self, name: str) -> None:
        self.latest: str | None = None
        try:
            found = pkgutil.resolve_name(name)
            is_class: bool = inspect.isclass(found)
            self._provider = found() if is_class else found
            self._token = self._provider.token
        except Exception as error:
            raise UsageError(f"kafka.sasl_oauth_token_provider: can't use {name}: {error}") from None

    async def token(self) -> str:
        try:
            async with asyncio.timeout(_TOKEN_TIMEOUT_S):
                token = await in_daemon_thread(self._token)
                token = await token if inspect.isawaitable(token) else token
        except Exception as error:
            # Only the type: the message of a failed token request may quote credentials.
            raise Unavailable(f"kafka.sasl_oauth_token_provider failed with {type(error).__name__}") from None
        if not isinstance(token, str):
            raise UsageError(f"kafka.sasl_oauth_token_provider should return a str, not {type(token).__name__}")
        self.latest = token
        return token

    def extensions(self) -> dict[str, str]:
        return dict(getattr(self._provider, "extensions", dict)())


class Credentials:
    """What a connection signs in with."""

    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._provider = _TokenProvider(name) if (name := config.sasl_oauth_token_provider) else None
        self._tls = TlsFiles(config, "kafka") if config.security_protocol.endswith("SSL") else None

    def options(self) -> dict[str, Any]:
        """Keyword arguments for aiokafka."""
        if tls := self._tls and self._tls.context():
            tls.check_hostname = self._config.ssl_check_hostname
        password = self._config.sasl_plain_password
        return {
            "security_protocol": self._config.security_protocol,
            "ssl_context": tls,
            "sasl_mechanism": self._config.sasl_mechanism,
            "sasl_plain_username": self._config.sasl_plain_username,
            "sasl_plain_password": password and password.get_secret_value(),
            "sasl_oauth_token_provider": self._provider,
        }

    def _broker_words(self, refusal: BaseException) -> str:
        """What the broker said of a failed sign-in, less any secret that it quotes."""
        words, password = "".join(filter(None, refusal.args)), self._config.sasl_plain_password
        for secret in (password and password.get_secret_value(), self._provider and self._provider.latest):
            if isinstance(secret, str) and secret:
                words = words.replace(secret, "<secret>")
        return printable(words)

    def explain(self, error: BaseException, broker: str) -> StreamClusterError:
        """Say why a connection failed to open. Only what may pass by itself is `Unavailable`."""
        cause = error.__cause__ if isinstance(error, codes.KafkaConnectionError) and error.__cause__ else error
        mechanism, protocol = self._config.sasl_mechanism, self._config.security_protocol
        match cause:
            case ssl.SSLCertVerificationError(verify_code=code) if code in _HOSTNAME_MISMATCHES:
                return StreamClusterError(f"the certificate of {broker} is for another host name")
            case ssl.SSLCertVerificationError(verify_message=why):
                advice = "kafka.ssl_cafile must hold its CA, and both must be in date"
                return StreamClusterError(f"the certificate of {broker} is not trusted ({why}): {advice}")
            case ssl.SSLError() if any(word in str(cause) for word in ("CERTIFICATE", "UNKNOWN_CA")):
                state = "refused the client certificate" if self._config.ssl_certfile else "wants a client certificate"
                return StreamClusterError(f"{broker} {state}: check kafka.ssl_certfile and kafka.ssl_keyfile")
            case codes.SaslAuthenticationFailed():
                failed, words = f"authentication with {mechanism} failed at {broker}", self._broker_words(cause)
                if _BUSY.search(words):
                    return Unavailable(f"{failed} for now: {_REQUEST_ID.sub('', words)}")
                what = "the token was refused" if self._provider else "wrong user name or password"
                return StreamClusterError(f"{failed}: {what}" + (f" (the broker says: {words})" if words else ""))
            case codes.UnsupportedSaslMechanismError():
                return StreamClusterError(f"{broker} does not offer {mechanism}: check kafka.sasl_mechanism")
            case codes.IllegalSaslStateError():
                return StreamClusterError(f"{broker} does not use SASL: check kafka.security_protocol")
            case TimeoutError():
                why = "no answer"
            case ConnectionRefusedError():
                why = "connection refused"
            case socket.gaierror():
                why = "unknown host"
            case EOFError() | ConnectionResetError() | BrokenPipeError() | ssl.SSLError() | codes.KafkaError():
                why = f"it closed the connection; is kafka.security_protocol = {protocol} right for that port?"
            case _:
                why = str(cause)
        return Unavailable(f"can't reach the broker at {broker}: {why}")
