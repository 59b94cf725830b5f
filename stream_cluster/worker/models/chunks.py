"""A model that is too large for one record, as several. No I/O.

Only the write that began last can finish. So a reader holds one unfinished model at most, and the first record of a
model that counted is a place from which a new reader comes to the same models as one that read everything.
"""

import uuid
from collections.abc import Iterator

import msgspec

from stream_cluster.limits import MAX_STORED_BYTES

FRAMING_BYTES = 128  # For a chunk's key and its other fields.


class Chunk(msgspec.Struct):
    write: str
    """The same in all chunks of one attempt to write a model."""
    start: int
    total: int
    data: bytes


def split(model: bytes, record_bytes: int) -> Iterator[bytes]:
    write, step = uuid.uuid4().hex, record_bytes - FRAMING_BYTES
    for start in range(0, len(model), step):
        yield msgspec.msgpack.encode(Chunk(write, start, len(model), model[start : start + step]))


class Assembler:
    def __init__(self) -> None:
        self.began_at = 0  # The offset of the latest write's first chunk.
        self.is_under_way = False
        self._write: str | None = None
        self._data = bytearray()

    def abandon(self) -> None:
        self.is_under_way, self._data = False, bytearray()

    def take(self, offset: int, chunk: Chunk) -> bytes | None:
        """The model's bytes, if this is its last chunk. A repeat, or a chunk of an earlier write, changes nothing."""
        if chunk.start == 0 and chunk.write != self._write:
            self.began_at, self.is_under_way, self._write, self._data = offset, True, chunk.write, bytearray()
        if not self.is_under_way or (chunk.write, chunk.start) != (self._write, len(self._data)):
            return None
        self._data += chunk.data
        if len(self._data) < chunk.total and len(self._data) <= MAX_STORED_BYTES:
            return None
        model = bytes(self._data)
        self.abandon()
        return model
