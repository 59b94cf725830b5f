"""`input.text` in the config, the codec, the file commands and Python."""

import csv
import io
import json
from pathlib import Path

import msgpack
import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

from stream_cluster import Config, Model, fit
from stream_cluster.cli import cli
from stream_cluster.errors import UsageError
from stream_cluster.formats.blocks import join
from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE
from stream_cluster.formats.samples.survey import survey
from stream_cluster.text.documents import Document
from stream_cluster.text.embedder import load_embedder
from tests.support.formats.codecs import codec_of, config_of, encode, label
from tests.support.texts import TEXTS, TRUTH, assert_described

RECIPE = Path(__file__).parents[2] / "config/text.toml"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("stream_cluster.runtime.logs.configure", lambda settings: None)
    monkeypatch.setattr("stream_cluster.files.reader._TEXT_ROWS", 25)


def run(*arguments):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("source", "options", "expected"),
    [
        ({}, {}, ("cosine", "none")),
        ({}, {"metric": "euclidean"}, ("euclidean", "none")),
        ({}, {"algorithm": "gmm"}, ("euclidean", "none")),
        ({}, {"algorithm": "hierarchical"}, ("euclidean", "none")),
        ({"features": "features"}, {}, ("euclidean", "auto")),
    ],
)
def test_embedded_text_has_defaults_of_its_own(source, options, expected):
    model = Config(input={"text": "body", **source}, model=options).model
    assert (model.metric, model.scale) == expected


def test_an_embedder_beside_features_is_refused():
    with pytest.raises(UsageError, match=r"input\.embedder.*no text is embedded"):
        Config.load(overrides=["input.text=body", "input.features=vector", "input.embedder=a/b"])


@pytest.mark.parametrize("format", ["msgpack", "json"])
async def test_a_block_of_texts(format):
    dump, load = (
        (msgpack.packb, msgpack.unpackb) if format == "msgpack" else (lambda e: json.dumps(e).encode(), json.loads)
    )
    texts = [" Where is my parcel? ", "word " * 150_000, "我的卡", "", " \n", None, 7, "n/a"]
    block = join([*(dump({"id": at, "a": {"b": text}}) for at, text in enumerate(texts)), dump({"id": 1}), None])
    codec = codec_of(format=format, text="a.b", missing_values=["n/a"])
    events = codec.decode(*block)
    await codec.embed(*block, events)
    read = ["Where is my parcel?", ("word " * 200).strip(), "我的卡"]
    assert events.status.tolist() == [OK] * 3 + [REJECTED] * 6 + [TOMBSTONE]
    assert (events.rows[:3] == load_embedder().embed(read)).all()
    assert list(codec.event_ids(*block, events)) == list(map(Document, range(3), read))
    assert [rejection.message.split(":")[0] for rejection in events.rejections.values()] == [
        "'a.b' is empty",
        "'a.b' is empty",
        "'a.b' is null, not a text",
        "'a.b' is a number, not a text",
        "'a.b' is one of input.missing_values",
        "the event has no 'a.b' (input.text)",
    ]
    assert list(map(load, encode(codec, events)[:3])) == [label(at, at) for at in range(3)]


def test_beside_a_vector_a_text_may_be_missing():
    block = join([msgpack.packb({"id": 1, "features": [1, 2], "body": "hello"}), msgpack.packb([3, 4])])
    codec = codec_of(2, text="body", features="features")
    events = codec.decode(*block)
    assert events.rows.tolist() == [[1, 2], [3, 4]]
    assert list(codec.event_ids(*block, events)) == [Document(1, "hello"), Document(None, "")]


