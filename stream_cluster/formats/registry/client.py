"""Fetches and registers schemas through Confluent's API, and through Apicurio's own for the ids that only it has."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import quote, urlencode

import msgspec

from stream_cluster.config import RegistryConfig
from stream_cluster.errors import StreamClusterError
from stream_cluster.formats.events import Rejected
from stream_cluster.formats.registry.connection import Answer, Connection, Denied
from stream_cluster.formats.registry.wire import SchemaId

MAX_REFERENCES = 256
_NOT_FOUND_CODES = (40401, 40402, 40403)  # No such subject, version, schema.
_REFUSED_SCHEMA = (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)
_CONTEXT = re.compile(r"(:\.[^:]*:)?")  # Begins a subject that is outside the default context.

_segment = partial(quote, safe="")


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Stored(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    subject: str | None = None
    references: list[_Reference] | None = None


class _ArtifactReference(msgspec.Struct, rename="camel"):
    name: str
    artifact_id: str
    version: str
    group_id: str | None = None


class _Registered(msgspec.Struct):
    id: int


class _Failure(msgspec.Struct):
    error_code: int = 0
    message: str | None = None


class _Document(NamedTuple):
    """A schema's text, and how to fetch each that it refers to. None is one that the registry does not have."""

    type: str | None
    text: str
    references: dict[str, Callable[[], Awaitable["_Document | None"]]]


@dataclass(frozen=True, slots=True)
class Schema:
    type: str | None  # AVRO, PROTOBUF or JSON. Registries may leave it out, above all for Avro.
    text: str
    references: dict[str, str] = field(default_factory=dict)  # Texts by name, each after those that it needs.


class Registry:
    """The schemas of one subject. Calls raise `Unavailable` in an outage, and `StreamClusterError` if refused."""

    def __init__(self, settings: RegistryConfig, subject: str, *, serialized: bool = False) -> None:
        self._http, self._subject = Connection(settings), subject
        self._format = {"format": "serialized"} if serialized else {}
        self._allowed_url = f"{self._http.url}/subjects/{_segment(subject)}/versions/latest"

    async def close(self) -> None:
        await self._http.close()

    async def schema(self, schema_id: SchemaId) -> Schema:
        """The schema and all that it refers to. `Rejected` if the registry says that it has no such thing."""
        if (first := await self._find(schema_id)) is None:
            raise Rejected("schema", f"the Schema Registry does not have {schema_id}")
        schema, seen = Schema(first.type, first.text), set[str]()

        async def gather(referring: _Document) -> None:
            for name, fetch in referring.references.items():
                if name in seen:
                    continue
                seen.add(name)
                if len(seen) > MAX_REFERENCES:
                    raise Rejected("schema", f"{schema_id} is past the limit of {MAX_REFERENCES} references")
                if (referred := await fetch()) is None:
                    raise Rejected("schema", f"the Schema Registry does not have {name!r}, to which {schema_id} refers")
                await gather(referred)
                schema.references[name] = referred.text

        await gather(first)
        return schema

    async def has_access(self) -> bool:
        """Whether the credentials may read a schema that they have read before, or else the subject."""
        try:
            await self._http.request(self._allowed_url)
        except Denied:
            return False
        return True

    async def register(self, avro_schema: str, topic_setting: str) -> int:
        """The id of the schema under the subject, where it is added if it is new. A refusal names the setting."""
        url, subject = self._http.url, self._subject
        answer = await self._http.request(f"{url}/subjects/{_segment(subject)}/versions", {"schema": avro_schema})
        if answer.status in _REFUSED_SCHEMA:
            raise StreamClusterError(
                f"the Schema Registry at {url} refuses the schema for the subject {subject!r}; if that "
                f"holds another schema, choose another {topic_setting} ({(_failure(answer).message or '')[:300]})"
            )
        return self._http.read(answer, _Registered).id

    async def _find(self, schema_id: SchemaId) -> _Document | None:
        kind, value = schema_id
        if kind == "guid":
            return await self._stored(f"/schemas/guids/{value}", self._subject)
        # Apicurio's copy of Confluent's API takes either of its two ids, as the server is set up. Its own API is sure.
        host, is_apicurio, _ = self._http.url.partition("/apis/ccompat/")
        if kind != "id" and is_apicurio:
            return await self._artifact(f"{host}/apis/registry/v2", f"/ids/{kind}s/{value}")
        if kind == "globalId":
            raise Rejected(
                "schema", "Apicurio's globalId needs an input.schema_registry.url that ends like /apis/ccompat/v7"
            )
        # An id is unique only within a context, which the registry tells by the subject.
        found = await self._stored(f"/schemas/ids/{value}", self._subject, subject=self._subject)
        if found or _context_of(self._subject):
            return found
        # Some registries look under that subject alone, and a producer may name its subjects after its records.
        return await self._stored(f"/schemas/ids/{value}", "")

    async def _stored(self, path: str, beside: str, **query: str) -> _Document | None:
        """References are in the context of the schema's own subject, which is `beside` unless the registry says."""
        url = f"{self._http.url}{path}?{urlencode(query | self._format)}".rstrip("?")
        answer = await self._http.request(url)
        # Any other 404 is from a proxy or a wrong address, and says nothing about the event.
        if answer.status == HTTPStatus.NOT_FOUND and _failure(answer).error_code in _NOT_FOUND_CODES:
            return None
        stored, self._allowed_url = self._http.read(answer, _Stored), url
        context = _context_of(stored.subject or "") or _context_of(beside)
        references = {each.name: partial(self._referred, each, context) for each in stored.references or []}
        return _Document(stored.schema_type, stored.schema, dict(references))

    async def _referred(self, reference: _Reference, context: str) -> _Document | None:
        subject = reference.subject if _context_of(reference.subject) else context + reference.subject
        # Events outlive the versions that they were written with.
        return await self._stored(
            f"/subjects/{_segment(subject)}/versions/{reference.version}", subject, deleted="true"
        )

    async def _artifact(self, api: str, path: str) -> _Document | None:
        answer = await self._http.request(api + path)
        if answer.status == HTTPStatus.NOT_FOUND and _failure(answer).error_code == HTTPStatus.NOT_FOUND:
            return None
        if answer.status != HTTPStatus.OK:
            raise self._http.not_a_registry(answer)
        listed = self._http.read(await self._http.request(f"{api}{path}/references"), list[_ArtifactReference])
        document = _Document(None, answer.body.decode(errors="replace"), {})
        for each in listed:
            group, artifact, version = map(_segment, (each.group_id or "default", each.artifact_id, each.version))
            referred = f"/groups/{group}/artifacts/{artifact}/versions/{version}"
            document.references[each.name] = partial(self._artifact, api, referred)
        return document


def _context_of(subject: str) -> str:
    found = _CONTEXT.match(subject)
    return found[0] if found else ""


def _failure(answer: Answer) -> _Failure:
    try:
        return msgspec.json.decode(answer.body, type=_Failure)
    except (msgspec.DecodeError, ValueError):
        return _Failure()
