"""Describes consumer groups."""

from typing import Any

from aiokafka.client import CoordinationType

from stream_cluster.kafka.client import protocol
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.errors import check


async def has_members(client: KafkaClient, group: str) -> bool:
    def read(response: Any) -> bool:
        code, *_, members, _ = response.groups[0]
        check(code, f"Describe on group {group}")
        return bool(members)

    return await client.ask_coordinator(CoordinationType.GROUP, group, protocol.DescribeGroups([group], False), read)
