"""The values of input records, as the codec takes them."""

from functools import lru_cache

import numpy as np

from stream_cluster.config import InputConfig
from stream_cluster.formats.registry.wire import HEADER_STEMS, prefix_from
from stream_cluster.kafka.records.columns import END, NO_HEADERS, START, Column, Records, unpack_headers


def event_values(source: InputConfig, records: Records) -> Column:
    """Where a header names an event's schema, the value is given a prefix that says the same."""
    if source.format not in ("avro", "protobuf") or not _may_name_schemas(records.headers):
        return records.values
    pairs = zip(records.headers.items(), records.values.items(), strict=True)
    return Column.of([None if value is None else _prefix(headers or NO_HEADERS) + value for headers, value in pairs])


def _may_name_schemas(headers: Column) -> bool:
    spans = headers.spans[headers.spans[:, END] - headers.spans[:, START] > len(NO_HEADERS)]
    if not len(spans):
        return False
    around = headers.data[np.min(spans) : np.max(spans)].tobytes()
    return any(stem in around for stem in HEADER_STEMS)


@lru_cache(maxsize=16)
def _prefix(packed: bytes) -> bytes:
    return prefix_from(dict(unpack_headers(packed)))
