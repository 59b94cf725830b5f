import csv
import gzip
import io
import random

import numpy as np
import pytest

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.files.reader import open_reader
from stream_cluster.files.readers.table import ReadOptions
from tests.support.tables import FEATURES, HEADER, as_csv, customers, read

ROWS = customers()
VALUES = [row[2:] for row in ROWS]
CLEAN = as_csv([HEADER, *ROWS])


def with_numbers(spell, separator):
    return as_csv([HEADER, *([*row[:2], *map(spell, row[2:])] for row in ROWS)], separator)


def grouped(thousands, decimal, quote=""):
    return lambda number: quote + f"{number:,}".translate({ord(","): thousands, ord("."): decimal}) + quote


SAME_TABLE = {
    "clean": CLEAN,
    **{f"separator {mark!r}": as_csv([HEADER, *ROWS], mark) for mark in ";\t|: \x01"},
    "aligned with spaces": "".join("".join(f"{cell:>14}" for cell in row) + "\n" for row in [HEADER, *ROWS]),
    "space after separator": as_csv([HEADER, *ROWS], ", "),
    "space before quote": as_csv([HEADER, *([row[0], '"a, b"', *row[2:]] for row in ROWS)], ", "),
    "padded cells": as_csv([HEADER, *ROWS], " ; "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "all quoted": as_csv([[f'"{cell}"' for cell in row] for row in [HEADER, *ROWS]]),
    "sep line": "sep=;\n" + as_csv([HEADER, *ROWS], ";"),
    "title": "Customers; all of them, 2026\n\n" + CLEAN,
    "padded title": "Customers,,,,\n,,,,\n" + CLEAN,
    "export details": "Exported,2026-01-05\nRows,60\n\n" + CLEAN,
    "group names": "who,,money,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n1007", "\n\n,,,,\n  \n1007") + "\n,,,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": as_csv([HEADER, *([*row, ""] for row in ROWS)]),
    "pandas index": as_csv([["", *HEADER], *([3 * index, *row] for index, row in enumerate(ROWS))]),
    "pandas index saved twice": as_csv([["", "Unnamed: 0", *HEADER], *([i, i, *row] for i, row in enumerate(ROWS))]),
    "notes left off": as_csv([[*HEADER, "note"], [*ROWS[0], "new"], *ROWS[1:]]),
    "inch marks": CLEAN.replace("Oslo", '5" Oslo'),
    "lists of tags": CLEAN.replace("Oslo", "1;2;3").replace("Lima", "4;5;6").replace("Pune", "7;8;9"),
    "decimal commas": with_numbers(grouped("", ","), ";"),
    "quoted decimal commas": with_numbers(grouped("", ",", '"'), ","),
    "thousands commas": with_numbers(grouped(",", ".", '"'), ","),
    "thousands points": with_numbers(grouped(".", ","), ";"),
    "thousands spaces": with_numbers(grouped("\u202f", ","), ";"),
    "thousands apostrophes": with_numbers(grouped("'", "."), ";"),
    "currency": with_numbers(lambda number: f"{number} €".replace("-", "\u2212"), ","),
    "accounting": with_numbers(lambda number: f'"(${-number:,})"' if number < 0 else f'"${number:,} "', ","),
    "minus behind": with_numbers(lambda number: f"{-number}-" if number < 0 else number, ";"),
    **{
        f"R's row names {mark!r}": as_csv(
            [[f'"{name}"' for name in HEADER], *([f'"{3 * index}"', *row] for index, row in enumerate(ROWS))], mark
        )
        for mark in " \t,"
    },
    "zeek": as_csv(
        [["#path", "conn"], ["#fields", *HEADER], ["#types", *["count"] * 5], *ROWS, ["#close", 9]],
        "\t",
    ),
    "w3c log": as_csv([["#Version:", 1.0], ["#Fields:", *HEADER], *ROWS], " "),
    "comment mark before tabs": as_csv([["#", *HEADER], *ROWS], "\t"),
    "short exponents": with_numbers(lambda number: f"{number:.3e}" if abs(number) < 100 else number, ";"),
    "exponents": with_numbers(lambda number: f"{number:.9E}", ","),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_a_file_as_people_save_it_reads_as_the_clean_one(form, save, small_blocks):
    result = read(save(SAME_TABLE[form]))
    assert result.selection.features.names == FEATURES
    assert result.values == VALUES
    assert result.ids == [row[0] for row in ROWS]
    assert not result.errors


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("1,5\n2,7\n9,3\n", None, [[1, 5], [2, 7], [9, 3]]),
        ("My points\n1.5,5\n2,7\n9,3\n", None, [[1.5, 5], [2, 7], [9, 3]]),
        ("1,5;2,5\n3,5;4,25\n", None, [[1.5, 2.5], [3.5, 4.25]]),
        ("ann,5,6\nbob,7,9\n", None, [[5, 6], [7, 9]]),
        ("4,6\n5,oops\n7,9\n1,1\n2,2\n3,3\n", None, [[4, 6], [7, 9], [1, 1], [2, 2], [3, 3]]),
        ("x,y\n1,5\n", ("x", "y"), [[1, 5]]),
        ("# x y\n1.5 5\n2 7\n", ("x", "y"), [[1.5, 5], [2, 7]]),
        ("# x y\n3 1.5 5\n8 2 7\n", ("#", "x", "y"), [[3, 1.5, 5], [8, 2, 7]]),
        ('id,v\na,"[ 1.5 -2.\n  3e-01]"\nb,[4 5 6]\n', None, [[1.5, -2, 0.3], [4, 5, 6]]),
        ('id,v\na,"{1.5,-2}"\nb,"{4,5}"\n', None, [[1.5, -2], [4, 5]]),
        ('id,v\na,"[1, 2, 3]"\nb,"[4, 5, 6]"\n', None, [[1, 2, 3], [4, 5, 6]]),
        ("x^2,y\n1,5\n2,7\n", ("x^2", "y"), [[1, 5], [2, 7]]),
        ("net weight\n1,5\n2,75\n", ("net weight",), [[1.5], [2.75]]),
        ("Report\n\nx\n3\n8\n5\n", ("x",), [[3], [8], [5]]),
        ("Rows,2\n\nx,y\n1,5\n2,7\n", ("x", "y"), [[1, 5], [2, 7]]),
        ("x,y\nkg,cm\n1,5\n2,7\n4,4\n", ("x", "y"), [[1, 5], [2, 7], [4, 4]]),
        (",0,1\n0,0.5,4\n1,2.5,7\n", ("0", "1"), [[0.5, 4], [2.5, 7]]),
        ("country,2024,2025\nPeru,5,6\nChad,7,9\n", ("2024", "2025"), [[5, 6], [7, 9]]),
        ("*,^y$\n1,5\n2,7\n", ("column_1", "column_2"), [[1, 5], [2, 7]]),
        ("x,x\n1,5\n2,7\n", ("x", "x_2"), [[1, 5], [2, 7]]),
        ("x,y\n,\n,5\n,6\n3,4\n", ("x", "y"), [[3, 4]]),
        ("on,share\nTRUE,50%\nfalse,2.5 %\n", ("on", "share"), [[1, 0.5], [0, 0.025]]),
    ],
)
def test_the_header_is_told_from_the_rows(text, names, values, save):
    result = read(save(text))
    assert (result.selection.features.names, result.values) == (names, values)


