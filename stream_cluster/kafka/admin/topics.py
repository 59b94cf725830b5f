"""Describes, creates, alters and trims topics."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from aiokafka.protocol.admin import CreateTopicsRequest_v3, DeleteRecordsRequest_v1, DescribeConfigsRequest_v2

from stream_cluster.errors import Unavailable
from stream_cluster.kafka.client import protocol
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.errors import TOPIC_ALREADY_EXISTS, check
from stream_cluster.kafka.records.offset import Offset

log = logging.getLogger(__name__)

LATEST, EARLIEST = -1, -2
READ_UNCOMMITTED, READ_COMMITTED = 0, 1

_POLL_S = 0.25
_TOPIC_RESOURCE = 2
_SET_ON_TOPIC = 1  # Among the sources of a setting.
_SET = 0  # Among the operations on one.
_BROKER_DEFAULT = -1
_ADMIN_TIMEOUT_MS = 10_000
_CLOCK_MARGIN_MS = 10_000
_DEFAULT_MAX_BATCH_BYTES = 1_000_000


class _CreateTopics(CreateTopicsRequest_v3):  # type: ignore[misc]
    API_VERSION = 4  # The same fields; from this version on, the broker's defaults may be asked for.


@dataclass(frozen=True, slots=True)
class Topic:
    name: str
    partitions: int
    settings: Mapping[str, str]
    own_keys: frozenset[str] = frozenset()  # Those set on the topic. The others are the broker's defaults.

    @property
    def max_batch_bytes(self) -> int:
        limits = [int(self.settings[key]) for key in ("max.message.bytes", "segment.bytes") if key in self.settings]
        return min(limits, default=_DEFAULT_MAX_BATCH_BYTES)

    @property
    def is_compacted(self) -> bool:
        return "compact" in self.settings.get("cleanup.policy", "")

    def timestamp_tolerance_ms(self, side: str) -> int:
        """How far a record's timestamp may lie `before` or `after` the present, and be sure that the broker takes it.

        The broker judges it a little later, and by its own clock.
        """
        keys = (f"message.timestamp.{side}.max.ms", "message.timestamp.difference.max.ms")
        stated = [int(self.settings[key]) for key in keys if key in self.settings]
        limit = min([*stated, 2**62]) if self.settings.get("message.timestamp.type") != "LogAppendTime" else 2**62
        return limit - min(limit // 10, _CLOCK_MARGIN_MS)


async def describe(client: KafkaClient, name: str) -> Topic | None:
    """The topic's partition count and settings, or None if it does not exist."""

    async def attempt() -> Topic | None:
        if not (partitions := await client.partitions(name)):
            return None
        response = await client.ask_any(DescribeConfigsRequest_v2([(_TOPIC_RESOURCE, name, None)], False))
        code, detail, _, _, entries = response.resources[0]
        check(code, f"DescribeConfigs on topic {name}", detail)
        settings = {key: value for key, value, *_ in entries if value is not None}
        own_keys = frozenset(key for key, _, _, source, *_ in entries if source == _SET_ON_TOPIC)
        return Topic(name, len(partitions), settings, own_keys)

    return await client.retry(attempt)


async def replica_count(client: KafkaClient, name: str) -> int:
    """The fewest replicas that a partition of the topic has; 0 if it does not exist."""
    response = await client.retry(lambda: client.ask_any(protocol.Metadata([name])))
    return min((len(replicas) for _, _, _, _, replicas, *_ in response.topics[0][-2]), default=0)


async def wait_for(client: KafkaClient, name: str) -> bool:
    """Return once the topic exists, and say whether it had to be waited for."""
    if await client.partitions(name):
        return False
    log.warning("waiting for the topic %s to be created", name)
    while not await client.partitions(name):
        await asyncio.sleep(_POLL_S)
    return True


async def create(
    client: KafkaClient,
    name: str,
    partitions: int | None,
    settings: Mapping[str, str],
    *,
    replicas: int | None = None,
    dry_run: bool = False,
) -> None:
    """Create the topic unless someone else just has, and wait to see it. None stands for the broker's default."""
    wanted = (name, partitions or _BROKER_DEFAULT, replicas or _BROKER_DEFAULT, (), list(settings.items()))

    async def request() -> None:
        controller = client.address(client.controller, "the controller")
        response = await client.control.request(controller, _CreateTopics([wanted], _ADMIN_TIMEOUT_MS, dry_run))
        _, code, detail = response.topic_errors[0]
        if code != TOPIC_ALREADY_EXISTS:
            check(code, f"Create on topic {name}", detail)

    async def appear() -> None:
        if not await client.partitions(name):
            await asyncio.sleep(0.02)
            raise Unavailable(f"the topic {name} was created, but the brokers don't list it yet")

    await client.retry(request)
    if not dry_run:
        await client.retry(appear)


async def alter(client: KafkaClient, name: str, settings: Mapping[str, str]) -> None:
    """Change these settings of the topic, and no others."""
    changes = [(key, _SET, value) for key, value in settings.items()]

    async def attempt() -> None:
        response = await client.ask_any(protocol.IncrementalAlterConfigs([(_TOPIC_RESOURCE, name, changes)], False))
        code, detail, *_ = response.resources[0]
        check(code, f"AlterConfigs on topic {name}", detail)

    await client.retry(attempt)


async def offsets_at(
    client: KafkaClient, topic: str, partitions: Iterable[int], moment: int, *, uncommitted: bool = False
) -> dict[int, int]:
    """Each partition's first offset from `moment` on: EARLIEST, LATEST, or a timestamp in ms (-1 if there is none).

    LATEST stops short of a transaction that is still open, unless `uncommitted`.
    """
    wanted, isolation = list(partitions), READ_UNCOMMITTED if uncommitted else READ_COMMITTED

    async def attempt() -> dict[int, int]:
        offsets: dict[int, int] = {}
        for leader, led in client.by_leader(topic, wanted).items():
            entries = [(partition, client.leader_epoch(topic, partition), moment) for partition in led]
            request = protocol.ListOffsets(-1, isolation, [(topic, entries)])
            response = await client.control.request(client.address(leader, f"the leader of {topic}"), request)
            for partition, code, _, offset, epoch in response.topics[0][1]:
                check(code, f"Describe on topic {topic}")
                offsets[partition] = Offset(offset, epoch)
        return offsets

    return await client.retry(attempt)


async def delete_before(client: KafkaClient, topic: str, partition: int, offset: int) -> None:
    async def attempt() -> None:
        leader = client.address(client.leader(topic, partition), f"the leader of {topic}")
        request = DeleteRecordsRequest_v1([(topic, [(partition, offset)])], _ADMIN_TIMEOUT_MS)
        response = await client.control.request(leader, request)
        check(response.topics[0][1][0][2], f"Delete on topic {topic}")

    await client.retry(attempt)
