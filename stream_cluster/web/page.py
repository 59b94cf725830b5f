"""Packs the reports' script, styles and data into one HTML file that needs nothing else."""

import base64
import hashlib
import html
import posixpath
import re
from os import PathLike
from pathlib import Path
from string import Template
from typing import Any

from stream_cluster.errors import UsageError
from stream_cluster.web.serializer import to_json

STATIC = Path(__file__).parent / "static"

_STYLES = ("common/base.css", "common/figures.css", "map/map.css", "clusters/clusters.css", "report/report.css")
_IMPORT = re.compile(r'^import \{[^}]*\} from "([\w./]+)";\n', re.MULTILINE)


def write_page(path: str | PathLike[str], title: str, data: dict[str, Any]) -> None:
    script = "\n".join(_with_imports("report/report.js", {}).values())
    style = "\n".join(_text_of(name) for name in _STYLES)
    page = Template(_text_of("report/report.html")).substitute(
        title=html.escape(title),
        icon=base64.b64encode(_text_of("common/icon.svg").encode()).decode(),
        script=script,
        script_hash=_hash_of(script),
        style=style,
        style_hash=_hash_of(style),
        # Without a "<", no text in the data can end the element that holds it.
        data=to_json(data).decode().replace("<", "\\u003c"),
    )
    try:
        Path(path).write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise UsageError(f"can't write the report {path}: {error.strerror}") from None


def _text_of(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _with_imports(name: str, modules: dict[str, str]) -> dict[str, str]:
    """Add a module after those that it imports. They will share one scope, so their top-level names must differ."""
    if name not in modules:
        source = _text_of(name)
        for imported in _IMPORT.findall(source):
            _with_imports(posixpath.normpath(f"{name}/../{imported}"), modules)
        modules[name] = _IMPORT.sub("", source)
    return modules


def _hash_of(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
