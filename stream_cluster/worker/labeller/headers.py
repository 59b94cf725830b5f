"""Which of an event's headers its label inherits: all but those that say how the event's value is encoded.

A reader would decode the label by them. Those about the key stay, as the key does.
"""

import numpy as np
from numpy.typing import NDArray

from stream_cluster.kafka.records.batch_kernels import header_at, read_signed
from stream_cluster.kafka.records.columns import END, START, Column
from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, Integers, copy_bytes, load_u8
from stream_cluster.kernels.varints import put_zigzag, zigzag_bytes

# Whether a header is inherited, by the first of these that its name begins with in any letter case.
_RULES = {
    b"__typeid__": False,  # Spring
    b"__contenttypeid__": False,
    b"__keytypeid__": False,  # The type of the keys of a value that is a map.
    b"contenttype": False,
    b"content-type": False,
    b"content_type": False,
    b"content-encoding": False,
    b"__value_schema_id": False,  # Confluent
    b"apicurio.key.": True,
    b"apicurio.": False,
    b"ce_": False,  # CloudEvents
    b"ce-": False,
}
_PREFIXES, _IS_INHERITED = Column.of(list(_RULES)), np.array(list(_RULES.values()))
_CAPITAL_A, _CAPITAL_Z, _TO_LOWER = 65, 90, 32


class HeaderFilter:
    def __init__(self) -> None:
        self._buffer = Buffer()

    def inherited(self, headers: Column) -> Column:
        """The result is valid until the next call."""
        self._buffer.grow(int(headers.spans[:, END].sum() - headers.spans[:, START].sum()))
        spans = np.empty_like(headers.spans)
        _copy_inherited(*headers, *_PREFIXES, _IS_INHERITED, self._buffer.array, spans)
        return Column(self._buffer.array, spans)


@inlined
def _rule_for(data: Bytes, name: int, size: int, prefixes: Bytes, places: Integers) -> int:
    """The first prefix that the name begins with, or -1."""
    for rule in range(len(places)):
        length, matched = places[rule, END] - places[rule, START], 0
        while length <= size and matched < length:
            byte = load_u8(data, name + matched)
            if byte + _TO_LOWER * (_CAPITAL_A <= byte <= _CAPITAL_Z) != load_u8(
                prefixes, places[rule, START] + matched
            ):
                break
            matched += 1
        if matched == length:
            return rule
    return -1


@entry
def _copy_inherited(
    data: Bytes,
    spans: Integers,
    prefixes: Bytes,
    places: Integers,
    is_inherited: NDArray[np.bool_],
    out: Bytes,
    out_spans: Integers,
) -> None:
    """Write each record's inherited headers to `out`, and where they lie to `out_spans`, int64 (n, 2).

    The caller checks that `out` has room for all of `spans`. Headers are dropped from the first malformed one on.
    """
    to = 0
    for row in range(len(spans)):
        end = spans[row, END]
        count, at = read_signed(data, spans[row, START], end)
        # The new count is no longer than the old, and goes right before the first header.
        first = to = to + min(at, end) - spans[row, START]
        kept = 0
        for _ in range(count):
            name, size, _, after = header_at(data, at, end)
            if after > end:
                break
            rule = _rule_for(data, name, size, prefixes, places)
            if rule < 0 or is_inherited[rule]:
                copy_bytes(out, to, data, at, after - at)
                to, kept = to + after - at, kept + 1
            at = after
        out_spans[row, START], out_spans[row, END] = first - zigzag_bytes(kept), to
        put_zigzag(out, out_spans[row, START], kept)
