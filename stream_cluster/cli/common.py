"""The options and output that commands share."""

import functools
import json
import math
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from stream_cluster.config import Config

Result = TypeVar("Result")

DEFAULT_CONFIG = Path("stream-cluster.toml")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _load_config(path: Path | None, overrides: Sequence[str]) -> "Config":
    """Load the config as every command does, and set up the log."""
    from stream_cluster.config import Config
    from stream_cluster.runtime import logs

    config = Config.load(path or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None), overrides)
    logs.configure(config.log)
    return config


def with_config(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--config` and `--set`, and pass the result as `config`. A command's own `-k` is short for `model.k`."""

    @click.option(
        "--config",
        "config_path",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help=f"The config file. Default: {DEFAULT_CONFIG}, if present.",
    )
    @click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a setting.")
    @functools.wraps(command)
    def configured(config_path: Path | None, overrides: tuple[str, ...], k: str | None = None, **options: Any) -> None:
        command(config=_load_config(config_path, [*overrides, *([] if k is None else [f"model.k={k}"])]), **options)

    return configured


def until_signalled(job: Callable[[], Awaitable[None]]) -> None:
    """Run a job that ends only when told to: SIGTERM or Ctrl-C cancels it, and that is no failure."""
    import asyncio
    import signal

    from stream_cluster.runtime.collector import collect_as_usual
    from stream_cluster.runtime.tasks import first_of

    async def run() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await first_of(job(), stop.wait())

    collect_as_usual()
    asyncio.run(run())


def with_client(config: "Config", job: Callable[..., Awaitable[Result]], *arguments: object) -> Result:
    """Run `job(client, config, *arguments)` to its end."""
    import asyncio

    from stream_cluster.kafka.client.client import KafkaClient

    async def run() -> Result:
        with KafkaClient(config.kafka) as client:
            return await job(client, config, *arguments)

    return asyncio.run(run())


def _plain(value: object) -> object:
    """What JSON lacks, as the nearest thing that it has: bytes in hexadecimal, and null for NaN."""
    match value:
        case dict():
            return {key if isinstance(key, str) else str(_plain(key)): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case float():
            return value if math.isfinite(value) else None
        case bytes():
            return value.hex()
    return value if value is None or isinstance(value, str | int) else str(value)


def to_json(result: object, *, indent: int | None = None) -> str:
    try:
        return json.dumps(result, indent=indent, allow_nan=False)
    except (TypeError, ValueError):
        return json.dumps(_plain(result), indent=indent)


def print_json(result: object) -> None:
    click.echo(to_json(result, indent=2))
