"""A topic, a file and Python agree on every value."""

import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_cluster import Model, fit
from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.features.tables import read_table
from stream_cluster.files.reader import open_reader
from stream_cluster.files.sample import read_sample
from stream_cluster.sklearn import StreamKMeans
from tests.support.formats.codecs import codec_of, decode

SOURCE = {
    "features": ["x", "day", "at", "vip"],
    "categorical": ["plan", "size", "flag"],
    "missing": "mean",
    "missing_values": [-200, "n/a"],
}
EVENTS = [
    {
        "x": 1.5,
        "day": "2024-02-29",
        "at": "2024-02-29T23:59:59.123456Z",
        "vip": True,
        "plan": "é",
        "size": 7.0,
        "flag": True,
    },
    {"x": -200.0, "day": None, "at": "1960-01-01T00:00:01Z", "vip": False, "plan": "n/a", "size": 0.5, "flag": False},
    {"x": None, "day": "1999-12-31", "at": None, "vip": True, "plan": None, "size": None, "flag": True},
]


def customers(count=300):
    random, kind = np.random.default_rng(0), np.arange(count) % 3
    return pd.DataFrame(
        {
            "spend": random.normal(10 * kind, 1),
            "plan": np.array(["free", "pro", "team"])[kind],
            "joined": [date(2020, 1, 1) + timedelta(400 * int(each) + at % 7) for at, each in enumerate(kind)],
        }
    )


def test_a_topic_files_frames_and_dicts_give_the_same_rows(tmp_path):
    source = InputConfig(**SOURCE)
    features = FeatureSpec.of_input(source)
    expected = decode(codec_of(format="json", **SOURCE), *(json.dumps(event).encode() for event in EVENTS)).rows
    texts = pl.DataFrame(EVENTS)
    typed = texts.with_columns(pl.col("day").str.to_date(), pl.col("at").str.to_datetime(time_zone="UTC"))
    pandas = pd.DataFrame(EVENTS)
    pandas_typed = pandas.convert_dtypes().assign(
        day=pd.to_datetime(pandas["day"]), at=pd.to_datetime(pandas["at"], format="ISO8601")
    )
    for table in (EVENTS, texts, typed, pandas, pandas_typed, pandas.astype({"plan": "category"})):
        np.testing.assert_array_equal(read_table(table, features), expected)
    pandas.to_csv(tmp_path / "a.csv", index=False)
    typed.write_parquet(tmp_path / "a.parquet")
    texts.write_ndjson(tmp_path / "a.jsonl")
    for path in tmp_path.iterdir():
        with open_reader(path, source) as reader:
            np.testing.assert_array_equal(read_sample(reader, 0).values, expected, err_msg=path.name)


