"""Reads back all that a fleet wrote, a block at a time, and counts every broken promise."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import msgspec
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition

from stream_cluster import Model
from tests.chaos.stream import PARTITIONS, Stream
from tests.support.kafka.broker import TIMEOUT_S, Judge
from tests.support.workers import Deployment

_TIE = 1e-5


class _Label(msgspec.Struct, gc=False):
    id: int
    cluster: int
    distance: float
    model: int
    partition: int
    offset: int
    group: int = 0


def blocks_of(kafka: Judge, topic: str, partition: int, isolation: str = "read_committed") -> Iterator[list[Message]]:
    consumer = kafka.consumer(enable_partition_eof=True, isolation_level=isolation)
    try:
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
        deadline, has_ended = time.monotonic() + TIMEOUT_S, False
        while not has_ended:
            assert time.monotonic() < deadline, f"partition {partition} of {topic} did not answer"
            block = consumer.consume(50_000, timeout=0.1)
            for error in filter(None, map(Message.error, block)):
                if error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                has_ended = True
            if records := [message for message in block if not message.error()]:
                yield records
                deadline = time.monotonic() + TIMEOUT_S
    finally:
        consumer.close()


class History:
    """The models topic as it was written. Read it now and then, since the trainer trims it."""

    def __init__(self, deployment: Deployment) -> None:
        self.counted: dict[int, Model] = {}
        self.outrun = 0
        self._deployment = deployment
        self._position = 0

    def read(self) -> None:
        for block in blocks_of(self._deployment.kafka, self._deployment.models_topic, 0):
            for record in block:
                if record.offset() >= self._position and record.key() == b"model":
                    self._position = record.offset() + 1
                    model = Model.from_bytes(record.value())
                    model = model.after(self.counted.get(model.version - 1))
                    self.outrun += self.counted.setdefault(model.version, model) is not model

    def forks(self) -> int:
        """How many models do not descend from the one before them."""
        return sum(not _descends(child, parent) for parent, child in pairwise(self.counted.values()))


def _own_models(model: Model) -> dict[int | None, Model]:
    """By group, with the shared one under None."""
    members = model.groups.members.values() if model.groups else ()
    return {None: model} | {int(member.value): model.model_of(member) for member in members}


def _descends(child: Model, parent: Model) -> bool:
    before, after = parent.identity, child.identity
    known = _own_models(parent)
    inherited = {
        (group, id_)
        for group, own in known.items()
        for id_ in (*own.identity.ids, *(gone.id for gone in own.identity.remembered))
    }
    given = [(group, id_) for group, own in _own_models(child).items() for id_ in own.identity.ids]
    return (
        child.version == parent.version + 1
        and after.lineage == before.lineage
        and after.next_id >= before.next_id
        and all((group, id_) in inherited or id_ >= before.next_id for group, id_ in given)
    )


class Audit:
    """`breaches` holds what must not happen, and `figures` what may."""

    def __init__(self, deployment: Deployment, stream: Stream, history: History, sent: int, exactly_once: bool) -> None:
        self.breaches: Counter[str] = Counter()
        self.figures: Counter[str] = Counter(events=sent)
        self._deployment, self._stream, self._history = deployment, stream, history
        self._sent, self._exactly_once = sent, exactly_once
        self._versions_used: set[int] = set()

    def run(self) -> None:
        self._history.read()
        self.breaches["forks in the model history"] = self._history.forks()
        for partition in range(PARTITIONS):
            numbers = np.arange(partition, self._sent, PARTITIONS)
            is_bad = self._stream.is_bad(numbers)
            self._compare(self._deployment.labels_topic, partition, self._read_labels, numbers[~is_bad])
            self._compare(self._deployment.dead_letter_topic, partition, self._read_dead_letters, numbers[is_bad])
        self.figures["models"] = len(self._history.counted)
        self.figures["models that gave labels"] = len(self._versions_used)
        self.figures["models that lost a race"] = self._history.outrun
        self.breaches = +self.breaches

    def _compare(self, topic, partition, read, expected: np.ndarray) -> None:
        kafka = self._deployment.kafka
        found = np.concatenate([expected[:0], *map(read, blocks_of(kafka, topic, partition))])
        distinct, first_places = np.unique(found, return_index=True)
        self.breaches["lost"] += len(np.setdiff1d(expected, distinct, assume_unique=True))
        self.breaches["in the wrong place"] += len(np.setdiff1d(distinct, expected, assume_unique=True))
        self.breaches["out of order"] += int((np.diff(first_places) < 0).sum())
        (self.breaches if self._exactly_once else self.figures)["repeated"] += len(found) - len(distinct)
        if self._exactly_once:
            self.figures["aborted"] += sum(map(len, blocks_of(kafka, topic, partition, "read_uncommitted"))) - len(
                found
            )

    def _read_dead_letters(self, records: list[Message]) -> np.ndarray:
        places = [dict(record.headers()) for record in records]
        numbers = np.array(
            [int(at["__connect.errors.offset"]) * PARTITIONS + int(at["__connect.errors.partition"]) for at in places]
        )
        originals = self._stream.values(numbers)
        self.breaches["changed dead letters"] += sum(a.value() != b for a, b in zip(records, originals, strict=True))
        self.figures["dead letters"] += len(records)
        return numbers

    def _read_labels(self, records: list[Message]) -> np.ndarray:
        decode, values = msgspec.msgpack.Decoder(_Label).decode, list(map(Message.value, records))
        table = np.array([msgspec.structs.astuple(decode(value)) for value in values if value]).reshape(-1, 7)
        ids, clusters, distances, versions, partitions, offsets, groups = table.T
        is_tombstone = np.array([value is None for value in values])
        numbers = np.empty(len(records), np.int64)
        numbers[~is_tombstone] = ids
        numbers[is_tombstone] = [int(records[index].key()) for index in np.flatnonzero(is_tombstone)]
        self.breaches["wrong tombstones"] += int((is_tombstone != self._stream.is_tombstone(numbers)).sum())
        self.breaches["wrong sources"] += int((ids != offsets * PARTITIONS + partitions).sum())
        self.breaches["wrong groups"] += int((groups != self._stream.group_of(ids.astype(np.int64))).sum())
        rows = self._stream.rows(ids.astype(np.int64))
        for version in np.unique(versions).astype(int).tolist():
            its = versions == version
            self._versions_used.add(version)
            if model := self._history.counted.get(version):
                models = _own_models(model)
                for group in np.unique(groups[its]).astype(int).tolist():
                    at, own = its & (groups == group), models.get(group, model)
                    self.breaches["wrong labels"] += _count_wrong(own, rows[at], clusters[at], distances[at])
                    if model.groups:
                        self.figures[f"labels by {'the shared' if own is model else 'their own'} model"] += int(
                            at.sum()
                        )
            else:
                self.breaches["labels from an unpublished model"] += int(its.sum())
        return numbers


def _count_wrong(model: Model, rows: np.ndarray, clusters: np.ndarray, distances: np.ndarray) -> int:
    scaled = model.scaler.transform(rows.astype(float))
    to_each = np.sqrt(((scaled[:, None, :] - model.centres) ** 2).sum(axis=2))
    to_named = np.where(model.ids == clusters[:, None], to_each, np.inf).min(axis=1)
    is_right = (to_named <= to_each.min(axis=1) * (1 + _TIE)) & np.isclose(distances, to_named, rtol=1e-4, atol=1e-6)
    return int((~is_right).sum())
