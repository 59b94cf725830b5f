"""The Dockerfile's own steps, run in a temporary folder that stands for the image's root."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import msgpack
import pytest

from stream_cluster.local.ports import free_ports
from tests.support.deploy import DEPLOY, ROOT, get, output_of, running, wait_for

pytestmark = [
    pytest.mark.skipif(not os.environ.get("STREAM_CLUSTER_TEST_IMAGE"), reason="takes minutes: make test-image"),
    pytest.mark.timeout(900),
]

IS_ROOT = os.geteuid() == 0


def instructions(root):
    """The Dockerfile's instructions as (keyword, rest), with its absolute paths moved under `root`."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
    text = re.sub(r"(?<![\w/])/(?=opt/|etc/|src\b)", f"{root}/", text)
    return [line.split(maxsplit=1) for line in text.splitlines() if line and not line.startswith("#")]


def copy(sources, target):
    for source in (ROOT / name for name in sources):
        if source.is_dir():
            shutil.copytree(source, target, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(source, target)


@pytest.fixture(scope="module")
def image():
    # Not under pytest's own folder, nor on a Python in root's home: the image's user can enter neither.
    python = "/usr/bin/python3" if IS_ROOT else sys.executable
    with tempfile.TemporaryDirectory() as folder:
        image = SimpleNamespace(root=Path(folder), variables={"PATH": os.defpath}, command={})
        (image.root / "base").mkdir()
        (image.root / "base/python").symlink_to(Path(python).resolve())
        build_variables = {**os.environ, "PATH": f"{image.root}/base:{os.defpath}"}
        for keyword, rest in instructions(image.root):
            words = shlex.split(rest)
            if keyword == "ARG":
                build_variables.update([rest.split("=", 1)])
            elif keyword == "ENV":
                image.variables.update(word.replace("$PATH", os.defpath).split("=", 1) for word in words)
            elif keyword == "WORKDIR":
                image.workdir = Path(rest)
                image.workdir.mkdir(parents=True)
            elif keyword == "COPY" and words[0].startswith("--from"):
                assert words[1] == words[2]
            elif keyword == "COPY":
                copy(words[:-1], image.workdir / words[-1])
            elif keyword == "RUN":
                output_of("sh", "-c", rest, cwd=image.workdir, env=build_variables)
            elif keyword == "USER":
                image.user, image.group = map(int, rest.split(":"))
            elif keyword in ("ENTRYPOINT", "CMD", "HEALTHCHECK"):
                image.command[keyword] = json.loads(rest[rest.index("[") :])
        shutil.rmtree(image.root / "src")
        for name in ("home", "tmp"):
            (image.root / name).mkdir()
        output_of("chmod", "-R", "a+rX,a-w", image.root / "opt", image.root / "home")
        image.root.chmod(0o755)
        (image.root / "tmp").chmod(0o1777)
        yield image


def as_container(image, **variables):
    """Options that start a process as the image would: its user, its folder and only its variables."""
    identity = {"user": image.user, "group": image.group, "extra_groups": []} if IS_ROOT else {}
    folders = {"HOME": f"{image.root}/home", "TMPDIR": f"{image.root}/tmp"}
    return {"cwd": image.workdir, "env": image.variables | folders | variables, **identity}


def kernels_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.nb[ic]")}


def test_the_image_labels_events_without_compiling(image, kafka, topic):
    kafka.create(topic)
    producer = kafka.producer()
    for number in range(100):
        producer.produce(topic, msgpack.packb({"id": number, "features": [number % 2 * 10 + number / 100, 1.0]}))
    producer.flush()
    config = f'kafka.bootstrap_servers = "{kafka.bootstrap}"\ninput.topic = "{topic}"\nmodel.k = 2\n'
    (image.workdir / "stream-cluster.toml").write_text(config)
    [port] = free_ports(1)
    assert image.variables["STREAM_CLUSTER_HTTP__HOST"] == "0.0.0.0"
    options = as_container(image, STREAM_CLUSTER_HTTP__HOST="127.0.0.1", STREAM_CLUSTER_HTTP__PORT=str(port))

    with running(*image.command["ENTRYPOINT"], *image.command["CMD"], **options) as worker:
        wait_for(lambda: kafka.size(f"{topic}.clusters.labels") == 100, worker)
        get(f"http://127.0.0.1:{port}/ready")
        output_of(*(word.replace(":8080", f":{port}") for word in image.command["HEALTHCHECK"]), **options)

    assert worker.returncode == 0
    labels = [msgpack.unpackb(record.value()) for record in kafka.read(f"{topic}.clusters.labels")]
    assert len({(label["id"] % 2, label["cluster"]) for label in labels}) == 2
    assert len({label["cluster"] for label in labels}) == 2
    package = image.root / "opt/stream-cluster"
    levels = [line.split()[0] for line in output_of(package / "bin/cpu-levels").splitlines()]
    assert {folder.name for folder in (package / "kernels").iterdir()} == set(levels)
    used, built = kernels_in(image.root / "tmp/stream-cluster-kernels"), kernels_in(package / "kernels" / levels[0])
    assert built
    assert {str(path) for path in used if used[path] != built.get(path)} == set()


def test_the_image_says_when_it_has_nowhere_to_write(image):
    options = as_container(image, TMPDIR=f"{image.root}/home")
    with running(*image.command["ENTRYPOINT"], "--version", stderr=subprocess.PIPE, text=True, **options) as process:
        assert "must be writable" in process.stderr.read()
        assert process.wait() == 2
