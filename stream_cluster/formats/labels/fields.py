"""The values of a label's `name` and `why`, for a whole block."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_cluster.clustering.arrays import Floats
from stream_cluster.clustering.predictors.reasons import MOST_REASONS, NOTHING, NUMBER, Reasons
from stream_cluster.formats.avro.values import avro_text
from stream_cluster.formats.blocks import FLOAT64, Fragments, Syntax, join_present
from stream_cluster.formats.json.printer import NUMBER_ROOM, put_float
from stream_cluster.formats.labels.conversion import WRITERS
from stream_cluster.kernels.buffer import Buffer
from stream_cluster.kernels.decorators import entry, inlined
from stream_cluster.kernels.memory import Bytes, Integers, copy_bytes, store_f64_be, store_f64_le, store_u8


class _Grammar(NamedTuple):
    """How a syntax spells a list of reasons. `opens` has an entry for each length, and so has `closes`."""

    text: Callable[[str], bytes]
    opens: Sequence[bytes]
    closes: Sequence[bytes]
    between: bytes  # Two reasons.
    keys: Sequence[bytes]  # Before the feature, the value and the typical value.
    null: bytes
    before_text: bytes = b""


_LENGTHS = range(MOST_REASONS + 1)
_GRAMMARS: dict[Syntax, _Grammar] = {
    "msgpack": _Grammar(
        msgspec.msgpack.encode,
        [bytes([0x90 + length]) for length in _LENGTHS],
        [b"" for _ in _LENGTHS],
        b"",
        (b"\x83\xa7feature", b"\xa5value", b"\xa7typical"),
        b"\xc0",
    ),
    "json": _Grammar(
        msgspec.json.encode,
        [b"[" for _ in _LENGTHS],
        [b"}]" if length else b"]" for length in _LENGTHS],
        b"},",
        (b'{"feature":', b',"value":', b',"typical":'),
        b"null",
    ),
    # Each union's branch comes first, doubled: null, then text or the list, then a double.
    "avro": _Grammar(
        avro_text,
        [bytes([2, 2 * length]) for length in _LENGTHS],
        [b"\0" if length else b"" for length in _LENGTHS],
        b"",
        (b"", b"", b""),
        b"\0",
        b"\2",
    ),
}
_MSGPACK, _JSON, _AVRO = range(3)
_AVRO_DOUBLE = 4
_OPENS, _CLOSES, _KEYS = 0, MOST_REASONS + 1, 2 * MOST_REASONS + 2  # Where each kind of piece begins in the table.
_BETWEEN, _NULL, _BEFORE_TEXT, _TEXTS = range(_KEYS + 3, _KEYS + 7)
_SHORT_COPY = 16


class NameWriter:
    """Encodes each name once, and points every event of its cluster there."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._lay_out({})

    def __call__(self, cluster: Integers, names: Mapping[int, str]) -> Fragments:
        if names is not self._names:
            self._lay_out(names)
        found = np.searchsorted(self._ids[:-1], cluster)
        found[self._ids[found] != cluster] = -1
        return Fragments(self._syntax, self._data, self._spans.take(found, axis=0))

    def _lay_out(self, names: Mapping[int, str]) -> None:
        """With a last entry for the clusters that have no name."""
        self._names, ids = names, sorted(names)
        self._ids = np.array([*ids, -1])
        self._data, self._spans = join_present([*(WRITERS[self._syntax](names[id]) for id in ids), b""])


