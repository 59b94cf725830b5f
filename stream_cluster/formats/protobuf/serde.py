"""Protobuf events: by a kernel, and by Google's library for what that passes on."""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

import grpc_tools  # noqa: F401 (run by `descriptors`; a missing extra should show at the start)
from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from stream_cluster.config import InputConfig
from stream_cluster.features.decimals import scaled
from stream_cluster.formats.binary.steps import ProgramBuilder
from stream_cluster.formats.paths import Paths, by_key
from stream_cluster.formats.protobuf.decoder import decode_block
from stream_cluster.formats.protobuf.descriptors import file_descriptor
from stream_cluster.formats.protobuf.layout import COLUMNS
from stream_cluster.formats.protobuf.nulls import refusing_unsure_zeros, unsure_paths
from stream_cluster.formats.protobuf.steps import ProtobufSteps
from stream_cluster.formats.protobuf.well_known import is_decimal, is_map, is_wrapper
from stream_cluster.formats.registry.client import Schema
from stream_cluster.formats.registry.schemas import Reader, SchemaDeserializer
from stream_cluster.limits import MAX_NESTING

_Convert = Callable[[Any], Any]


class ProtobufDeserializer(SchemaDeserializer):
    name, _columns, _kernel = "Protobuf", COLUMNS, staticmethod(decode_block)
    _is_protobuf = True

    def __init__(self, source: InputConfig, paths: Paths) -> None:
        super().__init__(source, paths)
        self._paths = paths
        above = f"{source.root}." if source.root else ""
        named = () if isinstance(source.features, str) or source.schema_registry.trust_zeros else source.features
        self._unsure_of = [above + name for name in named]

    async def _reader_for(self, schema: Schema, start: int, message: str | bytes | None) -> Reader:
        file, converters = await file_descriptor(schema), _Converters()
        if not file.message_types_by_name:
            raise ValueError("it has no message")

        def readers_of(descriptor: Descriptor) -> tuple[_Convert, _Convert]:
            unsure = unsure_paths(descriptor, self._unsure_of)
            convert = refusing_unsure_zeros(converters.of_message(descriptor, self._paths), unsure)
            return GetMessageClass(descriptor).FromString, convert

        if isinstance(message, str):
            usual = _message_named(file, message)
        else:
            usual = _message_type(file, _message_indexes(message or b"\0", 0)[0])
        parse_usual, convert_usual = readers_of(usual)
        message_at = cache(lambda indexes: readers_of(_message_type(file, indexes)))

        def add_steps(builder: ProgramBuilder, prefix: bytes) -> int:
            event = usual if message is not None else _message_type(file, _message_indexes(prefix, start)[0])
            return ProtobufSteps(builder, unsure_paths(event, self._unsure_of)).of_event(event)

        if message is not None:
            return Reader(lambda value: convert_usual(parse_usual(value[start:])), add_steps)

        def read(value: bytes) -> Any:
            if value[start] == 0:  # Short for the first message in the file.
                return convert_usual(parse_usual(value[start + 1 :]))
            indexes, end = _message_indexes(value, start)
            parse, convert = message_at(indexes)
            return convert(parse(value[end:]))

        return Reader(read, add_steps)


def _message_indexes(value: bytes, start: int) -> tuple[tuple[int, ...], int]:
    """Zigzag varints say which message this is: their count, then one for each level of nesting."""
    numbers: list[int] = []
    number = shift = 0
    for at, byte in enumerate(value[start : start + 2 * MAX_NESTING], start + 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:
                break
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), at
    raise ValueError("its message indexes are damaged")


def _message_named(file: FileDescriptor, name: str) -> Descriptor:
    """Apicurio leaves out the package, and the messages around a nested one."""
    choices = list(file.message_types_by_name.values())
    for choice in choices:
        if name in (choice.name, choice.full_name):
            return choice
        choices += choice.nested_types
    raise ValueError(f"it has no message {name[:100]!r}")


def _message_type(file: FileDescriptor, indexes: tuple[int, ...]) -> Descriptor:
    # Only the serialized form is sure to list messages in the order in which they were declared.
    choices, names = FileDescriptorProto.FromString(file.serialized_pb).message_type, [file.package]
    for index in indexes:
        if index >= len(choices):
            raise ValueError(f"the schema has no message at {list(indexes)}")
        names.append(choices[index].name)
        choices = choices[index].nested_type
    return file.pool.FindMessageTypeByName(".".join(names).lstrip("."))


class _Converters:
    """Makes functions that turn messages into plain objects.

    The library's own `MessageToDict` is many times slower, and writes 64-bit integers and bytes as text.
    """

    def __init__(self) -> None:
        self._made: dict[tuple[str, Paths], _Convert] = {}

    def of_message(self, descriptor: Descriptor, paths: Paths) -> _Convert:
        if is_wrapper(descriptor):
            return attrgetter("value")
        if is_decimal(descriptor):
            return lambda message: scaled(message.value, message.scale)
        key = descriptor.full_name, paths
        if key not in self._made:
            getters: list[tuple[str, _Convert]] = []

            def convert(message: Any) -> dict[str, Any]:
                plain = {}
                for name, get in getters:  # A comprehension would cost a call.
                    plain[name] = get(message)
                return plain

            self._made[key] = convert  # Before its fields, since a message may hold its own kind.
            wanted = dict.fromkeys(descriptor.fields_by_name) if paths is None else by_key(paths)
            for field in descriptor.fields:
                if field.name in wanted:
                    getters.append((field.name, self._getter(field, wanted[field.name])))
        return self._made[key]

    def _getter(self, field: FieldDescriptor, paths: Paths) -> _Convert:
        name, get = field.name, attrgetter(field.name)
        if is_map(field):
            of_entry = self._of_value(field.message_type.fields_by_name["value"], None) or _same
            return lambda message: {key: of_entry(item) for key, item in get(message).items()}
        convert = self._of_value(field, None if field.is_repeated else paths)
        if field.is_repeated:
            return (lambda message: list(map(convert, get(message)))) if convert else lambda message: get(message)[:]
        present: _Convert = (lambda message: convert(get(message))) if convert else get
        # A plain proto3 field leaves its zero off the wire, and that zero is a value like any other.
        if not field.has_presence or field.has_default_value:
            return present
        return lambda message: present(message) if message.HasField(name) else None

    def _of_value(self, field: FieldDescriptor, paths: Paths) -> _Convert | None:
        if field.enum_type:
            names = {value.number: value.name for value in reversed(field.enum_type.values)}
            return lambda number: names.get(number, number)
        return self.of_message(field.message_type, paths) if field.message_type else None


def _same(value: Any) -> Any:
    return value
