"""Lists the dead letters that are still open.

A small topic records which events a retry has dealt with. So each is labelled once, those that still fail stay open
for a later retry, and the dead-letter topic is never written to.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass

import msgspec

from stream_cluster.config import Config
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.consumer.tail import read_all
from stream_cluster.kafka.records.columns import NO_HEADERS, Records
from stream_cluster.worker import blueprints
from stream_cluster.worker.labeller.dead_letters import DeadLetter

log = logging.getLogger(__name__)

Place = tuple[int, int, int]  # An event's partition, offset and timestamp: a topic that is made anew repeats offsets.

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


def place_of(letter: DeadLetter) -> Place:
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


async def open_letters(client: KafkaClient, config: Config) -> AsyncIterator[tuple[Records, dict[int, DeadLetter]]]:
    """Each block of the dead-letter topic, with its letters that are neither retried nor repeats of an earlier one."""
    seen = await _retried(client, config)
    async for records in read_all(client, config.dead_letter_topic):
        letters = {}
        for row, packed in enumerate(records.headers.items()):
            letter = DeadLetter.read(packed or NO_HEADERS)
            if letter and letter.topic == config.input.topic and (place := place_of(letter)) not in seen:
                seen.add(place)
                letters[row] = letter
        yield records, letters


async def list_dead_letters(client: KafkaClient, config: Config) -> list[Cause]:
    tally = Tally()
    async for _, letters in open_letters(client, config):
        for letter in letters.values():
            tally.add(letter, letter.kind, letter.message)
    return tally.causes()
