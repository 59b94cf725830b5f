"""What Protobuf adds to the table in `binary.steps`."""

from stream_cluster.formats.binary.steps import OWN_COLUMNS, OWN_KINDS

VARINT, FIXED64, SIZED, FIXED32 = 0, 1, 2, 5  # The wire types, less those of groups.

(
    WIRE,
    IS_REPEATED,
    ONEOF,  # A bit that the members of a oneof share, if one of them is wanted.
    IS_UNSURE,  # Its zero may be SQL's NULL.
    ABSENT_KIND,  # What the field is if the event leaves it out.
    ABSENT_WORD,
    NEXT_WANTED,  # The next such field of its message.
    WANTED,  # A message's first such field.
    MET,  # The roles of a message and of its repeated fields.
    COUNT,  # The kernel's own: a LIST's items so far.
    COLUMNS,
) = range(OWN_COLUMNS, OWN_COLUMNS + 11)

# A LIST is a repeated field with some wanted items, keyed by index. A MAP has some wanted entries, keyed by node.
FLOAT32, INT32, UINT32, SINT32, SINT64, UNDECLARED, LIST, MAP, MESSAGE, WRAPPER = range(OWN_KINDS, OWN_KINDS + 10)
