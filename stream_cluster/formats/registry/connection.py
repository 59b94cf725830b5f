"""HTTP to a Schema Registry: credentials, TLS, and the words for each way in which a request fails."""

from base64 import b64encode
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

import aiohttp
import msgspec

from stream_cluster.config import RegistryConfig
from stream_cluster.errors import StreamClusterError, Unavailable, UsageError
from stream_cluster.runtime.tls import TlsFiles

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=10, total=60)
_CONNECTIONS = 8
_ACCEPT = {"Accept": "application/vnd.schemaregistry.v1+json, application/json, */*"}

Shape = TypeVar("Shape")


class Denied(StreamClusterError):
    """The registry knows the credentials, and answers 403."""


class Answer(NamedTuple):
    status: int
    body: bytes


class Connection:
    """A request raises `Unavailable` in an outage, and `StreamClusterError` if access is refused."""

    def __init__(self, settings: RegistryConfig) -> None:
        assert settings.url is not None
        self.url, self._settings = settings.url.rstrip("/"), settings
        has_files = settings.ssl_cafile or settings.ssl_certfile
        self._tls = TlsFiles(settings, "input.schema_registry") if has_files else None
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None

    async def request(self, url: str, json: Any = None) -> Answer:
        """GET, or POST if there is `json`."""
        if self._session is None:
            self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=_CONNECTIONS), timeout=_TIMEOUT)
        method, registry = "GET" if json is None else "POST", f"the Schema Registry at {self.url}"
        tls = self._tls.context() if self._tls else True
        try:
            async with self._session.request(
                method, url, json=json, headers=self._headers(), ssl=tls, allow_redirects=False
            ) as response:
                answer = Answer(response.status, await response.read())
        except aiohttp.ClientConnectorCertificateError as error:
            raise StreamClusterError(
                f"the certificate of {registry} is not trusted: "
                f"set input.schema_registry.ssl_cafile ({error.certificate_error})"
            ) from None
        except ValueError:  # Its text could quote a header.
            raise UsageError("input.schema_registry.url or its token holds something that HTTP can't carry") from None
        except (TimeoutError, aiohttp.ClientError) as error:
            cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
            # Under TLS 1.3, a refused client often sees no more than a closed connection.
            if self.url.startswith("https") and not isinstance(error, TimeoutError | aiohttp.ClientConnectorError):
                cause += "; if it wants a client certificate, check input.schema_registry.ssl_certfile"
            raise Unavailable(f"{registry} does not answer: {cause}") from None
        if answer.status == HTTPStatus.UNAUTHORIZED:
            raise StreamClusterError(
                f"{registry} does not accept the credentials: "
                "check input.schema_registry.username and password, or token"
            )
        if answer.status == HTTPStatus.FORBIDDEN:
            raise Denied(f"{registry} denies these credentials {method} {url.removeprefix(self.url)}")
        if answer.status >= HTTPStatus.INTERNAL_SERVER_ERROR or answer.status == HTTPStatus.TOO_MANY_REQUESTS:
            raise Unavailable(f"{registry} answers with status {answer.status}")
        return answer

    def read(self, answer: Answer, shape: type[Shape]) -> Shape:
        try:
            return msgspec.json.decode(answer.body if answer.status == HTTPStatus.OK else b"", type=shape)
        except (msgspec.DecodeError, ValueError):
            raise self.not_a_registry(answer) from None

    def not_a_registry(self, answer: Answer) -> Unavailable:
        return Unavailable(
            f"{self.url} does not answer as a Schema Registry does (status {answer.status}): "
            "check input.schema_registry.url"
        )

    def _headers(self) -> dict[str, str]:
        """Made for each request, since a mounted secret may have been renewed."""
        settings = self._settings
        if settings.token:
            return _ACCEPT | {"Authorization": f"Bearer {settings.token.get_secret_value().strip()}"}
        if settings.password:
            credentials = f"{settings.username}:{settings.password.get_secret_value()}"
            return _ACCEPT | {"Authorization": f"Basic {b64encode(credentials.encode()).decode()}"}
        return _ACCEPT
