import asyncio
import re
import socket
import threading
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import aiohttp
import numpy as np
import pytest
from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families

from stream_cluster.clustering.model.identity import Change
from stream_cluster.config.root import HttpConfig
from stream_cluster.errors import UsageError
from stream_cluster.training.refit.jobs import RefitOutcome
from stream_cluster.web import dashboard
from stream_cluster.web.metrics import registry_of
from stream_cluster.web.server import serving
from tests.support.watching import blobs, label, new_telemetry, running, successor


@asynccontextmanager
async def client_of(telemetry):
    async with serving(telemetry, HttpConfig(port=0)) as url, aiohttp.ClientSession(url) as client:
        yield client


async def get_json(client, path, **query):
    async with client.get(path, params=query, raise_for_status=True) as response:
        return await response.json()


async def test_probes_follow_the_worker_and_not_kafka():
    telemetry = new_telemetry()
    async with client_of(telemetry) as client:
        assert [(await client.get(path)).status for path in ("/live", "/ready")] == [200, 503]
        telemetry.ready, telemetry.is_live = True, lambda: False
        assert [(await client.get(path)).status for path in ("/live", "/ready")] == [503, 200]


async def test_metrics_hold_what_the_worker_reported():
    telemetry = running(blobs(), k=3)
    telemetry.lag = {0: 5, 2: 7}
    telemetry.dead_lettered("wrong-length", 4)
    telemetry.skipped(9)
    telemetry.acknowledged(0.005)
    telemetry.acknowledged(-3)
    telemetry.acknowledged(1e6)
    telemetry.config_rejected()
    telemetry.refit_finished(RefitOutcome.failed("schedule", "it hung"))
    async with client_of(telemetry) as client:
        text = await (await client.get("/metrics")).text()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {" ".join([s.name.removeprefix("stream_cluster_"), *s.labels.values()]): s.value for s in samples}
    expected = {
        "events_total": 600,
        "dead_letters_total": 4,
        "dead_letter_causes_total wrong-length": 4,
        "skipped_events_total": 9,
        "lag_events": 12,
        "partition_lag_events 2": 7,
        "model_version": 1,
        "clusters": 3,
        "cluster_changes_total born": 3,
        "cluster_changes_total split": 0,
        "refit_failures_total": 1,
        "refits_total published": 0,
        "last_refit_timestamp_seconds": telemetry.last_refit,
        "config_errors_total": 1,
        "config_invalid": 0,
        "connected": 1,
        "trainer": 0,
        "latency_seconds_bucket 0.0025": 1,
        "latency_seconds_bucket 0.005": 2,
        "latency_seconds_count": 3,
    }
    assert {name: values[name] for name in expected} == expected
    assert REGISTRY.get_sample_value("stream_cluster_events_total") is None


def test_the_manual_lists_every_metric():
    manual = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()
    listed = re.findall(r"^\| `(\w+)", manual.split("## Metrics")[1].split("\n## ")[0], re.MULTILINE)
    telemetry = new_telemetry()
    telemetry.moved_by = lambda version, most: None  # A table, which has the most metrics.
    served = [family.name for family in registry_of(telemetry).collect() if family.name.startswith("stream_")]
    assert {f"stream_cluster_{name.removesuffix('_total')}" for name in listed} == set(served)


async def test_status_names_the_state_and_serves_no_setting():
    kafka = {"security_protocol": "SASL_PLAINTEXT", "sasl_plain_username": "alice", "sasl_plain_password": "hunter2"}
    telemetry = new_telemetry(kafka=kafka)
    async with client_of(telemetry) as client:
        for name, value, state in [
            ("waiting_for", "30 events", "disconnected"),
            ("connected", True, "waiting"),
            ("model", running(blobs(), k=3).model, "waiting"),
            ("ready", True, "waiting"),
            ("waiting_for", None, "standby"),
            ("partitions", [1], "labelling"),
            ("is_live", lambda: False, "stuck"),
        ]:
            setattr(telemetry, name, value)
            status = await get_json(client, "/api/status")
            assert status["state"] == state
    assert not re.search("alice|hunter2|SASL|9092", str(status))


