"""A Protobuf message as the steps that its kernel follows. A message's fields are keyed by their numbers."""

import struct
from collections.abc import Callable, Iterable
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from stream_cluster.features.paths import index_of
from stream_cluster.formats.binary.steps import (
    BOOLEAN,
    BYTES,
    DECIMAL,
    FIRST,
    FLOAT,
    INTEGER,
    ITEM,
    KIND,
    NO_STEP,
    NODE,
    NULL,
    ROLES,
    SIZE,
    SYMBOL,
    TEXT,
    UNKNOWN,
    UNSIGNED,
    ProgramBuilder,
    Step,
    is_vector,
    may_be_list,
    may_be_map,
)
from stream_cluster.formats.protobuf.layout import (
    ABSENT_KIND,
    ABSENT_WORD,
    FIXED32,
    FIXED64,
    FLOAT32,
    INT32,
    IS_REPEATED,
    IS_UNSURE,
    LIST,
    MAP,
    MESSAGE,
    MET,
    NEXT_WANTED,
    ONEOF,
    SINT32,
    SINT64,
    SIZED,
    UINT32,
    UNDECLARED,
    VARINT,
    WANTED,
    WIRE,
    WRAPPER,
)
from stream_cluster.formats.protobuf.well_known import is_decimal, is_map, is_wrapper
from stream_cluster.formats.rows.plan import EVENT, NO_NODE

_TYPES = {
    FieldDescriptor.TYPE_DOUBLE: (FLOAT, FIXED64),
    FieldDescriptor.TYPE_FLOAT: (FLOAT32, FIXED32),
    FieldDescriptor.TYPE_INT64: (INTEGER, VARINT),
    FieldDescriptor.TYPE_INT32: (INT32, VARINT),
    FieldDescriptor.TYPE_UINT64: (UNSIGNED, VARINT),
    FieldDescriptor.TYPE_UINT32: (UINT32, VARINT),
    FieldDescriptor.TYPE_SINT64: (SINT64, VARINT),
    FieldDescriptor.TYPE_SINT32: (SINT32, VARINT),
    FieldDescriptor.TYPE_FIXED64: (UNSIGNED, FIXED64),
    FieldDescriptor.TYPE_FIXED32: (UINT32, FIXED32),
    FieldDescriptor.TYPE_SFIXED64: (INTEGER, FIXED64),
    FieldDescriptor.TYPE_SFIXED32: (INT32, FIXED32),
    FieldDescriptor.TYPE_BOOL: (BOOLEAN, VARINT),
    FieldDescriptor.TYPE_ENUM: (SYMBOL, VARINT),
    FieldDescriptor.TYPE_STRING: (TEXT, SIZED),
    FieldDescriptor.TYPE_BYTES: (BYTES, SIZED),
    FieldDescriptor.TYPE_MESSAGE: (MESSAGE, SIZED),
    FieldDescriptor.TYPE_GROUP: (UNKNOWN, SIZED),
}
_UNKNOWN = {KIND: UNKNOWN}
_UNWANTED = {NODE: NO_NODE, ROLES: 0}
_MOST_ONEOFS = 63


