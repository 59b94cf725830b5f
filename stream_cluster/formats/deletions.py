"""The id of a row that is deleted, whose record has no row to read it from."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

import msgspec

from stream_cluster.config import InputConfig
from stream_cluster.features.paths import find
from stream_cluster.formats.blocks import join
from stream_cluster.formats.events import Rejected
from stream_cluster.formats.table import deserializer_for

_KEY_READERS: tuple[Callable[[bytes], Any], ...] = (
    bytes.decode,
    msgspec.json.decode,
    msgspec.msgpack.decode,
    lambda key: int.from_bytes(key, signed=True),
    bytes,
)
_UNREADABLE = (ValueError, LookupError, TypeError, RecursionError, OverflowError)


class DeletedIds:
    """It is read from the key, in the way that gave the right id for a living row, or else from Debezium's `before`."""

    def __init__(self, source: InputConfig) -> None:
        self._way: tuple[Callable[[bytes], Any], tuple[Any, ...]] | None = None
        self._before, self._id = source.root_before, source.id
        self._values = deserializer_for(source) if self._before else None

    async def close(self) -> None:
        if self._values:
            await self._values.close()

    def learn(self, key: bytes, event_id: Any) -> None:
        if event_id is None or self._in_key(key) == event_id:
            return
        self._way = None
        for read in _KEY_READERS:
            with suppress(*_UNREADABLE, StopIteration):
                self._way = read, next(_paths_to(event_id, read(key)))
                return

    async def of(self, keys: list[bytes | None], values: list[bytes | None]) -> list[Any]:
        """None where neither tells. Raises `Unavailable` in an outage of the registry."""
        ids = [self._in_key(key or b"") for key in keys]
        if not self._values or None not in ids:
            return ids
        await self._values.prepare(*join(values))
        return [
            self._in_value(value) if value and each is None else each for each, value in zip(ids, values, strict=True)
        ]

    def _in_key(self, key: bytes) -> Any:
        with suppress(*_UNREADABLE):
            return self._way and _plain(reduce(getitem, self._way[1], self._way[0](key)))

    def _in_value(self, value: bytes) -> Any:
        assert self._values and self._before
        with suppress(Rejected):
            return _plain(find(find(self._values.parse(value), self._before), self._id))


def _plain(value: Any) -> Any:
    """The value, if every output format can hold it."""
    return value if type(value) in (str, bytes) or (type(value) is int and value.bit_length() < 64) else None


def _paths_to(wanted: Any, value: Any) -> Iterator[tuple[Any, ...]]:
    if isinstance(value, dict):
        yield from ((name, *path) for name, part in value.items() for path in _paths_to(wanted, part))
    elif type(value) is type(wanted) and value == wanted:
        yield ()
