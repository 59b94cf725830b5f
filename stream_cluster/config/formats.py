"""The formats of events and labels, and what the rest of the program may know of each without loading it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Format:
    module: str  # Under `formats`.
    deserializer: str  # A class in it, made from `(source: InputConfig, paths)`.
    serializer: str | None = None  # If labels can have this format: a class in it, made by `of(config)`.
    needs_registry: bool = False
    extra: str | None = None  # The package's extra that brings its library.


FORMATS = {
    "msgpack": Format("msgpack.serde", "MsgpackDeserializer", "MsgpackSerializer"),
    "json": Format("json.serde", "JsonDeserializer", "JsonSerializer"),
    "avro": Format("avro.serde", "AvroDeserializer", "AvroSerializer", needs_registry=True, extra="avro"),
    "protobuf": Format("protobuf.serde", "ProtobufDeserializer", needs_registry=True, extra="protobuf"),
}
LABEL_FORMATS = [name for name, each in FORMATS.items() if each.serializer]
