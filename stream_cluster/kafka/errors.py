"""Turns a broker's error codes into errors that say whether to wait, to start over or to give up."""

from aiokafka import errors as codes

from stream_cluster.errors import StreamClusterError, Unavailable


class StartOver(StreamClusterError):
    """Work in flight is void. A new producer, starting from the committed offsets, can go on."""


class TopicMissing(StartOver):
    def __init__(self, topic: str) -> None:
        super().__init__(f"the topic {topic} does not exist")


class TopicRemade(StartOver):
    def __init__(self, topic: str) -> None:
        super().__init__(f"the topic {topic} was deleted and made anew")


class BatchRejected(StartOver):
    """A broker refused a batch for what it held, most likely since the topic's settings changed."""


class AccessDenied(StreamClusterError):
    """Takes what is needed, as an ACL would name it. aiokafka copies errors, so the message is not the argument."""

    def __str__(self) -> str:
        need: str = self.args[0]
        hint = " (Read or Write implies it)" if need.startswith("Describe on") else ""
        return f"access denied: an ACL is missing for {need}{hint}"


OFFSET_OUT_OF_RANGE = codes.OffsetOutOfRangeError.errno
UNKNOWN_TOPIC = codes.UnknownTopicOrPartitionError.errno
TOPIC_ALREADY_EXISTS = codes.TopicAlreadyExistsError.errno
DUPLICATE_SEQUENCE = codes.DuplicateSequenceNumber.errno
FENCED_INSTANCE = codes.FencedInstanceIdError.errno
UNSTABLE_OFFSETS = 88
NOT_ATTEMPTED = codes.OperationNotAttempted.errno

# Codes that aiokafka 0.15 has no class for.
_NAMES = {
    74: "FencedLeaderEpoch",
    75: "UnknownLeaderEpoch",
    78: "OffsetNotAvailable",
    81: "GroupMaxSizeReached",
    87: "InvalidRecord",
    88: "UnstableOffsetCommit",
    89: "ThrottlingQuotaExceeded",
    90: "ProducerFenced",
    100: "UnknownTopicId",
    103: "InconsistentTopicId",
    120: "TransactionAbortable",
}
_RETRIABLE = {-1, 2, 8, 9, 13, 51, 55, 72, 74, 75, 78, 88, 89, 100, 103}  # Besides those that aiokafka calls retriable.
_ABORTING = {22, 25, 27, 45, 47, 48, 49, 52, 59, 69, 90, 120}  # The group moved on, or the producer's state is lost.
_REJECTING = {10, 18, 32, 87}
_DENIED = {29, 30, 31, 53}


def check(code: int, need: str, detail: str | None = None) -> None:
    """Raise for a code that is an error. `need` names the request as an ACL would: "Read on topic events"."""
    if not code:
        return
    if code in _DENIED:
        raise AccessDenied(need)
    if code == FENCED_INSTANCE:
        raise StreamClusterError("another worker has this kafka.group_instance_id: each needs its own")
    known = codes.kafka_errors.get(code)
    name = known.__name__ if known else _NAMES.get(code, f"error {code}")
    message = f"Kafka answered {name} to {need}" + (f": {detail}" if detail else "")
    if code in _RETRIABLE or (known and known.retriable):
        raise Unavailable(message)
    if code in _REJECTING:
        raise BatchRejected(message)
    raise StartOver(message) if code in _ABORTING else StreamClusterError(message)


def check_partitions(topics: list[tuple[str, list[tuple[int, int]]]], operation: str, other_need: str) -> None:
    """Check a code for each partition. A denial concerns the topic, or else whatever `other_need` names."""
    failures = [(code, topic) for topic, partitions in topics for _, code in partitions if code]
    for code, topic in sorted(failures, key=lambda failure: failure[0] == NOT_ATTEMPTED):
        check(
            code, f"{operation} on topic {topic}" if code == codes.TopicAuthorizationFailedError.errno else other_need
        )