@pytest.mark.parametrize(
    ("source", "advice"),
    [({}, 'set input.text = "body"'), ({"text": "bdy"}, "input.text names 'bdy'"), ({"text": "x"}, 'text = "body"')],
)
async def test_the_field_of_text_is_pointed_out(source, advice):
    assert advice in (await survey(config_of(**source), [msgpack.packb({"id": 1, "body": TEXTS[0]})])).diagnosis


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson", "xlsx"])
def test_a_file_is_fitted_and_labelled(suffix):
    frame, file = pl.DataFrame({"Text": [*TEXTS, None], "age": range(len(TEXTS) + 1)}), f"in.{suffix}"
    getattr(frame, f"write_{suffix.replace('xlsx', 'excel')}")(file)
    summary = json.loads(run("fit", file, "--config", RECIPE, "-k3", "-o", "model", "--json"))
    *labels, last = csv.DictReader(io.StringIO(run("predict", file, "--model", "model")))
    clusters = [int(each["cluster"]) for each in labels]
    assert_described(summary, clusters)
    assert last["error"] == "Text has no text"
    assert Model.load("model").predict(TEXTS).cluster.tolist() == clusters


@pytest.mark.parametrize("ending", ["", ", I fear", "; 2 times"])
def test_a_lone_column_is_not_cut_at_its_spaces_or_commas(ending):
    Path("in.csv").write_text("Text\n" + "".join(f"{text}{ending}\n" for text in TEXTS))
    summary = json.loads(run("fit", "in.csv", "--config", RECIPE, "-k3", "--json"))
    assert summary["rows"] == len(TEXTS)
    assert summary["clusters"][0]["texts"][0].removesuffix(ending) in TEXTS


def test_a_file_is_replayed():
    pl.DataFrame({"text": TEXTS * 3}).write_csv("in.csv")
    labels = csv.DictReader(io.StringIO(run("replay", "in.csv", "--config", RECIPE, "-k3")))
    pairs = set(zip((each["cluster"] for each in labels), TRUTH * 3, strict=True))
    assert len(pairs) == len(dict(pairs)) == 3


def test_a_file_of_vectors_is_described_by_its_texts():
    frame = pl.DataFrame({"vector": load_embedder().embed(TEXTS), "body": TEXTS})
    frame.write_parquet("in.parquet")
    frame.drop("body").write_parquet("bare.parquet")
    shown = run("fit", "in.parquet", "-k3", "--set=input.text=body", "--set=input.features=vector", "-o", "model")
    assert "  keywords: printer, " in shown
    assert "[" not in shown
    labels = csv.DictReader(io.StringIO(run("predict", "bare.parquet", "--model", "model")))
    assert_described(Model.load("model").summary(), [int(each["cluster"]) for each in labels])


def test_python_takes_texts_in_any_shape():
    events = [{"ticket": {"body": text}, "age": 3} for text in TEXTS]
    model = fit(events, text="ticket.body", k=3)
    clusters = model.predict(events).cluster.tolist()
    assert_described(model.summary(), clusters)
    assert model.options.metric == "cosine"
    frames = [kind({"ticket.body": TEXTS}) for kind in (pd.DataFrame, pl.DataFrame)]
    for rows in TEXTS, np.array(TEXTS), pd.Series(TEXTS), pl.Series(TEXTS), *frames, load_embedder().embed(TEXTS):
        assert model.predict(rows).cluster.tolist() == clusters
    assert model.predict(TEXTS[1]).cluster.tolist() == model.predict(events[1]).cluster.tolist() == clusters[1:2]
    assert fit(TEXTS[::-1], previous=model, seed=5).predict(events).cluster.tolist() == clusters
    with pytest.raises(UsageError, match="row 1 has no text"):
        model.predict(["a parcel", None])
    with pytest.raises(UsageError, match="no column 'body'"):
        fit(frames[0], text="body", k=3)


def test_a_category_may_stand_beside_the_text():
    frame = pl.DataFrame({"body": TEXTS, "plan": ["free", "paid"] * (len(TEXTS) // 2)})
    model = fit(frame, text="body", categorical=["plan"], k=3)
    assert (model.predict(frame).distance == model.predict(frame.to_dicts()).distance).all()
    assert_described(model.summary(), model.predict(frame).cluster)
