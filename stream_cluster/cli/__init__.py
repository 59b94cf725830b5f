"""The `stream-cluster` command. Command modules import what is heavy only when they run, so `--help` is quick."""

import errno
import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from stream_cluster.errors import StreamClusterError
from stream_cluster.runtime.collector import collect_seldom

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
    collect_seldom()
    try:
        cli(prog_name="stream-cluster")
    except StreamClusterError as error:
        _fail(error)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        _fail(StreamClusterError(f"can't write {error.filename or 'the output'}: {error.strerror}"))


def _fail(error: StreamClusterError) -> NoReturn:
    click.echo(f"error: {error}", err=True)
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python's last flush would fail aloud.
    sys.exit(error.exit_code)