class ReasonWriter:
    """What it returns holds until it is called again."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax, self._grammar, self._out = syntax, _GRAMMARS[syntax], Buffer()
        self._lay_out(())

    def __call__(self, reasons: Reasons) -> Fragments:
        if reasons.texts is not self._texts:
            self._lay_out(reasons.texts)
        words, dates = reasons.with_dates_written()
        pieces, places = self._pieces, self._places
        if len(dates):
            more, more_places = self._dates(dates)
            places = np.concatenate([places[:-1], more_places + len(pieces)])
            pieces = np.concatenate([pieces, more, np.zeros(_SHORT_COPY, np.uint8)])
        room = (6 * MOST_REASONS + 2) * (NUMBER_ROOM + 2 * _SHORT_COPY) + 3 * MOST_REASONS * self._longest
        spans = np.empty((len(words), 2), np.int64)
        arguments = list(_GRAMMARS).index(self._syntax), words, reasons.numbers, pieces, places, room
        return Fragments(self._syntax, self._out.fill(_write_reasons, arguments, spans), spans)

    def _dates(self, dates: NDArray[np.bytes_]) -> tuple[Bytes, Integers]:
        """The dates as texts of the syntax, and their spans. Those of one length have the same bytes around them."""
        sizes, which = np.unique(np.char.str_len(dates), return_inverse=True)
        heads, tails = np.array([self._grammar.text("0" * size).split(b"0" * size) for size in sizes.tolist()]).T
        texts = np.char.add(np.char.add(heads[which], dates), tails[which])
        starts = np.arange(len(texts)) * texts.itemsize
        return texts.view(np.uint8), np.column_stack([starts, starts + np.char.str_len(texts)])

    def _lay_out(self, texts: Sequence[str]) -> None:
        own = self._grammar
        pieces = [*own.opens, *own.closes, *own.keys, own.between, own.null, own.before_text, *map(own.text, texts)]
        self._texts, self._longest = texts, max(map(len, pieces))
        self._pieces, self._places = join_present([*pieces, bytes(_SHORT_COPY)])


@inlined
def _put_piece(out: Bytes, at: int, pieces: Bytes, places: Integers, piece: int) -> int:
    start = places[np.uint64(piece), 0]
    size: int = places[np.uint64(piece), 1] - start
    if size <= _SHORT_COPY:
        copy_bytes(out, at, pieces, start, _SHORT_COPY)  # A fixed size needs no call.
    else:
        copy_bytes(out, at, pieces, start, size)
    return at + size


@inlined
def _put_number(out: Bytes, at: int, syntax: int, value: float) -> int:
    if syntax == _JSON:
        return put_float(out, at, value)
    if syntax == _AVRO:
        store_u8(out, at, _AVRO_DOUBLE)
        store_f64_le(out, at + 1, value)
    else:
        store_u8(out, at, FLOAT64)
        store_f64_be(out, at + 1, value)
    return at + 9


@entry
def _write_reasons(
    syntax: int,
    words: Integers,
    numbers: Floats,
    pieces: Bytes,
    places: Integers,
    room: int,
    out: Bytes,
    spans: Integers,
) -> int:
    """Overwrite `spans` (n, 2), and return the size written or a larger one to ask for. No row takes over `room`."""
    at = 0
    for row in range(len(words)):
        if at + room > len(out):
            return at + room
        spans[row, 0], length = at, 0
        for rank in range(MOST_REASONS):
            length += words[row, rank, 0] != NOTHING
        at = _put_piece(out, at, pieces, places, _OPENS + length)
        for rank in range(length):
            if rank:
                at = _put_piece(out, at, pieces, places, _BETWEEN)
            at = _put_piece(out, at, pieces, places, _KEYS)
            at = _put_piece(out, at, pieces, places, _TEXTS + words[row, rank, 0])
            for key in range(1, 3):
                at = _put_piece(out, at, pieces, places, _KEYS + key)
                word, number = words[row, rank, key], numbers[row, rank, key - 1]
                if word == NUMBER and math.isfinite(number):
                    at = _put_number(out, at, syntax, number)
                elif word >= 0:
                    at = _put_piece(
                        out, _put_piece(out, at, pieces, places, _BEFORE_TEXT), pieces, places, _TEXTS + word
                    )
                else:
                    at = _put_piece(out, at, pieces, places, _NULL)
        at = spans[row, 1] = _put_piece(out, at, pieces, places, _CLOSES + length)
    return at
