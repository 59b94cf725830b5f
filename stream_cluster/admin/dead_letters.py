"""Lists the dead letters, and labels those that now decode.

A small topic records which events were labelled this way. So each is labelled once, those that still fail stay open
for a later retry, and the dead-letter topic is never written to.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass

import msgspec
import numpy as np

from stream_cluster.admin.models import find_model
from stream_cluster.config import Config
from stream_cluster.formats.events import Rejection
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer.tail import read_all
from stream_cluster.kafka.producer.batch_builder import BatchBuilder
from stream_cluster.kafka.producer.transactional import TransactionalProducer
from stream_cluster.kafka.records.columns import NO_HEADERS, Column, Records, pack_headers
from stream_cluster.worker import blueprints
from stream_cluster.worker.labeller.dead_letters import DeadLetter
from stream_cluster.worker.labeller.labeller import open_producer
from stream_cluster.worker.labeller.pipeline import Pipeline, block_records

log = logging.getLogger(__name__)

Place = tuple[int, int, int]  # An event's partition, offset and timestamp: a topic that is made anew repeats offsets.

_CUT_SHORT = Rejection("too_large", "it was cut short; the original is in the input topic")
_EXAMPLES = 3


@dataclass(slots=True)
class Cause:
    kind: str
    count: int
    examples: list[dict[str, object]]


class Tally:
    """Dead letters by cause."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: defaultdict[str, list[dict[str, object]]] = defaultdict(list)

    def add(self, letter: DeadLetter, kind: str, message: str) -> None:
        self._counts[kind] += 1
        if len(examples := self._examples[kind]) < _EXAMPLES:
            examples.append({"partition": letter.partition, "offset": letter.offset, "message": message})

    def causes(self) -> list[Cause]:
        return [Cause(kind, count, self._examples[kind]) for kind, count in self._counts.most_common()]


def retried_blueprint(config: Config) -> blueprints.Blueprint:
    return blueprints.Blueprint(
        f"{config.dead_letter_topic}.retried", 1, blueprints.KEPT_FOR_EVER, blueprints.KEPT_FOR_EVER
    )


def _place(letter: DeadLetter) -> Place:
    return letter.partition, letter.offset, letter.timestamp


async def _retried(client: KafkaClient, config: Config) -> set[Place]:
    """The receipts are keyed by the input topic, since several inputs may share one dead-letter topic."""
    name, source = retried_blueprint(config).name, config.input.require_topic().encode()
    places: set[Place] = set()
    async for records in read_all(client, name):
        for key, value, offset in zip(records.keys.items(), records.values.items(), records.offsets, strict=True):
            try:
                places.update(msgspec.msgpack.decode(value or b"", type=list[Place]) if key == source else ())
            except msgspec.DecodeError:
                log.warning("ignored a record in %s that is no receipt", name, extra={"offset": int(offset)})
    return places


async def _open_letters(client: KafkaClient, config: Config) -> AsyncIterator[tuple[Records, dict[int, DeadLetter]]]:
    """Each block of the dead-letter topic, with its letters that are neither retried nor repeats of an earlier one."""
    seen = await _retried(client, config)
    async for records in read_all(client, config.dead_letter_topic):
        letters = {}
        for row, packed in enumerate(records.headers.items()):
            letter = DeadLetter.read(packed or NO_HEADERS)
            if letter and letter.topic == config.input.topic and (place := _place(letter)) not in seen:
                seen.add(place)
                letters[row] = letter
        yield records, letters


async def list_dead_letters(client: KafkaClient, config: Config) -> list[Cause]:
    tally = Tally()
    async for _, letters in _open_letters(client, config):
        for letter in letters.values():
            tally.add(letter, letter.kind, letter.message)
    return tally.causes()


async def retry_dead_letters(client: KafkaClient, config: Config) -> tuple[int, list[Cause]]:
    """Return how many were labelled, and why the others were not."""
    model, tally, labelled = await find_model(client, config, None), Tally(), 0
    labels = BatchBuilder((await blueprints.provide_outputs(client, config))[0])
    receipts = BatchBuilder(await blueprints.provide(client, config, retried_blueprint(config)))
    async with open_producer(client, config, "retry") as producer, aclosing(Pipeline(client, config)) as pipeline:
        await pipeline.adopt(model)
        async for records, letters in _open_letters(client, config):
            for row in [row for row, letter in letters.items() if letter.is_cut_short]:
                tally.add(letters.pop(row), _CUT_SHORT.kind, _CUT_SHORT.message)
            rows, step = list(letters), block_records(config, model.features)
            for chosen in (rows[start : start + step] for start in range(0, len(rows), step)):
                events = _as_events(records, chosen, [letters[row] for row in chosen])
                block = await pipeline.label(events, labels)
                for index, rejection in block.rejections.items():
                    tally.add(letters[chosen[index]], rejection.kind, rejection.message)
                if done := [_place(letters[chosen[index]]) for index in np.flatnonzero(block.written)]:
                    if receipts.add_values([msgspec.msgpack.encode(done)], 0, config.input.require_topic().encode()):
                        raise receipts.too_small()
                    await producer.send(labels)
                    await producer.send(receipts)
                    if isinstance(producer, TransactionalProducer):
                        await producer.commit()
                    labelled += len(done)
    return labelled, tally.causes()


def _as_events(records: Records, chosen: list[int], letters: list[DeadLetter]) -> Records:
    """The dead letters as the events that they were."""
    keys, values = (Column(column.data, column.spans[chosen]) for column in (records.keys, records.values))
    headers = Column.of([pack_headers(letter.own_headers) for letter in letters])
    partitions, offsets, timestamps = np.array(
        [(each.partition, each.offset, each.timestamp) for each in letters]
    ).T.copy()
    return Records(keys, values, headers, partitions, offsets, timestamps)