@pytest.mark.parametrize("length", [3, 40, 384])
def test_vectors_as_numpy_prints_them(length, save):
    vectors = np.random.default_rng(0).normal(0, 0.05, (30, length)).astype(np.float32)
    text = as_csv([["title", "v"], *(["a few short words", f'"{vector}"'] for vector in vectors)])
    np.testing.assert_allclose(read(save(text)).values, vectors, atol=1e-7)


def test_options_overrule_what_the_file_suggests(save):
    assert read(save("0,1\n5,6\n"), ReadOptions(header_line=0)).values == [[0, 1], [5, 6]]
    assert read(save("junk\n10,20\n5,6\n"), ReadOptions(header_line=2)).selection.features.names == ("10", "20")
    assert read(save("x,y,note\n5,6\n"), ReadOptions(header_line=1)).values == [[5, 6]]
    assert read(save("x§y\n5§6\n"), ReadOptions(separator="§")).values == [[5, 6]]
    for encoding in ("cp1252", "utf-16"):
        result = read(save("größe,y\n5,6\n".encode(encoding)), ReadOptions(encoding=encoding))
        assert result.selection.features.names == ("größe", "y")


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("x;y\n1.234;5\n980;6\n", "1.234"),
        ("x\ty\n1,234\t5\n980\t6\n", "1,234"),
        ("x\ty\n" + "1.234\t5\n980\t6\n" * 20, "1.234"),
    ],
)
def test_a_number_that_reads_two_ways_needs_the_option(text, cell, save):
    with pytest.raises(UsageError, match=f"'{cell}' in column 'x' could be 1234 .*--decimal"):
        read(save(text))
    assert {read(save(text), ReadOptions(decimal=mark)).values[0][0] for mark in ".,"} == {1.234, 1234}


