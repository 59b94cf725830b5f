"""An endless stream in which an event follows from its number, so that the audit need not remember what was sent."""

import threading
import time
from typing import Self

import msgspec
import numpy as np

from tests.support.kafka.broker import Judge

PARTITIONS = 6
CLUSTERS = 4

_BAD_EVERY, _TOMBSTONE_EVERY = 499, 1009
_NOISE_ROWS = 100_003
_NEW_GROUP_EVERY = 2000
_CHUNK = 2000
_TICK_S = 0.05


class Stream:
    """Clusters that circle their homes once in `period` events, so that refits keep finding a better model.

    Event `n` is at offset `n // PARTITIONS` of partition `n % PARTITIONS`.
    """

    def __init__(self, seed: int, period: int, groups: int = 0) -> None:
        self.groups = groups
        self._noise = np.random.default_rng(seed).normal(0, 0.5, (_NOISE_ROWS, CLUSTERS))
        self._period = period

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        clusters = numbers // PARTITIONS % CLUSTERS
        angles = 2 * np.pi * (numbers / self._period + clusters / CLUSTERS)
        rows = 20 * np.eye(CLUSTERS)[clusters] + self._noise[numbers % _NOISE_ROWS]
        rows[:, :2] += 3 * np.column_stack([np.cos(angles), np.sin(angles)])
        return rows + 50 * self.group_of(numbers)[:, None]

    def group_of(self, numbers: np.ndarray) -> np.ndarray:
        """New groups keep coming, so that some event is always labelled by the shared model."""
        return numbers // (PARTITIONS * CLUSTERS) % np.minimum(1 + numbers // _NEW_GROUP_EVERY, max(self.groups, 1))

    @staticmethod
    def is_bad(numbers: np.ndarray) -> np.ndarray:
        return numbers % _BAD_EVERY == _BAD_EVERY - 1

    @classmethod
    def is_tombstone(cls, numbers: np.ndarray) -> np.ndarray:
        return (numbers % _TOMBSTONE_EVERY == _TOMBSTONE_EVERY - 1) & ~cls.is_bad(numbers)

    @staticmethod
    def ids(numbers: np.ndarray) -> np.ndarray:
        return numbers

    def keys(self, numbers: np.ndarray) -> list[bytes | None]:
        """Only a tombstone has one."""
        pairs = zip(numbers.tolist(), self.is_tombstone(numbers).tolist(), strict=True)
        return [b"%d" % number if is_tombstone else None for number, is_tombstone in pairs]

    def values(self, numbers: np.ndarray) -> list[bytes | None]:
        """A bad event is a good one cut short."""
        pairs = zip(self.ids(numbers).tolist(), self.rows(numbers).tolist(), strict=True)
        events = [{"id": number, "features": row} for number, row in pairs]
        for event, group in zip(events, self.group_of(numbers).tolist(), strict=True) if self.groups else ():
            event["device"] = group
        values = list(map(msgspec.msgpack.encode, events))
        for index in np.flatnonzero(self.is_bad(numbers)):
            values[index] = values[index][:-3]
        for index in np.flatnonzero(self.is_tombstone(numbers)):
            values[index] = None
        return values


class Load:
    """Sends the stream from a thread, through any outage: `rate` events a second, and surges at full speed."""

    def __init__(self, kafka: Judge, topic: str, stream: Stream, rate: int) -> None:
        self.sent = 0
        self._kafka, self._topic, self._stream, self._rate = kafka, topic, stream, rate
        self._surge_end = 0
        self._producer = kafka.producer(
            message_timeout_ms=0,
            request_timeout_ms=5000,
            socket_timeout_ms=6000,
            reconnect_backoff_max_ms=500,
            queue_buffering_max_messages=2_000_000,
            linger_ms=10,
        )
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_sending)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        if not failure:
            assert self._producer.flush(120) == 0, "the load was not acknowledged"
            assert self._kafka.size(self._topic) == self.sent, "the input does not hold what was sent"

    def surge(self, events: int, return_after: float = 1) -> None:
        """Send `events` at full speed, and return once that share of them is on its way."""
        start = max(self.sent, self._surge_end)
        self._surge_end = start + events
        while self.sent < start + return_after * events:
            assert self._thread.is_alive(), "the load ended"
            time.sleep(0.002)

    def _keep_sending(self) -> None:
        while self.sent < self._surge_end or not self._stopping.wait(_TICK_S):
            self._send(_CHUNK if self.sent < self._surge_end else round(self._rate * _TICK_S))

    def _send(self, count: int) -> None:
        numbers = np.arange(self.sent, self.sent + count)
        records = zip(self._stream.values(numbers), self._stream.keys(numbers), strict=True)
        for number, (value, key) in enumerate(records, self.sent):
            self._producer.produce(self._topic, value, key, number % PARTITIONS)
        self._producer.poll(0)
        self.sent += count
