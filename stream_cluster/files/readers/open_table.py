"""From a path to a `Table`, whatever the format, with every failure to read it put in words."""

import csv
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import polars as pl

from stream_cluster.config import InputConfig
from stream_cluster.errors import UsageError
from stream_cluster.files.readers.delimited import read_delimited
from stream_cluster.files.readers.json_lines import read_json_lines
from stream_cluster.files.readers.npy import NPY, read_npy
from stream_cluster.files.readers.parquet import PARQUET, read_parquet
from stream_cluster.files.readers.table import ReadOptions, Table
from stream_cluster.files.readers.text import Text
from stream_cluster.files.readers.workbook import WORKBOOKS, read_workbook

STANDARD_INPUT = Path("-")

_GZIP = b"\x1f\x8b"
_UNREAD_FORMATS = {
    b"ARROW1": "an Arrow (Feather) file: save it as Parquet",
    b"Obj\x01": "an Avro file: save it as Parquet or JSON lines",
    b"SQLite f": "an SQLite database: export the table as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard: unpack it, or pipe it in as -",
    b"\xfd7zXZ": "compressed with xz: unpack it, or pipe it in as -",
    b"BZh9": "compressed with bzip2: unpack it, or pipe it in as -",
}


@contextmanager
def explained(path: Path, options: ReadOptions) -> Iterator[None]:
    """Turn a failure to read `path` into a `UsageError` that names it."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except UnicodeError:
        raise UsageError(
            f"{path}: it is not {options.encoding} text: save it as UTF-8, or name its encoding "
            "(--encoding cp1252 for Excel's plain CSV in western Europe and the Americas, utf-16 for its Unicode text)"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile, csv.Error, pl.exceptions.PolarsError) as error:
        raise UsageError(f"{path}: it is damaged or cut short ({str(error).splitlines()[0]})") from None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror or error}") from None


def open_table(path: Path, source: InputConfig, options: ReadOptions, closing: ExitStack) -> Table:
    if path != STANDARD_INPUT and path.is_dir():
        return read_parquet(path, source.root)
    file = _open(path, closing)
    start = file.peek(8)
    for signature, description in _UNREAD_FORMATS.items():
        if start.startswith(signature):
            raise UsageError(f"it is {description}")
    if start.startswith((PARQUET, NPY, *WORKBOOKS)):
        if not path.is_file():
            raise UsageError("Parquet, .npy and Excel workbooks can't be read from a pipe: name the file")
        if start.startswith(WORKBOOKS):
            return read_workbook(path, options)
        return read_parquet(path, source.root) if start.startswith(PARQUET) else read_npy(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".parquet", ".npy") and start:
        raise UsageError(f"it does not begin as a {suffix} file does")

    text = _text(file, options)
    head = "".join(text.first_lines(at_least=1)).lstrip()
    if not head.strip(",;\t\n "):
        raise UsageError("the file is empty")
    if head.count("\0") > len(head) / 4:  # UTF-16 without a byte order mark is often valid UTF-8.
        raise UsageError(f"it is not {options.encoding} text: if it is UTF-16, pass --encoding utf-16-le")
    if suffix in (".json", ".jsonl", ".ndjson") or (suffix not in (".csv", ".tsv") and head.startswith(("{", "["))):
        again = _text(_open(path, closing), options) if path != STANDARD_INPUT and path.is_file() else None
        return read_json_lines(text, source, keeps_cells=options.keeps_cells, again=again)
    return read_delimited(text, options)


def _open(path: Path, closing: ExitStack) -> io.BufferedReader:
    file = sys.stdin.buffer if path == STANDARD_INPUT else closing.enter_context(path.open("rb"))
    return cast("io.BufferedReader", file)


def _text(file: io.BufferedReader, options: ReadOptions) -> Text:
    size = os.fstat(file.fileno()).st_size if file.seekable() else 0
    unpacked = cast("BinaryIO", gzip.GzipFile(fileobj=file) if file.peek(8).startswith(_GZIP) else file)
    return Text(io.TextIOWrapper(unpacked, encoding=options.encoding), lambda: file.tell() / size if size else None)
