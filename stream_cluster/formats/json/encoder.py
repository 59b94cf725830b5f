"""The kernel that writes a block's labels as JSON, each on one line."""

from stream_cluster.formats.events import OK
from stream_cluster.formats.json.intrinsics import WINDOW, finder
from stream_cluster.formats.json.printer import NUMBER_ROOM, put_float, put_integer
from stream_cluster.formats.serializer import LabelColumns, finite, prefetch_id
from stream_cluster.kernels.bits import trailing_zeros
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, Integers, copy_bytes, load_u8, store_u8
from stream_cluster.kernels.text import constant, put_constant

_CLUSTER, _DISTANCE, _OUTLIER, _MODEL, _PARTITION, _OFFSET = (
    constant(b',"%b":' % key) for key in (b"cluster", b"distance", b"outlier", b"model", b"partition", b"offset")
)
_ID, _NULL, _TRUE, _FALSE = map(constant, (b'{"id":', b"null", b"true", b"false"))
_SPACE, _CLOSER = b" }"
_ROOM = 7 * 16 + 5 * NUMBER_ROOM + WINDOW  # More than a label takes beside its id and its tail.

_controls = finder(b"\0\x1f", size=WINDOW)


@inlined
def _put_copy(out: Bytes, at: int, data: Bytes, start: int, end: int) -> int:
    """Copy JSON without its line breaks and tabs, which can only stand between values."""
    while start < end:
        size = min(end - start, WINDOW)
        if start + WINDOW <= len(data) and trailing_zeros(_controls(data, start)) >= size:
            copy_bytes(out, at, data, start, WINDOW)  # A fixed size needs no call.
            at += size
        else:
            for position in range(start, start + size):
                store_u8(out, at, load_u8(data, position))
                at += load_u8(data, position) >= _SPACE
        start += size
    return at


@entry
def encode_block(
    labels: LabelColumns, optional: int, tails: Bytes, tail_spans: Integers, out: Bytes, spans: Integers
) -> int:
    """As `MapSerializer` describes. The caller checks that every column has n rows."""
    at, status = 0, labels.status
    for event in range(len(status)):
        if status[event] != OK:
            spans[event, 0] = spans[event, 1] = -1
            continue
        prefetch_id(labels, event)
        id_start, id_end = labels.id_spans[event, 0], labels.id_spans[event, 1]
        tail_start, tail_end = (tail_spans[event, 0], tail_spans[event, 1]) if optional else (0, 0)
        copied: int = id_end - id_start + tail_end - tail_start
        if at + _ROOM + copied > len(out):
            return len(out) + _ROOM * (len(status) - event) // 2 + copied + _ROOM
        start, at = at, put_constant(out, at, _ID)
        at = _put_copy(out, at, labels.id_data, id_start, id_end) if id_start < id_end else put_constant(out, at, _NULL)
        at = put_integer(out, put_constant(out, at, _CLUSTER), labels.cluster[event])
        at = put_float(out, put_constant(out, at, _DISTANCE), finite(labels.distance[event]))
        at = put_constant(out, put_constant(out, at, _OUTLIER), _TRUE if labels.outlier[event] else _FALSE)
        at = put_integer(out, put_constant(out, at, _MODEL), labels.model)
        at = put_integer(out, put_constant(out, at, _PARTITION), labels.partition[event])
        at = put_integer(out, put_constant(out, at, _OFFSET), labels.offset[event])
        at = _put_copy(out, at, tails, tail_start, tail_end)
        store_u8(out, at, _CLOSER)
        at += 1
        spans[event, 0], spans[event, 1] = start, at
    return at
