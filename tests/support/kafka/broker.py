"""The tests' own view of a broker, through confluent-kafka: a client that shares no code with the worker."""

import time
import uuid
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

TIMEOUT_S = 60

Result = TypeVar("Result")


def fresh_name(prefix: str = "test") -> str:
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def _dotted(config: dict[str, object]) -> dict[str, object]:
    return {key.replace("_", "."): value for key, value in config.items()}


def _patiently(ask: Callable[[], Result]) -> Result:
    """Ask again while a new topic's leader or a new group's coordinator is not there yet."""
    deadline = time.monotonic() + TIMEOUT_S
    while True:
        try:
            return ask()
        except KafkaException:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


class Judge:
    """Fills and reads topics. In keyword arguments, `_` stands for the `.` of a Kafka setting."""

    def __init__(self, bootstrap: str, **config: object) -> None:
        self.bootstrap = bootstrap
        self._config = {
            "bootstrap.servers": bootstrap,
            "allow.auto.create.topics": False,
            "log_level": 0,
            **_dotted(config),
        }
        self.admin = AdminClient(self._config)
        self._has_coordinator = False

    def create(self, topic: str, partitions: int = 1, **config: object) -> None:
        """Create a topic with the broker's replication factor, and wait until every partition has a leader."""
        settings = {key: str(value) for key, value in _dotted(config).items()}
        self.admin.create_topics([NewTopic(topic, partitions, config=settings)])[topic].result()
        _patiently(lambda: self._end_offsets(topic, partitions))

    def delete(self, *topics: str) -> None:
        for deletion in self.admin.delete_topics(list(topics)).values():
            deletion.result()

    def topics(self) -> set[str]:
        return set(self.admin.list_topics(timeout=TIMEOUT_S).topics)

    def partitions(self, topic: str) -> list[int]:
        """Empty if there is no such topic."""
        return sorted(self.admin.list_topics(topic, timeout=TIMEOUT_S).topics[topic].partitions)

    def producer(self, **config: object) -> Producer:
        defaults = {"enable.idempotence": True, "allow.auto.create.topics": True}
        return Producer({**self._config, **defaults, **_dotted(config)})

    def consumer(self, **config: object) -> Consumer:
        """A consumer of committed records, which verifies checksums and commits nothing."""
        defaults = {
            "group.id": fresh_name("judge"),
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "check.crcs": True,
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 10,
        }
        return Consumer({**self._config, **defaults, **_dotted(config)})

    def read(self, topic: str, **config: object) -> list[Message]:
        """The committed records that the topic holds now, by partition and then by offset."""
        unfinished, records = set(self.partitions(topic)), []
        consumer = self.consumer(enable_partition_eof=True, **config)
        try:
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unfinished])
            deadline = time.monotonic() + TIMEOUT_S
            while unfinished:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"partitions {sorted(unfinished)} of {topic} did not answer")
                for message in consumer.consume(10_000, timeout=0.02):
                    deadline = time.monotonic() + TIMEOUT_S
                    if message.error() is None:
                        records.append(message)
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(message.partition())
                    else:
                        raise KafkaException(message.error())
        finally:
            consumer.close()
        return sorted(records, key=lambda record: record.partition())

    def size(self, topic: str) -> int:
        """The sum of the topic's end offsets, which counts transaction markers too. 0 if there is no such topic."""
        return _patiently(lambda: sum(self._end_offsets(topic)))

    def committed(self, group: str, topic: str) -> dict[int, int]:
        """The group's committed offset for each partition that has one."""
        if not self._has_coordinator:
            # librdkafka's admin client may crash on a broker that has no coordinator yet, where its consumer waits.
            with closing(self.consumer()) as consumer:
                _patiently(lambda: consumer.committed([TopicPartition(topic, 0)], timeout=TIMEOUT_S))
            self._has_coordinator = True
        request = [ConsumerGroupTopicPartitions(group)]
        answer = _patiently(lambda: self.admin.list_consumer_group_offsets(request)[group].result())
        return {at.partition: at.offset for at in answer.topic_partitions if at.topic == topic and at.offset >= 0}

    def _end_offsets(self, topic: str, expected_partitions: int = 0) -> list[int]:
        # Asking for the partitions also refreshes librdkafka's cache, which may still hold a new topic as missing.
        partitions = self.partitions(topic)
        if len(partitions) < expected_partitions:
            raise KafkaException(KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART))
        request = {TopicPartition(topic, partition): OffsetSpec.latest() for partition in partitions}
        answers = self.admin.list_offsets(request, isolation_level=IsolationLevel.READ_UNCOMMITTED) if request else {}
        return [answer.result().offset for answer in answers.values()]
