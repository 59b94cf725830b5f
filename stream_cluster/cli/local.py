"""The commands that bring their own Kafka."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import click

from stream_cluster.cli.common import with_config
from stream_cluster.errors import UsageError

if TYPE_CHECKING:
    from stream_cluster.config import Config


@contextmanager
def _local_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"the local Kafka needs {error.name}: install stream-cluster with its `local` extra, "
            'such as pip install ".[local]" in a checkout'
        ) from None


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Make Ctrl-C and SIGTERM an ordinary way out."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=9092, show_default=True, help="0 takes a free one.", metavar="PORT"
)
@with_config
def broker(config: "Config", port: int) -> None:
    """Run a local Kafka until Ctrl-C.

    It listens on 127.0.0.1 only, and its data goes when it stops. Its address is printed once it is ready.
    """
    with _until_stopped(), _local_extra():
        from stream_cluster.local.broker import local_kafka

        with local_kafka(port) as kafka:
            click.echo(kafka.bootstrap)
            click.echo("Kafka is ready. Ctrl-C stops it and discards its data.", err=True)
            while True:
                time.sleep(1)
                kafka.check()


@click.command()
def demo() -> None:
    """See it work: a local Kafka, a drifting stream, a worker and its dashboard."""