def test_a_mark_first_met_far_down_is_not_guessed(save, small_blocks):
    result = read(save("x;y\n" + "5;6\n" * 400 + "1,5;2.25\n1.234;6\n"))
    assert result.values[-1] == [1.5, 2.25]
    assert result.errors == {401: "x has a doubtful decimal mark (see --decimal): '1.234'"}


@pytest.mark.parametrize("row", [0, 55])
@pytest.mark.parametrize(
    ("cell", "error"),
    [
        *((cell, "income is missing") for cell in ("", " ", "NA", "n/a", "NaN", "null", "#N/A", "?", "-", "\\N")),
        ("about 12", "income is not a number: 'about 12'"),
        ("#DIV/0!", "income is not a number: '#DIV/0!'"),
        ("-inf", "income is not finite"),
        ("1e999", "income is not finite"),
        ("12,5", "the row has more cells than the table's 5 columns"),
    ],
)
def test_a_bad_cell_costs_only_its_row(cell, error, row, save, small_blocks):
    rows = [list(cells) for cells in ROWS]
    rows[row][3] = cell
    result = read(save(as_csv([HEADER, *rows])))
    assert result.errors == {row: error}
    assert result.values == VALUES[:row] + VALUES[row + 1 :]


def test_short_rows_and_totals_are_rejected(save):
    result = read(save(CLEAN + "2000,Oslo,30\nTotal,,2800,9000000,50\n"))
    assert result.errors == {60: "income is missing", 61: "a row of totals"}
    assert dict(result.tally.first_rejected) == {"income is missing": [61], "a row of totals": [62]}


def test_short_lines_under_a_wide_header_make_no_large_block(save, small_blocks):
    with open_reader(save(as_csv([HEADER, *ROWS * 4]) + "1\n" * 2000), InputConfig()) as reader:
        assert max(len(rows) for rows, _ in reader.read(len)) <= 40
    assert reader.tally.rows == 2240


@pytest.mark.parametrize("seed", range(8))
def test_cells_equal_the_csv_modules_wherever_blocks_end(seed, save, small_blocks):
    draw = random.Random(seed)
    notes = ["".join(draw.choices('ab ,;"\né', k=draw.randrange(12))).strip() for _ in range(300)]
    text = io.StringIO()
    csv.writer(text).writerows([["x", "note", "y"], *([row * 3, note, row % 7] for row, note in enumerate(notes))])
    with open_reader(save(text.getvalue()), InputConfig()) as reader:
        blocks = [cells for _, cells in reader.read(lambda rows: rows.block.cells["note"].fill_null("").to_list())]
    assert [note for block in blocks for note in block] == notes
    assert reader.tally.usable == 300


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        ("\n \n", "the file is empty"),
        ("x,y\n", "it has no rows"),
        (",,\n,,\n", "the file is empty"),
        ("name,city\nann,Oslo\nbob,Lima\n", r"no column holds numbers to cluster on: name \(text\), city \(text\)"),
        ("x,y\n1,5,2\n3,5,4\n", "the header on line 1 has 2 names, but the rows have 3 cells"),
        (CLEAN.replace("1350,Pune", '1350,"Pune'), "the row on line 52 opens a quote that is never closed"),
        (CLEAN.replace("Oslo", "Tromsø").encode("cp1252"), "not utf-8 text.*--encoding"),
        (CLEAN.encode("utf-16"), "not utf-8 text.*--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding utf-16-le"),
        (b"ARROW1\0\0\xff", "an Arrow"),
        (gzip.compress(CLEAN.encode())[:-30], "damaged or cut short"),
        (b"PK\x03\x04....", "an Excel workbook"),
        ("names:,x,y\n1,5\n3,4\n", "has 3 names, but the rows have 2 cells at most.*--header-line 1"),
        ("net weight height\n1 5\n3 4\n", "has 3 names, but the rows have 2 cells at most"),
        (("1," * 17_000 + "1\n") * 2, "columns are past the limit of 16,384"),
        (("1," * 5000 + "1\n") * 2, "5,001 columns of numbers are past the limit of 4,096"),
        (gzip.compress(b"1," * (5 << 20), 1), "a line is past the limit of 8 MiB"),
    ],
    ids=range(18),
)
def test_a_file_that_cannot_be_read_says_why(content, cause, save):
    with pytest.raises(UsageError, match=f"table.csv: .*{cause}"):
        read(save(content))
