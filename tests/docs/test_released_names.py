"""A program that follows the released docs finds every name that it uses."""

import pkgutil
import tomllib
from pathlib import Path

import click
import pytest

from stream_cluster import Config
from stream_cluster.cli import cli
from stream_cluster.config.messages import settings_of
from stream_cluster.telemetry import Telemetry
from stream_cluster.web.metrics import registry_of

RELEASED = tomllib.loads(Path(__file__).with_name("released.toml").read_text())


@pytest.mark.parametrize(("words", "options"), RELEASED["commands"].items(), ids=list(RELEASED["commands"]))
def test_commands_and_their_options(words, options):
    command = cli
    for word in words.split():
        command = command.get_command(click.Context(command), word)
    assert set(options.split()) <= {name for option in command.params for name in option.opts + option.secondary_opts}


def test_settings():
    assert set(RELEASED["settings"].split()) <= dict(settings_of(Config)).keys()


def test_metrics():
    families = registry_of(Telemetry(Config(input={"topic": "events"}))).collect()
    served = {family.name + "_total" * (family.type == "counter") for family in families}
    assert {f"stream_cluster_{name}" for name in RELEASED["metrics"].split()} <= served


@pytest.mark.parametrize("name", RELEASED["python"].split())
def test_python_names(name):
    assert callable(pkgutil.resolve_name(name))
