"""Who is served, and what a careless client can cost."""

import asyncio
from base64 import b64encode
from contextlib import suppress
from unittest.mock import Mock

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request
from yarl import URL

from stream_cluster import Config
from stream_cluster.config.root import HttpConfig
from stream_cluster.errors import UsageError
from stream_cluster.web import connections
from stream_cluster.web.access import check_access
from stream_cluster.web.server import serving
from tests.support.watching import blobs, label, new_telemetry, running

TOKEN = "sésame: open"


def basic(credentials):
    return f"Basic {b64encode(credentials.encode()).decode()}"


async def statuses(client, paths, **headers):
    return {(await client.get(path, headers=headers)).status for path in paths}


@pytest.mark.parametrize(("token", "refusal"), [(None, 403), (TOKEN, 401)])
async def test_another_host_name_gets_only_probes_and_metrics_without_the_token(token, refusal):
    private = ["/", "/api/status", "/api/dashboard", "/static/map/map.js"]
    async with (
        serving(running(blobs(), k=3), HttpConfig(port=0, token=token)) as url,
        aiohttp.ClientSession(url) as client,
    ):
        for host in ("localhost", "LOCALHOST:1", "127.0.0.1:8080", "[::1]:8080"):
            assert await statuses(client, private, Host=host) == {200}
        for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com", "[", ""):
            assert await statuses(client, private, Host=host) == {refusal}
        for by_proxy in ({"X-Forwarded-For": "192.0.2.1"}, {"Forwarded": "for=192.0.2.1"}):
            assert await statuses(client, private, Host="localhost", **by_proxy) == {refusal}
        assert await statuses(client, ["/live", "/ready", "/metrics"], Host="example.com") == {200}
        for wrong in ("Bearer", "Bearer sésame", "Basic é", basic(":"), basic(TOKEN), f"Digest {TOKEN}"):
            assert await statuses(client, private, Host="example.com", Authorization=wrong) == {refusal}
        for right in (f"bearer {TOKEN}", basic(f"me:{TOKEN}")):
            assert await statuses(client, private, Host="example.com", Authorization=right) == {200 if token else 403}


def test_another_machine_can_not_pass_for_a_local_one():
    def request_from(peer):
        transport = Mock(get_extra_info={"peername": (peer, 1)}.get)
        headers = {"Host": "localhost"}
        return make_mocked_request("GET", "/api/status", headers, transport=transport).clone(remote=peer)

    check_access(request_from("::ffff:127.0.0.1"), HttpConfig())
    with pytest.raises(web.HTTPForbidden):
        check_access(request_from("192.0.2.1"), HttpConfig())


def test_an_empty_token_is_refused():
    with pytest.raises(UsageError, match=r"http\.token"):
        Config.load(overrides=['http.token=""'])


async def half_sent(url):
    reader, writer = await asyncio.open_connection(URL(url).host, URL(url).port)
    writer.write(b"GET /live HTTP/1.1\r\nHost: loc")
    return reader, writer


async def until_dropped(reader, writer):
    with suppress(ConnectionError):
        assert await asyncio.wait_for(reader.read(), 20) == b""
    writer.close()


async def test_half_sent_requests_make_room_for_whole_ones(monkeypatch):
    monkeypatch.setattr(connections, "_MOST_CONNECTIONS", 10)
    async with serving(new_telemetry(), HttpConfig(port=0)) as url, aiohttp.ClientSession(url) as client:
        stalled = [await half_sent(url) for _ in range(50)]
        assert (await client.get("/live")).status == 200
        for pair in stalled[:41]:
            await until_dropped(*pair)
        assert not any(reader.at_eof() for reader, _ in stalled[41:])
        for _, writer in stalled[41:]:
            writer.close()


async def test_a_half_sent_request_is_dropped_in_time(monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_S", 0.05)
    async with serving(new_telemetry(), HttpConfig(port=0)) as url:
        await until_dropped(*await half_sent(url))


async def test_without_examples_the_dashboard_has_no_id_even_from_before():
    rows = blobs()
    telemetry = running(rows, k=3)
    async with serving(telemetry, HttpConfig(port=0)) as url, aiohttp.ClientSession(url) as client:
        before = await (await client.get("/api/dashboard")).json()
        telemetry.shows_ids = False
        label(telemetry, rows[:5])
        after = await (await client.get("/api/dashboard", params={"scene": before["scene"]["key"]})).json()
    assert all(event["id"] for event in before["events"])
    assert {event["id"] for event in after["events"]} == {None}
    assert [cluster["examples"] for cluster in after["scene"]["clusters"]] == [[], [], []]
