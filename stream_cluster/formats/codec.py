"""A worker's way from a block of values to rows, and from their labels back to values."""

from typing import Protocol

import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from stream_cluster.config import Config
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats import fields
from stream_cluster.formats.blocks import join_present
from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE, Events, Parsed, Rejected
from stream_cluster.formats.layout import Graph, Layout
from stream_cluster.formats.msgpack.decoder import PASSED_ON, decode_block
from stream_cluster.formats.msgpack.encoder import LARGEST_DISTANCE, encode_block
from stream_cluster.formats.paths import wanted_paths
from stream_cluster.formats.serializer import Label
from stream_cluster.formats.table import deserializer_for, serializer_for
from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.memory import Bytes, Integers
from stream_cluster.limits import MAX_NESTING

_NO_PROBABILITY = np.empty(0)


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


class Codec:
    """A block is `data` and (n, 2) spans [start, end) into it; a start of -1 is a tombstone, or no label.

    What `decode` and `encode` return lives in buffers that their next call reuses, and events refer to `data`.
    """

    def __init__(self, config: Config, features: FeatureSpec) -> None:
        self._include_event = config.output.include_event
        paths = None if self._include_event else wanted_paths(config.input)
        self._source = deserializer_for(config.input, paths)
        self._serializer = serializer_for(config)
        self._layout = layout = Layout.of(config.input, features)
        graph = Graph(layout)
        field_count = (len(layout.names) if layout.vector is None else 1) + len(features.categorical)
        self._plan = (
            *(graph.nodes, graph.edges, graph.keys),
            *(features.numeric, field_count, layout.item_size, layout.may_lack),
            np.empty(MAX_NESTING, np.int64),
        )
        self._out = Buffer()
        self._make_room(0)

    async def prepare(self, data: Bytes, values: Integers, *, for_labels: bool = True) -> None:
        """Fetch the block's unknown schemas and, `for_labels`, register Avro's. Raises `Unavailable` in an outage."""
        await self._source.prepare(data, values)
        if for_labels:
            await self._serializer.prepare()

    async def close(self) -> None:
        await self._source.close()
        await self._serializer.close()

    def warm_up(self) -> None:
        """Compile the kernels, or load them from the cache."""
        events = self.decode(np.zeros(1, np.uint8), np.empty((0, 2), np.int64))
        nothing = np.empty(0, np.int64)
        self._pack_labels(events, events.status, (nothing, np.empty(0), np.empty(0, bool), None), 0, nothing, nothing)

    def decode(self, data: Bytes, values: Integers) -> Events:
        events, passed_on = self._decode_known(data, values)
        if passed_on:
            self._read_passed_on(data.data, values, events)
        return events

    def encode(
        self, events: Events, labels: Labels, version: int, partitions: Integers, offsets: Integers
    ) -> tuple[Bytes, Integers]:
        """The labels of the OK events. One that the output format can't hold turns its event to REJECTED."""
        columns = labels.cluster, labels.distance, labels.outlier, labels.probability
        status = events.status
        if events.parsed:
            status = status.copy()
            status[list(events.parsed)] = PASSED_ON
        packed, spans = self._pack_labels(events, status, columns, version, partitions, offsets)
        out = self._serializer.from_msgpack(packed, spans, events)
        if events.parsed:
            out = self._append_parsed(out, spans, events, labels, version, partitions, offsets)
        return out, spans

    def _make_room(self, count: int) -> None:
        self._rows = np.empty((count, self._layout.features.dimensions))
        self._status = np.empty(count, np.uint8)
        self._id_spans, self._label_spans = np.empty((2, count, 2), np.int64)

    def _decode_known(self, data: Bytes, values: Integers) -> tuple[Events, int]:
        count = len(values)
        if count > len(self._status):
            self._make_room(count + count // 2)
        packed, spans = self._source.as_msgpack(data, np.ascontiguousarray(values))
        events = Events(self._rows[:count], self._status[:count], {}, packed, spans, self._id_spans[:count], {})
        return events, decode_block(packed, spans, *self._plan, events.rows, events.id_spans, events.status)

    def _read_passed_on(self, data: memoryview, values: Integers, events: Events) -> None:
        layout, parse = self._layout, self._source.parse
        indexes = np.flatnonzero(events.status == PASSED_ON)
        for index, (start, end) in zip(indexes.tolist(), values[indexes].tolist(), strict=True):
            try:
                event = parse(data[start:end].tobytes())
                holder = fields.find_root(event, layout.root)
                if holder is None:
                    events.status[index] = TOMBSTONE
                    continue
                events.rows[index] = fields.read_row(holder, layout)
            except Rejected as rejected:
                events.rejections[index] = rejected.rejection
            else:
                events.status[index] = OK
                events.parsed[index] = Parsed(
                    fields.find_id(holder, layout.id), event if self._include_event else UNSET
                )

    def _pack_labels(
        self,
        events: Events,
        status: NDArray[np.uint8],
        columns: tuple[Integers, NDArray[np.float64], NDArray[np.bool_], NDArray[np.float64] | None],
        version: int,
        partitions: Integers,
        offsets: Integers,
    ) -> tuple[Bytes, Integers]:
        cluster, distance, outlier, probability = columns
        count = len(status)
        lengths = {len(cluster), len(distance), len(outlier), len(partitions), len(offsets)}
        if lengths != {count} or (probability is not None and len(probability) != count):
            raise ValueError(f"each of the {count} events needs one label, partition and offset")
        spans = self._label_spans[:count]
        arguments = (
            *(events.packed, events.spans, events.id_spans, status),
            *(cluster, distance, outlier, _NO_PROBABILITY if probability is None else probability, version),
            *(np.ascontiguousarray(partitions), np.ascontiguousarray(offsets), self._include_event),
        )
        while (size := encode_block(*arguments, self._out.array, spans)) > len(self._out.array):
            self._out.grow(size)
        return self._out.array[:size], spans

    def _append_parsed(
        self,
        out: Bytes,
        spans: Integers,
        events: Events,
        labels: Labels,
        version: int,
        partitions: Integers,
        offsets: Integers,
    ) -> Bytes:
        written = {}
        for index, parsed in events.parsed.items():
            if events.status[index] == REJECTED:
                continue
            label = Label(
                id=parsed.id,
                cluster=labels.cluster.item(index),
                distance=min(LARGEST_DISTANCE, labels.distance.item(index)),
                outlier=labels.outlier.item(index),
                model=version,
                partition=partitions.item(index),
                offset=offsets.item(index),
                probability=UNSET if labels.probability is None else labels.probability.item(index),
                event=parsed.event,
            )
            try:
                written[index] = self._serializer.write(label)
            except Rejected as rejected:
                events.reject(index, rejected.rejection)
        more, more_spans = join_present(list(written.values()))
        spans[list(written)] = more_spans + len(out)
        return np.concatenate([out, more])
