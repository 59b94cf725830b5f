"""`fit`, `predict`, `replay` and `choose-k`, as a user runs them."""

import csv
import gzip
import io
import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from stream_cluster import Config, Model
from stream_cluster.cli import cli
from stream_cluster.errors import UsageError
from stream_cluster.files.readers import table
from stream_cluster.formats.codec import Codec
from stream_cluster.formats.events import OK
from tests.support.tables import FEATURES, HEADER, as_csv, customers

ROWS = customers(300)
COMMAND = [sys.executable, "-m", "stream_cluster"]
PREDICT = ["predict", "in.csv", "--model", "m.model"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(table, "BLOCK_CHARS", 2000)
    monkeypatch.setattr("stream_cluster.runtime.logs.configure", lambda settings: None)
    Path("in.csv").write_text(as_csv([HEADER, *ROWS]))


@pytest.fixture
def fitted(folder):
    run("fit", "in.csv", "-k", "3", "-o", "m.model")


def run(*arguments):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def assert_finds_the_groups(labelled):
    pairs = {(row["city"], row["cluster"]) for row in labelled}
    assert len(pairs) == len({cluster for _, cluster in pairs}) == 3


def test_fit_says_what_it_used_and_describes_the_clusters():
    Path("in.csv").write_text(as_csv([HEADER, *ROWS, [9, "Oslo", "", 5, 5], [8, "Oslo", 30, "lots", 5]]))
    result = run("fit", "in.csv", "-k", "3", "--json")
    assert result.stderr.splitlines()[:6] == [
        "Features (3): age, income, balance",
        "Left out: customer_id (an identifier); city (text)",
        "  To use one, list it: numbers and dates in input.features, others in input.categorical or input.text.",
        "Read 302 rows and rejected 2.",
        "  age is missing: row 301",
        "  income is not a number: row 302",
    ]
    summary = json.loads(result.stdout)
    assert (summary["features"], summary["rows"], summary["file"]["rejected"]) == (list(FEATURES), 300, 2)
    means = [np.mean([row[2:] for row in ROWS[group::3]], axis=0) for group in range(3)]
    np.testing.assert_allclose(sorted(cluster["centroid"] for cluster in summary["clusters"]), means, rtol=1e-4)
    assert {example for cluster in summary["clusters"] for example in cluster["examples"]} <= {row[0] for row in ROWS}

    described = run("fit", "in.csv", "-k", "3").stdout
    assert described.count("33.3%") == 3
    assert "income" in described


def test_columns_without_a_header_keep_the_names_that_they_were_given():
    Path("bare.csv").write_text(as_csv([row[1:] for row in ROWS]))
    assert "Features (3): column_2, column_3, column_4" in run("fit", "bare.csv", "-k3", "-o", "m.model").stderr
    assert Model.load("m.model").summary()["features"] == ["column_2", "column_3", "column_4"]
    assert_finds_the_groups(records(run(*PREDICT).stdout))


def test_the_same_rows_give_the_same_model_in_any_format(fitted):
    frame = pl.read_csv("in.csv")
    frame.write_parquet("in.parquet")
    frame.write_ndjson("in.jsonl")
    frame.write_csv("german.csv", separator=";", decimal_comma=True, include_bom=True)
    expected = [row["distance"] for row in records(run(*PREDICT).stdout)]
    for name in ("in.parquet", "in.jsonl", "german.csv"):
        run("fit", name, "-k", "3", "-o", "other.model")
        assert Path("other.model").read_bytes() == Path("m.model").read_bytes()
        assert [row["distance"] for row in records(run("predict", name, "--model", "m.model").stdout)] == expected


def test_predict_keeps_every_row_and_cell_in_order(fitted):
    rows = [[str(cell) for cell in row] for row in ROWS]
    rows[0][2], rows[1][0], rows[2][4], rows[250][3] = "", "007", "4000.50", "see note"
    rows[100:200] = [[*row[:2], "", "", ""] for row in rows[100:200]]  # Whole blocks without a usable row.
    Path("in.csv").write_text(as_csv([HEADER, *rows]))
    labelled = records(run(*PREDICT).stdout)
    assert list(labelled[0]) == [*HEADER, "cluster", "distance", "outlier", "error"]
    assert [list(row.values())[:5] for row in labelled] == rows
    assert list(labelled[0].values())[5:] == ["", "", "", "age is missing"]
    assert labelled[250]["error"] == "income is not a number: 'see note'"
    good = [row for row in labelled if not row["error"]]
    labels = Model.load("m.model").predict(np.array([[float(row[name]) for name in FEATURES] for row in good]))
    assert len(good) == 198
    assert [int(row["cluster"]) for row in good] == labels.cluster.tolist()
    assert [float(row["distance"]) for row in good] == labels.distance.tolist()
    assert [row["outlier"] == "true" for row in good] == labels.outlier.tolist()


def test_predict_fails_if_it_labels_no_row(fitted):
    Path("in.csv").write_text(as_csv([FEATURES, ["", 5, 5]]))
    with pytest.raises(UsageError, match=r"every row was rejected.*age is missing"):
        run(*PREDICT)


def test_a_field_first_seen_far_down_is_written_out(fitted):
    events = [dict(zip(HEADER, row, strict=True)) | {"seen": {"at": 1}} for row in ROWS]
    events[-1] |= {"note": "late", "seen": {"by": "me"}}
    Path("in.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events[:-1] * 3 + events))
    last = records(run("predict", "in.jsonl", "--model", "m.model").stdout)[-1]
    assert (last["note"], last["seen.by"]) == ("late", "me")


def test_predict_can_fill_in_what_the_fit_would_have_rejected(fitted):
    mean_age = np.mean([row[2] for row in ROWS])
    Path("in.csv").write_text(as_csv([FEATURES, ["", 60_000, 200], [mean_age, 60_000, 200]]))
    filled, given = records(run(*PREDICT, "--set=input.missing=mean").stdout)
    assert float(filled["distance"]) == pytest.approx(float(given["distance"]))


def test_formulas_stay_text_and_numbers_stay_numbers(fitted):
    formulas = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", "-A1"]
    numbers = ["-5", "-1.5e3", "+7", "-12,5", "-1.234,5", "a=b"]
    with Path("in.csv").open("w", newline="") as file:
        rows = [[cell, 30, 5, -2.5] for cell in formulas + numbers]
        csv.writer(file).writerows([["=note", *FEATURES], *rows, ["x", "=A1", 5, -2.5]])
    labelled = records(run(*PREDICT).stdout)
    assert [row["'=note"] for row in labelled[:-1]] == [f"'{cell}" for cell in formulas] + numbers
    assert (labelled[-1]["age"], labelled[-1]["balance"]) == ("'=A1", "-2.5")


def test_labelled_output_can_be_read_again(fitted):
    run(*PREDICT, "-o", "out.csv.gz")
    assert gzip.decompress(Path("out.csv.gz").read_bytes()).decode() == run(*PREDICT).stdout
    assert json.loads(run("fit", "out.csv.gz", "-k", "3", "--json").stdout)["features"] == list(FEATURES)
    again = records(run("predict", "out.csv.gz", "--model", "m.model").stdout)
    assert all(row["cluster"] == row["cluster_2"] for row in again)


def test_lists_bytes_and_times_are_written_as_text(fitted):
    cells = {
        "features": [[25.0, 2e4, -1500.0]],
        "raw": [b"\x00\xff"],
        "tags": [["a"]],
        "day": pl.Series([1]).cast(pl.Date),
    }
    pl.DataFrame(cells).write_parquet("in.parquet")
    (row,) = records(run("predict", "in.parquet", "--model", "m.model").stdout)
    assert list(row.values())[:4] == ["[25.0,20000.0,-1500.0]", "00ff", '["a"]', "1970-01-02"]
    assert row["cluster"]


def test_a_model_from_a_file_labels_events_as_predict_labels_rows():
    rows = [list(row) for row in ROWS]
    rows[5][3] = rows[6][1] = None
    Path("in.csv").write_text(as_csv([HEADER, *rows]).replace("None", ""))
    settings = ["input.categorical=city", "input.missing=mean"]
    run("fit", "in.csv", "-k", "3", "-o", "m.model", *(f"--set={setting}" for setting in settings))
    model = Model.load("m.model")
    config = Config.load(None, [*settings, "input.format=json", "input.features=balance,age,income"])
    assert model.features.mismatch(config.input) is None

    values = [json.dumps(dict(zip(HEADER, row, strict=True))).encode() for row in rows]
    ends = np.cumsum([len(value) for value in values])
    spans = np.column_stack([ends - [len(value) for value in values], ends])
    events = Codec(config, model.features).decode(np.frombuffer(bytearray(b"".join(values)), np.uint8), spans)
    assert (events.status == OK).all()
    labelled = records(run(*PREDICT).stdout)
    assert [float(row["distance"]) for row in labelled] == model.predict(events.rows).distance.tolist()


@pytest.mark.parametrize("algorithm", ["kmeans", "gmm", "dbscan", "hierarchical"])
def test_each_algorithm_fits_predicts_replays_and_reports(algorithm):
    options = [f"--set=model.algorithm={algorithm}", *(["--set=model.eps=0.5"] if algorithm == "dbscan" else ["-k3"])]
    run("fit", "in.csv", "-o", "m.model", "--report", "fit.html", *options)
    assert "in.csv" in Path("fit.html").read_text()
    for labelled in (records(run(*PREDICT).stdout), records(run("replay", "in.csv", *options).stdout)):
        assert ("probability" in labelled[0]) == (algorithm == "gmm")
        assert_finds_the_groups(labelled[100:])


def test_replay_does_not_depend_on_the_blocks(monkeypatch):
    Path("in.csv").write_text(as_csv([HEADER, [1, "Oslo", "", 5, 5], *ROWS, [2, "Oslo", "", 5, 5]]))
    arguments = ["replay", "in.csv", "-k", "3", "--set", "refit.min_events=120", "--set", "refit.every=50"]
    output = run(*arguments).stdout
    monkeypatch.setattr(table, "BLOCK_CHARS", 1 << 20)
    assert run(*arguments).stdout == output
    first, *labelled, last = records(output)
    assert (first["error"], first["model"], last["error"]) == ("age is missing", "", "age is missing")
    assert [int(row["customer_id"]) for row in labelled] == [row[0] for row in ROWS]
    assert labelled[0]["model"] == "1"
    assert_finds_the_groups(labelled)


def test_replay_lists_the_models_that_gave_its_labels():
    result = run("replay", "in.csv", "-k", "3", "--set", "refit.min_events=120", "--lineage")
    header, *lines = result.stderr[result.stderr.index("version") :].splitlines()
    assert header.split()[-1] == "changes"
    assert lines[0].split()[:2] == ["1", "120"]
    assert lines[0].endswith("3 born")
    assert {row["model"] for row in records(result.stdout)} <= {line.split()[0] for line in lines}


def test_choose_k_recommends_the_true_number():
    survey = json.loads(run("choose-k", "in.csv", "--k-max", "6", "--json", "--report", "k.html").stdout)
    assert (survey["recommended"], [each["k"] for each in survey["candidates"]]) == (3, [2, 3, 4, 5, 6])
    assert "in.csv" in Path("k.html").read_text()
    assert "-k 3" in run("choose-k", "in.csv", "--k-max", "6", "--set", "model.k=5").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "in.csv"], "Pass -k"),
        (["fit", "nowhere.csv", "-k3"], "nowhere.csv: No such file"),
        (["fit", ".", "-k3"], "a folder may hold only Parquet files"),
        (["fit", "in.csv", "-k3", "--set=input.features=city,age"], "every row was rejected.*city is not a number"),
        (["fit", "in.csv", "-k3", "-o", "./in.csv"], "would overwrite in.csv"),
        (["fit", "in.csv", "-k3", "-o", "a", "--report", "a"], "would overwrite a"),
        (["fit", "in.csv", "-k3", "-o", "no/such/m.model"], "there is no folder"),
        ([*PREDICT, "-o", "link.csv"], "would overwrite in.csv"),
        ([*PREDICT, "-o", "m.model"], "would overwrite m.model"),
        (["predict", "in.csv", "--model", "in.csv"], "model"),
        (["predict", "in.csv", "--model", "nowhere.model"], "nowhere.model"),
        (["choose-k", "in.csv", "--k-min=9", "--k-max=4"], "k_min"),
        (["choose-k", "in.csv", "--set=model.algorithm=dbscan"], "no k to choose"),
    ],
)
def test_a_mistake_is_named_and_harms_nothing(arguments, cause, fitted):
    Path("link.csv").symlink_to("in.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(UsageError, match=cause):
        run(*arguments)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_failure_halfway_leaves_the_old_output(fitted):
    Path("in.csv").write_bytes(as_csv([HEADER, *ROWS * 20]).encode() + b"1,Troms\xf8,1,1,1\n")
    Path("out.csv").write_text("as it was")
    with pytest.raises(UsageError, match="not utf-8"):
        run(*PREDICT, "-o", "out.csv")
    assert Path("out.csv").read_text() == "as it was"
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "m.model", "out.csv"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [["fit", "in.csv", "-k3", "--json"], PREDICT])
def test_a_full_disk_is_one_line(arguments, fitted):
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([*COMMAND, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1] == "error: can't write the output: No space left on device"


def test_a_closed_pipe_is_quiet(fitted):
    Path("in.csv").write_text(as_csv([HEADER, *ROWS * 50]))
    with subprocess.Popen([*COMMAND, *PREDICT], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().startswith("customer_id,")
        process.stdout.close()
        said = process.stderr.read()
    assert process.returncode == 0
    assert [line.split()[0] for line in said.splitlines()] == ["Features", "Left"]


@pytest.mark.timeout(60)
def test_stdin_streams_with_a_progress_bar_and_sigterm_leaves_no_file(fitted):
    screen, terminal = pty.openpty()
    arguments = [*COMMAND, "predict", "-", "--model", "m.model", "-o", "out.csv"]
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        process.stdin.write(as_csv([HEADER, *ROWS * 400]).encode())
        process.stdin.flush()
        shown = b""
        while b"Labelling" not in shown:
            shown += os.read(screen, 4096)
        while not list(Path().glob(".out.csv*")):
            time.sleep(0.01)
        process.terminate()
        assert process.wait(20) == 128 + signal.SIGTERM
    os.close(screen)
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "m.model"]


@pytest.mark.parametrize("command", [PREDICT, ["replay", "in.csv", "-k", "3"]])
def test_no_column_of_an_earlier_label_becomes_a_feature(command):
    run("fit", "in.csv", "-k", "3", "-o", "m.model", "--set=model.algorithm=gmm")
    run(*command, "-o", "labelled.csv", "--set=output.fields=name,score,why")
    again = json.loads(run("fit", "labelled.csv", "-k", "3", "--json").stdout)
    assert again["features"] == list(FEATURES)
    assert again["file"]["left_out"]["score"] == "an earlier label"


@pytest.mark.parametrize(("cell", "is_advised"), [("", True), ("many", False)])
def test_filling_gaps_is_advised_only_for_gaps(cell, is_advised):
    Path("in.csv").write_text(as_csv([["age", "missing_days"], *(row[2:4] for row in ROWS), [30, cell]]))
    said = run("fit", "in.csv", "-k", "3").stderr
    assert "rejected 1." in said
    assert ("input.missing=mean" in said) == is_advised
