"""Notices when the config file is saved, and takes from it what can change while the worker runs."""

import asyncio
import logging
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path

from stream_cluster.config import Config
from stream_cluster.config.messages import settings_of
from stream_cluster.errors import UsageError

log = logging.getLogger(__name__)

_LIVE = ("seed", "model", "refit")
_POLL_S = 0.5


def _content(path: Path) -> bytes | None:
    """The bytes, not the time or the inode, so that editors' renames and Kubernetes' symlink swaps all count."""
    try:
        return path.read_bytes()
    except OSError:
        return None


class LiveConfig:
    def __init__(self, config: Config, on_rejected: Callable[[], None]) -> None:
        self.current = config
        self.is_invalid = False  # Of the file as it is now.
        self._on_rejected = on_rejected

    async def watch(self) -> None:
        path = self.current.path
        if path is None or path.is_fifo() or path.is_char_device():  # These can be read only once.
            return await asyncio.Future()
        # The file may have been saved since it was loaded, so the first look reads it again.
        applied: bytes | None = b"\0"
        seen = _content(path)
        while True:
            await asyncio.sleep(_POLL_S)
            previous, seen = seen, _content(path)
            if seen == previous != applied:  # The same twice, so that a half-written file is not judged.
                applied = seen
                self._reload()

    def _reload(self) -> None:
        try:
            saved = self.current.reload()
            saved.input.require_topic()
            saved.model.require_k()
        except UsageError as error:
            log.error("the config file is invalid, so the worker goes on as it was: %s", error)
            self.is_invalid = True
            self._on_rejected()
            return
        self.is_invalid = False
        changed = [key for key, _ in settings_of(Config) if attrgetter(key)(saved) != attrgetter(key)(self.current)]
        live = [key for key in changed if key.partition(".")[0] in _LIVE]
        if live:
            self.current = self.current.model_copy(update={name: getattr(saved, name) for name in _LIVE})
            log.info("applied a change to the config", extra={"keys": live})
        if waiting := [key for key in changed if key not in live]:
            log.warning("a change to the config needs a restart to take effect", extra={"keys": waiting})
