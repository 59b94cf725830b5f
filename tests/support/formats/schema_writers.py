"""Each gives a shape a schema, with types and an order of its own choice, and writes events in every allowed way."""

import json
import struct
from base64 import b64encode
from collections.abc import Callable
from itertools import count
from random import Random
from typing import Any

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto

from tests.support.formats.registry import FakeRegistry
from tests.support.formats.schema_shapes import KEYS, LENGTH, SYMBOLS, Shape, content, floating, integer, unscaled

Write = Callable[[], bytes]


def varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def zigzag(number: int) -> bytes:
    return varint(number << 1 ^ number >> 63)


class AvroWriter:
    def __init__(self, random: Random, shape: Shape, registry: FakeRegistry) -> None:
        self.random, self._names = random, (f"n.T{number}" for number in count())
        schema, self._write = self._type(shape)
        self._prefix = registry.add(json.dumps(schema))

    def event(self) -> bytes:
        return self._prefix + self._write()

    def _type(self, shape: Shape) -> tuple[Any, Write]:
        random, name = self.random, next(self._names)
        if not shape.inner:
            return self._scalar(shape.kind, name)
        if shape.kind == "record":
            fields = [(key, *self._type(shape.inner[key])) for key in random.sample([*shape.inner], len(shape.inner))]
            schema = {"type": "record", "name": name, "fields": [{"name": key, "type": of} for key, of, _ in fields]}
            return schema, lambda: b"".join(write() for *_, write in fields)
        inner, write = self._type(shape.inner[""])
        if shape.kind == "recursive":
            fields = [{"name": "value", "type": inner}, {"name": "next", "type": ["null", name]}]
            schema = {"type": "record", "name": name, "fields": fields}
            return schema, lambda: b"\2".join(write() for _ in range(random.randint(1, 3))) + b"\0"
        if shape.kind == "nullable":
            return self._nullable(inner, write)
        if shape.kind == "map":
            return {"type": "map", "values": inner}, lambda: self._blocks(
                [self._sized(key.encode()) + write() for key in random.sample(KEYS, random.choice([0, 3, 4, 4]))]
            )
        inner, write = self._nullable(inner, write) if random.random() < 0.2 else (inner, write)
        lengths = [LENGTH] * 9 + [0, LENGTH + 1] if shape.kind == "vector" else [0, 2, 2, 3]
        return {"type": "array", "items": inner}, lambda: self._blocks([write() for _ in range(random.choice(lengths))])

    def _nullable(self, inner: Any, write: Write) -> tuple[Any, Write]:
        null = self.random.randrange(2)
        union = [inner, "null"] if null else ["null", inner]
        return union, lambda: zigzag(null) if self.random.random() < 0.15 else zigzag(1 - null) + write()

    def _scalar(self, kind: str, name: str) -> tuple[Any, Write]:
        random, scale = self.random, self.random.choice([0, 2, 2, 6])
        decimal = {"logicalType": "decimal", "precision": 19, "scale": scale}
        variable = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
        choices: dict[str, list[tuple[Any, Write]]] = {
            "integer": [
                ("long", lambda: zigzag(integer(random, 64))),
                ({"type": "int", "logicalType": "date"}, lambda: zigzag(integer(random, 32))),
            ],
            "small": [("int", lambda: zigzag(integer(random, 8)))],
            "float": [
                ("double", lambda: struct.pack("<d", floating(random))),
                ({"type": "float"}, lambda: struct.pack("<f", floating(random))),
            ],
            "boolean": [("boolean", lambda: bytes([random.randrange(2)]))],
            "enum": [({"type": "enum", "name": name, "symbols": SYMBOLS}, lambda: zigzag(random.randrange(4)))],
            "decimal": [
                ({"type": "bytes"} | decimal, lambda: self._sized(unscaled(random))),
                ({"type": "fixed", "name": name, "size": 9} | decimal, lambda: unscaled(random, 9)),
                (
                    {"type": "record", "name": name, "fields": variable}
                    | {"connect.name": "io.debezium.data.VariableScaleDecimal"},
                    lambda: zigzag(random.randrange(7)) + self._sized(unscaled(random)),
                ),
            ],
        }
        sized = [("bytes" if kind in ("bytes", "blob") else "string", lambda: self._sized(content(random, kind)))]
        if kind == "blob":
            sized.append(({"type": "fixed", "name": name, "size": 4 * LENGTH}, lambda: content(random, kind)))
        return random.choice(choices.get(kind, sized))

    def _sized(self, value: bytes) -> bytes:
        return zigzag(len(value)) + value

    def _blocks(self, items: list[bytes]) -> bytes:
        if not items:
            return b"\0"
        size = self.random.choice([len(items), self.random.randint(1, len(items))])
        block = b"".join(items[:size])
        written = zigzag(size) + block if self.random.random() < 0.7 else zigzag(-size) + self._sized(block)
        return written + self._blocks(items[size:])


