"""A consumer group's committed offsets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from aiokafka.client import CoordinationType

from stream_cluster.kafka import protocol
from stream_cluster.kafka.cluster import Cluster, coordinator_need
from stream_cluster.kafka.failures import check, check_partitions


class Commit(NamedTuple):
    offset: int
    note: str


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

    def entries(self, commits: Mapping[int, Commit]) -> list[Any]:
        return [(self.topic, [(partition, offset, -1, note) for partition, (offset, note) in commits.items()])]


async def commit(cluster: Cluster, assignment: Assignment, commits: Mapping[int, Commit]) -> None:
    group, need = assignment.group, coordinator_need(CoordinationType.GROUP, assignment.group)
    request = protocol.OffsetCommit(group, *assignment.member, assignment.entries(commits))
    await cluster.ask_coordinator(
        CoordinationType.GROUP, group, request, lambda response: check_partitions(response.topics, "Read", need)
    )


async def committed(
    cluster: Cluster, group: str, topic: str, partitions: Iterable[int], *, stable: bool = False
) -> dict[int, Commit]:
    """The commits of those partitions that have one. `stable` waits for transactions that would move them."""
    need = coordinator_need(CoordinationType.GROUP, group)

    def read(response: Any) -> dict[int, Commit]:
        check(response.error_code, need)
        entries = [entry for _, its_entries in response.topics for entry in its_entries]
        check_partitions([(topic, [(entry[0], entry[-1]) for entry in entries])], "Describe", need)
        return {partition: Commit(offset, note or "") for partition, offset, _, note, _ in entries if offset >= 0}

    request = protocol.OffsetFetch(group, [(topic, list(partitions))], stable)
    return await cluster.ask_coordinator(CoordinationType.GROUP, group, request, read)
