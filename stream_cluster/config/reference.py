"""Writes the settings' reference from the settings themselves.

`python -m stream_cluster.config.reference`, at the project's root, rewrites the two files that hold it.
"""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel

from stream_cluster.config import Config

EXAMPLE_FILE, MANUAL_PAGE = Path("config/all-options.toml"), Path("docs/configuration.md")
MARKER = "<!-- Below this line, `python -m stream_cluster.config.reference` writes the page. -->\n"

_REQUIRED = {"input.topic": "events", "model.k": 8}


class Setting(NamedTuple):
    name: str
    default: str | None  # As TOML.
    meaning: str


def _choices(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _tables(section: BaseModel, name: str = "") -> Iterator[tuple[str, str, list[Setting]]]:
    defaults, settings = section.model_dump(mode="json"), []
    inner: list[tuple[str, str, list[Setting]]] = []
    for key, field in type(section).model_fields.items():
        if isinstance(field.default, BaseModel):
            inner += _tables(field.default, f"{name}.{key}".lstrip("."))
            continue
        meaning = " ".join((field.description or "").split())
        if len(choices := _choices(field.annotation)) > 1:
            meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
        settings.append(Setting(key, None if defaults[key] is None else json.dumps(defaults[key]), meaning))
    yield name, (section.__doc__ or "") if name else "", settings
    yield from inner


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 116, initial_indent="# ", subsequent_indent="# ")


def example_file() -> str:
    lines = _comment("Every option. Those that are commented out stand at their defaults, where they have one.")
    for table, purpose, settings in _tables(Config()):
        lines += ["", *_comment(purpose), f"[{table}]"] if table else []
        for name, default, meaning in settings:
            required = _REQUIRED.get(f"{table}.{name}")
            line = f"{name} = {json.dumps(required)}" if required else f"# {name} = {default or '...'}"
            lines += ["", *_comment(meaning), line]
    return "\n".join(lines) + "\n"


def manual_page(page: str) -> str:
    lines = []
    for table, _, settings in _tables(Config()):
        lines += [
            "",
            f"## `[{table}]`" if table else "## Top level",
            "",
            "| key | default | meaning |",
            "|---|---|---|",
        ]
        lines += [
            f"| `{name}` | {f'`{default}`' if default else ''} | {meaning} |" for name, default, meaning in settings
        ]
    return page.partition(MARKER)[0] + MARKER + "\n".join(lines) + "\n"


if __name__ == "__main__":
    EXAMPLE_FILE.write_text(example_file())
    MANUAL_PAGE.write_text(manual_page(MANUAL_PAGE.read_text()))
