"""Runs the Python in the docs, and the package's doctests."""

import doctest
import re
import subprocess
import sys
import tomllib
from contextlib import closing
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest

from stream_cluster import Config
from tests.support.formats.codecs import codec_of, decode
from tests.support.workers import PATIENCE_S, Deployment, blobs, events

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL), 1)
}
WITH_DOCTESTS = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("stream_cluster/**/*.py"))
    if ">>> " in path.read_text()
]


def take(mark):
    """The one example that holds `mark`. It needs a setting of its own, so it leaves those that run as they are."""
    (name,) = (name for name, code in EXAMPLES.items() if mark in code)
    return EXAMPLES.pop(name)


WORKER, MSK = take("Worker("), take("MSKAuthTokenProvider")


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs_as_it_is(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(EXAMPLES[name], name, "exec"), {})


@pytest.mark.parametrize("module", WITH_DOCTESTS)
def test_doctests(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted
    assert not failed


@pytest.mark.parametrize("job", ["segments", "text", "devices"])
def test_a_recipe_in_the_readme_is_its_file_and_is_valid(job):
    blocks = re.findall(r"^```toml\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)
    recipe = tomllib.loads((ROOT / f"config/{job}.toml").read_text())
    assert recipe in map(tomllib.loads, blocks)
    Config(**recipe).model.require_k()


def test_the_packed_vector_decodes():
    (code,) = re.findall(r"`(embedding\.astype.*?)`", (ROOT / "docs/formats.md").read_text())
    value = msgpack.packb({"features": eval(code, {"embedding": np.array([0.5, -2])})})
    assert decode(codec_of(2, dtype="float32"), value).rows.tolist() == [[0.5, -2]]


def test_the_msk_provider_gives_the_signers_token(monkeypatch):
    signer = SimpleNamespace(generate_auth_token=lambda region: ("signed", 0))
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", SimpleNamespace(MSKAuthTokenProvider=signer))
    exec(MSK, names := {})
    assert names["Tokens"]().token() == "signed"


def test_the_embedded_worker_labels_and_ends(kafka, topic, tmp_path):
    with closing(Deployment(kafka, topic, tmp_path)) as deployment:
        kafka.create(topic)
        deployment.send(events(blobs(300)[0]))
        (tmp_path / "program.py").write_text(WORKER)

        def has_labelled():
            # The example stops after a fixed time, which a cold or busy machine may spend on starting.
            subprocess.run([sys.executable, "program.py"], cwd=tmp_path, check=True, timeout=PATIENCE_S)
            return sum(kafka.committed(deployment.group, topic).values()) >= 330

        deployment.start()  # Compiles the kernels and fits the model, which the example may have no time for.
        deployment.until_caught_up()
        assert deployment.workers[0].stop() == 0
        deployment.send(events(blobs(30)[0], first_id=300))
        deployment.until(has_labelled)
        assert {label["id"] for label in deployment.labels()} == set(range(330))
