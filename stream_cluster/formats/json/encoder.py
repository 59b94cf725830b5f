"""Writes a block's labels as JSON."""

import sys

import msgspec
import numpy as np

from stream_cluster.formats.blocks import join
from stream_cluster.formats.events import OK
from stream_cluster.formats.serializer import LabelColumns
from stream_cluster.kernels.memory import Bytes, Integers


def encode_block(
    labels: LabelColumns, optional: int, tails: Bytes, tail_spans: Integers, out: Bytes, spans: Integers
) -> int:
    values: list[bytes | None] = [None] * len(spans)
    for index in np.flatnonzero(labels.status == OK).tolist():
        label = {
            "id": msgspec.Raw(labels.id_data[slice(*labels.id_spans[index])].tobytes() or b"null"),
            "cluster": labels.cluster.item(index),
            "distance": min(sys.float_info.max, labels.distance.item(index)),
            "outlier": labels.outlier.item(index),
            "model": labels.model,
            "partition": labels.partition.item(index),
            "offset": labels.offset.item(index),
        }
        tail = tails[slice(*tail_spans[index])].tobytes() if optional else b""
        values[index] = msgspec.json.encode(label)[:-1] + tail + b"}"
    data, spans[:] = join(values)
    if len(data) <= len(out):
        out[: len(data)] = data
    return len(data)
