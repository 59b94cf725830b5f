"""`check`: would a worker run with this config?"""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from stream_cluster.cli.common import json_option, print_json, with_client, with_config

if TYPE_CHECKING:
    from stream_cluster.config import Config

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@json_option
@with_config
def check(config: "Config", as_json: bool) -> None:
    """Check the config, connection, topics, ACLs and newest events. Writes nothing."""
    config.input.require_topic()
    config.model.require_k()
    from stream_cluster.admin.check import Checker
    from stream_cluster.runtime.logs import printable

    report = with_client(config, lambda client, _: Checker(client, config).run())
    if as_json:
        needed = [
            {"name": each.name, "partitions": each.partitions, "settings": each.settings} for each in report.topics
        ]
        findings, acls = (list(map(asdict, entries)) for entries in (report.findings, report.acls))
        print_json({"ok": not report.exit_code, "checks": findings, "topics": needed, "acls": acls})
    else:
        for finding in report.findings:
            status = click.style(f"{finding.status:<8}", fg=_COLOURS[finding.status])
            click.echo(f"{status}{finding.check:<18} {printable(finding.detail)}")
        if report.topics:
            click.echo("\nTopics that it writes, as it would create them:")
        for blueprint in report.topics:
            click.echo(f"  {blueprint.name}: {blueprint.describe()}")
        click.echo("\nACLs that it needs:")
        for acl in report.acls:
            click.echo(f"  {acl.resource} {acl.name}: {', '.join(acl.operations)}")
    if failed := [finding for finding in report.findings if finding.status == "failed"]:
        click.echo(f"error: {printable(failed[0].detail)}", err=True)
    sys.exit(report.exit_code)
