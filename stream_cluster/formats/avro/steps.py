"""An Avro schema as the steps that its kernel follows."""

from typing import Any

from stream_cluster.features.paths import index_of
from stream_cluster.formats.binary.decimals import MAX_SCALE
from stream_cluster.formats.binary.steps import (
    BOOLEAN,
    BYTES,
    DECIMAL,
    FIRST,
    FLOAT,
    INTEGER,
    ITEM,
    KIND,
    NODE,
    NULL,
    OWN_COLUMNS,
    OWN_KINDS,
    ROLES,
    SYMBOL,
    TEXT,
    UNKNOWN,
    ProgramBuilder,
    Step,
    is_vector,
    may_be_list,
    may_be_map,
)
from stream_cluster.formats.rows.plan import EVENT, NO_NODE

DECIMAL_TYPE = "stream-cluster-decimal"  # A logical type of its own leaves other users of the library as they were.

# WIDTH is the size of a float, of a fixed, or of an item among FLOATS; 0 where the value gives its own.
WIDTH, SCALE, COLUMNS = range(OWN_COLUMNS, OWN_COLUMNS + 3)
# REST is bytes up to the event's end. FLOATS is an array of them that is the vector, or is not wanted.
VARIABLE_DECIMAL, REST, UNION, FLOATS, RECORD, ARRAY, MAP = range(OWN_KINDS, OWN_KINDS + 7)

_PRIMITIVES: dict[str, Step] = {
    "null": {KIND: NULL},
    "boolean": {KIND: BOOLEAN},
    "int": {KIND: INTEGER},
    "long": {KIND: INTEGER},
    "float": {KIND: FLOAT, WIDTH: 4},
    "double": {KIND: FLOAT, WIDTH: 8},
    "string": {KIND: TEXT},
    "bytes": {KIND: BYTES},
}
_UNKNOWN = {KIND: UNKNOWN}


class AvroSteps:
    """Takes schemas as fastavro parses them, with the types that they name."""

    def __init__(self, builder: ProgramBuilder, named: dict[str, Any]) -> None:
        self._builder, self._named = builder, named
        self._fields: dict[tuple[str, int], Step] = {}

    def of_event(self, schema: Any) -> int:
        """The first step. A schema of None is for an event that is nothing but its bytes."""
        place = self._builder.place(EVENT)
        return self._builder.listed([place | {KIND: REST} if schema is None else self._step(schema, place)])[FIRST]

    def _step(self, schema: Any, place: Step) -> Step:
        if isinstance(schema, list):
            return {KIND: UNION} | self._builder.listed(self._step(branch, place) for branch in schema)
        if isinstance(schema, str):
            schema = {"type": schema} if schema in _PRIMITIVES else self._named[schema]
        if schema.get("logicalType") == DECIMAL_TYPE and schema["type"] in ("bytes", "fixed", "record"):
            return place | self._decimal(schema)
        return place | self._of_type(schema, place)

    def _of_type(self, schema: dict[str, Any], place: Step) -> Step:
        builder, node, roles = self._builder, place[NODE], place[ROLES]
        match schema["type"]:
            case "record" | "error" if may_be_map(roles):
                return {KIND: RECORD} | self._record(schema, node)
            case "map" if may_be_map(roles):
                children = {child: child for child in builder.children(node).values()}
                return {KIND: MAP} | self._items(schema["values"], children, builder.place(NO_NODE))
            case "array":
                return self._array(schema["items"], node, roles)
            case "enum":
                return {KIND: SYMBOL, WIDTH: len(schema["symbols"])} | builder.symbols(
                    dict(enumerate(schema["symbols"]))
                )
            case "fixed" if type(schema["size"]) is int and 0 < schema["size"] < 1 << 31:
                return {KIND: BYTES, WIDTH: schema["size"]}
            case name:
                return _PRIMITIVES.get(name, _UNKNOWN)

    def _record(self, schema: dict[str, Any], node: int) -> Step:
        builder, key = self._builder, (schema["name"], node)
        if key not in self._fields:
            steps: list[Step] = [{} for _ in schema["fields"]]
            self._fields[key] = builder.listed(steps)  # Before its fields, since a record may hold its own kind.
            for step, field in zip(steps, schema["fields"], strict=True):
                step |= self._step(field["type"], builder.place(builder.children(node).get(field["name"], NO_NODE)))
        return self._fields[key]

    def _array(self, items: Any, node: int, roles: int) -> Step:
        builder = self._builder
        if not is_vector(roles) and not may_be_list(roles):
            return _UNKNOWN
        indexes = {
            index: child for key, child in builder.children(node).items() if (index := index_of(key)) is not None
        }
        other = {NODE: NO_NODE, ROLES: ITEM if is_vector(roles) else 0}
        if not indexes and (name := items["type"] if isinstance(items, dict) else items) in ("float", "double"):
            return _PRIMITIVES[name] | {KIND: FLOATS}
        return {KIND: ARRAY} | self._items(items, indexes, other)

    def _items(self, schema: Any, nodes: dict[int, int], other: Step) -> Step:
        steps = {key: self._step(schema, self._builder.place(node)) for key, node in nodes.items()}
        return self._builder.keyed(steps, self._step(schema, other))

    def _decimal(self, schema: dict[str, Any]) -> Step:
        if schema["type"] == "record":
            fields = [(field["name"], field["type"]) for field in schema["fields"]]
            return {KIND: VARIABLE_DECIMAL} if fields == [("scale", "int"), ("value", "bytes")] else _UNKNOWN
        stored, scale = self._of_type(schema, self._builder.place(NO_NODE)), schema.get("scale", 0)
        is_known = stored[KIND] == BYTES and type(scale) is int and abs(scale) <= MAX_SCALE
        return stored | {KIND: DECIMAL, SCALE: scale} if is_known else _UNKNOWN
