"""The `[output]` table."""

from typing import TYPE_CHECKING, Annotated, Literal

from stream_cluster.config.formats import LABEL_FORMATS
from stream_cluster.config.values import AnyCase, Section, TopicName

if TYPE_CHECKING:
    FormatName = str
else:
    FormatName = Literal[*LABEL_FORMATS]


class OutputConfig(Section):
    """The labels and the dead letters."""

    topic: TopicName | None = None
    """Where labels go. Default: `<name>.labels`."""
    format: Annotated[FormatName | None, AnyCase] = None
    """How labels are encoded. Default: `json` for JSON input, else `msgpack`. Avro uses the input's registry."""
    include_event: bool = False
    """Add the whole event to its label, under `event`."""
    timestamp: Annotated[Literal["write", "event"], AnyCase] = "write"
    """A label's timestamp: when it was written, or the event's own, for joins. Retention counts from it."""
    dead_letter_topic: TopicName | None = None
    """Where events that can't be labelled go. Default: `<name>.dead-letters`."""
    delivery: Annotated[Literal["at-least-once", "exactly-once"], AnyCase] = "at-least-once"
    """Whether a crash may repeat labels. With `exactly-once`, readers must use `read_committed`."""
