"""Records in columns, and the same records one at a time for the paths where speed matters less."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from aiokafka.record.util import decode_varint_py as decode_varint  # The compiled one checks no bounds.
from aiokafka.record.util import encode_varint
from numpy.typing import NDArray

from stream_cluster.kernels.memory import Bytes, Integers

START, END = range(2)  # Columns of a span. END is exclusive, and a START of NULL means no value at all.
NULL = -1
NO_HEADERS = b"\0"

Header = tuple[bytes, bytes | None]


class Column(NamedTuple):
    """A byte string for each record: `spans`, int64 (n, 2), into `data`."""

    data: Bytes
    spans: Integers

    @classmethod
    def of(cls, items: Sequence[bytes | None]) -> Self:
        sizes = np.array([NULL if item is None else len(item) for item in items], np.int64)
        ends = np.maximum(sizes, 0).cumsum()
        starts = np.where(sizes == NULL, NULL, ends - sizes)
        data = np.frombuffer(bytearray().join(filter(None, items)), np.uint8)
        return cls(data, np.column_stack([starts, ends]))

    @classmethod
    def repeated(cls, item: bytes | None, count: int) -> Self:
        data, spans = cls.of([item])
        return cls(data, np.repeat(spans, count, axis=0))

    @property
    def sizes(self) -> Integers:
        return np.where(self.spans[:, START] == NULL, 0, self.spans[:, END] - self.spans[:, START])

    def with_item(self, item: bytes, where: NDArray[np.bool_]) -> Self:
        """A copy in which some records have this item in place of their own."""
        spans = np.where(where[:, None], (len(self.data), len(self.data) + len(item)), self.spans)
        return type(self)(np.concatenate([self.data, np.frombuffer(item, np.uint8)]), spans)

    def items(self, chosen: Sequence[int] | Integers | slice = slice(None)) -> list[bytes | None]:
        view = self.data.data
        return [None if start == NULL else bytes(view[start:end]) for start, end in self.spans[chosen].tolist()]


@dataclass(frozen=True, slots=True)
class Records:
    """A block of records, in order within each partition. It lives in buffers that the next block reuses."""

    keys: Column
    values: Column
    headers: Column  # As on the wire: a count, then each name and value.
    partitions: Integers
    offsets: Integers
    timestamps: Integers  # In ms; negative where the producer gave none.
    refusal: str | None = None  # Why these records could not be read. Their keys, values and headers are then blank.
    may_have_headers: bool = True

    def __len__(self) -> int:
        return len(self.offsets)

    def at(self, chosen: slice | list[int] | Integers | NDArray[np.bool_]) -> "Records":
        keys, values, headers = (Column(data, spans[chosen]) for data, spans in (self.keys, self.values, self.headers))
        numbers = self.partitions[chosen], self.offsets[chosen], self.timestamps[chosen]
        return Records(keys, values, headers, *numbers, self.refusal, self.may_have_headers)

    def value(self, index: int) -> bytes | None:
        return self.values.items([index])[0]


@lru_cache(maxsize=1024)
def varint(number: int) -> bytes:
    encoded = bytearray()
    encode_varint(number, encoded.append)
    return bytes(encoded)


def sized(text: bytes | None) -> bytes:
    return varint(NULL) if text is None else varint(len(text)) + text


def pack_headers(headers: Sequence[Header]) -> bytes:
    return varint(len(headers)) + b"".join(sized(name) + sized(value) for name, value in headers)


def append_headers(packed: bytes, count: int, more: bytes) -> bytes:
    """Add `count` headers, already encoded as `more`, to packed ones."""
    had, position = decode_varint(packed, 0)
    return varint(had + count) + packed[position:] + more


def unpack_headers(packed: bytes) -> list[Header]:
    count, position = decode_varint(packed, 0)
    fields: list[bytes | None] = []
    for _ in range(2 * count):
        size, position = decode_varint(packed, position)
        fields.append(None if size < 0 else packed[position : position + size])
        position += max(size, 0)
    return [(name or b"", value) for name, value in zip(fields[::2], fields[1::2], strict=True)]
