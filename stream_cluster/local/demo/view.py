"""The demo on a terminal: a live panel while it runs, and its summary."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.bar import Bar
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from stream_cluster.clustering.model.identity import Change
from stream_cluster.clustering.model.model import Model
from stream_cluster.local.demo.stream import FEATURES, story_at
from stream_cluster.telemetry import Telemetry

_COLOURS = ("blue", "yellow", "green", "magenta", "cyan", "red")
_PLAIN_INTERVAL_S = 5
_RATE_WINDOW_S = 3


class Progress:
    """Shows how far the demo is: redrawn in place on a terminal, and elsewhere as a line every few seconds."""

    def __init__(self, console: Console, draw: Callable[[RenderableType], None]) -> None:
        self._console = console
        self._draw = draw
        self._counts: deque[tuple[float, int]] = deque()
        self._next_line_s = _RATE_WINDOW_S

    def stage(self, text: str) -> None:
        if self._console.is_terminal:
            self._draw(Spinner("dots", text))
        else:
            self._console.print(text, soft_wrap=True)

    def dashboard(self, url: str) -> None:
        self._console.print(
            Text.assemble("Dashboard: ", (url, f"bold link {url}"), "   Ctrl-C stops the demo."), soft_wrap=True
        )

    def stream(self, second: float, labels: int, model: Model, telemetry: Telemetry) -> None:
        now = time.monotonic()
        self._counts.append((now, labels))
        while now - self._counts[0][0] > _RATE_WINDOW_S:
            self._counts.popleft()
        since, before = self._counts[0]
        rate = (labels - before) / max(now - since, 1e-3)
        headline = f"{labels:,} labels, {rate:,.0f} events/s, model {model.version}, {len(model.ids)} clusters"
        if self._console.is_terminal:
            story = Text(f"{second:.0f} s: {story_at(second)}", "italic")
            self._draw(Group("", Text(headline, "bold"), story, _clusters(model), *_latest_changes(telemetry)))
        elif second >= self._next_line_s:
            self._next_line_s += _PLAIN_INTERVAL_S
            self._console.print(f"{second:3.0f} s: {headline}; {story_at(second)}", soft_wrap=True)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    console = Console(stderr=True, highlight=False)
    with Live(console=console, transient=True, redirect_stdout=False, redirect_stderr=console.is_terminal) as live:
        yield Progress(console, live.update)


def _clusters(model: Model) -> Table:
    numbers = (Column(name, justify="right") for name in ("cluster", *FEATURES, "share"))
    table = Table(*numbers, "", box=box.SIMPLE_HEAD)
    for index in model.ids.argsort():
        cluster, share = int(model.ids[index]), float(model.shares[index])
        bar = Bar(float(model.shares.max()), 0, share, width=20, color=_COLOURS[cluster % len(_COLOURS)])
        table.add_row(str(cluster), *(f"{value:.1f}" for value in model.centroids[index]), f"{share:.0%}", bar)
    return table


def _latest_changes(telemetry: Telemetry) -> list[Text]:
    changes = [(version.number, change) for version in telemetry.versions for change in version.changes]
    return [Text(f"model {number}: {_in_words(change)}") for number, change in changes if number > 1][-4:]


def _in_words(change: Change) -> str:
    before, after = (" and ".join(map(str, ids)) for ids in (change.before, change.after))
    return (
        f"cluster {before} {change.kind} into {after}"
        if before and after
        else f"cluster {before or after} {change.kind}"
    )


def print_summary(summary: Mapping[str, Any]) -> None:
    console = Console(highlight=False)
    console.print(
        "Read back from the labels topic: {labelled:,} labels for {sent:,} events, from {models:,} models; "
        "{outliers:,} outliers, {repeated:,} repeats.".format_map(summary),
        soft_wrap=True,
    )
    table = Table(
        Column("cluster", justify="right"), Column("labels", justify="right"), "who was in it", box=box.SIMPLE_HEAD
    )
    for cluster in summary["clusters"]:
        shares = {name: count / cluster["labels"] for name, count in cluster["shoppers"].items()}
        who = ", ".join(f"{name} {share:.0%}" for name, share in shares.items() if share >= 0.01)
        table.add_row(str(cluster["id"]), f"{cluster['labels']:,}", who)
    if summary["clusters"]:
        console.print(table)
