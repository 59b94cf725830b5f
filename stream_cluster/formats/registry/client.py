"""A client for the two calls of Confluent's Schema Registry API that are needed: fetch a schema, and register one."""

import ssl
from base64 import b64encode
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec

from stream_cluster.config import RegistryConfig
from stream_cluster.errors import StreamClusterError, Unavailable, UsageError
from stream_cluster.formats.events import Rejected

MAX_REFERENCES = 256
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=10, total=60)
_CONNECTIONS = 8
_NOT_FOUND_CODES = (40401, 40402, 40403)  # No such subject, version, schema.
_REFUSED_SCHEMA = (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)

Answer = TypeVar("Answer")


class _Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class _Stored(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Registered(msgspec.Struct):
    id: int


class _Failure(msgspec.Struct):
    error_code: int = 0
    message: str | None = None


@dataclass(frozen=True, slots=True)
class Schema:
    type: str | None  # AVRO, PROTOBUF or JSON. Registries may leave it out, above all for Avro.
    text: str
    references: dict[str, str] = field(default_factory=dict)  # Texts by name, each after those that it needs.


class Registry:
    """Every call raises `Unavailable` in an outage, and `StreamClusterError` if access is refused."""

    def __init__(self, settings: RegistryConfig) -> None:
        assert settings.url is not None
        self._url = settings.url.rstrip("/")
        self._headers = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token.get_secret_value().strip()}"
        elif settings.password:
            credentials = f"{settings.username}:{settings.password.get_secret_value()}"
            self._headers["Authorization"] = f"Basic {b64encode(credentials.encode()).decode()}"
        try:
            self._trust = settings.ssl_cafile and ssl.create_default_context(cafile=settings.ssl_cafile)
        except OSError as error:
            raise UsageError(f"input.schema_registry.ssl_cafile can't be read: {error.strerror}") from None
        self._session: aiohttp.ClientSession | None = None

    async def schema(self, schema_id: int, *, serialized: bool = False) -> Schema:
        """The schema and all that it refers to. `Rejected` if the registry says that it has no such thing."""
        query = "?format=serialized" if serialized else ""
        stored = await self._get(f"/schemas/ids/{schema_id}{query}", f"schema {schema_id}")
        schema, seen = Schema(stored.schema_type, stored.schema), set[str]()

        async def gather(referring: _Stored) -> None:
            for reference in referring.references or []:
                if reference.name in seen:
                    continue
                seen.add(reference.name)
                if len(seen) > MAX_REFERENCES:
                    raise Rejected("schema", f"schema {schema_id} is past the limit of {MAX_REFERENCES} references")
                path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}{query}"
                referred = await self._get(path, f"{reference.name!r}, to which schema {schema_id} refers")
                await gather(referred)
                schema.references[reference.name] = referred.schema

        await gather(stored)
        return schema

    async def register(self, subject: str, avro_schema: str) -> int:
        """The id of the schema under `subject`, where it is added if it is new."""
        status, body = await self._call(
            "POST", f"/subjects/{quote(subject, safe='')}/versions", {"schema": avro_schema}
        )
        if status in _REFUSED_SCHEMA:
            raise StreamClusterError(
                f"the Schema Registry at {self._url} refuses the labels' schema for the subject {subject!r}; if that "
                f"holds another schema, choose another output.topic ({(_failure(body).message or '')[:300]})"
            )
        return self._answer(status, body, _Registered).id

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None

    async def _get(self, path: str, what: str) -> _Stored:
        status, body = await self._call("GET", path)
        # Any other 404 is from a proxy or a wrong address, and says nothing about the event.
        if status == HTTPStatus.NOT_FOUND and _failure(body).error_code in _NOT_FOUND_CODES:
            raise Rejected("schema", f"the Schema Registry does not have {what}")
        return self._answer(status, body, _Stored)

    async def _call(self, method: str, path: str, json: Any = None) -> tuple[int, bytes]:
        if self._session is None:
            connector = aiohttp.TCPConnector(limit=_CONNECTIONS, ssl=self._trust or True)
            self._session = aiohttp.ClientSession(connector=connector, headers=self._headers, timeout=_TIMEOUT)
        try:
            async with self._session.request(method, self._url + path, json=json, allow_redirects=False) as response:
                status, body = response.status, await response.read()
        except aiohttp.ClientConnectorCertificateError as error:
            raise StreamClusterError(
                f"the certificate of the Schema Registry at {self._url} is not trusted: "
                f"set input.schema_registry.ssl_cafile ({error.certificate_error})"
            ) from None
        except ValueError:  # Its text could quote a header.
            raise UsageError("input.schema_registry.url or its token holds something that HTTP can't carry") from None
        except (TimeoutError, aiohttp.ClientError) as error:
            cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
            raise Unavailable(f"the Schema Registry at {self._url} does not answer: {cause}") from None
        if status == HTTPStatus.UNAUTHORIZED:
            raise StreamClusterError(
                f"the Schema Registry at {self._url} does not accept the credentials: "
                "check input.schema_registry.username and password, or token"
            )
        if status == HTTPStatus.FORBIDDEN:
            raise StreamClusterError(f"the Schema Registry at {self._url} denies these credentials {method} {path}")
        return status, body

    def _answer(self, status: int, body: bytes, shape: type[Answer]) -> Answer:
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS:
            raise Unavailable(f"the Schema Registry at {self._url} answers with status {status}")
        try:
            return msgspec.json.decode(body if status == HTTPStatus.OK else b"", type=shape)
        except (msgspec.DecodeError, ValueError):
            raise Unavailable(
                f"{self._url} does not answer as a Schema Registry does (status {status}): "
                "check input.schema_registry.url"
            ) from None


def _failure(body: bytes) -> _Failure:
    try:
        return msgspec.json.decode(body, type=_Failure)
    except (msgspec.DecodeError, ValueError):
        return _Failure()
