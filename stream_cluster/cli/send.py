"""`send`: a file's rows as events."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stream_cluster.cli.common import json_option, print_json, with_config
from stream_cluster.cli.descriptions import counted
from stream_cluster.cli.file_account import account_of, reading, say
from stream_cluster.cli.file_options import events_a_second, with_file

if TYPE_CHECKING:
    from stream_cluster.config import Config
    from stream_cluster.files.readers.table import ReadOptions


@click.command()
@click.option("--rate", type=float, callback=events_a_second, metavar="N", help="Events a second. Default: no limit.")
@click.option("--spread", is_flag=True, help="Use every partition. Default: the first, which keeps the rows' order.")
@json_option
@with_config
@with_file
def send(config: "Config", file: Path, options: "ReadOptions", rate: float | None, spread: bool, as_json: bool) -> None:
    """Send a file's rows to the input topic as events."""
    import asyncio

    from stream_cluster.files.writers.events import send_rows

    topic = config.input.require_topic()
    options = replace(options, keeps_cells=True, makes_vector=True)
    with reading(file, options, config, "Sending") as reader:
        say(f"Event ids: {reader.selection.id or 'the row numbers, from 1'}")
        if reader.has_header:
            say("Each column is also sent under its own name, unless you --ignore it.")
        asyncio.run(send_rows(reader, config, rate=rate, spread=spread))
    if as_json:
        print_json({"topic": topic, "sent": reader.tally.usable, "file": account_of(reader)})
    else:
        click.echo(f"Sent {counted(reader.tally.usable, 'event')} to {topic}.")
