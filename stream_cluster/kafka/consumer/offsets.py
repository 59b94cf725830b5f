"""A consumer group's committed offsets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from aiokafka.client import CoordinationType

from stream_cluster.errors import StreamClusterError
from stream_cluster.kafka.client import protocol
from stream_cluster.kafka.client.client import KafkaClient, coordinator_need
from stream_cluster.kafka.errors import UNSTABLE_OFFSETS, check, check_partitions
from stream_cluster.kafka.records.offset import NO_EPOCH, Offset, epoch_of

_OF_TOPIC = " of topic "  # In a commit's metadata, between the note and the topic's id.
_MOST_UNSTABLE_ANSWERS = 1000  # One a second, for longer than a broker lets any transaction stay open.


@dataclass(frozen=True, slots=True)
class Commit:
    offset: int
    note: str
    epoch: int = field(init=False)  # Compared too: after a truncation, the same offset stands for other records.

    def __post_init__(self) -> None:
        object.__setattr__(self, "epoch", epoch_of(self.offset))


class Member(NamedTuple):
    generation: int
    id: str
    instance: str | None


@dataclass(frozen=True, slots=True)
class Assignment:
    """Partitions held in one generation of the group. A commit under an older generation is refused."""

    group: str
    topic: str
    partitions: list[int]
    member: Member
    topic_id: str | None = None

    def entries(self, commits: Mapping[int, Commit]) -> list[Any]:
        suffix = _OF_TOPIC + self.topic_id if self.topic_id else ""
        entries = [(partition, each.offset, each.epoch, each.note + suffix) for partition, each in commits.items()]
        return [(self.topic, entries)]


async def send_commit(client: KafkaClient, assignment: Assignment, request: Any) -> None:
    """Send a request that holds `assignment.entries`, within a transaction or not."""

    def read(response: Any) -> None:
        client.confirm(assignment.topic)
        check_partitions(response.topics, "Read", coordinator_need(CoordinationType.GROUP, assignment.group))

    await client.ask_coordinator(CoordinationType.GROUP, assignment.group, request, read)


async def commit(client: KafkaClient, assignment: Assignment, commits: Mapping[int, Commit]) -> None:
    request = protocol.OffsetCommit(assignment.group, *assignment.member, assignment.entries(commits))
    await send_commit(client, assignment, request)


def _is_predecessor(noted_id: str, present_id: str) -> bool:
    """Kafka drops a deleted topic's commits, but takes a late one for its successor's.

    A commit that was mirrored from another cluster has another id too, and is good.
    """
    return noted_id != present_id and noted_id.rpartition("/")[0] == present_id.rpartition("/")[0] != ""


async def committed(
    client: KafkaClient, group: str, topic: str, partitions: Iterable[int], *, stable: bool = False
) -> dict[int, Commit]:
    """The commits of those partitions that have one. `stable` waits for transactions that would move them."""
    need, unstable_answers = coordinator_need(CoordinationType.GROUP, group), count(1)

    def read(response: Any) -> dict[int, Commit]:
        check(response.error_code, need)
        entries = [entry for _, its_entries in response.topics for entry in its_entries]
        if any(entry[-1] == UNSTABLE_OFFSETS for entry in entries) and next(unstable_answers) > _MOST_UNSTABLE_ANSWERS:
            raise StreamClusterError(
                f"a transaction that the broker never finished holds the offsets of the group {group}: "
                "find it with `kafka-transactions.sh find-hanging`, and abort it"
            )
        check_partitions([(topic, [(entry[0], entry[-1]) for entry in entries])], "Describe", need)
        commits, present_id = {}, client.topic_ids.get(topic, "")
        for partition, offset, epoch, metadata, _ in entries:
            note, _, topic_id = (metadata or "").partition(_OF_TOPIC)
            if offset >= 0 and not _is_predecessor(topic_id, present_id):
                is_mirrored = topic_id not in ("", present_id)  # Another cluster's epochs mean nothing here.
                commits[partition] = Commit(Offset(offset, NO_EPOCH if is_mirrored else epoch), note)
        return commits

    request = protocol.OffsetFetch(group, [(topic, list(partitions))], stable)
    return await client.ask_coordinator(CoordinationType.GROUP, group, request, read)
