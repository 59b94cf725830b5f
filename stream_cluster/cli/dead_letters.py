"""`dead-letters`: the events that could not be labelled."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from stream_cluster.cli.common import json_option, print_json, with_client, with_config

if TYPE_CHECKING:
    from stream_cluster.admin.dead_letters import Cause
    from stream_cluster.config import Config


@click.group("dead-letters")
def dead_letters() -> None:
    """List and retry the events that could not be labelled."""


def _print_causes(causes: list["Cause"]) -> None:
    from stream_cluster.runtime.logs import printable

    for cause in causes:
        click.echo(printable(f"{cause.count:>9,}  {cause.kind}"))
        for example in cause.examples:
            click.echo(printable("{:11}partition {partition}, offset {offset}: {message}".format("", **example)))


@dead_letters.command("list")
@json_option
@with_config
def list_(config: "Config", as_json: bool) -> None:
    """Count the dead letters by cause, less those that a retry has labelled."""
    from stream_cluster.admin.dead_letters import list_dead_letters

    causes = with_client(config, list_dead_letters)
    if as_json:
        return print_json([asdict(cause) for cause in causes])
    click.echo(f"{sum(cause.count for cause in causes):,} dead letters in {config.dead_letter_topic}")
    _print_causes(causes)


@dead_letters.command()
@json_option
@with_config
def retry(config: "Config", as_json: bool) -> None:
    """Label the dead letters that now decode, each once, into the labels topic."""
    from stream_cluster.admin.retry import retry_dead_letters

    labelled, causes = with_client(config, retry_dead_letters)
    remaining = sum(cause.count for cause in causes)
    if as_json:
        return print_json({"labelled": labelled, "remaining": remaining, "causes": [asdict(each) for each in causes]})
    click.echo(f"{labelled:,} labelled, {remaining:,} still can't be")
    _print_causes(causes)
