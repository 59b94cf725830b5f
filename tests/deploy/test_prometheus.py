"""A real Prometheus scrapes a real worker, and answers every query in the alerts and the Grafana dashboard."""

import json
import re
import subprocess
from contextlib import closing
from urllib.parse import urlencode

import pytest
import yaml

from stream_cluster.local.ports import free_ports
from tests.support.deploy import DEPLOY, get, output_of, running, wait_for
from tests.support.programs import require_program
from tests.support.workers import Deployment, blobs, events


def queries():
    [group] = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    expressions = [rule["expr"] for rule in group["rules"]] + [t["expr"] for panel in panels for t in panel["targets"]]
    return [text.replace("$job", "stream-cluster").replace("$__rate_interval", "1m") for text in expressions]


@pytest.fixture
def worker(kafka, topic, tmp_path):
    """A worker that has labelled 100 events and dead-lettered one."""
    kafka.create(topic)
    with closing(Deployment(kafka, topic, tmp_path)) as deployment:
        deployment.send([*events(blobs(100)[0]), b"\xc1"])
        worker = deployment.start()
        deployment.until_caught_up()
        yield worker


def test_prometheus_scrapes_a_worker_and_every_query_finds_its_metrics(request, tmp_path):
    prometheus, promtool = require_program("prometheus"), require_program("promtool")
    worker = request.getfixturevalue("worker")
    output_of(promtool, "check", "metrics", input=worker.get("/metrics"))

    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "200ms", "evaluation_interval": "200ms"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [worker.url.removeprefix("http://")]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def ask(path, **parameters):
        return json.loads(get(f"http://{address}/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def value_of(query):
        return [float(series["value"][1]) for series in ask("query", query=query)["result"]]

    options = ("--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}")
    with running(prometheus, *options, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: value_of("count_over_time(stream_cluster_events_total[1m]) > 2"), process)

        assert value_of("stream_cluster_events_total") == [100]
        assert value_of("stream_cluster_dead_letters_total") == [1]
        assert value_of('ALERTS{alertstate="firing"}') == []
        assert {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"}
        for query in queries():
            ask("query", query=query)
            selectors = re.findall(r"\b(?:up|(?:stream_cluster|process)_\w+)\b(?:\{.*?\})?", query)
            assert selectors
            for selector in selectors:
                assert value_of(selector), f"nothing matches {selector}"
