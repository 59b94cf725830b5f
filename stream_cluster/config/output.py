"""The `[output]` table."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from stream_cluster.config.formats import LABEL_FORMATS
from stream_cluster.config.values import AnyCase, Section, TopicName, lower_case, split_list
from stream_cluster.errors import UsageError

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[*LABEL_FORMATS]


FIELDS = ("name", "score", "why")


def checked_fields(fields: Collection[str]) -> tuple[str, ...]:
    """The optional keys of a label that are named, in the order in which labels have them."""
    named = [lower_case(field) for field in ([fields] if isinstance(fields, str) else fields)]
    if unknown := [field for field in named if field not in FIELDS]:
        raise UsageError(f"a label has no optional field {unknown[0]!r}: there are name, score and why")
    return tuple(field for field in FIELDS if field in named)


class OutputConfig(Section):
    """The labels and the dead letters."""

    topic: TopicName | None = None
    """Where labels go. Default: `<name>.labels`."""
    format: Annotated[FormatName | None, AnyCase] = None
    """How labels are encoded. Default: `json` for JSON input, else `msgpack`. Avro uses the input's registry."""
    fields: Annotated[tuple[str, ...], BeforeValidator(split_list), AfterValidator(checked_fields)] = ()
    """More keys in each label: any of `name`, `score` and `why`."""
    include_event: bool = False
    """Add the whole event to its label, under `event`."""
    timestamp: Annotated[Literal["write", "event"], AnyCase] = "write"
    """A label's timestamp: when it was written, or the event's own, for joins. Retention counts from it."""
    dead_letter_topic: TopicName | None = None
    """Where events that can't be labelled go. Default: `<name>.dead-letters`."""
    moves_topic: TopicName | None = None
    """For a table: where each change of a key's cluster is written. Default: nowhere."""
    delivery: Annotated[Literal["at-least-once", "exactly-once"], AnyCase] = "at-least-once"
    """Whether a crash may repeat labels. With `exactly-once`, readers must use `read_committed`."""
