"""How an event names its schema: in a prefix of its value, or in its headers.

What the headers say is copied to the front of the value, as a prefix of our own. From there on a value stands alone.
"""

from typing import Literal, NamedTuple
from uuid import UUID

from stream_cluster.formats.deserializer import PREFIX_SIZE
from stream_cluster.formats.events import Rejected, unpack

_CONFLUENT = b"__value_schema_id"
_APICURIO = b"apicurio.value."
_MESSAGE_TYPE = b"apicurio.protobuf.type"
# The headers that go into a prefix. Only those marked True name a schema.
HEADERS = {
    **dict.fromkeys((_CONFLUENT, *(_APICURIO + key for key in (b"globalId", b"contentId", b"artifactId"))), True),
    **dict.fromkeys((_APICURIO + b"encoding", _MESSAGE_TYPE), False),
}

GLUE_ADVICE = "the event begins with AWS Glue's prefix, and Glue's registry is not supported"
LONG_ID_ADVICE = (
    "this looks like Apicurio's 8-byte id; have the producer put the id in a header, "
    "or write it as Confluent does (apicurio.registry.as-confluent=true)"
)

FROM_HEADERS = b"\xc1hdr\xc1"  # Then the size of the headers in four bytes, and the headers in msgpack.
HEADERS_AT = PREFIX_SIZE + 4
_GUID_SIZE = 16
_GLUE_STARTS = b"\3\0", b"\3\5"  # A version, then no compression or zlib. A UUID follows.


class SchemaId(NamedTuple):
    kind: Literal["id", "guid", "globalId", "contentId"]  # Confluent's two, and Apicurio's.
    value: int | UUID

    def __str__(self) -> str:
        return f"schema {self.value}" if self.kind == "id" else f"the schema with {self.kind} {self.value}"


class Naming(NamedTuple):
    """What a prefix says. In Protobuf, `message` is a type's name or its indexes; None if they follow the prefix."""

    schema: SchemaId
    message: str | bytes | None = None


def prefix_of(schema_id: int) -> bytes:
    return schema_id.to_bytes(PREFIX_SIZE)


def prefix_in(value: bytes) -> bytes:
    start = value[:PREFIX_SIZE]
    return value[: HEADERS_AT + int.from_bytes(value[PREFIX_SIZE:HEADERS_AT])] if start == FROM_HEADERS else start


def is_glue(value: bytes) -> bool:
    return value.startswith(_GLUE_STARTS) and len(value) >= 2 + _GUID_SIZE


def read_prefix(prefix: bytes) -> Naming:
    """Raises `Rejected` if it names no schema that can be fetched."""
    if prefix[0] == 0:
        return Naming(_plain_id(prefix))
    try:
        headers = {name: bytes(memoryview(value)) for name, value in unpack(prefix[HEADERS_AT:]).items()}
    except (ValueError, TypeError, AttributeError):
        raise Rejected("malformed", "the event lacks the Schema Registry's prefix") from None
    return _confluent(headers[_CONFLUENT]) if _CONFLUENT in headers else _apicurio(headers)


def _plain_id(prefix: bytes) -> SchemaId:
    if (number := int.from_bytes(prefix)) >= 2**31:
        raise Rejected("schema", f"{number} can't be a schema's id")
    return SchemaId("id", number)


def _confluent(header: bytes) -> Naming:
    if header.startswith(b"\1") and len(header) > _GUID_SIZE:
        return Naming(SchemaId("guid", UUID(bytes=header[1 : 1 + _GUID_SIZE])), header[1 + _GUID_SIZE :])
    if header.startswith(b"\0") and len(header) >= PREFIX_SIZE:
        return Naming(_plain_id(header[:PREFIX_SIZE]), header[PREFIX_SIZE:])
    raise Rejected("malformed", f"the header {_CONFLUENT.decode()} holds neither a schema's id nor its GUID")


def _apicurio(headers: dict[bytes, bytes]) -> Naming:
    if headers.get(_APICURIO + b"encoding", b"").upper() == b"JSON":
        raise Rejected("schema", "the event is in Avro's JSON encoding: set apicurio.registry.avro.encoding=BINARY")
    message = headers.get(_MESSAGE_TYPE, b"").decode(errors="replace")
    for kind in ("globalId", "contentId"):
        if len(number := headers.get(_APICURIO + kind.encode(), b"")) in (4, 8) and number[0] < 0x80:
            return Naming(SchemaId(kind, int.from_bytes(number)), message or b"")
    raise Rejected("schema", "Apicurio's headers hold no globalId or contentId of 4 or 8 bytes")
