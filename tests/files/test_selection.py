import json

import numpy as np
import pytest

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.features.codes import code_of
from stream_cluster.features.spec import FeatureSpec
from stream_cluster.files.reader import open_reader
from stream_cluster.files.readers import table
from stream_cluster.files.readers.table import ReadOptions
from stream_cluster.files.sample import read_sample
from tests.support.tables import FEATURES, HEADER, as_csv, customers, read

ROWS = customers()
CLEAN = as_csv([HEADER, *ROWS])
SCATTERED = [(row * 37) % 101 + 5 for row in range(30)]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        *((name, SCATTERED, "an identifier") for name in ("ID", "CustomerID", "CUSTOMERID", "order_no", "Zip Code")),
        ("store_id", [1, 2] * 15, "an identifier"),
        ("CUST_ID", [f"C{cell}" for cell in SCATTERED], "an identifier"),
        ("tweet", [1234567890123456789 + cell for cell in SCATTERED], "an identifier"),
        ("atoms", [f"{cell}e21" for cell in SCATTERED], None),
        ("n", range(1, 31), "a row counter"),
        ("branch", [f"{cell:05}" for cell in SCATTERED], "a code with leading zeros"),
        ("joined", ["04/09/2012", "2012-09-04"] * 15, "dates"),
        ("weight", ["3 kg"] * 30, "text, such as '3 kg'"),
        ("notes", [""] * 30, "empty"),
        *((name, SCATTERED, None) for name in ("paid", "AmountPaid", "bid", "width", "income")),
        *((name, [7, 3, 12] * 10, "an identifier") for name in ("InvoiceNo", "itemid", "PHOTOID", "room_no")),
        *((name, [80412, 80377] * 15, "an identifier") for name in ("INVOICENO", "Phone", "account number")),
        *((name, [0, 1, 1] * 10, None) for name in ("has_phone", "has_zip", "hasvalid", "voted_no")),
        *((name, SCATTERED, None) for name in ("deaths_covid", "uv_index", "amountpaid")),
        *((name, [0, 3, 2] * 10, None) for name in ("children_number", "NO", "key")),
        ("size", ["big", 5, 7] * 10, "text, such as 'big'"),
        ("year", range(1990, 2020), None),
        ("index", [cell / 8 for cell in SCATTERED], None),
        ("constant", [3] * 30, None),
    ],
)
def test_only_plain_identifiers_and_non_numbers_are_left_out(name, cells, reason, save):
    text = as_csv([[name, "x"], *([cell, 0.5] for cell in cells)])
    assert read(save(text)).selection.left_out.get(name) == reason


def test_a_measure_that_is_named_like_a_code_is_pointed_out(save):
    (note,) = read(save("x,has_phone,area_code\n1.5,1,3\n2,0,9\n4,1,5\n")).selection.notes
    assert note.endswith("(see --ignore): area_code")


@pytest.mark.parametrize(
    "cell",
    ["[np.float32(1.5), np.float64(-2.0)]", "array([1.5, -2.], dtype=f4)", "tensor([1.5, -2])", "(1.5, -2)"],
)
@pytest.mark.parametrize("source", [{}, {"features": "embedding"}])
def test_a_vector_as_python_prints_it_is_not_passed_over(cell, source, save):
    assert read(save("tokens,embedding\n" + f'7,"{cell}"\n' * 3), **source).values == [[1.5, -2]] * 3


def test_no_column_stands_in_for_the_one_that_was_meant(save):
    path = save("tokens,title,body,packed\n" + '7,"[1, 2]","[3, 4]",AAAA\n' * 3)
    assert read(path, features="body").values == [[3, 4]] * 3
    for source, cause in [
        ({}, r"several columns of vectors \(title, body\)"),
        ({"features": "bodyy"}, "no column 'bodyy'.*did you mean 'body'"),
        ({"features": "packed"}, "'packed', which holds neither numbers nor vectors.*'AAAA'"),
    ]:
        with pytest.raises(UsageError, match=cause):
            read(path, **source)


def test_named_features_come_in_their_order_however_the_header_is_cased(save):
    result = read(save(CLEAN.replace("income", "INCOME ")), features=["income", "age"])
    assert result.values == [[row[3], row[2]] for row in ROWS]
    assert result.selection.features.names == ("income", "age")
    assert result.selection.left_out["balance"] == "not in input.features"


def test_a_name_that_the_header_repeats_cannot_be_asked_for(save):
    path = save("x,x\n1,5\n2,7\n")
    assert read(path, fitted=read(path).selection.features).values == [[1, 5], [2, 7]]
    with pytest.raises(UsageError, match="the header has it more than once"):
        read(path, features=["x"])


def test_ignored_columns_are_left_out(save):
    for ignore in (("Age", "balance"), ("age,balance",)):
        assert read(save(CLEAN), ReadOptions(ignore=ignore)).selection.numeric == ("income",)


