"""A kind of event, and the parts from which the kinds are made."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from io import BytesIO
from itertools import chain
from operator import attrgetter
from typing import Any

import fastavro
import msgpack
import msgspec
import numpy as np

from stream_cluster.formats.avro.labels import LABEL_SCHEMA

AVRO_LABEL = fastavro.parse_schema(LABEL_SCHEMA)
PLAIN = "16 numbers"
EVENTS, BUCKETS = 2000, 32
FORMATS = {"msgpack": "msgpack", "json": "JSON", "avro": "Avro", "protobuf": "Protobuf"}
OTHERS = {f"other_{at}": ["a short text", 1234567, 0.5, True, None][at % 5] for at in range(33)}
TEXT = 'Café "Zum Löwen"\nC:\\menu 東京 \U0001f600 '
NAMES = [f"feature_{column}" for column in range(16)]
CATEGORY_GETTERS = attrgetter("country"), attrgetter("plan")
IDS = [f"event-{index:010}" for index in range(EVENTS)]


class Values(Sequence):
    """Events that are written when first asked for, since a peer needs only the way to read them."""

    def __init__(self, write: Callable[[], list[bytes]]) -> None:
        self._written = cache(write)

    def __len__(self) -> int:
        return len(self._written())

    def __getitem__(self, index: Any) -> Any:
        return self._written()[index]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._written())


@dataclass
class Case:
    kind: str  # The formats have the same words for it.
    values: Sequence[bytes]
    parse: Callable[[bytes], Any]  # The peer's: gives something with an `id`.
    gather: Callable[[list[Any]], np.ndarray]
    length: int | None = 16
    source: dict[str, Any] = field(default_factory=dict)
    include_event: bool = False
    output_format: str | None = None

    @property
    def format(self) -> str:
        return FORMATS[self.source.get("format", "msgpack")]

    @property
    def name(self) -> str:
        return f"{self.format}, {self.kind}"

    @property
    def write_label(self) -> Callable[[Any], bytes]:
        """The peer's."""
        if self.output_format == "avro":
            return avro_label
        is_json = (self.output_format or self.source.get("format")) == "json"
        return (msgspec.json if is_json else msgspec.msgpack).Encoder().encode


def with_other_labels(plain: Case, registry_url: str) -> Iterator[Case]:
    yield plain
    if plain.format != "JSON":
        yield replace(plain, kind="JSON labels", output_format="json")
    source = plain.source | {"schema_registry": {"url": registry_url}}
    yield replace(plain, kind="Avro labels", output_format="avro", source=source)


def avro_label(label: Any) -> bytes:
    stream = BytesIO()
    stream.write(b"\0\0\0\0\1")
    fastavro.schemaless_writer(stream, AVRO_LABEL, msgspec.structs.asdict(label) | {"id": ("string", label.id)})
    return stream.getvalue()


def struct(**fields: Any) -> type:
    return msgspec.defstruct("Event", list(fields.items()), gc=False)


def parser(library: Any = msgspec.msgpack, *, strict: bool = True, **fields: Any) -> Callable[[bytes], Any]:
    return library.Decoder(struct(id=str, **fields), strict=strict).decode


def gatherer(get: Callable[[Any], Any]) -> Callable[[list[Any]], np.ndarray]:
    return lambda events: np.fromiter(chain.from_iterable(map(get, events)), float).reshape(len(events), -1)


vectors, named = gatherer(attrgetter("features")), gatherer(attrgetter(*NAMES))


def with_categories(
    events: list[Any], numbers: Callable[[list[Any]], np.ndarray] = vectors, getters: Any = CATEGORY_GETTERS
) -> np.ndarray:
    counts = np.zeros((len(events), BUCKETS))
    for get in getters:
        counts[np.arange(len(events)), [zlib.crc32(get(event).encode()) % BUCKETS for event in events]] += 1
    return np.hstack([numbers(events), counts])


def draw(width: int = 16) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(EVENTS, width)) * 10


def events(
    shape: Callable[[list[float]], dict[str, Any]], matrix: np.ndarray | None = None, write: Any = msgpack.packb
):
    rows = draw() if matrix is None else matrix
    return Values(lambda: [write({"id": id, **shape(row)}) for id, row in zip(IDS, rows.tolist(), strict=True)])


def vector(row: list[float]) -> dict[str, Any]:
    return {"features": row}


def by_name(row: Any) -> dict[str, Any]:
    return dict(zip(NAMES, row, strict=True))


def half_bad(values: Sequence[bytes]) -> list[bytes]:
    return [value[:-9] if index % 2 else value for index, value in enumerate(values)]
