"""Request versions that aiokafka 0.15 lacks, in its schema language."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.commit import OffsetCommitResponse_v3
from aiokafka.protocol.group import HeartbeatResponse_v1
from aiokafka.protocol.types import (
    Array,
    Boolean,
    Bytes,
    CompactArray,
    CompactString,
    Int8,
    Int16,
    Int32,
    Int64,
    Schema,
    String,
)

NO_TOPIC_ID = (0, 0)

_METADATA_KEY = 3
_TEXT, _COMPACT_TEXT = String("utf-8"), CompactString("utf-8")


def _request(name: str, key: int, version: int, schema: Schema, answer: Schema) -> Any:
    api = {"API_KEY": key, "API_VERSION": version}
    response = type(f"{name}Response_v{version}", (Response,), {**api, "SCHEMA": answer})
    return type(f"{name}Request_v{version}", (RequestStruct,), {**api, "SCHEMA": schema, "RESPONSE_TYPE": response})


def _flexible(**fields: Any) -> Schema:
    return Schema(*fields.items(), tagged_fields=())


def _fixed(**fields: Any) -> Schema:
    return Schema(*fields.items())


def _fixed_topics(**partition: Any) -> Array:
    return Array(_fixed(topic=_TEXT, partitions=Array(_fixed(partition=Int32, **partition))))


def _flexible_topics(partition: Any) -> CompactArray:
    return CompactArray(_flexible(topic=_COMPACT_TEXT, partitions=CompactArray(partition)))


def _metadata(version: int) -> Any:
    """Version 8, or version 10, which is flexible and has each topic's id after its name."""
    fields, text, array = (_fixed, _TEXT, Array) if version == 8 else (_flexible, _COMPACT_TEXT, CompactArray)
    topic_id = {} if version == 8 else {"id": _fixed(high=Int64, low=Int64)}
    nodes = array(Int32)
    partition = fields(
        error_code=Int16, partition=Int32, leader=Int32, leader_epoch=Int32, replicas=nodes, in_sync=nodes, away=nodes
    )
    topic = fields(
        error_code=Int16, topic=text, **topic_id, is_internal=Boolean, partitions=array(partition), operations=Int32
    )
    return _request(
        "Metadata",
        key=_METADATA_KEY,
        version=version,
        schema=fields(
            topics=array(fields(**topic_id, topic=text)),
            create=Boolean,
            cluster_operations=Boolean,
            topic_operations=Boolean,
        ),
        answer=fields(
            throttle_time_ms=Int32,
            brokers=array(fields(node=Int32, host=text, port=Int32, rack=text)),
            cluster_id=text,
            controller=Int32,
            topics=array(topic),
            cluster_operations=Int32,
        ),
    )


_METADATA_V8, _METADATA_V10 = _metadata(8), _metadata(10)


class Metadata(NamedTuple):
    """Never creates a topic. It and DescribeGroups can tell what this client may do, so `check` need not try it."""

    topics: list[str]
    with_operations: bool = False

    def prepare(self, versions: Mapping[int, tuple[int, int]]) -> Any:
        if versions.get(_METADATA_KEY, (0, 0))[1] < _METADATA_V10.API_VERSION:
            return _METADATA_V8([(topic,) for topic in self.topics], False, False, self.with_operations)
        return _METADATA_V10([(NO_TOPIC_ID, topic) for topic in self.topics], False, False, self.with_operations)


DescribeGroups = _request(
    "DescribeGroups",
    key=15,
    version=3,
    schema=_fixed(groups=Array(_TEXT), group_operations=Boolean),
    answer=_fixed(
        throttle_time_ms=Int32,
        groups=Array(
            _fixed(
                error_code=Int16,
                group=_TEXT,
                state=_TEXT,
                protocol_type=_TEXT,
                protocol=_TEXT,
                members=Array(_fixed(member=_TEXT, client=_TEXT, host=_TEXT, metadata=Bytes, assignment=Bytes)),
                operations=Int32,
            )
        ),
    ),
)

IncrementalAlterConfigs = _request(
    "IncrementalAlterConfigs",
    key=44,
    version=0,
    schema=_fixed(
        resources=Array(_fixed(kind=Int8, name=_TEXT, settings=Array(_fixed(key=_TEXT, operation=Int8, value=_TEXT)))),
        dry_run=Boolean,
    ),
    answer=_fixed(
        throttle_time_ms=Int32, resources=Array(_fixed(error_code=Int16, detail=_TEXT, kind=Int8, name=_TEXT))
    ),
)

# These two name the static member, without which a broker can't tell it that another has taken its id.
Heartbeat = _request(
    "Heartbeat",
    key=12,
    version=3,
    schema=_fixed(group=_TEXT, generation=Int32, member=_TEXT, instance=_TEXT),
    answer=HeartbeatResponse_v1.SCHEMA,
)
OffsetCommit = _request(
    "OffsetCommit",
    key=8,
    version=7,
    schema=_fixed(
        group=_TEXT,
        generation=Int32,
        member=_TEXT,
        instance=_TEXT,
        topics=_fixed_topics(offset=Int64, leader_epoch=Int32, note=_TEXT),
    ),
    answer=OffsetCommitResponse_v3.SCHEMA,
)

# KIP-320: offsets come with their leader epoch, and a leader tells where an epoch ends in its log.
ListOffsets = _request(
    "ListOffsets",
    key=2,
    version=4,
    schema=_fixed(replica=Int32, isolation=Int8, topics=_fixed_topics(current_epoch=Int32, timestamp=Int64)),
    answer=_fixed(
        throttle_time_ms=Int32, topics=_fixed_topics(error_code=Int16, timestamp=Int64, offset=Int64, epoch=Int32)
    ),
)
OffsetForLeaderEpoch = _request(
    "OffsetForLeaderEpoch",
    key=23,
    version=3,
    schema=_fixed(replica=Int32, topics=_fixed_topics(current_epoch=Int32, epoch=Int32)),
    answer=_fixed(
        throttle_time_ms=Int32,
        topics=Array(
            _fixed(topic=_TEXT, partitions=Array(_fixed(error_code=Int16, partition=Int32, epoch=Int32, end=Int64)))
        ),
    ),
)

# KIP-447: the group's generation fences a transaction, and a new owner waits for its predecessor's open one.
TxnOffsetCommit = _request(
    "TxnOffsetCommit",
    key=28,
    version=3,
    schema=_flexible(
        transactional_id=_COMPACT_TEXT,
        group=_COMPACT_TEXT,
        producer_id=Int64,
        producer_epoch=Int16,
        generation=Int32,
        member=_COMPACT_TEXT,
        instance=_COMPACT_TEXT,
        topics=_flexible_topics(_flexible(partition=Int32, offset=Int64, leader_epoch=Int32, note=_COMPACT_TEXT)),
    ),
    answer=_flexible(throttle_time_ms=Int32, topics=_flexible_topics(_flexible(partition=Int32, error_code=Int16))),
)
OffsetFetch = _request(
    "OffsetFetch",
    key=9,
    version=7,
    schema=_flexible(group=_COMPACT_TEXT, topics=_flexible_topics(Int32), require_stable=Boolean),
    answer=_flexible(
        throttle_time_ms=Int32,
        topics=_flexible_topics(
            _flexible(partition=Int32, offset=Int64, leader_epoch=Int32, note=_COMPACT_TEXT, error_code=Int16)
        ),
        error_code=Int16,
    ),
)
