"""The hot path: a block of records in, its labels into a batch builder."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.model.model import Labels, Model
from stream_cluster.config import Config
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import REJECTED, Events, Rejection
from stream_cluster.kafka.admin.topics import Topic
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.records.batch_reader import BLOCK_RECORDS
from stream_cluster.kafka.records.columns import NULL, START, Column, Records
from stream_cluster.runtime.tasks import in_daemon_thread
from stream_cluster.worker.event_values import event_values
from stream_cluster.worker.labeller.headers import HeaderFilter

_BLOCK_NUMBERS = 1 << 18
_TRANSCODED_RECORDS = 1024  # Whole Avro and Protobuf events are copied several times on their way.


def block_records(config: Config, features: FeatureSpec) -> int:
    """How many records to take at a time, so that they and their rows stay in the CPU's cache."""
    is_transcoded = config.output.include_event and config.input.format in ("avro", "protobuf")
    most = _TRANSCODED_RECORDS if is_transcoded else BLOCK_RECORDS
    return min(most, _BLOCK_NUMBERS // features.widest)


def labelled_at_once(config: Config, features: FeatureSpec) -> int:
    """Plain labels of narrow rows take so little time that the Python around a block counts, so they get more."""
    is_plain = not (config.input.embeds or config.output.include_event)
    return min(block_records(config, features) * (2 if is_plain else 1), _BLOCK_NUMBERS // features.widest)


def stream_features(config: Config, model: Model) -> FeatureSpec:
    """The model's features, read as the config says, or a refusal if the two don't match."""
    if mismatch := model.features.mismatch(config.input):
        raise UsageError(
            f"the features don't match model {model.version}: {mismatch}. Other features need another `name`"
        )
    return model.features.under(config.input)


async def warmed_up(config: Config, model: Model) -> Model:
    """The model for the stream's events, after whatever it must compile or lay out is done off the event loop."""
    features = stream_features(config, model)
    predictor = model.reading(features)
    await in_daemon_thread(lambda: predictor.label(np.ones((1, features.dimensions)), config.output.fields))
    return predictor


@dataclass(frozen=True, slots=True)
class LabelledBlock:
    """What came of a block. The arrays are valid until the next one."""

    events: Events
    labels: Labels
    written: NDArray[np.bool_]
    rejections: dict[int, Rejection]
    event_id: Callable[[int], object]  # A document, where there is text.

    def reject(self, where: NDArray[np.bool_], rejection: Rejection) -> None:
        """A record keeps the first cause that it is given."""
        self.rejections.update(dict.fromkeys(np.flatnonzero(where & self.written).tolist(), rejection))
        self.written[where] = False


def too_large_for(topic: Topic) -> Rejection:
    return Rejection("too_large", f"its label is past max.message.bytes of {topic.name} ({topic.max_batch_bytes:,})")


class Pipeline:
    """Decodes, assigns and encodes with one model at a time."""

    def __init__(self, client: KafkaClient, config: Config) -> None:
        self.model: Model | None = None
        self._client, self._config = client, config
        self._headers = HeaderFilter()
        self._codec: Codec | None = None
        self._codec_is_for: tuple[FeatureSpec, bool] | None = None
        self._predictor: Model | None = None

    async def aclose(self) -> None:
        if self._codec:
            await self._codec.close()

    async def adopt(self, model: Model) -> None:
        features, predictor = stream_features(self._config, model), await warmed_up(self._config, model)
        has_probability = model.options.traits.has_probability
        if (features, has_probability) != self._codec_is_for:
            codec = Codec(self._config, features)
            await in_daemon_thread(partial(codec.warm_up, has_probability=has_probability))
            await self.aclose()
            self._codec, self._codec_is_for = codec, (features, has_probability)
        self.model, self._predictor = model, predictor

    async def label(self, records: Records, builder: BatchBuilder) -> LabelledBlock:
        """Add a label or tombstone to `builder` for each record that can have one, and say why the others can't."""
        timestamps = records.timestamps if self._config.output.timestamp == "event" else None
        block, values = await self.encode(records, builder.topic, timestamps is not None)
        headers = self.inherited_headers(records)
        for row in builder.add(records.keys, values, headers, records.partitions, block.written, timestamps):
            block.rejections[row], block.written[row] = too_large_for(builder.topic), False
        return block

    def inherited_headers(self, records: Records) -> Column:
        return self._headers.inherited(records.headers) if records.may_have_headers else records.headers

    async def encode(self, records: Records, topic: Topic, keeps_timestamps: bool) -> tuple[LabelledBlock, Column]:
        """The labels that are to be written to `topic`."""
        codec, model = self._codec, self._predictor
        assert codec and model
        inputs = event_values(self._config.input, records)
        if self._config.input.schema_registry.url:
            await self._client.retry(lambda: codec.prepare(*inputs))
        events = codec.decode(*inputs)
        await codec.embed(*inputs, events)
        labels = model.label(events.rows, self._config.output.fields)
        values = Column(*codec.encode(events, labels, model.version, records.partitions, records.offsets))
        event_id = partial(codec.event_id, *inputs, events)
        block = LabelledBlock(events, labels, events.status != REJECTED, dict(events.rejections), event_id)
        for refused, rejection in _refusals(records, topic, keeps_timestamps):
            block.reject(refused, rejection)
        return block, values


def _refusals(records: Records, topic: Topic, keeps_timestamps: bool) -> list[tuple[NDArray[np.bool_], Rejection]]:
    """The records for which the broker would reject a whole batch."""
    refusals = []
    if topic.is_compacted:
        why = f"it has no key, which the compacted topic {topic.name} requires"
        refusals.append((records.keys.spans[:, START] == NULL, Rejection("unwritable", why)))
    if keeps_timestamps:
        lead = records.timestamps - time.time_ns() // 1_000_000
        is_early = (lead < -topic.timestamp_tolerance_ms("before")) & (records.timestamps >= 0)
        why = f"its timestamp is further from the present than the topic {topic.name} allows"
        refusals.append((is_early | (lead > topic.timestamp_tolerance_ms("after")), Rejection("unwritable", why)))
    return refusals
