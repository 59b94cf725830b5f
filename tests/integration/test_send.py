"""`send` against a real broker, judged by another client."""

import json
import time

import msgpack
import numpy as np
import pytest
from click.testing import CliRunner

from stream_cluster.cli import cli
from stream_cluster.errors import UsageError
from stream_cluster.files.readers import table
from tests.support.tables import HEADER, as_csv, customers

ROWS = customers(200)


@pytest.fixture
def send(kafka, topic, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CHARS", 2000)
    monkeypatch.setattr("stream_cluster.runtime.logs.configure", lambda settings: None)

    def run(rows, *options):
        (tmp_path / "in.csv").write_text(as_csv(rows))
        settings = [f"--set=kafka.bootstrap_servers={kafka.bootstrap}", f"--set=input.topic={topic}"]
        result = CliRunner().invoke(
            cli, ["send", str(tmp_path / "in.csv"), *settings, *options], catch_exceptions=False
        )
        assert result.exit_code == 0, result.stderr
        return result

    return run


def test_rows_arrive_in_order_under_their_ids(send, kafka, topic):
    kafka.create(topic, 3)
    result = send([HEADER, *ROWS[:90], [5, "Oslo", "old", 1, 1], *ROWS[90:]])
    assert "age is not a number: row 91" in result.stderr
    assert result.stdout == f"Sent 200 events to {topic}.\n"
    records = kafka.read(topic)
    assert {record.partition() for record in records} == {0}
    assert [msgpack.unpackb(record.value()) for record in records] == [
        {"id": row[0], "features": row[2:], "feature_names": HEADER[2:], **dict(zip(HEADER, row, strict=True))}
        for row in ROWS
    ]


def test_other_columns_are_passed_on_unless_ignored(send, kafka, topic):
    header = ["x", "share", "branch", "country", "joined", "secret"]
    rows = [[1, "5%", "0017", "NA", "2020-01-31", "a"], [2, "", "2040", "Peru", "", "b"]]
    send([header, *rows], "--set=input.features=[x]", "--ignore=secret")
    assert [msgpack.unpackb(record.value()) for record in kafka.read(topic)] == [
        {"id": 1, "x": 1, "share": 0.05, "branch": "0017", "country": "NA", "joined": "2020-01-31"},
        {"id": 2, "x": 2, "share": None, "branch": 2040, "country": "Peru", "joined": None},
    ]


def test_dates_are_sent_as_a_topic_needs_them(send, kafka, topic):
    rows = [["x", "Joined", "left", "unsure"], [1, "21/8/2013", "12/31/2014", "01/02/2015"]]
    send(rows, "--set=input.features=x,joined")
    (event,) = (msgpack.unpackb(record.value()) for record in kafka.read(topic))
    assert event == {"id": 1, "x": 1, "joined": "2013-08-21", "left": "2014-12-31", "unsure": "01/02/2015"}


def test_columns_make_up_the_vector_that_the_config_names(send, kafka, topic):
    send([["x", "y"], [4, 2.5]], "--set=input.features=embedding")
    assert msgpack.unpackb(kafka.read(topic)[0].value())["embedding"] == [4, 2.5]


def test_spread_reaches_every_partition(send, kafka, topic):
    kafka.create(topic, 3)
    send([HEADER, *ROWS], "--spread")
    records = kafka.read(topic)
    assert {record.partition() for record in records} == {0, 1, 2}
    assert sorted(msgpack.unpackb(record.value())["id"] for record in records) == [row[0] for row in ROWS]


def test_events_take_the_shape_that_the_config_describes(send, kafka, topic):
    settings = ["format=json", "root=after", "features=y,x", "categorical=city", "missing=mean"]
    send([["X", "Y", "City"], [4, 2.5, "Oslo"], ["", 3, ""]], *(f"--set=input.{setting}" for setting in settings))
    assert [json.loads(record.value()) for record in kafka.read(topic)] == [
        {"after": {"id": 1, "y": 2.5, "x": 4, "city": "Oslo"}},
        {"after": {"id": 2, "y": 3, "x": None, "city": None}},
    ]


def test_rate_holds_events_back(send, kafka, topic):
    began = time.monotonic()
    send([HEADER, *ROWS[:50]], "--rate=100", "--set=input.dtype=float32")
    assert time.monotonic() - began > 0.45
    vectors = [np.frombuffer(msgpack.unpackb(record.value())["features"], "<f4") for record in kafka.read(topic)]
    np.testing.assert_array_equal(vectors, np.float32([row[2:] for row in ROWS[:50]]))


def test_a_file_with_nothing_to_send_creates_no_topic(send, kafka, topic):
    with pytest.raises(UsageError, match="every row was rejected"):
        send([HEADER, *ROWS], "--set=input.features=city,age")
    assert topic not in kafka.topics()


def test_rows_without_an_id_are_not_sent_to_a_table_under_one_key(send, kafka, topic):
    kafka.create(topic, cleanup_policy="compact")
    result = send([["id", "x"], [7, 0.5], ["", 1.5], [" ", 2.5], [9, 3.5]])
    assert "id is missing: rows 2, 3" in result.stderr
    assert result.stdout == f"Sent 2 events to {topic}.\n"
    assert [record.key() for record in kafka.read(topic)] == [b"7", b"9"]
