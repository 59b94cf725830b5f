"""The messages that stand for something plainer."""

from google.protobuf.descriptor import Descriptor, FieldDescriptor

WRAPPERS = "google/protobuf/wrappers.proto"


def is_wrapper(message: Descriptor) -> bool:
    """Whether it is just its field `value`."""
    return bool(message.file.name == WRAPPERS or message.full_name == "google.type.Decimal")


def is_decimal(message: Descriptor) -> bool:
    """Confluent's, or Debezium's for a column with no fixed scale, which the converter declares in each schema."""
    is_debeziums = message.name == "VariableScaleDecimal" and set(message.fields_by_name) == {"scale", "value"}
    return is_debeziums or message.full_name == "confluent.type.Decimal"


def is_map(field: FieldDescriptor) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)
