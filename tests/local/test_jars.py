"""Downloading, against a Maven repository served from a temporary folder."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stream_cluster.errors import StreamClusterError
from stream_cluster.local.jars import Jar, fetch

CONTENT = b"not really a jar" * 1000
JAR = Jar(hashlib.sha256(CONTENT).hexdigest(), "org.example", "thing", "1.0")


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """Serves JAR from a mirror that jgo's config names, and lists the jars asked of it."""
    served = tmp_path / "mirror/org/example/thing/1.0" / JAR.name
    served.parent.mkdir(parents=True)
    served.write_bytes(CONTENT)
    asked = []

    class Mirror(SimpleHTTPRequestHandler):
        def __init__(self, *request):
            super().__init__(*request, directory=tmp_path / "mirror")

        def log_request(self, *_):
            if self.path.endswith(".jar"):
                asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        (tmp_path / "jgo.conf").write_text(f"[repositories]\nmirror = http://127.0.0.1:{server.server_port}\n")
        monkeypatch.setenv("JGO_CONFIG_FILE", str(tmp_path / "jgo.conf"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield asked
        server.shutdown()


def test_first_starts_at_once_download_once(downloads, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        contents = list(pool.map(lambda _: fetch([JAR], tmp_path / "cache")[0].read_bytes(), range(4)))
    assert contents == [CONTENT] * 4
    assert len(downloads) == 1


def test_a_damaged_jar_is_replaced(downloads, tmp_path):
    [path] = fetch([JAR], tmp_path / "cache")
    path.write_bytes(CONTENT[:-1])
    assert fetch([JAR], tmp_path / "cache")[0].read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("jar", "message"),
    [(JAR._replace(sha256="0" * 64), "expected SHA-256"), (JAR._replace(version="2.0"), "can't download thing-2.0")],
)
def test_a_wrong_or_absent_jar_is_refused_and_not_kept(downloads, tmp_path, jar, message):
    with pytest.raises(StreamClusterError, match=message):
        fetch([jar], tmp_path / "cache")
    assert list((tmp_path / "cache").rglob("*.jar")) == []


def test_a_cache_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StreamClusterError, match="can't keep Kafka's jars in"):
        fetch([JAR], tmp_path / "file/cache")
