"""The options of the commands that take a file."""

import codecs
import functools
import io
import math
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path, allow_dash=True, readable=False)

_DECIMALS = {"point": ".", ".": ".", "comma": ",", ",": ","}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def _encoding(_: click.Context, __: click.Parameter, name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding=name)
    except LookupError:
        raise click.BadParameter(f"{name!r} is not a text encoding; try cp1252 or utf-16") from None
    return codecs.lookup(name).name


def _separator(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    mark = None if given is None else _SEPARATOR_NAMES.get(given, given)
    if mark is not None and (len(mark) != 1 or mark in '"\r\n'):
        raise click.BadParameter("should be one character, tab or space")
    return mark


def events_a_second(_: click.Context, __: click.Parameter, rate: float | None) -> float | None:
    if rate is not None and not 0 < rate < math.inf:
        raise click.BadParameter("should be a number of events a second, above 0")
    return rate


def with_file(command: Callable[..., None]) -> Callable[..., None]:
    """Add the argument FILE and the options on how to read it, and pass them as `file` and `options`."""

    @click.argument("file", type=PATH)
    @click.option("--ignore", multiple=True, metavar="COLUMN", help="Leave a column out of the features. Repeatable.")
    @click.option("--encoding", default="utf-8", callback=_encoding, help="The text's encoding. Default: utf-8.")
    @click.option("--separator", callback=_separator, metavar="MARK", help="Between cells. Default: as the file shows.")
    @click.option(
        "--decimal",
        type=click.Choice(list(_DECIMALS)),
        metavar="point|comma",
        help="The decimal mark. Default: as the file shows.",
    )
    @click.option(
        "--header-line",
        type=click.IntRange(min=0),
        metavar="N",
        help="The line that names the columns; 0 for none. Default: as the file shows.",
    )
    @click.option("--sheet", metavar="NAME", help="Which sheet of a workbook. Default: the only one with cells.")
    @functools.wraps(command)
    def with_options(
        ignore: tuple[str, ...],
        encoding: str,
        separator: str | None,
        decimal: str | None,
        header_line: int | None,
        sheet: str | None,
        **others: Any,
    ) -> None:
        from stream_cluster.runtime.cpus import available_cpus

        os.environ.setdefault("POLARS_MAX_THREADS", str(available_cpus()))  # Read when polars is imported.
        from stream_cluster.files.readers.table import ReadOptions

        options = ReadOptions(ignore, encoding, separator, decimal and _DECIMALS[decimal], header_line, sheet)
        # Unwinding, where the default would end the process on the spot, removes a half-written file.
        usual_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            command(options=options, **others)
        except BrokenPipeError:
            # The reader has had enough, as `head` does. Python's last flush must not complain either.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        finally:
            signal.signal(signal.SIGTERM, usual_handler)

    return with_options
