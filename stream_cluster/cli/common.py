"""The options and output that commands share."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from stream_cluster.config import Config

DEFAULT_CONFIG = Path("stream-cluster.toml")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def load_config(path: Path | None, overrides: Sequence[str]) -> "Config":
    """Load the config as every command does, and set up the log."""
    from stream_cluster import logs
    from stream_cluster.config import Config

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
        command(config=load_config(config_path, [*overrides, *([] if k is None else [f"model.k={k}"])]), **options)

    return configured


def print_json(result: object, *, indent: int | None = 2) -> None:
    """Print to stdout. Bytes, which JSON lacks, come out in hexadecimal."""
    click.echo(json.dumps(result, indent=indent, default=lambda v: v.hex() if isinstance(v, bytes) else str(v)))
