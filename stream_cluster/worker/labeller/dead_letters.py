"""What a dead letter looks like: the event unchanged, under Kafka Connect's error headers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from stream_cluster.formats.events import Rejection
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.records.columns import (
    END,
    NO_HEADERS,
    NULL,
    START,
    Column,
    Header,
    Records,
    append_headers,
    sized,
    unpack_headers,
)

TOPIC, PARTITION, OFFSET = (f"__connect.errors.{name}".encode() for name in ("topic", "partition", "offset"))
MESSAGE = b"__connect.errors.exception.message"
KIND = b"__connect.errors.exception.class.name"
TIMESTAMP = b"__stream-cluster.timestamp"  # The event's own, for a retry under `output.timestamp = "event"`.
CUT_SHORT = b"__stream-cluster.cut-short"

_HEADER_COUNT = 6
_MAX_MESSAGE_CHARACTERS = 500
_OFFSET_NAME, _TIMESTAMP_NAME = sized(OFFSET), sized(TIMESTAMP)
_CUT_SHORT_HEADER = sized(CUT_SHORT) + sized(b"true")


@lru_cache(maxsize=1024)
def _opening(topic: str, partition: int) -> bytes:
    return b"".join(map(sized, (TOPIC, topic.encode(), PARTITION, b"%d" % partition)))


@lru_cache(maxsize=1024)
def _closing(kind: str, message: str) -> bytes:
    text = message[:_MAX_MESSAGE_CHARACTERS].encode(errors="backslashreplace")
    return b"".join(map(sized, (KIND, kind.encode(), MESSAGE, text)))


def _error_headers(topic: str, cause: Rejection, partition: int, offset: int, timestamp: int) -> bytes:
    place = _OFFSET_NAME + sized(b"%d" % offset) + _TIMESTAMP_NAME + sized(b"%d" % timestamp)
    return _opening(topic, partition) + place + _closing(cause.kind, cause.message)


def add_dead_letters(builder: BatchBuilder, topic: str, records: Records, rejections: Mapping[int, Rejection]) -> None:
    """Add a dead letter for each rejected record. One that could never be written is cut short, and marked so."""
    chosen = sorted(rejections)
    partitions, keys, values = records.partitions[chosen], records.keys.spans[chosen], records.values.spans[chosen]
    places = np.column_stack([partitions, records.offsets[chosen], records.timestamps[chosen]]).tolist()
    causes = [_error_headers(topic, rejections[row], *place) for row, place in zip(chosen, places, strict=True)]
    own_headers = [packed or NO_HEADERS for packed in records.headers.items(chosen)]
    headers = [append_headers(own, _HEADER_COUNT, cause) for own, cause in zip(own_headers, causes, strict=True)]
    excess = (records.keys.sizes + records.values.sizes)[chosen] + list(map(len, headers)) - builder.room_for_one
    for row in range(len(chosen)) if records.refusal else np.flatnonzero(excess > 0).tolist():
        # Its offset locates the original, so the cause goes first, then the event's headers, key and value.
        room, marked = builder.room_for_one, causes[row] + _CUT_SHORT_HEADER
        own = own_headers[row] if len(own_headers[row]) + len(marked) + 1 < room else NO_HEADERS
        headers[row] = append_headers(own, _HEADER_COUNT + 1, marked)
        room -= len(headers[row])
        for spans in (keys, values):
            if spans[row, START] != NULL:
                spans[row, END] = min(spans[row, END], spans[row, START] + max(room, 0))
                room -= spans[row, END] - spans[row, START]
    columns = Column(records.keys.data, keys), Column(records.values.data, values), Column.of(headers)
    if builder.add(*columns, partitions, np.ones(len(chosen), np.bool_)):
        raise builder.too_small()


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """What the headers of a dead letter say."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    kind: str
    message: str
    is_cut_short: bool
    own_headers: list[Header]

    @classmethod
    def read(cls, packed: bytes) -> Self | None:
        """None if the headers are not a dead letter's. The event's own come first, whatever they are called."""
        headers = unpack_headers(packed)
        is_cut_short = bool(headers) and headers[-1][0] == CUT_SHORT
        first = len(headers) - _HEADER_COUNT - is_cut_short
        added = {name: (value or b"").decode(errors="replace") for name, value in headers[max(first, 0) :]}
        try:
            source = added[TOPIC], int(added[PARTITION]), int(added[OFFSET]), int(added[TIMESTAMP])
            return cls(*source, added[KIND], added[MESSAGE], is_cut_short, headers[:first])
        except (KeyError, ValueError):
            return None
