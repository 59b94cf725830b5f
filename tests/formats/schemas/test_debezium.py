"""Decimals and NULLs as Kafka Connect's converters write them, and schemas that registries accept."""

import json
import struct

import pytest

from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE
from tests.support.formats.codecs import fetch_and_decode

UNSCALED = (-123456).to_bytes(3, signed=True)
ENVELOPE = """
syntax = "proto3";
message Envelope {
  Value before = 1; Value after = 2; string op = 3; %s int64 ts_ms = 4;
  message Value { int32 id = 1; int32 age = 2; int32 visits = 3; }
}"""


def nested(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


async def test_avro_decimals_are_read_by_their_schema(registry, connect):
    parts = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
    types = {
        "a": {"type": "bytes", "connect.name": "org.apache.kafka.connect.data.Decimal"}
        | {"connect.parameters": {"scale": "2"}},
        "b": {"type": "record", "name": "VariableScaleDecimal", "namespace": "io.debezium.data", "fields": parts},
        "c": ["null", "io.debezium.data.VariableScaleDecimal"],
    }
    # No default here fits its type, and reading needs none.
    fields = [{"name": name, "type": kind, "default": 1.5} for name, kind in types.items()]
    prefix = registry.add(json.dumps({"type": "record", "name": "Row", "fields": fields}))
    value = prefix + b"\6" + UNSCALED + b"\6\6" + UNSCALED + b"\2\2\6" + UNSCALED
    events = await fetch_and_decode(connect("avro", features=list(types)), value)
    assert events.rows.tolist() == [[-1234.56, -123.456, -12345.6]]


async def test_plain_avro_bytes_have_no_length(registry, connect):
    value = registry.add('"bytes"') + struct.pack("<2f", 0.5, -2)
    assert (await fetch_and_decode(connect("avro", 2, dtype="float32"), value)).rows.tolist() == [[0.5, -2]]


async def test_protobuf_decimals_and_the_known_imports(registry, connect):
    imports = "confluent/type/decimal confluent/types/decimal confluent/type/variant google/type/decimal"
    imports += " google/type/datetime google/type/color google/type/interval google/protobuf/api"
    text = 'syntax = "proto3";' + "".join(f'import "{name}.proto";' for name in imports.split())
    text += """message Row {
      confluent.type.Decimal a = 1; VariableScaleDecimal b = 2; google.type.Decimal c = 3;
      message VariableScaleDecimal { int32 scale = 1; bytes value = 2; } }"""
    body = nested(1, nested(1, UNSCALED) + b"\x18\2") + nested(2, b"\x08\3" + nested(2, UNSCALED))
    value = registry.add(text, "PROTOBUF") + b"\0" + body + nested(3, nested(1, b"2.5"))
    events = await fetch_and_decode(connect("protobuf", features=["a", "b", "c"]), value)
    assert (events.rejections, events.rows.tolist()) == ({}, [[-1234.56, -123.456, 2.5]])


@pytest.mark.parametrize(
    ("marking", "trust", "status"), [("", False, REJECTED), ("", True, OK), ("optional", False, OK)]
)
async def test_a_protobuf_zero_that_may_be_null_is_not_guessed(registry, connect, marking, trust, status):
    start = registry.add(ENVELOPE % marking, "PROTOBUF") + b"\0"
    whole, without_age = b"\x10\x21\x18\5", b"\x18\5"
    codec = connect("protobuf", registry_options={"trust_zeros": trust}, root="after", features=["age", "visits"])
    events = await fetch_and_decode(
        codec, start + nested(2, whole), start + nested(2, without_age), start + nested(1, whole)
    )
    assert events.status.tolist() == [OK, status, TOMBSTONE]
    assert all("optional.for.nullables" in rejection.message for rejection in events.rejections.values())


@pytest.mark.parametrize(
    ("package", "marking", "status"),
    [("shop.public.users", "", REJECTED), ("shop.public.users", "optional", OK), ("shop", "", OK)],
)
async def test_a_row_out_of_its_envelope_is_known_by_its_name(registry, connect, package, marking, status):
    text = f'syntax = "proto3"; package {package}; message Value {{ int32 age = 1; {marking} string note = 2; }}'
    start = registry.add(text, "PROTOBUF") + b"\0"
    events = await fetch_and_decode(connect("protobuf", features=["age"]), start + b"\x08\x21", start + b"\x12\1a")
    assert events.status.tolist() == [OK, status]
