"""Reads each place that settings come from, and remembers which place gave each key."""

import os
import tomllib
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import SecretStr
from pydantic_settings import BaseSettings, EnvSettingsSource

from stream_cluster.errors import UsageError

ENV_PREFIX = "STREAM_CLUSTER_"
SECRETS_VARIABLE = f"{ENV_PREFIX}SECRETS_DIR"
DEFAULT_SECRETS_DIR = "/run/secrets/stream-cluster"


class Given(NamedTuple):
    key: str
    value: Any
    origin: str


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name.lower()}.")
        else:
            yield prefix + name.lower(), value


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"can't read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"can't read {path}: it is not UTF-8 text; save it as UTF-8") from None


def from_file(path: Path) -> list[Given]:
    try:
        table = tomllib.loads(_read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    return [Given(key, value, str(path)) for key, value in _flatten(table)]


def _key_of(name: str) -> str:
    return name.lower().removeprefix(ENV_PREFIX.lower()).replace("__", ".")


class _MountedSecret(SecretStr):
    """Read from its file at each use, since secrets are renewed more often than a worker restarts."""

    def __init__(self, text: str, path: Path) -> None:
        super().__init__(text)
        self._path = path

    def get_secret_value(self) -> str:
        with suppress(UsageError):  # While the file is being replaced, the last value stands.
            self._secret_value: str = _read_secret(self._path) or self._secret_value
        return self._secret_value


def _read_secret(path: Path) -> str:
    return _read_text(path).rstrip("\r\n")


def from_secrets(secret_keys: Container[str]) -> list[Given]:
    """One file for each key, named `kafka.sasl_plain_password` or as its variable."""
    folder = Path(os.environ.get(SECRETS_VARIABLE, DEFAULT_SECRETS_DIR))
    if not os.path.isdir(folder):  # noqa: PTH112 - Path.is_dir raises under a parent that may not be entered.
        if SECRETS_VARIABLE in os.environ:
            raise UsageError(f"{SECRETS_VARIABLE} names {folder}, which is not a folder")
        return []
    try:
        # Kubernetes keeps its own entries, such as `..data`, beside the keys.
        files = sorted(path for path in folder.iterdir() if not path.name.startswith(".") and path.is_file())
    except OSError as error:
        raise UsageError(f"can't read the secrets in {folder}: {error.strerror}") from None
    given = []
    for path in files:
        key, text = _key_of(path.name), _read_secret(path)
        value = _MountedSecret(text, path.absolute()) if text and key in secret_keys else text
        given.append(Given(key, value, f"the secret {path}"))
    return given


def from_environment(settings: type[BaseSettings]) -> list[Given]:
    """Variables with `__` and those that name a top-level setting. Others, which Kubernetes injects, are ignored."""
    variables = EnvSettingsSource(settings, env_ignore_empty=True).env_vars
    top_level = {name for name, field in settings.model_fields.items() if field.description}
    return [
        Given(_key_of(name), value, name.upper())
        for name, value in variables.items()
        if name.startswith(ENV_PREFIX.lower()) and ("__" in name or _key_of(name) in top_level)
    ]


def from_overrides(overrides: Sequence[str]) -> list[Given]:
    given = []
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals or not key.strip():
            raise UsageError("--set takes KEY=VALUE, such as --set model.k=5")
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        given.append(Given(key.strip().lower(), value[1:-1] if is_quoted else value, "--set"))
    return given


def merge(given: Sequence[Given]) -> dict[str, Any]:
    """Nest the keys into tables. Later entries win."""
    tables: dict[str, Any] = {}
    for key, value, _ in given:
        *parents, name = key.split(".")
        table = tables
        for parent in parents:
            if not isinstance(table.get(parent), dict):
                table[parent] = {}
            table = table[parent]
        table[name] = value
    return tables
