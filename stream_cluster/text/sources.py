"""Where an embedder's files are: in a folder, or on the Hugging Face hub."""

import io
import logging
import sys
from collections.abc import Collection
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import Any, NamedTuple

from stream_cluster.errors import StreamClusterError, UsageError

log = logging.getLogger(__name__)

TOKENIZER, POOLING = "tokenizer.json", "1_Pooling/config.json"

_USUAL_NETWORKS = ("onnx/model.onnx", "model.onnx")


class Source(NamedTuple):
    name: str  # Finds these very files again.
    folder: Path
    network: Path


def locate(name: str) -> Source:
    """`name` is `folder[/file.onnx]` or `owner/model[/file.onnx][@revision]`."""
    path = Path(name).expanduser().absolute()
    if path.is_dir():
        return _in_folder(path, None, name)
    if path.is_file():
        folder = next((each for each in path.parents[:2] if (each / TOKENIZER).is_file()), path.parent)
        return _in_folder(folder, path.relative_to(folder).as_posix(), name)
    if name.startswith((".", "~")) or Path(name).is_absolute() or "/" not in name:
        raise UsageError(f"the embedder {name} is no folder here, nor a name on the hub such as owner/model")
    return _on_hub(name)


def _in_folder(folder: Path, file: str | None, name: str) -> Source:
    files = [each.relative_to(folder).as_posix() for pattern in ("*", "*/*") for each in folder.glob(pattern)]
    network = folder / _network_among(files, file, name)
    return Source(str(network), folder, network)


def _network_among(files: Collection[str], wanted: str | None, name: str) -> str:
    networks = sorted(file for file in files if file.endswith(".onnx"))
    if not networks:
        raise UsageError(f"the embedder {name} has no ONNX file")
    if TOKENIZER not in files:
        raise UsageError(f"the embedder {name} has no {TOKENIZER}")
    choices = [wanted] if wanted else networks if len(networks) == 1 else _USUAL_NETWORKS
    if found := next((file for file in choices if file in networks), None):
        return found
    raise UsageError(f"the embedder {name} should end in the path of one of its ONNX files: {', '.join(networks)}")


def _progress() -> Any:
    """The hub's own bars on a terminal. Elsewhere they would garble the log, so a line is logged now and then."""
    from tqdm import tqdm

    class Logged(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"file": io.StringIO(), "mininterval": 5, "disable": False})

        def display(self, *_: object, **__: object) -> None:
            if self.unit == "B" and 0 < self.n < (self.total or 0):
                log.info("downloaded %.0f of %.0f MB", self.n / 1e6, self.total / 1e6)

    return None if sys.stderr.isatty() else Logged


def _on_hub(name: str) -> Source:
    """What was downloaded before is used without a word to the hub."""
    import huggingface_hub as hub

    path, _, revision = name.partition("@")
    owner, model, *rest = path.split("/")
    repository, file = f"{owner}/{model}", "/".join(rest)

    def snapshot(file: str, *, is_cached: bool) -> Source:
        wanted = [TOKENIZER, POOLING, f"{escape(file)}*"]  # Large weights lie beside their network.
        folder = Path(
            hub.snapshot_download(
                repository,
                revision=revision or None,
                allow_patterns=wanted,
                local_files_only=is_cached,
                tqdm_class=_progress(),
            )
        )
        return _in_folder(folder, file, name)._replace(name=f"{repository}/{file}@{folder.name}")

    for cached in [file] if file else _USUAL_NETWORKS:
        with suppress(OSError, ValueError):
            return snapshot(cached, is_cached=True)
    log.info("downloading the embedder", extra={"embedder": name})
    try:
        listed = hub.model_info(repository, revision=revision or None, timeout=30).siblings or []
        return snapshot(_network_among([each.rfilename for each in listed], file, name), is_cached=False)
    except UsageError:
        raise
    except Exception as error:  # The hub's client lets the errors of its HTTP library and of the disk through.
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise StreamClusterError(
            f"can't download the embedder {name} from the Hugging Face hub: {cause.rstrip('.')}. "
            "Check the name and the connection, or set input.embedder to a folder that holds it"
        ) from None
