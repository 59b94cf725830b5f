import datetime
import gzip
import json

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.files.reader import open_reader
from stream_cluster.files.readers.table import ReadOptions
from tests.support.tables import FEATURES, HEADER, customers, read

ROWS = customers()
VALUES = [row[2:] for row in ROWS]
IDS = [row[0] for row in ROWS]

EVENTS = {
    "flat": ([dict(zip(HEADER, row, strict=True)) for row in ROWS], {}, FEATURES),
    "vector": ([{"id": row[0], "at": 5, "features": row[2:]} for row in ROWS], {}, None),
    "lone vector": ([{"id": row[0], "at": 5, "embedding": row[2:]} for row in ROWS], {}, None),
    "nested vector": ([{"id": row[0], "a": {"v": row[2:]}, "w": [1, 2]} for row in ROWS], {"features": "a.v"}, None),
    "nested": (
        [{"id": row[0], "who": {"age": row[2]}, "bank": {"in": row[3], "has": row[4]}} for row in ROWS],
        {},
        ("who.age", "bank.in", "bank.has"),
    ),
    "root": (
        [{"at": 5, "payload": {"after": dict(zip(HEADER, row, strict=True))}} for row in ROWS],
        {"root": "payload.after"},
        FEATURES,
    ),
}


def as_lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


@pytest.mark.parametrize("format", ["jsonl", "jsonl.gz", "export", "parquet"])
@pytest.mark.parametrize("shape", EVENTS)
def test_events_read_as_their_numbers(shape, format, save, small_blocks):
    events, source, names = EVENTS[shape]
    lines = as_lines(events).encode()
    path = save(gzip.compress(lines) if format.endswith("gz") else lines, f"events [1].{format}")
    if format == "parquet":
        pl.from_dicts(events, strict=False).write_parquet(path)
    result = read(path, **source)
    assert (result.selection.features.names, result.values, result.ids) == (names, VALUES, IDS)


def test_each_bad_event_has_its_cause(save):
    good = '{"id": "7", "features": [1, 2.5]}\n'
    bad = {
        '{"features": [1, 2': "not JSON",
        "null": "a tombstone",
        "12": "the event is neither an object nor an array",
        '{"id": "b"}': "features is missing",
        '{"features": "high"}': "features is not a list: 'high'",
        '{"features": [1, 2, 3]}': "features does not have 2 numbers: it has 3",
        '{"features": [1, "2"]}': "features holds something that is not a number",
        '{"features": [1, true]}': "features holds something that is not a number",
        '{"features": [1, null]}': "features has a missing number",
        '{"features": [1, NaN]}': "features has a missing number",
        '{"features": [1, Infinity]}': "features is not finite",
        "[" * 5000: "not JSON",
    }
    result = read(save(good * 20 + "\n" + "\n".join(bad) + "\n[3, 4]\n", "events.jsonl"))
    assert [result.errors[20 + row][: len(cause)] for row, cause in enumerate(bad.values())] == list(bad.values())
    assert result.values == [[1, 2.5]] * 20 + [[3, 4]]
    assert result.ids == ["7"] * 20 + [None]


def test_a_named_field_may_be_a_boolean_or_spell_a_number(save):
    events = [{"x": 1}, {"x": True}, {"x": "2.5"}, {"x": 10**30}, {"x": None}, {"x": {"y": 1}}]
    result = read(save(as_lines(events), "events.jsonl"), features=["x"])
    assert result.values == [[1], [1], [2.5], [1e30]]
    assert set(result.errors) == {4, 5}


def test_any_line_may_begin_with_a_byte_order_mark(save):
    assert read(save('\ufeff{"x": 1.5}\n' * 3, "events.jsonl")).values == [[1.5]] * 3


def test_a_deleted_row_under_root_is_a_tombstone(save):
    path = save(as_lines([{"after": {"x": 4}}, {"after": None}, {"before": 1}]), "events.jsonl")
    assert read(path, root="after").errors == {1: "a tombstone", 2: "the event has no object at after"}


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "<f4", "<f2", "<i4", "u1", "?"])
@pytest.mark.parametrize("order", "CF")
def test_every_column_of_a_matrix_is_a_feature(dtype, order, tmp_path, small_blocks):
    matrix = np.column_stack([np.arange(90), np.arange(90) % 7 / 3]).astype(dtype, order=order)
    np.save(tmp_path / "rows.npy", matrix)
    result = read(tmp_path / "rows.npy")
    assert (result.values, result.ids) == (matrix.astype(float).tolist(), list(range(1, 91)))


def test_a_structured_array_names_its_columns(tmp_path):
    np.save(tmp_path / "rows.npy", np.array([("a", 1.5), ("b", 4)], dtype=[("id", "U1"), ("x", ">f4")]))
    result = read(tmp_path / "rows.npy")
    assert (result.values, result.ids) == ([[1.5], [4]], ["a", "b"])


@pytest.mark.parametrize("dtype", ["M8[s]", "M8[D]", "m8[h]", "c8", "V3", [("a", "f4")]])
def test_a_record_field_that_is_no_number_is_left_out(dtype, tmp_path):
    records = np.zeros(2, [("other", dtype), ("x", "g")])
    records["x"] = 1.5, 4
    np.save(tmp_path / "rows.npy", records)
    assert read(tmp_path / "rows.npy").values == [[1.5], [4]]


