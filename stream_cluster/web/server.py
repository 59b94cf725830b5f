"""The worker's HTTP server: probes, metrics, status, labels on request and the dashboard. It changes nothing."""

import errno
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.aiohttp import make_aiohttp_handler

from stream_cluster.config import InputConfig
from stream_cluster.config.root import HttpConfig
from stream_cluster.errors import UsageError
from stream_cluster.telemetry import Telemetry
from stream_cluster.web.access import check_access
from stream_cluster.web.connections import Connection, listen
from stream_cluster.web.dashboard import Dashboard
from stream_cluster.web.metrics import registry_of
from stream_cluster.web.page import STATIC
from stream_cluster.web.predict import MAX_BODY_BYTES, PredictApi
from stream_cluster.web.serializer import to_json
from stream_cluster.web.status import status_of

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def _json(value: object) -> web.Response:
    return web.Response(body=to_json(value), content_type="application/json")


def _probe(passes: bool, good: str, bad: str) -> web.Response:
    return web.Response(status=200 if passes else 503, text=f"{good if passes else bad}\n")


def _application(telemetry: Telemetry, http: HttpConfig, source: InputConfig | None) -> web.Application:
    dashboard = Dashboard(telemetry, source)

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        cast("Connection", request.protocol).renew()
        check_access(request, http)
        return await handler(request)

    async def live(_: web.Request) -> web.Response:
        return _probe(telemetry.is_live(), "live", "stuck")

    async def ready(_: web.Request) -> web.Response:
        return _probe(telemetry.ready, "ready", "not in the consumer group")

    async def status(_: web.Request) -> web.Response:
        return _json(status_of(telemetry))

    async def news(request: web.Request) -> web.Response:
        try:
            after = int(request.query.get("after", 0))
        except ValueError:
            raise web.HTTPBadRequest(text="after should be a whole number\n") from None
        return _json(await dashboard.news(request.query.get("scene", ""), after, request.query.get("group")))

    async def page(_: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "dashboard/dashboard.html")

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    application = web.Application(middlewares=[admit], client_max_size=MAX_BODY_BYTES)
    application.on_response_prepare.append(add_headers)
    application.add_routes(
        [
            web.get("/", page),
            web.get("/live", live),
            web.get("/ready", ready),
            web.get("/metrics", make_aiohttp_handler(registry_of(telemetry))),
            web.get("/api/status", status),
            web.get("/api/dashboard", news),
            web.post("/api/predict", PredictApi(telemetry, source).answer),
            web.static("/static", STATIC),
        ]
    )
    return application


def _refusal(error: OSError | UnicodeError, host: str, port: int) -> UsageError:
    if isinstance(error, socket.gaierror | UnicodeError) or error.errno in (None, errno.EADDRNOTAVAIL):
        return UsageError(f"http.host: {host!r} is not an address of this machine")
    cause = "it is taken" if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0).lower()
    return UsageError(f"http.port: can't listen on {host}:{port}: {cause}. Set another, or 0 for any free port")


@asynccontextmanager
async def serving(telemetry: Telemetry, http: HttpConfig, source: InputConfig | None = None) -> AsyncIterator[str]:
    """Listen until the block ends, and yield a URL that reaches the server from this machine."""
    runner = web.AppRunner(_application(telemetry, http, source), shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            listener = await listen(cast("web.Server", runner.server), http.host, http.port)
        except (OSError, UnicodeError) as error:
            raise _refusal(error, http.host, http.port) from None
        with closing(listener):
            address, port = listener.sockets[0].getsockname()[:2]
            address = _LOOPBACK_FOR.get(address, address)
            yield f"http://{f'[{address}]' if ':' in address else address}:{port}"
    finally:
        await runner.cleanup()
