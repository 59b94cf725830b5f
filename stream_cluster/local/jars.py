"""Apache Kafka's jars: downloaded once, and checked against `jars.sha256` at every start.

That list is the run-time closure of `kafka_2.13` and `slf4j-simple`, so no dependency is resolved on a user's machine.
"""

import hashlib
import logging
import tempfile
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple, Self

from filelock import FileLock
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress

from stream_cluster.errors import StreamClusterError

KAFKA_VERSION = "4.4.0"

logger = logging.getLogger(__name__)


class Jar(NamedTuple):
    sha256: str
    group: str
    artifact: str
    version: str

    @classmethod
    def parse(cls, line: str) -> Self:
        sha256, coordinate = line.split()
        return cls(sha256, *coordinate.split(":"))

    @property
    def name(self) -> str:
        return f"{self.artifact}-{self.version}.jar"

    def is_at(self, path: Path) -> bool:
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256


def kafka_jars() -> list[Path]:
    """Kafka's class path, in the user's cache folder."""
    listed = (files(__package__) / "jars.sha256").read_text().splitlines()
    return fetch([Jar.parse(line) for line in listed], user_cache_path("stream-cluster") / f"kafka-{KAFKA_VERSION}")


def fetch(jars: Sequence[Jar], folder: Path) -> list[Path]:
    """Download the jars that `folder` lacks or holds damaged. Several processes may do so at once."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if missing := [jar for jar in jars if not jar.is_at(folder / jar.name)]:
                _download(missing, folder)
    except OSError as error:
        raise StreamClusterError(f"can't keep Kafka's jars in {folder}: {error.strerror}") from None
    return [folder / jar.name for jar in jars]


def _download(jars: Sequence[Jar], folder: Path) -> None:
    from jgo.config import GlobalSettings
    from jgo.constants import MAVEN_CENTRAL_URL
    from jgo.maven import MavenContext

    logger.info("Downloading Apache Kafka, once", extra={"jars": len(jars), "folder": str(folder)})
    repositories = GlobalSettings.load().repositories or {"central": MAVEN_CENTRAL_URL}
    console = Console(stderr=True)
    columns = (f"Downloading Kafka {KAFKA_VERSION}", BarColumn(), MofNCompleteColumn(), "{task.description}")
    with (
        tempfile.TemporaryDirectory(dir=folder) as staging,
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        maven = MavenContext(repo_cache=Path(staging), local_repos=[], remote_repos=repositories, timeout=30)
        task = progress.add_task("", total=len(jars))
        for jar in jars:
            progress.update(task, description=jar.name)
            try:
                path = maven.project(jar.group, jar.artifact).at_version(jar.version).artifact().resolve()
            except (OSError, RuntimeError) as error:
                raise StreamClusterError(
                    f"can't download {jar.name}: {error}\n"
                    "The first start needs Maven Central, or a mirror: "
                    "put `mirror = URL` under [repositories] in ~/.config/jgo.conf"
                ) from None
            if not jar.is_at(path):
                raise StreamClusterError(f"the download of {jar.name} does not have the expected SHA-256")
            path.replace(folder / jar.name)
            progress.advance(task)
