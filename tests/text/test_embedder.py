"""The real default embedder, which the first run downloads."""

import asyncio
import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest

from stream_cluster import Config, Model, fit
from stream_cluster.errors import UsageError
from stream_cluster.text import embedder as module
from stream_cluster.text import quantisation
from stream_cluster.text.embedder import DEFAULT_EMBEDDER, Embedder, load_embedder
from stream_cluster.text.network import Network
from stream_cluster.text.sources import locate
from tests.support.texts import TEXTS


@pytest.fixture
def embedded(monkeypatch):
    """The texts that reach a network."""
    seen, call = [], Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda self, texts: seen.extend(texts) or call(self, texts))
    return seen


@pytest.fixture
def copy(tmp_path):
    source = locate(DEFAULT_EMBEDDER)
    shutil.copy(source.network, tmp_path / "model.onnx")
    shutil.copy(source.folder / "tokenizer.json", tmp_path)
    return tmp_path


def test_vectors_go_by_meaning():
    vectors = load_embedder().embed(["The parcel never arrived", "My delivery is missing", "The printer never works"])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.1


@pytest.mark.parametrize("name", [DEFAULT_EMBEDDER, "Xenova/all-MiniLM-L6-v2"], ids=["quantised", "full"])
def test_a_vector_does_not_depend_on_its_batch(name):
    network, texts = Network(locate(name)), [*TEXTS[:20], "word " * 200, "🙂", "\u200b", "我的卡"]
    np.testing.assert_allclose(network(texts), [network([text])[0] for text in texts], atol=1e-5)


def test_the_default_runs_in_batches_and_stays_near_the_full_model(monkeypatch):
    network, full = Network(locate(DEFAULT_EMBEDDER)), Network(locate("Xenova/all-MiniLM-L6-v2"))
    batches, run = [], network._run
    monkeypatch.setattr(network, "_run", lambda batch: batches.append(batch) or run(batch))
    assert (network(TEXTS) * full(TEXTS)).sum(axis=1).min() > 0.99
    assert len(batches) < len(TEXTS) / 8


def test_a_network_that_stays_swayed_by_its_batch_takes_texts_singly(monkeypatch):
    monkeypatch.setattr(quantisation, "quantised_by_token", Path.read_bytes)
    network, texts = Network(locate(DEFAULT_EMBEDDER)), TEXTS[:20]
    np.testing.assert_array_equal(network(texts), [network([text])[0] for text in texts])


async def test_two_readers_embed_each_text_once(embedded):
    embedder = Embedder(DEFAULT_EMBEDDER)
    one, other = await asyncio.gather(embedder.embed_in_thread(TEXTS * 2), embedder.embed_in_thread(TEXTS[::-1]))
    assert sorted(embedded) == sorted(TEXTS)
    assert (one[len(TEXTS) :] == other[::-1]).all()


def test_only_the_latest_vectors_are_kept(embedded, monkeypatch):
    monkeypatch.setattr(module, "_CACHE_BYTES", 2 * 384 * 4)
    embedder = Embedder(DEFAULT_EMBEDDER)
    for text in "abacab":
        embedder.embed([text])
    assert embedded == list("abcb")


@pytest.mark.parametrize(
    ("text", "warnings"),
    [("My parcel has not arrived", 0), ("Mein Paket ist nicht angekommen", 1), ("我的包裹还没到", 1)],
)
def test_other_languages_get_one_warning(text, warnings, caplog):
    embedder = Embedder(DEFAULT_EMBEDDER)
    for first in 0, 50:
        embedder.embed([f"{text} {number}" for number in range(first, first + 50)])
    assert caplog.text.count("multilingual") == warnings


def test_a_copy_in_a_folder_stands_in_for_the_original(copy):
    model = fit(TEXTS, k=3)
    model.save(copy / "model")
    moved = Model.load(copy / "model", embedder=str(copy))
    assert moved.summary()["embedder"] == str(copy / "model.onnx")
    assert (moved.predict(TEXTS).distance == model.predict(TEXTS).distance).all()


def test_another_embedder_is_refused(copy):
    model = fit(TEXTS, k=3)
    model.save(copy / "model")
    (copy / "1_Pooling").mkdir()
    (copy / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    with pytest.raises(UsageError, match=r"made with the embedder Xenova/.*@[0-9a-f]{40}, and .* is another"):
        Model.load(copy / "model", embedder=str(copy))
    assert "is another" in model.features.mismatch(Config(input={"text": "body", "embedder": str(copy)}).input)
    assert "embeds the text" in model.features.mismatch(Config().input)
    assert "not made from text" in fit(np.eye(384), k=2).features.mismatch(Config(input={"text": "body"}).input)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: (folder / "model.onnx").unlink(), "has no ONNX file"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "has no tokenizer.json"),
        (lambda folder: (folder / "model.onnx").write_text("cut short"), "can't be run"),
        (shutil.rmtree, "is no folder"),
    ],
)
def test_a_bad_folder_is_explained(copy, spoil, cause):
    spoil(copy)
    with pytest.raises(UsageError, match=cause):
        Embedder(str(copy))


def fit_command(folder, **environment):
    (folder / "in.csv").write_text("text\n" + "\n".join(TEXTS))
    command = [sys.executable, "-m", "stream_cluster", "fit", "in.csv", "-k3", "--set", "input.text=text"]
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)


def test_the_hub_is_needed_only_for_a_download(tmp_path):
    load_embedder()
    asked = []

    class Refusal(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refusal) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{hub.server_port}"
        cached, requests = fit_command(tmp_path, HF_ENDPOINT=address), len(asked)
        failed = fit_command(tmp_path, HF_ENDPOINT=address, HF_HUB_CACHE=str(tmp_path))
        hub.shutdown()
    assert (cached.returncode, requests) == (0, 0), cached.stderr
    assert failed.returncode == 1
    assert "can't download the embedder" in failed.stderr
    assert "Traceback" not in failed.stderr
