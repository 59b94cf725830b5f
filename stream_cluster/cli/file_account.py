"""What a command says of the file that it reads: its columns, its progress, and what became of its rows."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_cluster.cli.descriptions import counted

if TYPE_CHECKING:
    from stream_cluster.config import Config
    from stream_cluster.features.spec import FeatureSpec
    from stream_cluster.files.reader import Reader
    from stream_cluster.files.readers.table import ReadOptions

_MOST_CAUSES, _MOST_ROW_NUMBERS = 20, 30
_GAPS = ("is missing", "has a missing number")


def say(text: str) -> None:
    from stream_cluster.runtime.logs import printable

    click.echo(printable(text), err=True)


@contextmanager
def progress_bar(title: str, *, shown: bool = True) -> Iterator[Callable[[str, float | None], None]]:
    """Yields a function that takes the state in words and the share done. Draws only on a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda state, share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    parts = TextColumn(title), BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda state, share: bar.update(
            task, description=state, completed=share, total=None if share is None else 1
        )


@contextmanager
def reading(
    file: Path,
    options: "ReadOptions",
    config: "Config",
    title: str,
    fitted: "FeatureSpec | None" = None,
    *,
    show_progress: bool = True,
) -> Iterator["Reader"]:
    """Open the file and say which columns it gives; afterwards, say what became of its rows."""
    from stream_cluster.files.reader import open_reader

    with open_reader(file, config.input, options, fitted) as reader:
        _say_columns(reader, with_advice=fitted is None)
        with progress_bar(title, shown=show_progress) as show:
            reader.on_progress = lambda rows, share: show(counted(rows, "row"), share)
            yield reader
        _say_rows(reader)


def _say_columns(reader: "Reader", *, with_advice: bool) -> None:
    from stream_cluster.files.columns.names import listed

    chosen = reader.selection
    for note in chosen.notes:
        say(note)
    if chosen.vector:
        say(f"Features ({chosen.features.numeric:,}): the vector {chosen.vector}")
    elif chosen.numeric:
        say(f"Features ({len(chosen.numeric):,}): {listed(chosen.numeric)}")
    if chosen.text:
        say(f"Text, {'to cluster on' if chosen.needs_text else 'for keywords'}: {chosen.text}")
    if chosen.categorical:
        buckets = chosen.features.hash_buckets
        kind = f"Hashed into {counted(buckets, 'feature')}" if buckets else f"Categories ({len(chosen.categorical):,})"
        say(f"{kind}: {listed(chosen.categorical)}")
    if chosen.group:
        say(f"Groups: {chosen.group}")
    by_reason: dict[str, list[str]] = {}
    for column, reason in chosen.left_out.items():
        by_reason.setdefault(reason, []).append(column)
    if by_reason:
        say("Left out: " + "; ".join(f"{listed(columns)} ({reason})" for reason, columns in by_reason.items()))
    if with_advice and any(not reason.startswith(("not in", "--ignore")) for reason in by_reason):
        say("  To use one, list it: numbers and dates in input.features, others in input.categorical or input.text.")


def _say_rows(reader: "Reader") -> None:
    tally = reader.tally
    skipped = f" Skipped {counted(tally.empty_rows, 'empty row')}." if tally.empty_rows else ""
    say(f"Read {counted(tally.rows, 'row')} and rejected {tally.rejected.total():,}.{skipped}")
    for cause, count in tally.rejected.most_common(_MOST_CAUSES):
        numbers = tally.first_rejected[cause][:_MOST_ROW_NUMBERS]
        more = f" and {count - len(numbers):,} more" if count > len(numbers) else ""
        say(f"  {cause}: row{'s' * (count > 1)} {', '.join(map(str, numbers))}{more}")
    if len(tally.rejected) > _MOST_CAUSES:
        say(f"  and {counted(len(tally.rejected) - _MOST_CAUSES, 'other cause')}")
    # Where gaps are filled already, what is missing is a key or a whole vector, and no mean stands in for those.
    if reader.selection.features.missing == "reject" and any(cause.endswith(_GAPS) for cause in tally.rejected):
        say("  To keep rows that lack a value, pass --set input.missing=mean.")


def account_of(reader: "Reader") -> dict[str, Any]:
    """What `reading` says, for `--json`."""
    chosen, tally = reader.selection, reader.tally
    return {
        "rows": tally.rows,
        "rejected": tally.rejected.total(),
        "empty_rows": tally.empty_rows,
        "sampled": tally.sampled,
        "used": [*([chosen.vector] if chosen.vector else chosen.numeric), *chosen.coded]
        + [chosen.text] * chosen.needs_text,
        "left_out": chosen.left_out,
        "id": chosen.id,
        "rejections": [
            {"cause": cause, "count": count, "first_rows": tally.first_rejected[cause]}
            for cause, count in tally.rejected.most_common()
        ],
    }
