"""`models`: the history in the models topic, and changes to it."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stream_cluster.cli.common import json_option, print_json, to_json, until_signalled, with_client, with_config
from stream_cluster.cli.descriptions import history_header, history_line
from stream_cluster.errors import StreamClusterError

if TYPE_CHECKING:
    from stream_cluster.clustering.model.model import Model
    from stream_cluster.config import Config

_version_argument = click.argument("version", type=click.IntRange(min=1), required=False)


@click.group()
def models() -> None:
    """Show the models, and export, import, roll back, pin or refit them."""


def _find(config: "Config", version: int | None) -> "Model":
    from stream_cluster.admin.models import find_model

    return with_client(config, find_model, version)


def _amend(config: "Config", as_json: bool, successor: Callable[["Model", float], "Model"]) -> None:
    from stream_cluster.admin.models import amend

    _announce(with_client(config, amend, successor), as_json)


def _summary(model: "Model", moves: dict[str, Any] | None) -> dict[str, Any]:
    return model.summary() | ({"moves": moves} if moves else {})


def _announce(model: "Model", as_json: bool) -> None:
    if as_json:
        return print_json(model.summary())
    pin = "pinned: no refit replaces it until `stream-cluster models unpin`" if model.pinned else "not pinned"
    click.echo(f"Model {model.version} is the current one, and {pin}.")


@models.command("list")
@click.option("--follow", is_flag=True, help="Keep printing new models; with --json, one on each line.")
@json_option
@with_config
def list_(config: "Config", follow: bool, as_json: bool) -> None:
    """List the models, oldest first."""
    from stream_cluster.admin.models import read_models, read_moves
    from stream_cluster.kafka.admin.topics import wait_for
    from stream_cluster.kafka.client.client import KafkaClient
    from stream_cluster.runtime.tasks import first_of

    shown, moves = 0, with_client(config, read_moves)

    def show(model: "Model") -> None:
        """Print each as it is read: a history of large models does not fit in memory."""
        nonlocal shown
        moved = moves.summary(model.version)
        if not as_json:
            if not shown:
                click.echo(history_header("created"))
            click.echo(history_line(model, time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(model.created)), moved))
        else:
            click.echo(("" if follow else ",\n " if shown else "[") + to_json(_summary(model, moved)), nl=follow)
        shown += 1

    async def keep_showing() -> None:
        with KafkaClient(config.kafka) as client:
            await wait_for(client, config.models_topic)
            client.patience_s = None
            topic = await read_models(client, config, show)
            await first_of(topic.follow(), topic.until(lambda: topic.log.newer_format))
            topic.require_readable()

    if follow:
        return until_signalled(keep_showing)
    topic = with_client(config, read_models, show)
    if as_json:
        click.echo("]" if shown else "[]")
    topic.require_readable()
    if not as_json and not shown:
        click.echo(f"There is no model in {config.models_topic} yet.")


@models.command()
@_version_argument
@click.option("--group", metavar="VALUE", help="Show the clusters of this value of input.group.")
@json_option
@with_config
def show(config: "Config", version: int | None, group: str | None, as_json: bool) -> None:
    """Explain each cluster of a model. Default: the current one."""
    from stream_cluster.admin.models import read_moves
    from stream_cluster.cli.descriptions import describe_moves, print_model

    model = _find(config, version)
    model = model if group is None else model.group(group)
    moves = with_client(config, read_moves).summary(model.version) if group is None else None
    if as_json:
        return print_json(_summary(model, moves))
    print_model(model)
    if moves:
        click.echo(f"\nIt {describe_moves(moves)}.")


@models.command()
@click.argument("cluster", metavar="ID", type=int)
@click.argument("text")
@json_option
@with_config
def name(config: "Config", cluster: int, text: str, as_json: bool) -> None:
    """Give a cluster a name that stays with it. An empty TEXT removes it."""
    from stream_cluster.training.groups.ids import for_cluster
    from stream_cluster.training.ids.operator_actions import with_name

    _amend(
        config,
        as_json,
        lambda current, now: for_cluster(current, cluster, lambda own: with_name(own, cluster, text, now)),
    )


@models.command()
@click.argument("cluster", metavar="ID", type=int)
@json_option
@with_config
def accept(config: "Config", cluster: int, as_json: bool) -> None:
    """End a cluster's probation: its events are ordinary from now on."""
    from stream_cluster.training.groups.ids import for_cluster
    from stream_cluster.training.ids.operator_actions import accepted

    _amend(config, as_json, lambda current, now: for_cluster(current, cluster, lambda own: accepted(own, cluster, now)))