PRICE = {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
SCHEMA = {"fields": [{"field": "after", "fields": [PRICE]}]}


@pytest.mark.parametrize(
    ("source", "event", "row"),
    [
        ({"features": "data.0.v", "dimensions": 2}, {"data": [{"v": [1, 2]}]}, [1, 2]),
        ({"features": ["p.1", "q"], "root": "data.0"}, {"data": [{"p": [1, 2], "q": "3"}]}, [2, 3]),
        ({"dtype": "float32", "dimensions": 2}, {"features": "AADAPwAAAMA="}, [1.5, -2]),
        (
            {"features": ["price"], "root": "payload.after"},
            {"schema": SCHEMA, "payload": {"after": {"price": "9012"}}},
            [-5699.94],
        ),
    ],
)
def test_a_file_of_events_is_read_as_their_topic_is(tmp_path, source, event, row):
    (path := tmp_path / "events.jsonl").write_text(f"{json.dumps(event)}\n")
    features = FeatureSpec.of_input(InputConfig(**source))
    assert decode(codec_of(format="json", **source), path.read_bytes()).rows.tolist() == [row]
    assert read_table(event, features).tolist() == [row]
    for settings, fitted in ((InputConfig(**source), None), (InputConfig(), features)):
        with open_reader(path, settings, fitted=fitted) as reader:
            assert read_sample(reader, 0).values.tolist() == [row]


def test_a_file_of_decimals_without_their_scale_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,price\n1,B9A=\n2,9012\n3,AeJA\n4,AeJB\n")
    with (
        pytest.raises(UsageError, match=r"decimal\.handling\.mode"),
        open_reader(path, InputConfig(features=["x", "price"])),
    ):
        pass


def test_a_fit_on_events_leaves_their_ids_out():
    events = [{"id": at, "features": [at % 2, 1]} for at in range(10)]
    assert sorted(fit(events, k=2).centroids.round(9).tolist()) == [[0, 1], [1, 1]]


def test_a_marker_in_an_array_is_missing_but_not_in_rows_that_are_already_read():
    model = fit([[1], [3]], k=1, missing_values=[0])
    with pytest.raises(UsageError, match="nan"):
        model.predict(np.zeros((1, 1)))
    assert model.label(np.zeros((1, 1))).cluster.tolist() == [0]


def test_a_frame_with_categories_and_dates_is_fitted_stored_and_used_on_events():
    frame = customers()
    model = Model.from_bytes(fit(frame, k=3).to_bytes())
    assert model.summary()["features"] == ["spend", "joined", "plan=free", "plan=pro", "plan=team", "plan=(other)"]
    assert model.preprocessor.featurizer.dates == ("joined",)
    labels = model.predict(frame[["joined", "plan", "spend"]]).cluster
    assert labels.tolist() == labels[:3].tolist() * 100
    assert len(set(labels)) == 3
    event = {"id": 4, "spend": np.float32(10), "plan": "pro", "joined": "2021-02-05"}
    assert model.predict(event).cluster.tolist() == [labels[1]]
    with pytest.raises(UsageError, match=r"event 1 .* 'spend' is absent"):
        model.predict([event, {"plan": "pro", "joined": "2021-02-05"}])


def test_a_categorical_field_weighs_as_one_numeric_column():
    frame = customers()[["spend", "plan"]].assign(side=["left"] * 240 + ["right"] * 60)
    model = fit(frame, k=2, scale="standard", columns={"side": {"weight": 2}})
    variances = model.preprocessor.transform(read_table(frame, model.features)).var(axis=0)
    groups = model.preprocessor.featurizer.groups
    assert [variances[part].sum() for part in (0, groups["plan"], groups["side"])] == pytest.approx([1, 1, 4])


def test_a_number_saved_as_text_is_the_same_category():
    model = fit([{"os": "7.0"}, {"os": "1.10"}, {"os": "1.1"}] * 10, k=3, categorical=["os"])
    seven, as_number, ten, one = model.predict([{"os": os} for os in ("7.0", 7, "1.10", 1.1)]).cluster
    assert seven == as_number
    assert len({seven, ten, one}) == 3


def test_weights_count_as_repeats():
    assert fit([[0], [4]], k=1, sample_weight=[3, 1]).centroids.item() == pytest.approx(1)
    with pytest.raises(UsageError, match="weights should be numbers"):
        fit([[0], [4]], k=1, sample_weight=["heavy", 1])
    estimator = StreamKMeans(1).fit([[0], [4]], sample_weight=[3, 1])
    assert estimator.cluster_centers_.item() == pytest.approx(1)
    assert estimator.partial_fit([[4]], sample_weight=[2]).cluster_centers_.item() == pytest.approx(2)


def test_the_estimators_model_knows_its_columns_by_name():
    frame = customers()
    estimator = StreamKMeans(3).fit(frame).partial_fit(frame)
    by_name = estimator.model_.predict(frame[["joined", "plan", "spend"]]).cluster
    assert by_name.tolist() == estimator.cluster_ids_[estimator.predict(frame)].tolist()
    assert "plan=pro" in estimator.model_.summary()["features"]


def test_a_duration_is_days():
    spans = [timedelta(hours=36), timedelta(days=-2), timedelta(0)]
    features, events = FeatureSpec(1, ("tenure",)), [{"tenure": span} for span in spans]
    for table in events, pd.DataFrame(events), pl.DataFrame(events), [{"tenure": np.timedelta64(s)} for s in spans]:
        assert read_table(table, features)[:, 0].tolist() == [1.5, -2, 0]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d"])
def test_dates_in_another_form_are_not_taken_for_categories(form):
    frame = pd.DataFrame({"x": range(60), "joined": pd.date_range("2024-01-01", periods=60).strftime(form)})
    with pytest.raises(UsageError, match=r"'joined' is the text .* ISO 8601"):
        fit(frame, k=2)
    assert "version=1.2.3" in fit(frame[["x"]].assign(version="1.2.3"), k=2).summary()["features"]


def test_no_events_get_no_labels():
    labels = fit(customers(), k=3).predict([], ["name", "score", "why"])
    assert (len(labels.cluster), len(labels.score), labels.why) == (0, 0, [])
