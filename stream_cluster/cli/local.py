"""The commands that bring their own Kafka."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from stream_cluster.cli.common import json_option, print_json, with_config
from stream_cluster.errors import StreamClusterError, UsageError
from stream_cluster.runtime.collector import collect_as_usual

if TYPE_CHECKING:
    from stream_cluster.config import Config
    from stream_cluster.local.broker import LocalKafka


@contextmanager
def _local_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"the local Kafka needs {error.name}: install stream-cluster with its `local` extra, "
            'such as pip install ".[local]" in a checkout'
        ) from None


def _on_stop_signals(handler: Callable[[int, Any], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Make Ctrl-C and SIGTERM an ordinary way out."""
    collect_as_usual()
    _on_stop_signals(signal.default_int_handler)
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
@click.option(
    "--seconds",
    type=click.IntRange(min=1),
    metavar="N",
    help="End the stream after this long. Default: at Ctrl-C.",
)
@json_option
@with_config
def demo(config: "Config", seconds: int | None, as_json: bool) -> None:
    """See it work: a local Kafka, a drifting stream, a worker and its dashboard.

    Within a minute one cluster drifts, one splits and one appears. The demo ends with a summary that is read back from
    the labels topic. It has its own Kafka and events, and follows your seed and your model, refit and http settings.
    """
    with _until_stopped(), _local_extra():
        from stream_cluster.local.broker import local_kafka
        from stream_cluster.local.demo.settings import BROKER_PROPERTIES, demo_config

        click.echo("The first start downloads Kafka and compiles kernels. Later ones take seconds.", err=True)
        with local_kafka(properties=BROKER_PROPERTIES) as kafka:
            summary = _run_demo(demo_config(config, kafka.bootstrap), kafka, seconds)

        from stream_cluster.local.demo.view import print_summary

        (print_json if as_json else print_summary)(summary)
        if 0 < summary["labelled"] < summary["sent"]:
            raise StreamClusterError(f"{summary['sent'] - summary['labelled']:,} events were left without a label")


def _run_demo(config: "Config", kafka: "LocalKafka", seconds: int | None) -> dict[str, Any]:
    import asyncio
    import logging

    from stream_cluster.local.demo.runner import Demo
    from stream_cluster.local.demo.view import showing_progress

    if "level" not in config.log.model_fields_set:
        logging.getLogger("stream_cluster").setLevel(logging.WARNING)  # The progress display tells the rest.

    with showing_progress() as progress:
        running = Demo(config, kafka, progress)

        def finish(*_: object) -> None:
            _on_stop_signals(signal.default_int_handler)  # A second Ctrl-C does not wait for the last labels.
            running.stop()

        _on_stop_signals(finish)
        return asyncio.run(running.run(seconds))