@models.command()
@_version_argument
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), required=True, metavar="FILE", help="Where to write it."
)
@with_config
def export(config: "Config", version: int | None, output: Path) -> None:
    """Write a model to a file. Default: the current one."""
    from stream_cluster.files.writers.destination import check_destination, writing

    check_destination(output, [config.path])
    model = _find(config, version)
    with writing(output) as file:  # An earlier backup stays until this one is whole.
        file.write(model.to_bytes())
    click.echo(f"Wrote model {model.version} to {output}.", err=True)


@models.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@json_option
@with_config
def import_(config: "Config", file: Path, as_json: bool) -> None:
    """Make a model file the current model, pinned."""
    from stream_cluster.admin.models import import_model
    from stream_cluster.clustering.model.model import Model

    _announce(with_client(config, import_model, Model.load(file)), as_json)


@models.command()
@click.argument("version", type=click.IntRange(min=1))
@json_option
@with_config
def rollback(config: "Config", version: int, as_json: bool) -> None:
    """Make an earlier model the current one again, as a new, pinned version."""
    from stream_cluster.training.groups.ids import rolled_back

    found = _find(config, version)
    old = found if config.model.examples else found.without_examples()
    _amend(config, as_json, lambda current, now: rolled_back(current, old, now))


@models.command()
@json_option
@with_config
def pin(config: "Config", as_json: bool) -> None:
    """Keep the current model: no refit replaces it."""
    from stream_cluster.training.ids.operator_actions import with_pin

    _amend(config, as_json, lambda current, now: with_pin(current, True, now))


@models.command()
@json_option
@with_config
def unpin(config: "Config", as_json: bool) -> None:
    """Let refits replace the current model again."""
    from stream_cluster.training.ids.operator_actions import with_pin

    _amend(config, as_json, lambda current, now: with_pin(current, False, now))


@models.command()
@with_config
def adopt(config: "Config") -> None:
    """Hand the models to this config, after their stream has moved to another topic."""
    from stream_cluster.admin.models import adopt_topic

    with_client(config, adopt_topic)
    click.echo(f"{config.models_topic} now serves {config.input.topic}. Workers with another config stop.")


@models.command()
@click.option("--fresh", is_flag=True, help="Start the ids afresh, after the models topic was lost.")
@click.option(
    "--timeout", type=click.FloatRange(min=0), default=60, show_default=True, help="Seconds to wait for the trainer."
)
@json_option
@with_config
def refit(config: "Config", fresh: bool, timeout: float, as_json: bool) -> None:
    """Have the running trainer refit now, and report what came of it."""
    from stream_cluster.admin.models import request_refit, start_afresh

    if fresh:
        with_client(config, start_afresh)
        version, verdict, failed = None, "the ids start afresh with the next model: start the workers", False
    else:
        answer = with_client(config, request_refit, timeout)
        version, verdict, failed = answer.version, answer.verdict, answer.failed
    if failed:
        raise StreamClusterError(verdict)
    if as_json:
        return print_json({"published": version is not None, "version": version, "verdict": verdict})
    from stream_cluster.runtime.logs import printable

    click.echo(printable(f"Published model {version}: {verdict}" if version else f"No new model: {verdict}"))