class ProtobufSteps:
    def __init__(self, builder: ProgramBuilder, unsure: Iterable[list[str]]) -> None:
        """A zero at one of the `unsure` paths is left to the library's reader."""
        self._builder = builder
        self._unsure = set(map(self._node_at, unsure))
        self._messages: dict[tuple[str, int], Step] = {}

    def of_event(self, message: Descriptor) -> int:
        if is_wrapper(message) or is_decimal(message):
            return NO_STEP
        step = self._message(message, self._builder.place(EVENT))
        return self._builder.listed([step])[FIRST] if step[KIND] == MESSAGE else NO_STEP

    def _node_at(self, path: list[str]) -> int:
        node = EVENT
        for name in path:
            node = self._builder.children(node)[name]
        return node

    def _message(self, message: Descriptor, place: Step) -> Step:
        if not may_be_map(place[ROLES]):
            return _UNKNOWN
        builder, key = self._builder, (message.full_name, place[NODE])
        if key not in self._messages:
            steps: dict[int, Step] = {field.number: {} for field in message.fields}
            # The library reads an extension by rules that are not in this message.
            other = {KIND: UNKNOWN if message.is_extendable else UNDECLARED, WIRE: -1}
            # Before its fields, since a message may hold its own kind.
            columns = self._messages[key] = builder.keyed(steps, other) | {KIND: MESSAGE, MET: place[ROLES]}
            for field in message.fields:
                inner = builder.place(builder.children(place[NODE]).get(field.name, NO_NODE))
                steps[field.number] |= self._repeated(field, inner) if field.is_repeated else self._single(field, inner)
                if field.is_repeated and inner[ROLES]:  # It is there, even with no items.
                    columns[MET] |= inner[ROLES]
                    columns |= _UNKNOWN if steps[field.number][KIND] == UNKNOWN else {}
            wanted = [oneof for oneof in message.oneofs if any(steps[each.number][ROLES] for each in oneof.fields)]
            for bit, oneof in enumerate(oneof for oneof in wanted if len(oneof.fields) > 1):
                for field in oneof.fields:
                    steps[field.number] |= {ONEOF: 1 << bit} if bit < _MOST_ONEOFS else _UNKNOWN
            columns |= self._chain(columns)
        return self._messages[key]

    def _chain(self, fields: Step) -> Step:
        """Link the wanted single fields, which have a value even if the event leaves them out."""
        first = NO_STEP
        for at in range(fields[FIRST], fields[FIRST] + fields[SIZE]):
            if (step := self._builder.steps[at]).get(ROLES) and not step.get(IS_REPEATED):
                step[NEXT_WANTED], first = first, at
        return {WANTED: first}

    def _single(self, field: FieldDescriptor, place: Step) -> Step:
        step = self._value(field, place) | {IS_UNSURE: place[NODE] in self._unsure}
        if field.has_presence and not field.has_default_value:
            return step | {ABSENT_KIND: NULL}
        return step | _default(field, step[KIND])

    def _repeated(self, field: FieldDescriptor, place: Step) -> Step:
        builder, roles, children = self._builder, place[ROLES], self._builder.children(place[NODE])
        step = self._value(field, _UNWANTED) | {IS_REPEATED: True}
        if not roles:
            return step
        if is_map(field):
            entry = field.message_type.fields_by_name
            if not may_be_map(roles) or entry["key"].type != FieldDescriptor.TYPE_STRING:
                return step | _UNKNOWN
            entries = {child: self._holder(entry["value"], builder.place(child)) for child in children.values()}
            return step | place | {KIND: MAP} | builder.keyed(entries, self._holder(entry["value"], _UNWANTED))
        if is_vector(roles):
            return self._value(field, {NODE: NO_NODE, ROLES: ITEM}) | {IS_REPEATED: True}
        # The library drops the items that a closed enum does not have, which moves those after them.
        if not may_be_list(roles) or (field.enum_type and field.enum_type.is_closed):
            return step | _UNKNOWN
        indexes = {index: child for key, child in children.items() if (index := index_of(key)) is not None}
        items = {index: self._value(field, builder.place(child)) for index, child in indexes.items()}
        return step | place | {KIND: LIST} | builder.keyed(items, step)

    def _holder(self, field: FieldDescriptor, place: Step) -> Step:
        """A message that is read for this one field: a wrapper, or a map's entry after its key."""
        value = self._value(field, place)
        fields = self._builder.keyed({field.number: value | _default(field, value[KIND])}, _UNKNOWN)
        return _UNWANTED | {KIND: MESSAGE} | fields | self._chain(fields)

    def _value(self, field: FieldDescriptor, place: Step) -> Step:
        kind, wire = _TYPES[field.type]
        step, message = place | {KIND: kind, WIRE: wire}, field.message_type
        if kind == SYMBOL and place[ROLES]:
            return step | self._builder.symbols({each.number: each.name for each in reversed(field.enum_type.values)})
        if kind != MESSAGE:
            return step
        if is_decimal(message):
            return step | _decimal(message)
        if is_wrapper(message) and place[NODE] != NO_NODE:
            return step | self._holder(message.fields_by_name["value"], place) | place | {KIND: WRAPPER}
        return step | self._message(message, place)


def _decimal(message: Descriptor) -> Step:
    """FIRST and SIZE are the tags of its value and its scale."""
    value, scale = message.fields_by_name["value"], message.fields_by_name["scale"]
    is_usual = (value.type, scale.type) == (FieldDescriptor.TYPE_BYTES, FieldDescriptor.TYPE_INT32)
    if not is_usual or any(field.is_repeated or field.has_default_value for field in (value, scale)):
        return _UNKNOWN
    return {KIND: DECIMAL, FIRST: value.number << 3 | SIZED, SIZE: scale.number << 3 | VARINT}


def _zigzag(value: int) -> int:
    return value << 1 ^ value >> 63


_TO_WORD: dict[int, Callable[[Any], int]] = {
    FLOAT: lambda value: int.from_bytes(struct.pack(">d", value)),
    FLOAT32: lambda value: int.from_bytes(struct.pack(">f", value)),
    SINT32: _zigzag,
    SINT64: _zigzag,
    **dict.fromkeys((INTEGER, INT32, UNSIGNED, UINT32, BOOLEAN, SYMBOL), int),
}


def _default(field: FieldDescriptor, kind: int) -> Step:
    """What stands in for a field that is left out, as it would have been on the wire."""
    if kind in _TO_WORD:
        return {ABSENT_KIND: kind, ABSENT_WORD: (_TO_WORD[kind](field.default_value) + 2**63) % 2**64 - 2**63}
    return {ABSENT_KIND: kind if kind in (TEXT, BYTES) and not field.default_value else UNKNOWN}
