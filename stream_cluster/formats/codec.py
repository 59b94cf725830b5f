"""A worker's way from a block of values to rows, and from their labels back to values."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.predictors.reasons import Reasons
from stream_cluster.config import Config
from stream_cluster.features.decimals import Undecoded
from stream_cluster.features.events import find_id, find_root, find_text, read_row
from stream_cluster.features.paths import find
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.features.tables import note_names
from stream_cluster.formats.blocks import Fragments, float_fragments
from stream_cluster.formats.deserializer import Output
from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE, Events, Parsed, Rejected
from stream_cluster.formats.labels.conversion import Converter
from stream_cluster.formats.labels.fields import NameWriter, ReasonWriter
from stream_cluster.formats.labels.group_values import GroupValues
from stream_cluster.formats.paths import wanted_paths
from stream_cluster.formats.rows.cells import CUT_SHORT, PASSED_ON
from stream_cluster.formats.rows.plan import plan_for
from stream_cluster.formats.serializer import LabelColumns
from stream_cluster.formats.table import deserializer_for, serializer_for
from stream_cluster.kernels.aligned import aligned_empty
from stream_cluster.kernels.memory import Bytes, Integers
from stream_cluster.runtime.tasks import in_daemon_thread
from stream_cluster.text.documents import Document, documents
from stream_cluster.text.embedder import Embedder, embedder_of


class Labels(Protocol):
    """What a model says of each row."""

    @property
    def cluster(self) -> Integers: ...
    @property
    def distance(self) -> NDArray[np.float64]: ...
    @property
    def outlier(self) -> NDArray[np.bool_]: ...
    @property
    def probability(self) -> NDArray[np.float64] | None: ...
    @property
    def score(self) -> NDArray[np.float64] | None: ...
    @property
    def names(self) -> Mapping[int, str] | None: ...
    @property
    def reasons(self) -> Reasons | None: ...


class Codec:
    """A block is `data` and (n, 2) spans [start, end) into it; a start of -1 is a tombstone, or no label.

    What `decode` and `encode` return lives in buffers that their next call reuses, and events refer to `data`.
    """

    def __init__(self, config: Config, features: FeatureSpec) -> None:
        self._include_event = config.output.include_event
        paths = None if self._include_event else wanted_paths(config.input)
        self._source = deserializer_for(config.input, paths)
        self._serializer = serializer_for(config)
        self._features, self._id = features.under(config.input), config.input.id
        self._vocabulary = features.vocabulary
        self._plan = plan_for(self._features, self._id)
        self._undecoded = Undecoded(self._features.names or ())
        self._fields, self._names = config.output.fields, NameWriter(self._serializer.syntax_of("name"))
        self._reasons = ReasonWriter(self._serializer.syntax_of("why"))
        self._converters: dict[str, Converter] = {}
        self._embedder: Embedder | None = None
        self._groups = GroupValues(self._serializer.syntax_of("group")) if features.group else None
        self._block: tuple[memoryview, Integers] = memoryview(b""), np.empty((0, 2), np.int64)
        self._make_room(0)

    async def prepare(self, data: Bytes, values: Integers, *, for_labels: bool = True) -> None:
        """Fetch the block's unknown schemas and, `for_labels`, register Avro's. Raises `Unavailable` in an outage."""
        await self._source.prepare(data, values)
        if for_labels:
            await self._serializer.prepare()

    async def close(self) -> None:
        await self._source.close()
        await self._serializer.close()

    def warm_up(self, *, has_probability: bool = False) -> None:
        """Compile the kernels that its labels need, or load them from the cache."""
        events = self.decode(np.zeros(1, np.uint8), np.empty((0, 2), np.int64))
        integers, floats = np.empty(0, np.int64), np.empty(0)
        labels = SimpleNamespace(cluster=integers, distance=floats, outlier=np.empty(0, bool))
        labels.probability = floats if has_probability else None
        labels.score, labels.names, labels.reasons = floats, {}, Reasons.empty(0)
        self.encode(events, labels, 0, integers, integers)

    def decode(self, data: Bytes, values: Integers) -> Events:
        events, passed_on = self._decode_known(data, values)
        if self._groups:
            self._block = data.data, values
        if passed_on:
            self._read_passed_on(data.data, values, events)
        self._reject_undecoded(data.data, values, events)
        return events

    async def embed(self, data: Bytes, values: Integers, events: Events) -> None:
        """Complete the rows of the block that was just decoded with the vectors of their texts, if they have such."""
        if recorded := self._features.embedder:
            self._embedder = self._embedder or await in_daemon_thread(lambda: embedder_of(recorded))
            good = np.flatnonzero(events.status == OK)
            vectors = await self._embedder.embed_in_thread(self._texts(data.data, values[good]))
            events.rows[good, : self._features.numeric] = vectors

    def event_ids(self, data: Bytes, values: Integers, events: Events) -> NDArray[np.object_]:
        """The ids of the block's OK events, for a fit: as documents, where there is text."""
        good = np.flatnonzero(events.status == OK)
        ids = np.fromiter(map(events.id, good.tolist()), np.object_, len(good))
        return documents(ids, self._texts(data.data, values[good])) if self._features.text else ids

    def event_id(self, data: Bytes, values: Integers, events: Events, index: int) -> Any:
        """One of `event_ids`, by its place in the block."""
        if not self._features.text:
            return events.id(index)
        return Document(events.id(index), find_text(self._holder(data.data, values[index]), self._features))

    def note_names(self, data: Bytes, values: Integers, events: Events) -> None:
        """Add the categories of the block that was just decoded to the vocabulary of the features, for a fit."""
        good = np.flatnonzero(events.status == OK)
        note_names(
            self._vocabulary, self._features, events.rows[good], lambda row: self._holder(data.data, values[good[row]])
        )

    def encode(
        self, events: Events, labels: Labels, version: int, partitions: Integers, offsets: Integers
    ) -> tuple[Bytes, Integers]:
        """The labels of the OK events. One that the output format can't hold turns its event to REJECTED."""
        count, optional = len(events), self._optional(events, labels)
        lengths = {len(labels.cluster), len(labels.distance), len(labels.outlier), len(partitions), len(offsets)}
        if lengths.union(len(values.spans) for values in optional.values()) != {count}:
            raise ValueError(f"each of the {count} events needs one label, partition and offset")
        ids = self._converted("id", events.ids, events)
        optional = {key: self._converted(key, values, events) for key, values in optional.items()}
        columns = LabelColumns(
            *(events.status, ids.data, ids.spans, labels.cluster, labels.distance, labels.outlier, version),
            *(np.ascontiguousarray(partitions), np.ascontiguousarray(offsets)),
        )
        spans = self._label_spans[:count]
        return self._serializer.encode(columns, optional, events, spans), spans

    def _optional(self, events: Events, labels: Labels) -> dict[str, Fragments]:
        """The keys that only some configs or models give a label, in their order, with values in either syntax."""
        optional = {}
        if labels.probability is not None:
            optional["probability"] = float_fragments(labels.probability)
        if "name" in self._fields and labels.names is not None:
            optional["name"] = self._names(labels.cluster, labels.names)
        if "score" in self._fields and labels.score is not None:
            optional["score"] = float_fragments(labels.score, self._serializer.syntax_of("score"))
        if "why" in self._fields and labels.reasons is not None:
            optional["why"] = self._reasons(labels.reasons)
        if self._groups:
            (data, values), field = self._block, self._features.group or ""
            optional["group"] = self._groups(events, lambda row: find(self._holder(data, values[row]), field))
        if self._include_event:
            optional["event"] = events.whole
        return optional

    def _converted(self, key: str, values: Fragments, events: Events) -> Fragments:
        if key not in self._converters:
            self._converters[key] = Converter(self._serializer.syntax_of(key), self._serializer.refusal)
        parsed = events.parsed.items() if key in Parsed._fields else ()
        objects = {index: getattr(event, key) for index, event in parsed if events.status[index] == OK}
        return self._converters[key](values, objects, events)

    def _make_room(self, count: int) -> None:
        width = self._features.dimensions
        self._rows = aligned_empty(count * width, np.float64).reshape(count, width)
        self._status = np.empty(count, np.uint8)
        self._id_spans, self._label_spans = np.empty((2, count, 2), np.int64)

    def _decode_known(self, data: Bytes, values: Integers) -> tuple[Events, int]:
        count = len(values)
        if count > len(self._status):
            self._make_room(count + count // 2)
        rows, status = self._rows[:count], self._status[:count]
        ids, whole, passed_on = self._source.decode(
            data, np.ascontiguousarray(values), self._plan, Output(rows, self._id_spans[:count], status)
        )
        if self._features.embedder:  # Beside the embedder's cost, that of parsing in Python is nothing.
            rows[:], status[:], passed_on = 0, np.where(values[:, 0] < 0, TOMBSTONE, PASSED_ON), count
        return Events(rows, status, {}, ids, whole, {}), passed_on

    def _read_passed_on(self, data: memoryview, values: Integers, events: Events) -> None:
        features, parse = self._features, self._source.parse
        indexes, cut_short = (np.flatnonzero(events.status == status) for status in (PASSED_ON, CUT_SHORT))
        if len(cut_short):
            events.status[cut_short] = REJECTED
            events.rejections |= dict.fromkeys(cut_short.tolist(), self._source.cut_short)
        for index, (start, end) in zip(indexes.tolist(), values[indexes].tolist(), strict=True):
            try:
                event = parse(data[start:end].tobytes())
                row = read_row(event, features)
            except Rejected as rejected:
                events.rejections[index] = rejected.rejection
                continue
            if row is None:
                events.status[index] = TOMBSTONE
            else:
                events.rows[index], events.status[index] = row, OK
                holder = event if features.root is None else find(event, features.root)
                events.parsed[index] = Parsed(find_id(holder, self._id), event if self._include_event else None)

    def _reject_undecoded(self, data: memoryview, values: Integers, events: Events) -> None:
        if not self._undecoded.count(events.rejections.values(), len(events)):
            return
        for index in np.flatnonzero(events.status == OK).tolist():
            if rejection := self._undecoded.rejection(self._holder(data, values[index])):
                events.reject(index, rejection)
                events.rows[index] = 0

    def _texts(self, data: memoryview, spans: Integers) -> list[str]:
        return [find_text(self._holder(data, span), self._features) for span in spans]

    def _holder(self, data: memoryview, span: Integers) -> Any:
        """Where the fields of an event that decoded are. None if only the kernel can read it, as it is so large."""
        try:
            return find_root(self._source.parse(data[span[0] : span[1]].tobytes()), self._features.root)
        except Rejected:
            return None