def test_an_unsigned_64_bit_id_stays_a_number(save):
    ids = [2**64 - 1, 0, None]
    assert read(save(as_lines({"id": id_, "x": 1.5} for id_ in ids), "a.jsonl")).ids == ids


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    pl.DataFrame(ROWS, schema=HEADER, orient="row").write_parquet(tmp_path / "rows", partition_by="city")
    for name in ("_SUCCESS", ".part.crc"):
        (tmp_path / "rows" / name).write_text("x")
    result = read(tmp_path / "rows")
    assert sorted(zip(result.ids, result.values, strict=True)) == list(zip(IDS, VALUES, strict=True))
    assert result.selection.left_out["city"] == "text"
    pl.DataFrame({"other": [1]}).write_parquet(tmp_path / "rows" / "city=Oslo" / "z.parquet")
    with pytest.raises(UsageError, match=r"z\.parquet has the column"):
        read(tmp_path / "rows")


def test_a_parquet_block_is_measured_in_bytes(tmp_path):
    pl.DataFrame({"x": np.arange(2000) / 2, "text": ["a" * 10_000] * 2000}).write_parquet(tmp_path / "rows.parquet")
    with open_reader(tmp_path / "rows.parquet", InputConfig()) as reader:
        assert max(len(rows) for rows, _ in reader.read(len)) < 500
    assert reader.tally.usable == 2000


def test_a_workbook_reads_as_its_table(tmp_path):
    path, tiny = tmp_path / "book.xlsx", 1.234567891e-12
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Blank")
        sheet = book.add_worksheet("Customers")
        sheet.write(1, 1, "Our customers")
        for line, row in enumerate([[*HEADER, "dose", "joined"], *([*row, tiny] for row in ROWS), ["Total", "", 9]], 3):
            sheet.write_row(line, 1, row)
        sheet.write_datetime(4, 7, datetime.date(2020, 1, 2), book.add_format({"num_format": "dd/mm/yy"}))
    result = read(path)
    assert (result.values, result.ids) == ([[*row, tiny] for row in VALUES], IDS)
    assert (result.errors, result.selection.left_out["joined"]) == ({60: "a row of totals"}, "dates")


def test_a_workbook_with_a_far_stray_cell_is_refused(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("AB600000", 1)
    with pytest.raises(UsageError, match="reaches to AB600000, past the limit"):
        read(path)


def test_a_workbook_with_two_tables_needs_the_sheet(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        for name, value in (("May", 1.5), ("June", 2.5)):
            book.add_worksheet(name).write_column(0, 0, ["x", value])
    assert read(path, ReadOptions(sheet="june")).values == [[2.5]]
    with pytest.raises(UsageError, match=r"several sheets \(May, June\).*--sheet"):
        read(path)


def test_parquet_types(tmp_path):
    frame = pl.DataFrame(
        {
            "price": pl.Series(["1.25", None, "3.5"]).cast(pl.Decimal(8, 2)),
            "day": pl.Series([1, 2, 3]).cast(pl.Date),
            "kind": pl.Series(["a", "b", "a"], dtype=pl.Categorical),
            "blob": [b"a", b"b", b"c"],
            "pair": pl.Series([[1, 2], [3, 4], None], dtype=pl.Array(pl.Float32, 2)),
        }
    )
    frame.write_parquet(tmp_path / "rows.parquet")
    result = read(tmp_path / "rows.parquet", features=["price"])
    assert (result.values, result.errors) == ([[1.25], [3.5]], {1: "price is missing"})
    result = read(tmp_path / "rows.parquet")
    assert (result.values, result.errors) == ([[1, 2], [3, 4]], {2: "pair is missing"})


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((2, 2, 2)), "shape"),
        (np.zeros((0, 2)), "no rows"),
        (np.array([["a"]]), "not real numbers"),
        (np.array([{}], dtype=object), "not a whole .npy file of numbers"),
        (np.zeros((1, 4097)), "limit of 4,096"),
    ],
)
def test_an_array_that_is_no_table_is_refused(array, cause, tmp_path):
    np.save(tmp_path / "rows.npy", array)
    with pytest.raises(UsageError, match=cause):
        read(tmp_path / "rows.npy")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '[{"x": 1}, {"x": 2}]', "one JSON document"),
        ("a.json", '{"x":{"0":1,"1":2},"y":{"0":3,"1":4}}', "a data frame by columns"),
        ("a.jsonl", "x,y\n1,2\n", "not JSON"),
        ("a.parquet", "PAR1 and no more", "damaged or cut short"),
        ("a.parquet", "x,y\n1,2\n", "does not begin as a .parquet file does"),
    ],
)
def test_a_file_that_is_not_what_it_seems_says_so(name, content, cause, save):
    with pytest.raises(UsageError, match=cause):
        read(save(content, name))


def test_a_decimal_that_brings_its_own_scale_needs_no_schema(save):
    events = [{"x": 1, "price": {"scale": scale, "value": "BNI="}} for scale in (2, 0)]
    path = save("".join(json.dumps(event) + "\n" for event in events), "events.jsonl")
    assert read(path, features=["x", "price"]).values == [[1, 12.34], [1, 1234]]
