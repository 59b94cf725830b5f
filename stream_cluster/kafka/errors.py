"""Turns a broker's error codes into errors that say whether to wait, to start over or to give up."""

from enum import IntEnum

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


class _Newer(IntEnum):
    """Codes that aiokafka 0.15 has no class for."""

    FencedLeaderEpoch = 74
    UnknownLeaderEpoch = 75
    OffsetNotAvailable = 78
    GroupMaxSizeReached = 81
    InvalidRecord = 87
    UnstableOffsetCommit = 88
    ThrottlingQuotaExceeded = 89
    ProducerFenced = 90
    UnknownTopicId = 100
    InconsistentTopicId = 103
    TransactionAbortable = 120


OFFSET_OUT_OF_RANGE = codes.OffsetOutOfRangeError.errno
UNKNOWN_TOPIC = codes.UnknownTopicOrPartitionError.errno
TOPIC_ALREADY_EXISTS = codes.TopicAlreadyExistsError.errno
DUPLICATE_SEQUENCE = codes.DuplicateSequenceNumber.errno
FENCED_INSTANCE = codes.FencedInstanceIdError.errno
UNSTABLE_OFFSETS = _Newer.UnstableOffsetCommit
NOT_ATTEMPTED = codes.OperationNotAttempted.errno

_NAMES = {code.value: code.name for code in _Newer}
# Besides those that aiokafka calls retriable.
_RETRIABLE = {
    codes.UnknownError.errno,
    codes.CorruptRecordException.errno,
    codes.BrokerNotAvailableError.errno,
    codes.ReplicaNotAvailableError.errno,
    codes.StaleLeaderEpochCodeError.errno,  # aiokafka's name for Kafka's NetworkException.
    codes.ConcurrentTransactions.errno,
    codes.OperationNotAttempted.errno,
    codes.ListenerNotFound.errno,
    _Newer.FencedLeaderEpoch,
    _Newer.UnknownLeaderEpoch,
    _Newer.OffsetNotAvailable,
    _Newer.UnstableOffsetCommit,
    _Newer.ThrottlingQuotaExceeded,
    _Newer.UnknownTopicId,
    _Newer.InconsistentTopicId,
}
# The group moved on, or the producer's state is lost.
_ABORTING = {
    codes.IllegalGenerationError.errno,
    codes.UnknownMemberIdError.errno,
    codes.RebalanceInProgressError.errno,
    codes.OutOfOrderSequenceNumber.errno,
    codes.InvalidProducerEpoch.errno,
    codes.InvalidTxnState.errno,
    codes.InvalidProducerIdMapping.errno,
    codes.TransactionCoordinatorFenced.errno,
    codes.UnknownProducerId.errno,
    codes.GroupIdNotFound.errno,
    _Newer.ProducerFenced,
    _Newer.TransactionAbortable,
}
_REJECTING = {
    codes.MessageSizeTooLargeError.errno,
    codes.RecordListTooLargeError.errno,
    codes.InvalidTimestampError.errno,
    _Newer.InvalidRecord,
}
_DENIED = {
    codes.TopicAuthorizationFailedError.errno,
    codes.GroupAuthorizationFailedError.errno,
    codes.ClusterAuthorizationFailedError.errno,
    codes.TransactionalIdAuthorizationFailed.errno,
}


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