def test_a_model_finds_its_columns_by_name_or_else_by_position(save):
    values = [row[2:] for row in ROWS]
    named, vector = FeatureSpec(3, FEATURES), FeatureSpec(3)
    assert read(save(as_csv([row[::-1] for row in [HEADER, *ROWS]])), fitted=named).values == values
    assert read(save(as_csv(values)), fitted=named).values == values
    assert read(save("".join(json.dumps(row) + "\n" for row in values), "a.jsonl"), fitted=named).values == values
    assert read(save(CLEAN), fitted=vector).values == values


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"features": ["age", "incme"]}, "no column 'incme', which input.features names; did you mean 'income'"),
        ({"options": ReadOptions(ignore=("label",))}, "no column 'label', which --ignore names; its columns are"),
        ({"options": ReadOptions(ignore=("age",)), "features": ["age"]}, "--ignore can't leave it out"),
        ({"categorical": ["town"]}, "no column 'town', which input.categorical names"),
        ({"fitted": FeatureSpec(2, ("age", "height"))}, "no column 'height', which the model names"),
        ({"fitted": FeatureSpec(2)}, r"3 features \(age, income, balance\), but the model has 2"),
        ({"dimensions": 4}, "input.dimensions is 4"),
    ],
)
def test_columns_that_are_not_there_are_named(arguments, cause, save):
    with pytest.raises(UsageError, match=cause):
        read(save(CLEAN), **arguments)


def test_categories_become_codes_and_missing_values_follow_the_setting(save):
    path = save("x,city,vip\n1, Oslo ,True\n,NA,false\n3,,false\n-9,?,?\n")
    settings = {"categorical": ["city", "vip"], "missing_values": [-9, "?"]}
    oslo, na, no = code_of("city", "Oslo"), code_of("city", "NA"), code_of("vip", "false")
    assert read(path, **settings).errors == {1: "x is missing", 2: "city is missing", 3: "x is missing"}
    filled = read(path, missing="mean", **settings)
    np.testing.assert_array_equal(filled.values, [[1, oslo, code_of("vip", "true")], [np.nan, na, no], [3, np.nan, no]])
    assert filled.errors == {3: "it has none of the features"}


@pytest.mark.parametrize(
    "cells",
    [
        ("1970-01-02", "1970-01-31T12:00:00Z"),
        ("1970/1/2", "1970/1/31 12:00"),
        ("02/01/1970", "31/01/1970 12:00"),
        ("1/2/1970 0:00", "1/31/1970 12:00:00"),
        ("2.1.1970", "31.01.1970 12:00"),
    ],
)
def test_dates_are_days_since_1970(save, cells):
    found = read(save("x,seen\n1,{}\n2,{}\n3,\n4,soon\n".format(*cells)), features=["seen", "x"])
    np.testing.assert_array_equal(found.values, [[1, 1], [30.5, 2]])
    assert found.errors == {2: "seen is missing", 3: "seen is not a number: 'soon'"}


def test_dates_that_could_be_read_in_two_ways_are_refused(save):
    with pytest.raises(UsageError, match="whether the day or the month comes first"):
        read(save("x,seen\n1,02/01/1970\n2,03/04/1970\n"), features=["seen", "x"])


def test_ids_are_the_id_columns_or_else_the_rows_numbers(save):
    assert read(save("id,x\n17,5\n0017,6\nab,7\n")).ids == [17, "0017", "ab"]
    assert read(save("email,x\na@b,5\n"), id="Email").ids == ["a@b"]
    assert read(save("store_id,x\n4,5\n4,\n4,7\n")).ids == [1, 3]


def test_a_sample_is_uniform_and_does_not_depend_on_the_blocks(save, monkeypatch):
    path = save("x\n" + "".join(f"{row + 0.5}\n" for row in range(5000)))
    samples = []
    for block_chars in (1 << 20, 900):
        monkeypatch.setattr(table, "BLOCK_CHARS", block_chars)
        with open_reader(path, InputConfig()) as reader:
            samples.append(read_sample(reader, seed=1, most_rows=1000))
    np.testing.assert_array_equal(samples[0].values, samples[1].values)
    assert (samples[1].values[:, 0] + 0.5).tolist() == samples[1].ids.tolist()
    assert len(set(samples[1].ids)) == 1000
    assert np.abs(np.histogram(samples[1].values, bins=5, range=(0, 5000))[0] - 200).max() < 45


def test_texts_count_toward_the_memory_of_a_sample(save, monkeypatch):
    monkeypatch.setattr("stream_cluster.files.sample._MOST_BYTES", 50_000)
    path = save("x,note\n" + "".join(f"{row + 0.5},{'word' * 500}\n" for row in range(200)))
    with open_reader(path, InputConfig(features=["x"], text="note")) as reader:
        kept = read_sample(reader, seed=1)
    assert 40_000 < sum(len(document.text) for document in kept.ids) < 50_000
