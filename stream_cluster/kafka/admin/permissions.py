"""Asks what this client may do, without doing it."""

from typing import Any

from aiokafka.client import CoordinationType

from stream_cluster.kafka.client import protocol
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.errors import AccessDenied, check

# Bits in Kafka's set of authorised operations.
_BITS = {"Read": 3, "Write": 4, "Create": 5, "Delete": 6, "Describe": 8, "DescribeConfigs": 10}
_NOT_TOLD = -(2**31)


def _operations(bits: int) -> set[str]:
    return {name for name, bit in _BITS.items() if bits == _NOT_TOLD or bits >> bit & 1}


async def on_topic(client: KafkaClient, topic: str) -> set[str]:
    """The operations allowed on a topic, whether or not it exists."""
    response = await client.retry(lambda: client.ask_any(protocol.Metadata([topic], with_operations=True)))
    return _operations(response.topics[0][-1])


async def on_group(client: KafkaClient, group: str) -> set[str]:
    def read(response: Any) -> set[str]:
        check(response.groups[0][0], f"Read on group {group}")
        return _operations(response.groups[0][-1])

    try:
        return await client.ask_coordinator(CoordinationType.GROUP, group, protocol.DescribeGroups([group], True), read)
    except AccessDenied:
        return set()


async def knows_transactional_id(client: KafkaClient, transactional_id: str) -> bool:
    """Kafka can't be asked about Write here, only about Describe, which Write implies."""
    try:
        await client.retry(lambda: client.find_coordinator(CoordinationType.TRANSACTION, transactional_id))
    except AccessDenied:
        return False
    return True
