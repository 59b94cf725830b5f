"""The `stream-cluster` command. Command modules import what is heavy only when they run, so `--help` is quick."""

import os
import sys
from importlib import import_module

import click

from stream_cluster.errors import StreamClusterError

# Each command's module and attribute, in the order that a newcomer needs them.
_COMMANDS = {
    "demo": "local:demo",
    "broker": "local:broker",
    "run": "run:run",
    "check": "check:check",
    "send": "send:send",
    "tail": "tail:tail",
    "models": "models:models",
    "dead-letters": "dead_letters:dead_letters",
    "fit": "files:fit",
    "predict": "files:predict",
    "replay": "files:replay",
    "choose-k": "files:choose_k",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, attribute = _COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), attribute)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="stream-cluster")
def cli() -> None:
    """Label Kafka events with their cluster, live, under ids that keep their meaning."""


def main() -> None:
    # Idle BLAS threads spin at start-up; the work is threaded by this package, within the container's CPU limit.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        cli(prog_name="stream-cluster")
    except StreamClusterError as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(error.exit_code)
