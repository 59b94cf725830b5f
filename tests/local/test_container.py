"""What the local Kafka asks of Docker. The engine here is a stand-in that records requests and runs nothing."""

import json
import threading
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from testcontainers.core.config import testcontainers_config

from stream_cluster.errors import StreamClusterError
from stream_cluster.local import broker


@pytest.fixture
def engine(monkeypatch):
    state = SimpleNamespace(created=None, removed=False, refuses=False, status="running")

    class Engine(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.partition("?")[0]
            status, reply = (
                200,
                json.dumps(
                    {"ApiVersion": "1.47", "Id": "kafka", "State": {"Status": state.status}, "Config": {"Tty": True}}
                ),
            )
            if path.endswith("/_ping"):
                reply = "OK"
            elif path.endswith("/logs"):
                reply = "[KafkaRaftServer nodeId=1] Kafka Server started\n"
            elif path.endswith("/containers/json"):
                reply = "[]"
            elif path.endswith("/containers/create"):
                state.created, status = json.loads(body), 500 if state.refuses else 201
            state.removed |= self.command == "DELETE"
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply.encode())

        do_GET = do_POST = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Engine) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv(broker.NO_DOCKER_VARIABLE, raising=False)
        monkeypatch.setattr(testcontainers_config, "tc_properties", {})
        monkeypatch.setattr(testcontainers_config, "ryuk_disabled", True)
        monkeypatch.setattr(broker, "local_brokers", lambda **_: nullcontext("jars"))
        yield state
        server.shutdown()


def test_the_container_is_published_on_loopback_and_removed(engine):
    with broker.local_kafka() as kafka:
        port = kafka.bootstrap.removeprefix("127.0.0.1:")
        kafka.check()
        engine.status = "exited"
        with pytest.raises(StreamClusterError, match="has ended"):
            kafka.check()

    assert engine.created["HostConfig"]["PortBindings"] == {"9092/tcp": [{"HostIp": "127.0.0.1", "HostPort": port}]}
    assert f"KAFKA_ADVERTISED_LISTENERS=HOST://{kafka.bootstrap},PLAINTEXT://127.0.0.1:9093" in engine.created["Env"]
    assert engine.removed


def test_the_jars_step_in_when_docker_refuses(engine, caplog):
    engine.refuses = True
    with broker.local_kafka() as kafka:
        assert kafka == "jars"
    assert "Docker could not run Kafka" in caplog.text


def test_docker_can_be_left_alone(engine, monkeypatch):
    monkeypatch.setenv(broker.NO_DOCKER_VARIABLE, "1")
    with broker.local_kafka() as kafka:
        assert (kafka, engine.created) == ("jars", None)
