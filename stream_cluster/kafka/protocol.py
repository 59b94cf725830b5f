"""Request versions that aiokafka 0.15 lacks, in its schema language."""

from typing import Any

from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.commit import OffsetCommitResponse_v3
from aiokafka.protocol.group import HeartbeatResponse_v1
from aiokafka.protocol.types import (
    Array,
    Boolean,
    Bytes,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    String,
)

_TEXT, _COMPACT_TEXT = String("utf-8"), CompactString("utf-8")


def _request(name: str, key: int, version: int, schema: Schema, answer: Schema) -> Any:
    api = {"API_KEY": key, "API_VERSION": version}
    response = type(f"{name}Response_v{version}", (Response,), {**api, "SCHEMA": answer})
    return type(f"{name}Request_v{version}", (RequestStruct,), {**api, "SCHEMA": schema, "RESPONSE_TYPE": response})


def _flexible(**fields: Any) -> Schema:
    return Schema(*fields.items(), tagged_fields=())


def _fixed(**fields: Any) -> Schema:
    return Schema(*fields.items())


def _flexible_topics(partition: Any) -> CompactArray:
    return CompactArray(_flexible(topic=_COMPACT_TEXT, partitions=CompactArray(partition)))


# These two tell which operations this client may perform, so that `check` need not try a write.
Metadata = _request(
    "Metadata",
    key=3,
    version=8,
    schema=_fixed(topics=Array(_TEXT), create=Boolean, cluster_operations=Boolean, topic_operations=Boolean),
    answer=_fixed(
        throttle_time_ms=Int32,
        brokers=Array(_fixed(node=Int32, host=_TEXT, port=Int32, rack=_TEXT)),
        cluster_id=_TEXT,
        controller=Int32,
        topics=Array(
            _fixed(
                error_code=Int16,
                topic=_TEXT,
                is_internal=Boolean,
                partitions=Array(
                    _fixed(
                        error_code=Int16,
                        partition=Int32,
                        leader=Int32,
                        leader_epoch=Int32,
                        replicas=Array(Int32),
                        in_sync=Array(Int32),
                        offline=Array(Int32),
                    )
                ),
                operations=Int32,
            )
        ),
        cluster_operations=Int32,
    ),
)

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
        topics=Array(
            _fixed(topic=_TEXT, partitions=Array(_fixed(partition=Int32, offset=Int64, leader_epoch=Int32, note=_TEXT)))
        ),
    ),
    answer=OffsetCommitResponse_v3.SCHEMA,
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
