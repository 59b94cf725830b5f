"""Bounds the number and the age of HTTP connections, so that clients can't use up the worker's file descriptors."""

import asyncio
import os
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

PATIENCE_S = 30  # To send a request, take its answer and begin the next.

_MOST_CONNECTIONS = 4096
_ACCEPTED_AT_ONCE = 16
_BACKLOG = 1024


class Connection(web.RequestHandler):
    """It is dropped when its time is up, or when there are too many and its last request is the oldest."""

    def __init__(self, server: web.Server, deadlines: dict["Connection", asyncio.TimerHandle], limit: int) -> None:
        super().__init__(server, loop=asyncio.get_running_loop(), access_log=None)  # type: ignore[arg-type]
        self._deadlines, self._limit = deadlines, limit

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if len(self._deadlines) >= self._limit:
            next(iter(self._deadlines))._drop()
        self.renew()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def renew(self) -> None:
        self._forget()
        if self.transport is not None:
            self._deadlines[self] = asyncio.get_running_loop().call_later(PATIENCE_S, self._drop)

    def log_exception(self, *args: Any, **options: Any) -> None:
        # A malformed request is the client's fault, and its text may hold the token.
        if not isinstance(options.get("exc_info"), HttpProcessingError | ConnectionError):
            super().log_exception(*args, **options)

    def _forget(self) -> None:
        if deadline := self._deadlines.pop(self, None):
            deadline.cancel()

    def _drop(self) -> None:
        self._forget()
        if self.transport is not None:
            self.transport.abort()


async def listen(server: web.Server, host: str, port: int) -> asyncio.Server:
    """Accept connections for `server`, on at most a quarter of the files that the process may open."""
    deadlines: dict[Connection, asyncio.TimerHandle] = {}
    limit = min(os.sysconf("SC_OPEN_MAX") // 4, _MOST_CONNECTIONS)
    listener = await asyncio.get_running_loop().create_server(
        lambda: Connection(server, deadlines, limit), host, port, backlog=_ACCEPTED_AT_ONCE
    )
    # asyncio accepts a whole `backlog` before any of it is counted. The kernel's queue takes no files, and can be long.
    for bound in listener.sockets:
        with bound.dup() as same:
            same.listen(_BACKLOG)
    return listener
