"""Where results go. A file appears whole or not at all, and is never one that the command reads."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stream_cluster.errors import StreamClusterError, UsageError

STANDARD_OUTPUT = Path("-")


def check_destination(path: Path | None, others: Iterable[Path | None], *, may_be_stdout: bool = False) -> None:
    """Refuse, before any work is done, a path that can't be written or that is one of the command's `others`."""
    if path == STANDARD_OUTPUT and not may_be_stdout:
        raise UsageError("a model or a report can't go to stdout, which has the command's result: name a file")
    if path is None or path == STANDARD_OUTPUT or _is_stream(path):
        return
    for other in filter(None, others):
        if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
            raise UsageError(f"can't write {path}: that would overwrite {other}; choose another name")
    folder = path.resolve().parent
    if path.is_dir():
        raise UsageError(f"can't write {path}: it is a folder")
    if not folder.is_dir():
        raise UsageError(f"can't write {path}: there is no folder {folder}")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise UsageError(f"can't write {path}: permission denied")


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


@contextmanager
def _explained(name: object) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StreamClusterError(f"can't write {name}: {error.strerror or error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write, which takes the place of `path` if the block ends well."""
    with _explained(path):
        if _is_stream(path):
            yield path
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name[:100]}.{os.getpid()}.part")
        try:
            draft.touch()
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path | None) -> Iterator[BinaryIO]:
    """The file at `path`, or standard output."""
    if path is None or path == STANDARD_OUTPUT:
        with _explained("the output"):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
    else:
        with replacing(path) as draft, draft.open("wb") as file:
            yield file