async def test_a_taken_port_names_the_setting():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UsageError, match=r"http\.port.*is taken"):
        async with serving(new_telemetry(), HttpConfig(port=taken.getsockname()[1])):
            pass


async def test_the_server_is_read_only_and_refuses_bad_queries():
    async with client_of(new_telemetry()) as client:
        assert (await client.post("/api/status")).status == 405
        assert (await client.get("/api/dashboard?after=soon")).status == 400
        assert (await client.get("/static/missing.js")).status == 404
        assert "default-src 'none'" in (await client.get("/")).headers["Content-Security-Policy"]


async def test_a_page_is_sent_only_what_it_lacks():
    rows = blobs()
    telemetry = running(rows, k=3)
    async with client_of(telemetry) as client:
        first = await get_json(client, "/api/dashboard")
        assert [[event["x"], event["y"]] for event in first["events"]] == rows.tolist()
        assert [
            [cluster["x"], cluster["y"]] for cluster in first["scene"]["clusters"]
        ] == telemetry.model.centroids.tolist()

        label(telemetry, rows[:2])
        second = await get_json(client, "/api/dashboard", scene=first["scene"]["key"], after=600)
        assert "scene" not in second
        assert [event["key"] for event in second["events"]] == [601, 602]

        telemetry.model_seen(successor(telemetry.model, names=((1, "regulars"),)), replayed=False)
        third = await get_json(client, "/api/dashboard", scene=first["scene"]["key"], after=602)
        assert [cluster["name"] for cluster in third["scene"]["clusters"]] == [None, "regulars", None]
        assert len(third["events"]) == 602


async def test_a_scene_is_built_once_for_all_pages_and_off_the_event_loop(monkeypatch):
    threads, scene_of = [], dashboard.scene_of
    monkeypatch.setattr(
        dashboard, "scene_of", lambda *given: threads.append(threading.current_thread()) or scene_of(*given)
    )
    async with client_of(running(blobs(), k=3)) as client:
        await get_json(client, "/api/status")
        assert not threads
        await asyncio.gather(*(get_json(client, "/api/dashboard") for _ in range(5)))
    assert len(threads) == 1
    assert threads[0] is not threading.main_thread()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dimensions", [1, 2, 5])
@pytest.mark.parametrize("options", [{}, {"scale": "log"}, {"metric": "cosine"}, {"scale": "none", "k": 1}])
async def test_wild_and_missing_values_get_a_place(dimensions, options):
    rows = blobs(dimensions=dimensions)
    telemetry = running(rows, **{"k": 2, **options})
    features = replace(telemetry.model.features, missing="mean")
    telemetry.model_seen(successor(telemetry.model).reading(features), replayed=False)
    label(telemetry, np.outer([1.7e308, -1e30, np.nan, 0], np.ones(dimensions)))
    async with client_of(telemetry) as client:
        news = await get_json(client, "/api/dashboard")
    places = [[thing["x"], thing["y"]] for thing in news["events"] + news["scene"]["clusters"]]
    assert np.isfinite(np.array(places, float)).all()


async def test_the_lineage_is_bounded_and_keeps_the_clusters_that_changed():
    telemetry = running(blobs(clusters=40), k=40)
    ids = (*range(39), 40)
    changes = (Change("died", (39,), ()), Change("born", (), (40,)))
    telemetry.model_seen(successor(telemetry.model, ids=ids, next_id=41, changes=changes), replayed=False)
    async with client_of(telemetry) as client:
        lineage = (await get_json(client, "/api/dashboard"))["scene"]["lineage"]
    share = pytest.approx(telemetry.model.shares[-1], abs=1e-6)
    assert (len(lineage["lanes"]), lineage["unshown"]) == (14, 27)
    assert lineage["lanes"][-2:] == [{"id": 39, "shares": [share, None]}, {"id": 40, "shares": [None, share]}]
    assert lineage["versions"][0]["changes"] == [{"kind": "born", "from": [], "to": [0, 1, 2, 3, 4, 5], "more": 34}]
