"""Waits for as long as a broker's quota asks."""

import asyncio
import logging
import time

from stream_cluster.kafka.client.client import KafkaClient

_NOTABLE_S = 1


class Quota:
    """A throttling broker ignores the connection meanwhile (KIP-219): a request would time out and be repeated."""

    def __init__(self, client: KafkaClient, slowed: str) -> None:
        self.waited_s = 0.0
        self._client, self._warning = client, f"a quota on the broker is slowing {slowed}"
        self._until = self._unreported_s = 0.0

    def throttle(self, throttle_ms: int) -> None:
        """Take note of a response's throttle time."""
        self._until = max(self._until, time.monotonic() + throttle_ms / 1000)

    async def wait(self) -> None:
        """Call this before each request. One long wait is logged, and so are many short ones."""
        while (left_s := self._until - time.monotonic()) > 0:
            if self._unreported_s + left_s > _NOTABLE_S:
                self._client.warnings.log(logging.WARNING, self._warning, self._warning)
                self._unreported_s = 0
            self._client.waited_at = time.monotonic()
            await asyncio.sleep(step_s := min(left_s, 1))
            self.waited_s += step_s
            self._unreported_s += step_s