class ProtobufWriter:
    def __init__(self, random: Random, shape: Shape, registry: FakeRegistry) -> None:
        self.random, self._is_proto3 = random, random.random() < 0.7 or _has_list_of_enums(shape)
        self._file = file = FileDescriptorProto(syntax="proto3" if self._is_proto3 else "proto2")
        file.dependency.append("google/protobuf/wrappers.proto")
        plan = file.enum_type.add(name="Plan")
        for name, number in zip(SYMBOLS, (0, 1, 4, -3), strict=True):
            plan.value.add(name=name, number=number)
        index = random.randrange(2)
        if index:
            self._declare_decimal()
        self._write = self._message(shape)[1]
        if not index:
            self._declare_decimal()
        self._prefix = registry.add(b64encode(file.SerializeToString()).decode(), "PROTOBUF")
        self._prefix += b"\2\2" if index else random.choice([b"\0", b"\2\0"])

    def event(self) -> bytes:
        return self._prefix + self._write()

    def _declare_decimal(self) -> None:
        decimal = self._file.message_type.add(name="VariableScaleDecimal")
        decimal.field.add(name="scale", number=1, type="TYPE_INT32")
        decimal.field.add(name="value", number=2, type="TYPE_BYTES")

    def _message(self, shape: Shape) -> tuple[str, Write]:
        random, message = self.random, self._file.message_type.add(name=f"M{len(self._file.message_type)}")
        numbers = random.sample([*range(1, 20), 64, 1000, 2**29 - 1], len(shape.inner) + 1)
        writes = [self._field(message, name, numbers.pop(), inner) for name, inner in shape.inner.items()]
        undeclared = varint(numbers.pop() << 3 | 2) + b"\2\xff\0"
        writes.append(lambda: undeclared * (random.random() < 0.1))
        return f".{message.name}", lambda: b"".join(write() for write in random.sample(writes, len(writes)))

    def _field(self, message: DescriptorProto, name: str, number: int, shape: Shape) -> Write:
        random, field = self.random, message.field.add(name=name, number=number, label="LABEL_OPTIONAL")
        if shape.kind == "recursive":
            field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, f".{message.name}"
            return lambda: _tagged(number, 2, _tagged(number, 2, b"")) * random.randrange(2)
        if shape.kind == "map":
            entry = message.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
            entry.field.add(name="key", number=1, type="TYPE_STRING")
            wire, write = self._value(entry.field.add(name="value", number=2), shape.inner[""])
            field.MergeFrom(FieldDescriptorProto(label="LABEL_REPEATED", type="TYPE_MESSAGE", type_name=entry.name))
            return lambda: b"".join(
                _tagged(number, 2, _tagged(1, 2, key.encode()) + _tagged(2, wire, write()) * self._is_set(wire == 2))
                for key in random.sample(KEYS, random.choice([0, 3, 4, 4]))
            )
        if shape.kind in ("array", "vector"):
            field.label, (wire, write) = field.LABEL_REPEATED, self._value(field, shape.inner[""])
            lengths = [LENGTH] * 9 + [0, LENGTH + 1] if shape.kind == "vector" else [0, 2, 2, 3]
            return lambda: self._repeated(number, wire, [write() for _ in range(random.choice(lengths))])
        wire, write = self._value(field, shape.inner[""] if shape.kind == "nullable" else shape)
        if shape.kind == "nullable":
            return self._nullable(message, field, wire, write)
        if not self._is_proto3 and shape.kind in ("integer", "float") and random.random() < 0.5:
            field.default_value = "-2.5" if shape.kind == "float" else "77"
        return lambda: _tagged(number, wire, write()) * self._is_set()

    def _nullable(self, message: DescriptorProto, field: FieldDescriptorProto, wire: int, write: Write) -> Write:
        """As a wrapper, or as one of a oneof."""
        number, name = field.number, FieldDescriptorProto.Type.Name(field.type)[5:].title().replace("Ui", "UI")
        if name in ("Double", "Float", "Int64", "UInt32", "Bool", "String", "Bytes") and self.random.random() < 0.6:
            field.type, field.type_name = field.TYPE_MESSAGE, f".google.protobuf.{name}Value"
            return lambda: _tagged(number, 2, _tagged(1, wire, write()) * self._is_set()) * self._is_set()
        field.oneof_index, rival = len(message.oneof_decl), 20 + len(message.oneof_decl)
        message.oneof_decl.add(name=f"either{rival}")
        message.field.add(name=f"rival{rival}", number=rival, type="TYPE_BOOL", oneof_index=field.oneof_index)
        return lambda: _tagged(number, wire, write()) if self._is_set() else _tagged(rival, 0, b"\1")

    def _is_set(self, always: bool = False) -> bool:
        return always or self.random.random() < 0.9

    def _repeated(self, number: int, wire: int, items: list[bytes]) -> bytes:
        packed = 0 if wire == 2 else self.random.choice([len(items), len(items), 2, 0])
        rest = b"".join(_tagged(number, wire, item) for item in items[packed:])
        return _tagged(number, 2, b"".join(items[:packed])) * (wire != 2) + rest

    def _value(self, field: FieldDescriptorProto, shape: Shape) -> tuple[int, Write]:
        """Give the field its type. Returns the wire type, and what writes the content."""
        random, kind = self.random, shape.kind
        choices: dict[str, list[tuple[str, int, Write]]] = {
            "integer": [
                *((name, 0, lambda: varint(integer(random, 64))) for name in ("INT64", "UINT64", "SINT64")),
                *((name, 0, lambda: varint(integer(random, 33))) for name in ("INT32", "UINT32", "SINT32")),
                *((name, 1, lambda: struct.pack("<q", integer(random, 64))) for name in ("FIXED64", "SFIXED64")),
                *((name, 5, lambda: struct.pack("<i", integer(random, 32))) for name in ("FIXED32", "SFIXED32")),
            ],
            "small": [("INT32", 0, lambda: varint(integer(random, 8)))],
            "float": [
                ("DOUBLE", 1, lambda: struct.pack("<d", floating(random))),
                ("FLOAT", 5, lambda: struct.pack("<f", floating(random))),
            ],
            "boolean": [("BOOL", 0, lambda: varint(random.choice([0, 1, 1, 2**40])))],
            "enum": [("ENUM", 0, lambda: varint(random.choice([0, 1, 4, -3])))],
            "decimal": [
                ("MESSAGE", 2, lambda: _tagged(1, 0, varint(random.randrange(7))) + _tagged(2, 2, unscaled(random)))
            ],
        }
        sized = [("BYTES" if kind in ("bytes", "blob") else "STRING", 2, lambda: content(random, kind))]
        name, wire, write = random.choice(choices.get(kind, sized))
        if kind == "record":
            name, (field.type_name, write) = "MESSAGE", self._message(shape)
        elif kind in ("enum", "decimal"):
            field.type_name = ".Plan" if kind == "enum" else ".VariableScaleDecimal"
        field.type = FieldDescriptorProto.Type.Value(f"TYPE_{name}")
        return wire, write


def _has_list_of_enums(shape: Shape) -> bool:
    """In proto2 the kernel leaves their items to the library."""
    is_one = shape.kind == "array" and shape.inner[""].kind == "enum"
    return is_one or any(map(_has_list_of_enums, shape.inner.values()))


def _tagged(number: int, wire: int, value: bytes) -> bytes:
    return varint(number << 3 | wire) + (varint(len(value)) if wire == 2 else b"") + value
